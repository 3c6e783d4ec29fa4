//! The state of the tab that trains a model. It has its own engine, whose worker holds the run between jobs.

use evofa_core::{
    Error, Head, Progress, Result,
    report::DeviceKind,
    settings::TrainStep,
    worker::{JobKind, JobOutput, TrainingJob},
};
use leptos::prelude::*;

use super::{
    engine_pool::EnginePool,
    form::Control,
    job::TabJob,
    request::{Outcome, Request, Tab},
    workspace::Workspace,
};

/// The lifecycle state of training. Its name is the `data-state` attribute.
#[derive(Clone, Copy, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum TrainingPhase {
    Idle,
    Running,
    /// The worker is finishing its current episodes or exporting the model.
    Stopping,
    Outdated,
    Stopped,
    Done,
}

/// The steps and model of a training run.
#[derive(Clone, Default)]
pub struct TrainingRun {
    pub head: Head,
    pub episode_count: usize,
    pub steps: Vec<TrainStep>,
    pub seconds: f64,
    /// Whether the run restarted after a worker or GPU failure.
    pub has_restarted: bool,
    /// The model file exported at the last stop.
    pub model: Option<Vec<u8>>,
}

/// The training job and its run.
#[derive(Clone, Copy)]
pub struct TrainingTab {
    pub job: TabJob,
    pub result: RwSignal<Option<Outcome<TrainingRun>>, LocalStorage>,
    pub device: RwSignal<Option<DeviceKind>>,
    is_stop_requested: RwSignal<bool>,
    /// Whether the user has downloaded the current model.
    pub is_downloaded: StoredValue<bool>,
}

impl TrainingTab {
    pub(super) fn new(workspace: Workspace) -> Self {
        let result = RwSignal::new_local(None::<Outcome<TrainingRun>>);
        let get_result = move || result.read().as_ref().map(|result| (result.request.clone(), result.is_complete));
        let job = TabJob::new(Tab::Train, workspace, EnginePool::default(), Box::new(get_result));
        Self {
            job,
            result,
            device: RwSignal::new(None),
            is_stop_requested: RwSignal::new(false),
            is_downloaded: StoredValue::new(false),
        }
    }

    /// Returns the lifecycle state.
    pub fn get_phase(self) -> TrainingPhase {
        match &*self.result.read() {
            _ if self.job.runner.is_running() && self.is_stop_requested.get() => TrainingPhase::Stopping,
            _ if self.job.runner.is_running() => TrainingPhase::Running,
            None => TrainingPhase::Idle,
            _ if !self.job.changes.read().is_empty() => TrainingPhase::Outdated,
            Some(result) if result.is_complete => TrainingPhase::Done,
            Some(_) => TrainingPhase::Stopped,
        }
    }

    /// Returns the storage key of the current model, unless there is none or the user has downloaded it.
    pub(super) fn get_undownloaded_key(self) -> Option<String> {
        let result = self.result.read();
        let result = result.as_ref().filter(|result| result.value.model.is_some() && !self.is_downloaded.get_value());
        result.map(|result| result.key.clone())
    }

    /// Starts a new run. The previous run is discarded only once the new one has trained.
    pub(super) fn start_job(self) {
        self.start_task(self.job.get_request(), true);
    }

    /// Resumes the stopped run.
    pub fn resume_job(self) {
        let request = self.result.read_untracked().as_ref().map(|result| result.request.clone());
        request.into_iter().for_each(|request| self.start_task(request, false));
    }

    /// Stops after the current episodes and exports the model.
    pub fn stop_job(self) {
        self.is_stop_requested.set(true);
    }

    fn start_task(self, request: Request, is_new: bool) {
        self.is_stop_requested.set(false);
        self.job.start_task(request.clone(), Control::RunButton, Box::pin(self.train_model(request, is_new)));
    }

    async fn train_model(self, request: Request, mut is_new: bool) -> Result<()> {
        let (values, runner) = (request.parse_values()?, self.job.runner);
        let (head, episode_count) = (values.head, values.train_config.train_episodes);
        runner.pool.set_device(values.device);
        let start = TrainingJob::StartTraining {
            backbone: values.backbone,
            head,
            config: values.train_config,
            seed: values.settings.seed,
        };
        let mut next = if is_new { start.clone() } else { TrainingJob::ContinueTraining };
        let mut may_restart = true;
        let on_progress = |progress| {
            if let Progress::DeviceSelected(device) = progress {
                self.device.set(Some(device.kind));
            }
        };
        loop {
            let output = runner.execute_job(request.create_job(JobKind::Train(next)), &on_progress).await;
            if output.is_ok() && std::mem::take(&mut is_new) {
                let run = TrainingRun { head, episode_count, ..TrainingRun::default() };
                self.result.set(Some(Outcome { is_complete: false, ..request.to_outcome(run) }));
            }
            next = match (output, &mut *self.result.write()) {
                (Ok(JobOutput::Steps(steps, seconds)), Some(Outcome { value: run, .. })) => {
                    run.append_steps(steps, seconds);
                    runner.set_progress(run.steps.len() as f64 / episode_count as f64, "Training".into());
                    self.is_stop_requested.update(|is_requested| *is_requested |= run.steps.len() == episode_count);
                    if self.is_stop_requested.get_untracked() {
                        TrainingJob::ExportModel
                    } else {
                        TrainingJob::ContinueTraining
                    }
                }
                (Ok(JobOutput::File(bytes)), Some(result)) => {
                    let run = TrainingRun { model: Some(bytes.into_vec()), ..result.value.clone() };
                    *result = Outcome { is_complete: run.steps.len() == episode_count, ..request.to_outcome(run) };
                    self.is_downloaded.set_value(false);
                    return Ok(());
                }
                // The same seed reproduces the lost run.
                (Err(Error::TrainingLost), _) if std::mem::take(&mut may_restart) => start.clone(),
                (other, _) => return other.map(drop),
            };
        }
    }
}

impl TrainingRun {
    fn append_steps(&mut self, steps: Vec<TrainStep>, seconds: f64) {
        for step in steps {
            // After a failure, training restarts from the first episode.
            if step.episode <= self.steps.len() {
                (self.has_restarted, self.seconds) = (true, 0.0);
            }
            self.steps.truncate(step.episode - 1);
            self.steps.push(step);
        }
        self.seconds += seconds;
    }
}
