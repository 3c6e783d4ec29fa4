//! The state of one tab's job, and the status of its result.

use evofa_core::{Error, Result};
use futures::future::LocalBoxFuture;
use leptos::prelude::*;

use super::{
    engine_pool::EnginePool,
    form::Control,
    request::{Request, Tab},
    runner::JobRunner,
    workspace::Workspace,
};

/// An error, and the control that caused it.
#[derive(Clone, PartialEq)]
pub struct Failure {
    pub error: Error,
    pub control: Control,
}

/// What a tab was last asked to run, and how far that got.
#[derive(Clone, Default)]
enum JobState {
    #[default]
    Idle,
    Running(Request),
    Cancelled(Request),
    Failed(Request, Failure),
    Finished(Request),
}

/// How a displayed result relates to the files and settings on screen. Its name is the `data-state` attribute.
#[derive(Clone, Copy, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum ResultStatus {
    /// A job or a drop is about to replace or complete the result.
    Running,
    Outdated,
    Stopped,
    Done,
}

/// Returns the request of a tab's result and whether the result is complete.
type GetResult = Box<dyn Fn() -> Option<(Request, bool)>>;

/// The job of one tab. It continues while another tab is shown.
#[derive(Clone, Copy)]
pub struct TabJob {
    pub tab: Tab,
    pub workspace: Workspace,
    pub runner: JobRunner,
    state: RwSignal<JobState, LocalStorage>,
    get_result: StoredValue<GetResult, LocalStorage>,
    /// The fields and files that have changed since the result was requested.
    pub changes: Memo<Vec<String>>,
}

impl TabJob {
    /// Creates an idle job that borrows engines from `pool`.
    pub(super) fn new(tab: Tab, workspace: Workspace, pool: EnginePool, get_result: GetResult) -> Self {
        let get_result = StoredValue::new_local(get_result);
        let changes = Memo::new(move |_| {
            let result = get_result.read_value()();
            result.map_or(Vec::new(), |(request, _)| request.list_changes(&workspace.get_request(tab)))
        });
        Self { tab, workspace, runner: JobRunner::new(pool), state: RwSignal::default(), get_result, changes }
    }

    /// Returns whether the tab has a result.
    pub fn has_result(self) -> bool {
        self.get_result.read_value()().is_some()
    }

    /// Returns whether there are files to run on, and no job is running.
    pub fn can_start(self) -> bool {
        self.workspace.has_source() && self.get_result_status() != ResultStatus::Running
    }

    /// Returns the status of the tab's result.
    pub fn get_result_status(self) -> ResultStatus {
        match self.get_result.read_value()() {
            _ if self.runner.is_running() || self.workspace.has_pending_drop() => ResultStatus::Running,
            _ if !self.changes.read().is_empty() => ResultStatus::Outdated,
            Some((_, true)) => ResultStatus::Done,
            _ => ResultStatus::Stopped,
        }
    }

    /// Returns the error that ended the last job.
    pub fn get_failure(self) -> Option<Failure> {
        if let JobState::Failed(_, failure) = &*self.state.read() { Some(failure.clone()) } else { None }
    }

    /// Returns whether the last job was cancelled.
    pub fn is_cancelled(self) -> bool {
        matches!(*self.state.read(), JobState::Cancelled(_))
    }

    /// Returns what the tab would run on now.
    pub(super) fn get_request(self) -> Request {
        untrack(|| self.workspace.get_request(self.tab))
    }

    /// Returns whether the last job had the files and settings that are now on screen.
    pub(super) fn is_current(self) -> bool {
        use JobState::*;
        match &*self.state.read_untracked() {
            Idle => false,
            Running(request) | Cancelled(request) | Failed(request, _) | Finished(request) => {
                *request == self.get_request()
            }
        }
    }

    /// Cancels any running job and runs `task` for `request`. Fails at once if a setting is invalid.
    pub(super) fn start_task(self, request: Request, control: Control, task: LocalBoxFuture<'static, Result<()>>) {
        if let Err(error) = request.parse_values() {
            self.runner.cancel_task();
            return self.state.set(JobState::Failed(request, Failure { error, control }));
        }
        self.state.set(JobState::Running(request.clone()));
        self.workspace.catalog_runner.cancel_task();
        self.runner.spawn_task(Box::pin(async move {
            self.state.set(match task.await {
                Ok(()) => JobState::Finished(request),
                Err(error) => JobState::Failed(request, Failure { error, control }),
            })
        }));
    }

    /// Stops the running job.
    pub fn cancel_job(self) {
        if let JobState::Running(request) = self.state.get_untracked() {
            self.runner.cancel_task();
            self.state.set(JobState::Cancelled(request));
        }
    }

    /// Forgets a failure or cancellation of other files or settings than those on screen.
    pub(super) fn clear_stale_state(self) {
        if !self.is_current() && !untrack(|| self.runner.is_running()) {
            self.state.set(JobState::Idle);
        }
    }

    /// Stops any running job, and records that the result is that of the last request.
    pub(super) fn adopt_result(self) {
        let Some((request, is_complete)) = untrack(|| self.get_result.read_value()()) else { return };
        self.runner.cancel_task();
        self.state.set(if is_complete { JobState::Finished(request) } else { JobState::Cancelled(request) });
    }

    /// Restores the files and settings of the result.
    pub fn restore_inputs(self) {
        let Some((request, _)) = untrack(|| self.get_result.read_value()()) else { return };
        self.workspace.restore_request(request);
        if !self.tab.trains_networks() {
            self.adopt_result();
        }
        self.workspace.form.commit_control(Control::Files);
    }
}
