//! The state of the study tab: runs a study, and saves its completed units in the browser.

use evofa_core::{
    Progress, Result,
    report::{RerunRecord, StoredReport, StudyReport, UnfinishedStudy, collect_settings},
    settings::{Settings, StudySettings},
    worker::{Catalog, JobKind, JobOutput, ManifestEdit, TrainingJob},
};
use leptos::{prelude::*, task::spawn_local};

use super::{
    dropped_files,
    form::Control,
    job::TabJob,
    request::{Outcome, Request, Tab},
    runner::JobRunner,
    storage::BrowserStorage,
    unit_cache::{UnitCache, get_study_key},
    workspace::Workspace,
};

/// The study's job, units and report.
#[derive(Clone, Copy)]
pub struct StudyTab {
    pub job: TabJob,
    pub result: RwSignal<Option<Outcome<StudyReport>>, LocalStorage>,
    /// Every unit completed in this browser tab.
    pub units: RwSignal<UnitCache>,
    /// The reopened report that each run is compared with.
    pub reopened: RwSignal<Option<RerunRecord>>,
    /// Whether a saved, unfinished study is waiting to be run.
    pub is_resuming: RwSignal<bool>,
    pub title: RwSignal<String>,
    pub storage: BrowserStorage,
}

/// Returns the study that `request` describes, without units.
fn build_study(request: &Request, catalog: &Catalog) -> Result<(StudySettings, UnfinishedStudy)> {
    catalog.error.clone().map_or(Ok(()), Err)?;
    let values = request.parse_values()?;
    let (protocol, methods) = (values.protocol, values.list_study_methods());
    let settings =
        StudySettings { protocol, settings: Settings { methods, ..values.settings }, recipe: values.train_config };
    let study = UnfinishedStudy {
        format: UnfinishedStudy::FORMAT,
        protocol,
        settings: collect_settings(settings.to_flag_values()),
        reading: collect_settings(values.options.to_flag_values()),
        sessions: catalog.sessions.iter().map(|session| session.info.clone()).collect(),
        units: Vec::new(),
    };
    Ok((settings, study))
}

impl StudyTab {
    pub(super) fn new(workspace: Workspace, storage: BrowserStorage) -> Self {
        let result = RwSignal::new_local(None::<Outcome<StudyReport>>);
        let get_result = move || result.read().as_ref().map(|result| (result.request.clone(), true));
        let job = TabJob::new(Tab::Study, workspace, workspace.pool, Box::new(get_result));
        let (units, reopened, is_resuming, title) = Default::default();
        Self { job, result, units, reopened, is_resuming, title, storage }
    }

    /// Runs the study on screen, skipping its cached units.
    pub fn start_job(self) {
        let request = self.job.get_request();
        self.job.start_task(request.clone(), Control::RunButton, Box::pin(self.run_study(request)));
    }

    async fn run_study(self, request: Request) -> Result<()> {
        let TabJob { workspace, runner, .. } = self.job;
        let catalog = workspace.load_catalog(runner, &request, Control::RunButton).await?;
        let (settings, study) = build_study(&request, &catalog)?;
        // A merge error is reported when the first unit is saved.
        self.merge_saved_units(&study).await.ok();
        let on_progress = |progress| {
            if let Progress::UnitDone(result) = progress {
                self.units.update(|units| units.insert(&study, *result));
                if self.find_saved_key(&catalog).is_some() {
                    spawn_local(self.write_study(study.clone(), request.files.edits.clone()));
                }
            }
        };
        let (sessions, completed) = (study.sessions.clone(), self.units.read_untracked().to_vec());
        let job = request.create_job(JobKind::Train(TrainingJob::Study { sessions, settings, completed }));
        if let JobOutput::Study(report) = runner.execute_job(job, &on_progress).await? {
            let verdict =
                self.reopened.read_untracked().as_ref().map(|record| record.compare(&report.to_rerun_record()));
            self.is_resuming.set(false);
            self.show_report(Outcome { verdict, ..request.to_outcome(*report) });
        }
        Ok(())
    }

    /// Displays a report. The title is kept only for the same files.
    pub(super) fn show_report(self, outcome: Outcome<StudyReport>) {
        let source = &outcome.request.files.source;
        if source.is_none() || self.result.read_untracked().iter().any(|old| old.request.files.source != *source) {
            self.title.write().clear();
        }
        self.result.set(Some(outcome));
    }

    /// Returns the key of the latest saved study that has one of the sessions in `catalog`.
    ///
    /// While there is one, units are saved, so that saving continues after a correction.
    pub fn find_saved_key(self, catalog: &Catalog) -> Option<String> {
        let mut keys = self.storage.items.get().into_iter().filter(|item| !item.is_deleted).map(|item| item.key);
        keys.find(|key| catalog.sessions.iter().any(|session| key.contains(&session.info.digest)))
    }

    /// Saves the progress of the study on screen. Each later unit then updates the saved copy.
    pub fn save_progress(self) {
        let (request, workspace) = (self.job.get_request(), self.job.workspace);
        spawn_local(async move {
            let catalog = workspace.load_catalog(JobRunner::new(workspace.pool), &request, Control::RunButton).await;
            match catalog.and_then(|catalog| build_study(&request, &catalog)) {
                Ok((_, study)) => self.write_study(study, request.files.edits).await,
                Err(error) => self.storage.error.set(Some(format!("This study was not saved. {error}."))),
            }
        });
    }

    /// Merges the units saved by an earlier visit or another tab, so that saving loses none.
    async fn merge_saved_units(self, study: &UnfinishedStudy) -> Result<(), String> {
        let Some((file, _)) = BrowserStorage::load_item(get_study_key(study)).await? else { return Ok(()) };
        match dropped_files::read_report(&file).await {
            Ok(Some(StoredReport::UnfinishedStudy(saved))) => self.units.update(|units| units.insert_saved(&saved)),
            other => {
                let cause = other.err().map_or("it is not a study".into(), |error| error.to_string());
                return Err(format!(
                    "This study was not saved, since that would replace a saved one that does not open: {cause}. \
                     To save it anyway, delete the other first."
                ));
            }
        }
        Ok(())
    }

    async fn write_study(self, study: UnfinishedStudy, edits: Vec<ManifestEdit>) {
        match self.merge_saved_units(&study).await {
            Ok(()) => self.storage.save_item(self.units.read_untracked().to_item(&study, edits)),
            Err(error) => self.storage.error.set(Some(error)),
        }
    }
}
