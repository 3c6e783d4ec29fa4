//! The state of the tab that measures accuracy.

use std::time::Duration;

use evofa_core::{
    Progress, Result,
    report::{Report, RerunRecord},
    worker::{Job, JobKind, JobOutput},
};
use leptos::prelude::*;

use super::{
    form::Control,
    form_values::Flags,
    job::TabJob,
    request::{Outcome, Request, Tab},
    workspace::Workspace,
};

/// The evaluation's job and report.
#[derive(Clone, Copy)]
pub struct EvaluationTab {
    pub job: TabJob,
    pub result: RwSignal<Option<Outcome<Report>>, LocalStorage>,
    /// The running job's report, which is copied to `result` at a limited rate.
    partial: StoredValue<Option<Outcome<Report>>, LocalStorage>,
    is_publish_scheduled: StoredValue<bool>,
    /// The name of the chosen session. An index would shift when the mean is added.
    selected_name: RwSignal<Option<String>>,
    /// The user's title of each result, by its name.
    titles: RwSignal<Flags>,
    /// The reopened report that each run is compared with.
    pub reopened: RwSignal<Option<RerunRecord>>,
}

impl EvaluationTab {
    pub(super) fn new(workspace: Workspace) -> Self {
        let result = RwSignal::new_local(None::<Outcome<Report>>);
        let get_result = move || result.read().as_ref().map(|result| (result.request.clone(), result.is_complete));
        Self {
            job: TabJob::new(Tab::Evaluate, workspace, workspace.pool, Box::new(get_result)),
            result,
            partial: StoredValue::default(),
            is_publish_scheduled: StoredValue::default(),
            selected_name: RwSignal::default(),
            titles: RwSignal::default(),
            reopened: RwSignal::default(),
        }
    }

    /// Applies `get_value` to the displayed report, if there is one.
    pub fn with_report<T>(self, get_value: impl FnOnce(&Report) -> Option<T>) -> Option<T> {
        get_value(&self.result.read().as_ref()?.value)
    }

    /// Returns the index of the displayed findings in [`Report::findings`].
    pub fn get_selected_index(self) -> usize {
        self.with_report(|report| self.find_selected(report)).unwrap_or(0)
    }

    fn find_selected(self, report: &Report) -> Option<usize> {
        let name = self.selected_name.get()?;
        report.findings().position(|findings| findings.name == name)
    }

    fn get_name(self, index: usize) -> Option<String> {
        self.with_report(|report| Some(report.findings().nth(index)?.name.clone()))
    }

    /// Displays the findings at `index`.
    pub fn select_findings(self, index: usize) {
        let is_summary = self.with_report(|report| Some(index < report.session_indices().start)) == Some(true);
        self.selected_name.set(self.get_name(index).filter(|_| !is_summary));
    }

    /// Returns the user's title of the displayed findings.
    pub fn get_title(self) -> Option<String> {
        self.titles.read().get(&self.get_name(self.get_selected_index())?).cloned().filter(|title| !title.is_empty())
    }

    /// Renames the displayed findings.
    pub fn set_title(self, title: String) {
        let name = self.get_name(self.get_selected_index());
        self.titles.write().insert(name.unwrap_or_default(), title);
    }

    /// Evaluates the files and settings on screen.
    pub fn start_job(self, control: Control) {
        let request = self.job.get_request();
        self.partial.set_value(None);
        self.job.start_task(request.clone(), control.clone(), Box::pin(self.evaluate_request(request, control)));
    }

    async fn evaluate_request(self, request: Request, control: Control) -> Result<()> {
        let TabJob { workspace, runner, .. } = self.job;
        workspace.load_catalog(runner, &request, control).await?.error.clone().map_or(Ok(()), Err)?;
        let job = request.create_job(JobKind::Evaluate(request.parse_values()?.settings));
        let output = runner.execute_job(job, &|progress| self.handle_progress(&request, progress)).await?;
        if let JobOutput::Report(report) = output {
            let reopened = self.reopened.read_untracked();
            let verdict = reopened.as_ref().map(|record| record.compare(&report.to_rerun_record()));
            self.show_report(Outcome { verdict, ..request.to_outcome(*report) });
        }
        Ok(())
    }

    /// Displays a complete report.
    pub(super) fn show_report(self, outcome: Outcome<Report>) {
        self.partial.set_value(None);
        self.replace_result(outcome);
    }

    fn has_same_source(self, outcome: &Outcome<Report>) -> bool {
        let source = &outcome.request.files.source;
        source.is_some() && self.result.read_untracked().iter().any(|old| old.request.files.source == *source)
    }

    fn replace_result(self, outcome: Outcome<Report>) {
        if !self.has_same_source(&outcome) {
            self.selected_name.set(None);
            self.titles.write().clear();
        }
        self.result.set(Some(outcome));
    }

    fn handle_progress(self, request: &Request, progress: Progress) {
        match (progress, &mut *self.partial.write_value()) {
            (Progress::Started { device }, partial) => {
                *partial = Some(Outcome { is_complete: false, ..request.to_outcome(Report::new(Vec::new(), device)) })
            }
            // Sessions start in order, and several run concurrently.
            (Progress::Partial { index, findings }, Some(partial)) => match partial.value.sessions.get_mut(index) {
                Some(previous) => *previous = *findings,
                None => partial.value.sessions.push(*findings),
            },
            (Progress::DeviceSelected(device), Some(partial)) => partial.value.device = device,
            _ => return,
        }
        self.schedule_publish();
    }

    /// Limits the rate of rendering, which competes with the workers for a CPU core.
    fn schedule_publish(self) {
        if std::mem::replace(&mut *self.is_publish_scheduled.write_value(), true) {
            return;
        }
        let has_scores =
            |result: &Outcome<Report>| result.value.sessions.iter().any(|session| !session.results.is_empty());
        let shows_scores = self.result.read_untracked().iter().any(|result| !result.is_complete && has_scores(result));
        let publish = move || {
            self.is_publish_scheduled.set_value(false);
            let Some(partial) = self.partial.get_value().filter(|partial| !partial.value.sessions.is_empty()) else {
                return;
            };
            // The previous report stays until the new one has reached the chosen session.
            let lacks_selected = self.selected_name.read().is_some() && self.find_selected(&partial.value).is_none();
            if !(lacks_selected && self.has_same_source(&partial)) {
                self.replace_result(partial);
            }
        };
        set_timeout(publish, Duration::from_millis(if shows_scores { 250 } else { 20 }));
    }

    /// Returns the job that lists the displayed report's episodes, if the report has files.
    pub fn create_episodes_job(self) -> Option<Job> {
        let request = self.result.read().as_ref()?.request.clone();
        let (settings, keeps_names) = (request.parse_values().ok()?.settings, self.job.workspace.keeps_names.get());
        request.files.source.is_some().then(|| request.create_job(JobKind::ListEpisodes { settings, keeps_names }))
    }
}
