//! Opens dropped files. A drop replaces the open files only after it has been read, so a wrong file loses nothing.

use evofa_core::{
    Error, Result,
    session::paths,
    worker::{JobKind, ManifestEdit, Source, UserFile},
};
use futures::{
    channel::oneshot,
    future::{LocalBoxFuture, OptionFuture},
};
use leptos::{prelude::*, task::spawn_local};

use super::{
    catalog::CatalogEntry,
    dropped_files,
    form::Control,
    form_values::{Flags, is_read_option, is_recording_option},
    page::Page,
    request::{Files, Request, Tab},
};

/// Returns whether `key` describes the open files, and so does not carry over to unrelated ones.
fn is_source_option(key: &str) -> bool {
    is_read_option(key) || ["calibration-session", "recording-session"].contains(&key)
}

fn list_files(source: &Option<Source>) -> &[UserFile] {
    if let Some(Source::Files(files, _)) = source { files } else { &[] }
}

fn has_common_name(a: &[UserFile], b: &[UserFile]) -> bool {
    let mut names = Flags::new();
    names.extend(a.iter().map(|file| (file.0.name(), String::new())));
    b.iter().any(|file| names.contains_key(&file.0.name()))
}

/// Fails with `error` unless an answer could resolve it, or, if the reading `is_configured`, another option or edit.
fn check_readable(error: &Error, is_configured: bool) -> Result<()> {
    let may_depend_on_input = matches!(error.root_cause(), Error::Invalid(_) | Error::InvalidSetting(_));
    if error.is_unusable_content() || (is_configured && may_depend_on_input) { Ok(()) } else { Err(error.clone()) }
}

impl Page {
    /// Opens the `files` of a drop, or of a saved item together with its manifest edits.
    pub fn open_files(self, files: LocalBoxFuture<'static, Result<(Vec<UserFile>, Vec<ManifestEdit>)>>) {
        let tab = self.active_tab.get_untracked();
        self.enqueue_drop(Box::pin(async move {
            let (files, edits) = files.await?;
            let (reports, files) = dropped_files::partition_files(files).await?;
            let tab = self.reopen_reports(reports, edits)?.unwrap_or(tab);
            let is_model = |file: &UserFile| file.0.name().ends_with(".safetensors") && !file.0.name().contains('/');
            let (models, files): (Vec<_>, Vec<_>) = files.into_iter().partition(is_model);
            let model = models.into_iter().next();
            if model.is_some() {
                let request =
                    Request::new(Tab::Evaluate, Flags::new(), Files { model: model.clone(), ..Files::default() });
                self.drop_runner.execute_job(request.create_job(JobKind::CheckModel), &drop).await?;
            }
            if !files.is_empty() {
                let is_recording = tab == Tab::Label && self.workspace.has_source();
                if is_recording { self.open_recording(files).await? } else { self.open_data(tab, files).await? }
            }
            self.workspace.files.update(|files| files.model = model.or(files.model.take()));
            Ok(())
        }));
    }

    /// Opens the simulated sample.
    pub fn open_sample(self) {
        let tab = self.active_tab.get_untracked();
        self.enqueue_drop(Box::pin(async move {
            let (request, previous_flags) = self.create_request(tab, Source::Sample);
            self.accept_source(
                CatalogEntry::read(self.drop_runner, &request, Control::Files).await?,
                &request,
                &previous_flags,
            )
        }));
    }

    /// Runs `open` after the earlier drops, even if one of those is slow to read.
    fn enqueue_drop(self, open: LocalBoxFuture<'static, Result<()>>) {
        let (sender, receiver) = oneshot::channel();
        let (previous, pending_count) =
            (self.last_drop.write_value().replace(receiver), self.workspace.pending_drop_count);
        pending_count.update(|count| *count += 1);
        spawn_local(async move {
            OptionFuture::from(previous).await;
            self.drop_error.set(None);
            let (result_sender, result) = oneshot::channel();
            self.drop_runner.spawn_task(Box::pin(async move { drop(result_sender.send(open.await)) }));
            // Cancelling the task drops its sender.
            let error = result.await.ok().and_then(Result::err);
            untrack(|| self.refresh_tab(Control::Files));
            self.drop_error.set(error);
            pending_count.update(|count| *count -= 1);
            drop(sender);
        });
    }

