//! The state of the tab that labels a recording.

use evofa_core::{
    Error, Result,
    question::Question,
    report::Labelling,
    session::ReadOptions,
    worker::{JobKind, JobOutput, engine_error},
};
use futures::future::LocalBoxFuture;
use leptos::prelude::*;

use super::{
    form::Control,
    form_values::RECORDING_PREFIX,
    job::TabJob,
    request::{Outcome, Request, Tab},
    runner::JobRunner,
    workspace::Workspace,
};

type LabelsFuture = LocalBoxFuture<'static, Result<Labelling>>;

/// The labelling's job and result.
#[derive(Clone, Copy)]
pub struct LabellingTab {
    pub job: TabJob,
    pub result: RwSignal<Option<Outcome<Labelling>>, LocalStorage>,
}

impl LabellingTab {
    pub(super) fn new(workspace: Workspace) -> Self {
        let result = RwSignal::new_local(None::<Outcome<Labelling>>);
        let get_result = move || result.read().as_ref().map(|result| (result.request.clone(), true));
        Self { job: TabJob::new(Tab::Label, workspace, workspace.pool, Box::new(get_result)), result }
    }

    /// Labels the recording with the settings on screen.
    pub fn start_job(self, control: Control) {
        let request = self.job.get_request();
        let labels = self.compute_labels(self.job.runner, request.clone(), control.clone());
        self.await_labels(request, control, labels);
    }

    /// Makes `labels` the tab's job.
    pub(super) fn await_labels(self, request: Request, control: Control, labels: LabelsFuture) {
        let task_request = request.clone();
        let task = async move {
            let labels = labels.await.map_err(|error| retarget_question(error, &task_request))?;
            self.result.set(Some(task_request.to_outcome(labels)));
            Ok(())
        };
        self.job.start_task(request, control, Box::pin(task));
    }

    /// Returns the labels of `request`, computed on `runner`.
    pub(super) fn compute_labels(self, runner: JobRunner, request: Request, control: Control) -> LabelsFuture {
        Box::pin(async move {
            let (values, recording) = (request.parse_values()?, request.files.recording.clone());
            // The catalog's error is ignored, since calibration with 0 shots needs no labels.
            self.job.workspace.load_catalog(runner, &request, control).await?;
            let recording_options = if recording.is_empty() { values.options } else { values.recording_options };
            let job = request.create_job(JobKind::Label { recording, recording_options, settings: values.labelling });
            match runner.execute_job(job, &drop).await? {
                JobOutput::Labelling(labels) => Ok(*labels),
                _ => Err(engine_error("the reply has no labels")),
            }
        })
    }

    /// Closes the calibration and the recording, so that the next drop is a calibration.
    pub fn close_files(self) {
        self.job.cancel_job();
        self.job.workspace.files.update(|files| (files.source, files.recording) = (None, Vec::new()));
        self.job.workspace.form.commit_control(Control::Files);
    }
}

/// Directs a question about how to read a separate recording to the recording's own field.
fn retarget_question(error: Error, request: &Request) -> Error {
    fn add_prefix(error: Error) -> Error {
        match error {
            Error::WithContext { name, cause } => add_prefix(*cause).with_context(&name),
            Error::Question(question) if ReadOptions::FILE_FLAGS.contains(&question.flag.as_str()) => {
                Question { flag: format!("{RECORDING_PREFIX}{}", question.flag), ..*question }.into()
            }
            other => other,
        }
    }
    match error {
        Error::InRecording(cause) if request.files.recording.is_empty() => *cause,
        Error::InRecording(cause) => add_prefix(*cause),
        other => other,
    }
}
