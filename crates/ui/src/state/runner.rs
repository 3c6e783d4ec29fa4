//! Runs one cancellable task at a time, whose jobs borrow engines from a pool.

use evofa_core::{
    Error, Progress, Result,
    worker::{Job, JobOutput},
};
use futures::{
    FutureExt,
    future::{AbortHandle, Abortable, LocalBoxFuture},
};
use leptos::{prelude::*, task::spawn_local};

use super::engine_pool::{EnginePool, truncate_message};

/// The completed fraction and current activity of a running task.
#[derive(Clone, PartialEq)]
pub struct JobProgress {
    pub fraction: f64,
    pub activity: String,
}

/// The handle of a running task.
#[derive(Clone, Copy)]
pub struct JobRunner {
    pub pool: EnginePool,
    pub progress: RwSignal<Option<JobProgress>>,
    /// Describes a failure that the latest task recovered from.
    pub recovery_notice: RwSignal<Option<String>>,
    abort_handle: StoredValue<Option<AbortHandle>>,
}

impl JobRunner {
    /// Creates an idle runner.
    pub(super) fn new(pool: EnginePool) -> Self {
        Self {
            pool,
            progress: RwSignal::new(None),
            recovery_notice: RwSignal::new(None),
            abort_handle: StoredValue::new(None),
        }
    }

    /// Returns whether a task is running.
    pub fn is_running(self) -> bool {
        self.progress.with(Option::is_some)
    }

    /// Cancels any running task and starts `task`.
    pub fn spawn_task(self, task: LocalBoxFuture<'static, ()>) {
        self.cancel_task();
        self.recovery_notice.set(None);
        self.set_progress(0.0, "Reading".into());
        let (handle, registration) = AbortHandle::new_pair();
        self.abort_handle.set_value(Some(handle));
        let task = task.map(move |()| {
            self.abort_handle.set_value(None);
            self.progress.set(None);
        });
        spawn_local(Abortable::new(task, registration).map(drop));
    }

    /// Aborts the running task, if any, and starts a replacement for its engine.
    pub fn cancel_task(self) {
        let handle = self.abort_handle.write_value().take();
        if let Some(handle) = handle {
            handle.abort();
            self.pool.prepare_engine();
            self.progress.set(None);
        }
    }

    pub(super) fn set_progress(self, fraction: f64, activity: String) {
        self.progress.set(Some(JobProgress { fraction, activity }));
    }

    /// Runs `job`, retrying once on new workers if one fails. The coordinator itself recovers from GPU failures.
    pub fn execute_job(self, mut job: Job, on_progress: &dyn Fn(Progress)) -> LocalBoxFuture<'_, Result<JobOutput>> {
        Box::pin(async move {
            let result = self.attempt_job(&mut job, on_progress).await;
            let Some(cause) = get_worker_failure(&result).map(truncate_message) else { return result };
            self.recovery_notice.set(Some(format!("New workers took over the run, because {cause}.")));
            let result = self.attempt_job(&mut job, on_progress).await;
            if get_worker_failure(&result).is_some() {
                self.recovery_notice.set(None);
            }
            result
        })
    }

    /// Runs `job` without showing its progress or cancelling another.
    pub async fn execute_detached(pool: EnginePool, job: Job) -> Result<JobOutput> {
        Self::new(pool).execute_job(job, &drop).await
    }

    /// Runs `job` on an engine, and returns that to the pool unless a worker fails.
    async fn attempt_job(self, job: &mut Job, on_progress: &dyn Fn(Progress)) -> Result<JobOutput> {
        let device = self.pool.requested_device.get_value();
        let mut engine = self.pool.acquire_engine().await?;
        let report_progress = |progress| match progress {
            Progress::Step { fraction, activity } => self.set_progress(fraction, activity),
            other => on_progress(other),
        };
        let result = engine.run(job, report_progress).await;
        if get_worker_failure(&result).is_none() {
            self.pool.release_engine(engine, device);
        }
        result
    }
}

fn get_worker_failure(result: &Result<JobOutput>) -> Option<&str> {
    if let Error::Device(cause) = result.as_ref().err()?.root_cause() { Some(cause) } else { None }
}
