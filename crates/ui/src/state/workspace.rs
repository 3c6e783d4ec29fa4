//! What all tabs share: the settings, the open files with their manifest, and the engines.

use evofa_core::{
    session::SessionInfo,
    worker::{ManifestEdit, UserFile},
};
use leptos::prelude::*;

use super::{
    catalog::CatalogEntry,
    engine_pool::EnginePool,
    form::{Control, Form},
    request::{Files, Request, Tab},
    runner::JobRunner,
};

/// The only copy of the user's input.
#[derive(Clone, Copy)]
pub struct Workspace {
    pub form: Form,
    pub files: RwSignal<Files, LocalStorage>,
    /// The manifest and sessions that were read last.
    pub catalog: RwSignal<Option<CatalogEntry>, LocalStorage>,
    /// The sessions of a reopened study whose subjects and numbers are not yet in the manifest.
    pub(super) reopened_sessions: StoredValue<Vec<SessionInfo>>,
    /// The number of drops that are not yet accepted or rejected.
    pub(super) pending_drop_count: RwSignal<usize>,
    /// Whether exports keep the original file names.
    pub keeps_names: RwSignal<bool>,
    pub pool: EnginePool,
    /// Reads the catalog while no tab's job does.
    pub catalog_runner: JobRunner,
}

impl Workspace {
    /// Creates a workspace with no files and default settings.
    pub fn new() -> Self {
        let pool = EnginePool::default();
        Self {
            form: Form::new(),
            files: RwSignal::default(),
            catalog: RwSignal::default(),
            reopened_sessions: StoredValue::default(),
            pending_drop_count: RwSignal::default(),
            keeps_names: RwSignal::default(),
            pool,
            catalog_runner: JobRunner::new(pool),
        }
    }

    /// Returns whether any files are open.
    pub fn has_source(self) -> bool {
        self.files.read().source.is_some()
    }

    /// Returns whether a drop may still replace the open files.
    pub fn has_pending_drop(self) -> bool {
        self.pending_drop_count.get() > 0
    }

    /// Returns what `tab` would run on now.
    pub fn get_request(self, tab: Tab) -> Request {
        Request::new(tab, self.form.flags.get(), self.files.get())
    }

    /// Sets the files and settings that `request` depends on to its values.
    pub(super) fn restore_request(self, Request { tab, flags, files }: Request) {
        let keys = tab.list_keys();
        self.form.replace_fields(&|key| keys.iter().any(|other| other == key), &flags);
        self.files.update(|current| {
            let recording = if tab == Tab::Label { files.recording } else { current.recording.clone() };
            let model = if tab.trains_networks() { current.model.clone() } else { files.model };
            *current = Files { recording, model, ..files };
        });
    }

    /// Selects a model file, or the built-in model for `None`.
    pub fn set_model(self, model: Option<UserFile>) {
        self.files.write().model = model;
        self.form.commit_control(Control::Files);
    }

    /// Replaces the edit of the cell that `edit` addresses. If `is_kept` is false, only removes it.
    pub fn set_edit(self, edit: ManifestEdit, is_kept: bool) {
        let edits = &mut self.files.write().edits;
        let get_cell = |edit: &ManifestEdit| (edit.path.clone(), edit.part, edit.column.clone());
        edits.retain(|other| get_cell(other) != get_cell(&edit));
        if is_kept {
            // Sorted, so that equal manifests compare equal.
            edits.insert(edits.partition_point(|other| get_cell(other) < get_cell(&edit)), edit);
        }
    }
}
