//! The root of the state: creates the tabs, and runs the active one when the user commits an input.

use evofa_core::{Error, worker::UserFile};
use futures::channel::oneshot;
use leptos::{prelude::*, task::spawn_local};

use super::{
    comparison::ComparisonList,
    evaluation::EvaluationTab,
    form::Control,
    form_values::Flags,
    job::{Failure, TabJob},
    labelling::LabellingTab,
    request::{Outcome, Tab},
    runner::JobRunner,
    storage::BrowserStorage,
    study::StudyTab,
    training::TrainingTab,
    url,
    workspace::Workspace,
};

/// The tabs, and the drop zone that feeds them.
#[derive(Clone, Copy)]
pub struct Page {
    pub workspace: Workspace,
    pub active_tab: RwSignal<Tab>,
    pub evaluation: EvaluationTab,
    pub labelling: LabellingTab,
    pub training: TrainingTab,
    pub study: StudyTab,
    pub comparison: ComparisonList,
    pub storage: BrowserStorage,
    /// Reads dropped files before they replace the open ones.
    pub drop_runner: JobRunner,
    /// Why the last drop, or the URL, was rejected.
    pub drop_error: RwSignal<Option<Error>>,
    /// The number of drops so far, which is the latest drop's ID.
    pub(super) drop_count: StoredValue<u32>,
    /// Resolves when the most recent drop has been processed.
    pub(super) last_drop: StoredValue<Option<oneshot::Receiver<()>>>,
    /// The read options that unrelated files start from: the URL's, or a reopened report's.
    pub(super) initial_flags: StoredValue<Flags>,
}

impl Page {
    /// Creates the state from the settings in the URL, starts the engine and lists the saved items.
    pub fn from_url() -> Self {
        let (workspace, storage) = (Workspace::new(), BrowserStorage::default());
        let (form, url_error) = (workspace.form, url::read_settings(workspace.form).err());
        let page = Self {
            workspace,
            active_tab: RwSignal::default(),
            evaluation: EvaluationTab::new(workspace),
            labelling: LabellingTab::new(workspace),
            training: TrainingTab::new(workspace),
            study: StudyTab::new(workspace, storage),
            comparison: ComparisonList::default(),
            storage,
            drop_runner: JobRunner::new(workspace.pool),
            drop_error: RwSignal::new(url_error),
            drop_count: StoredValue::default(),
            last_drop: StoredValue::default(),
            initial_flags: StoredValue::new(form.flags.get_untracked()),
        };
        workspace.pool.set_device(form.values.read_untracked().device);
        spawn_local(storage.refresh_items());
        Effect::new(move |previous: Option<()>| {
            let control = form.committed.get();
            // The first run would remove a misspelt name from the URL before the user could correct it.
            previous.into_iter().for_each(|()| untrack(|| page.refresh_tab(control.clone())));
        });
        page
    }

    /// Returns the job of `tab`.
    pub fn get_job(self, tab: Tab) -> TabJob {
        [self.evaluation.job, self.labelling.job, self.training.job, self.study.job][tab as usize]
    }

    /// Shows `tab`. The other tabs' jobs continue.
    pub fn select_tab(self, tab: Tab) {
        self.active_tab.set(tab);
        self.workspace.form.commit_control(Control::Files);
    }

    /// Measures accuracy with `model`.
    pub fn select_model(self, model: UserFile) {
        self.active_tab.set(Tab::Evaluate);
        self.workspace.set_model(Some(model));
    }

    /// Brings the URL, the manifest and the active tab's result up to date with the user's input.
    pub(super) fn refresh_tab(self, control: Control) {
        let (workspace, job) = (self.workspace, self.get_job(self.active_tab.get_untracked()));
        url::write_settings(&workspace.form.flags.read_untracked());
        workspace.pool.set_device(workspace.form.values.read_untracked().device);
        job.clear_stale_state();
        let (request, is_automatic) = (job.get_request(), !job.tab.trains_networks());
        if is_automatic && !job.is_current() && workspace.has_source() && request.parse_values().is_ok() {
            self.drop_error.set(None);
            self.start_job(job.tab, control);
        } else if !(job.is_current() && (job.runner.is_running() || job.is_cancelled() && is_automatic)) {
            workspace.refresh_catalog(request, control);
        }
    }

    /// Runs `tab` on the files and settings on screen.
    pub fn start_job(self, tab: Tab, control: Control) {
        const QUESTION: &str = "The model is not saved or downloaded. Discard it and train again?";
        let is_valid = self.get_job(tab).get_request().parse_values().is_ok();
        match tab {
            Tab::Evaluate => self.evaluation.start_job(control),
            Tab::Label => self.labelling.start_job(control),
            Tab::Train if is_valid && self.has_unsaved_model() && !ask_user(QUESTION) => {}
            Tab::Train => self.training.start_job(),
            Tab::Study => self.study.start_job(),
        }
    }

    /// Returns the error to show in the active tab.
    pub fn get_failure(self) -> Option<Failure> {
        let (job, workspace) = (self.get_job(self.active_tab.get()), self.workspace);
        let get_catalog_failure = || {
            let entry = workspace.get_open_catalog().filter(|entry| entry.has_sessions)?;
            let is_shown = job.tab.trains_networks() && !workspace.catalog_runner.is_running();
            Some(Failure { error: entry.catalog.error.clone().filter(|_| is_shown)?, control: entry.control })
        };
        job.get_failure().or_else(get_catalog_failure)
    }

    fn has_unsaved_model(self) -> bool {
        self.training.get_undownloaded_key().is_some_and(|key| !self.storage.has_key(&|other| other == key))
    }

    /// Returns whether leaving the page would lose a running job, or work that the user has not saved.
    pub fn has_unsaved_work(self) -> bool {
        let is_unsaved = |study: &Outcome<_>| {
            let has_units = self
                .workspace
                .get_open_catalog()
                .is_some_and(|entry| self.study.find_saved_key(&entry.catalog).is_some());
            study.request.files.source.is_some() && !has_units && !self.storage.has_key(&|key| key == study.key)
        };
        Tab::ALL.iter().any(|&tab| self.get_job(tab).runner.is_running())
            || self.has_unsaved_model()
            || self.study.result.read().iter().any(is_unsaved)
            || !self.comparison.get_comparison().0.is_empty()
            || self.workspace.files.read().edits.iter().any(|edit| !self.storage.kept_edits.read_value().contains(edit))
    }
}

/// Shows a confirmation dialog and returns whether the user agreed.
pub fn ask_user(question: &str) -> bool {
    window().confirm_with_message(question).unwrap_or(false)
}
