//! Runs a study's missing units: in sequence on a GPU or in a browser, and otherwise on parallel threads.

use std::sync::{
    Mutex,
    atomic::{AtomicUsize, Ordering},
};

use evofa_core::{Progress, Result, report::UnitResult};
use evofa_io::SessionLoader;

use super::Study;
use crate::job::{WorkerPool, training::TrainingWorker};

/// The missing units of a study, which several threads may take.
struct UnitQueue<'a> {
    study: &'a Study,
    loader: &'a SessionLoader,
    units: Vec<usize>,
    next_position: AtomicUsize,
    /// The completed fraction of each of `units`.
    fractions: Mutex<Vec<f64>>,
    restored_count: usize,
    report_progress: &'a (dyn Fn(Progress) + Sync),
    save_result: &'a (dyn Fn(usize, &UnitResult) -> Result<()> + Sync),
}

impl Study {
    /// Runs those of `units` that have no result, and passes each unit's index and result to `save_result`.
    ///
    /// Natively, the CPU runs one unit in parallel for each CPU worker in `pool`. If the GPU fails, the CPU takes over.
    pub async fn run_units(
        &self,
        units: &[usize],
        loader: &SessionLoader,
        pool: &mut WorkerPool,
        report_progress: &(dyn Fn(Progress) + Sync),
        save_result: &(dyn Fn(usize, &UnitResult) -> Result<()> + Sync),
    ) -> Result<()> {
        let thread_count = if cfg!(target_arch = "wasm32") { 1 } else { pool.cpu_workers.len() };
        let (unit_count, units) = (units.len(), self.list_missing(units));
        let trainer = self.select_trainer(loader, pool, [units.len(), thread_count], &mut &report_progress).await?;
        let queue = UnitQueue {
            study: self,
            loader,
            next_position: AtomicUsize::new(0),
            fractions: vec![0.0; units.len()].into(),
            restored_count: unit_count - units.len(),
            units,
            report_progress,
            save_result,
        };
        if trainer.is_on_gpu() {
            report_progress(Progress::DeviceSelected(trainer.device.clone()));
            queue.run_remaining(trainer, pool).await?;
        }
        #[cfg(target_arch = "wasm32")]
        return queue.run_remaining(TrainingWorker::on_cpu(pool), pool).await;
        #[cfg(not(target_arch = "wasm32"))]
        crate::job::threads::run_in_parallel(thread_count, async |pool| {
            queue.run_remaining(TrainingWorker::on_cpu(pool), pool).await
        })
    }
}

impl UnitQueue<'_> {
    /// Runs units until none is left, or until `trainer` has fallen back from the GPU.
    async fn run_remaining(&self, mut trainer: TrainingWorker, pool: &mut WorkerPool) -> Result<()> {
        let was_on_gpu = trainer.is_on_gpu();
        while trainer.is_on_gpu() == was_on_gpu
            && let position = self.next_position.fetch_add(1, Ordering::Relaxed)
            && let Some(&unit) = self.units.get(position)
        {
            let report_progress = &mut |progress| (self.report_progress)(self.rescale_progress(position, progress));
            let result = self.study.run_unit(unit, self.loader, &mut trainer, pool, report_progress).await;
            let saved =
                result.and_then(|result| (self.save_result)(unit, self.study.results[unit].get_or_init(|| result)));
            // After an error, the other threads finish their current units and start no more.
            saved.inspect_err(|_| self.next_position.store(self.units.len(), Ordering::Relaxed))?;
            self.update_fraction(position, 1.0);
        }
        Ok(())
    }

    /// Converts the progress of the unit at `position` to that of the study.
    fn rescale_progress(&self, position: usize, progress: Progress) -> Progress {
        let Progress::Step { fraction, activity } = progress else { return progress };
        let [number, count] = [position + 1, self.units.len()].map(|count| self.restored_count + count);
        let activity = format!("{number} of {count}, {}: {activity}", self.study.describe_unit(self.units[position]));
        Progress::Step { fraction: self.update_fraction(position, fraction) / count as f64, activity }
    }

    /// Sets the completed fraction of the unit at `position`, and returns the sum over all units.
    fn update_fraction(&self, position: usize, fraction: f64) -> f64 {
        let mut fractions = self.fractions.lock().expect("no thread panics while it holds the lock");
        fractions[position] = fraction;
        self.restored_count as f64 + fractions.iter().sum::<f64>()
    }
}