    fn create_source(self, files: Vec<UserFile>) -> Source {
        self.drop_count.update_value(|count| *count += 1);
        Source::Files(files, self.drop_count.get_value())
    }

    /// Returns the request that reads `source`, and the form's flags at this time.
    fn create_request(self, tab: Tab, source: Source) -> (Request, Flags) {
        let (current_flags, files) = (self.workspace.form.flags.get_untracked(), self.workspace.files.get_untracked());
        let source = Some(source);
        // An answer such as a sample rate is true of one set of files only.
        let is_related = has_common_name(list_files(&files.source), list_files(&source));
        let mut flags = if is_related { current_flags.clone() } else { self.initial_flags.get_value() };
        flags.retain(|key, _| is_source_option(key));
        (Request { tab, flags, files: Files { source, edits: files.edits, ..Files::default() } }, current_flags)
    }

    async fn open_data(self, tab: Tab, mut files: Vec<UserFile>) -> Result<()> {
        let mut may_be_manifest =
            matches!(&files[..], [file] if ["csv", "tsv"].contains(&paths::extension(&file.0.name()).as_str()));
        loop {
            let (request, previous_flags) = self.create_request(tab, self.create_source(files.clone()));
            let entry = CatalogEntry::read(self.drop_runner, &request, Control::Files).await?;
            let mut open_files = list_files(&self.workspace.files.read_untracked().source).to_vec();
            if !(std::mem::take(&mut may_be_manifest) && entry.catalog.rows.is_empty() && !open_files.is_empty()) {
                return self.accept_source(entry, &request, &previous_flags);
            }
            // A manifest that is dropped alone describes the open files.
            open_files.retain(|file| file.0.name() != files[0].0.name());
            files.splice(..0, open_files);
        }
    }

    fn accept_source(self, entry: CatalogEntry, request: &Request, previous_flags: &Flags) -> Result<()> {
        let has_edits = entry.job.edits.iter().any(|edit| entry.catalog.rows.iter().any(|row| row.path == edit.path));
        entry
            .catalog
            .error
            .iter()
            .try_for_each(|error| check_readable(error, has_edits || !request.flags.is_empty()))?;
        let (workspace, current_flags) = (self.workspace, self.workspace.form.flags.get_untracked());
        // A field that the user changed while the files were read keeps its text.
        let is_replaced = |key: &str| is_source_option(key) && current_flags.get(key) == previous_flags.get(key);
        workspace.form.replace_fields(&is_replaced, &request.flags);
        workspace.files.write().source.clone_from(&request.files.source);
        workspace.store_catalog(entry);
        Ok(())
    }

    /// Labels `recording`, which also checks it, so that it is read only once.
    async fn open_recording(self, recording: Vec<UserFile>) -> Result<()> {
        let (workspace, labelling) = (self.workspace, self.labelling);
        let mut request = labelling.job.get_request();
        let is_related = has_common_name(&request.files.recording, &recording);
        let is_replaced = |key: &str| is_recording_option(key) && !is_related;
        request.flags.retain(|key, _| !is_replaced(key));
        request.flags.extend(self.initial_flags.get_value().into_iter().filter(|(key, _)| is_replaced(key)));
        request.files.recording.clone_from(&recording);
        let labels = labelling.compute_labels(self.drop_runner, request.clone(), Control::Files).await;
        if let Err(Error::InRecording(error)) = &labels {
            check_readable(error, !request.flags.is_empty())?;
        }
        workspace.form.replace_fields(&is_replaced, &request.flags);
        workspace.files.write().recording = recording;
        labelling.await_labels(request, Control::Files, Box::pin(std::future::ready(labels)));
        Ok(())
    }
}
