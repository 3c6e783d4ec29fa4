//! Reads the manifest and sessions of the open files, and keeps them until the files or read options change.

use std::rc::Rc;

use evofa_core::{
    Result,
    worker::{Catalog, Job, JobKind, JobOutput, engine_error},
};
use leptos::prelude::*;

use super::{corrections, form::Control, request::Request, runner::JobRunner, workspace::Workspace};

/// A catalog, with the job that read it.
#[derive(Clone)]
pub struct CatalogEntry {
    pub job: Job,
    /// Whether `catalog` lists the sessions, which training and studies need.
    pub has_sessions: bool,
    pub catalog: Rc<Catalog>,
    pub control: Control,
}

impl CatalogEntry {
    /// Reads the catalog of `request`.
    pub(super) async fn read(runner: JobRunner, request: &Request, control: Control) -> Result<Self> {
        let has_sessions = request.tab.trains_networks();
        let job = request.create_job(JobKind::ReadFiles { lists_sessions: has_sessions });
        let JobOutput::Catalog(catalog) = runner.execute_job(job.clone(), &drop).await? else {
            return Err(engine_error("the reply is not a catalog"));
        };
        Ok(Self { job, has_sessions, catalog: catalog.into(), control })
    }

    fn is_valid_for(&self, request: &Request) -> bool {
        let job = request.create_job(JobKind::CheckModel);
        // Listing sessions can fail on ambiguous subjects, which the other tabs accept.
        let is_usable = self.has_sessions && self.catalog.error.is_none();
        (self.has_sessions == request.tab.trains_networks() || is_usable)
            && (&job.source, &job.options, &job.edits) == (&self.job.source, &self.job.options, &self.job.edits)
    }
}

impl Workspace {
    /// Returns the last catalog of the open files. It may predate the latest edit.
    pub fn get_open_catalog(self) -> Option<CatalogEntry> {
        self.catalog.get().filter(|entry| self.files.read().source.as_ref() == Some(&entry.job.source))
    }

    /// Returns the catalog of `request`, if that is the one read last.
    pub fn find_catalog(self, request: &Request) -> Option<Rc<Catalog>> {
        let entry = self.catalog.read();
        Some(entry.as_ref().filter(|entry| entry.is_valid_for(request))?.catalog.clone())
    }

    /// Returns the catalog of `request`, reading it on `runner` if necessary.
    pub(super) async fn load_catalog(
        self,
        runner: JobRunner,
        request: &Request,
        control: Control,
    ) -> Result<Rc<Catalog>> {
        if let Some(catalog) = untrack(|| self.find_catalog(request)) {
            return Ok(catalog);
        }
        let entry = CatalogEntry::read(runner, request, control).await?;
        let catalog = entry.catalog.clone();
        self.store_catalog(entry);
        Ok(catalog)
    }

    /// Keeps `entry` if it describes the open files, and applies a reopened study's subjects to them.
    pub(super) fn store_catalog(self, entry: CatalogEntry) {
        if self.files.read_untracked().source.as_ref() != Some(&entry.job.source) {
            return;
        }
        let edits = corrections::take_edits(&mut self.reopened_sessions.write_value(), &entry.catalog);
        self.catalog.set(Some(entry));
        for edit in edits {
            self.set_edit(edit, true);
            self.form.commit_control(Control::Manifest);
        }
    }

    /// Reads the catalog of `request` in the background, unless it is known.
    pub(super) fn refresh_catalog(self, request: Request, control: Control) {
        let runner = self.catalog_runner;
        runner.cancel_task();
        if request.files.source.is_some() && self.find_catalog(&request).is_none() {
            // The tab's own job repeats the read, and so reports a worker's failure.
            runner.spawn_task(Box::pin(async move { drop(self.load_catalog(runner, &request, control).await) }));
        }
    }
}
