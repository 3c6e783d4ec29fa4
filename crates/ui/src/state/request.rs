//! A snapshot of the files and settings that determine a result.

use evofa_core::{
    Error, Result,
    report::RerunResult,
    worker::{Job, JobKind, ManifestEdit, Source, UserFile},
};
use itertools::chain;

use super::form_values::{Flags, FormValues, find_field};

/// A tab of the page.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Tab {
    #[default]
    Evaluate,
    Label,
    Train,
    Study,
}

impl Tab {
    /// The tabs in display order.
    pub const ALL: [Self; 4] = [Self::Evaluate, Self::Label, Self::Train, Self::Study];

    /// Returns the display name.
    pub fn title(self) -> &'static str {
        ["Measure accuracy", "Label a recording", "Train a model", "Run a study"][self as usize]
    }

    /// Returns whether the tab trains networks. Its job is long, so it starts only on request.
    pub fn trains_networks(self) -> bool {
        matches!(self, Self::Train | Self::Study)
    }

    /// Returns the keys of the fields that determine this tab's result.
    pub fn list_keys(self) -> Vec<String> {
        FormValues::default().list_flags(self).into_iter().map(|(key, _)| key).collect()
    }
}

/// The open files, and the user's edits to their manifest.
#[derive(Clone, Default, PartialEq)]
pub struct Files {
    pub source: Option<Source>,
    /// Includes the edits of files that are not open, so that they apply again after another drop.
    pub edits: Vec<ManifestEdit>,
    /// The recording to label, if it is not the source itself.
    pub recording: Vec<UserFile>,
    /// Replaces the built-in model.
    pub model: Option<UserFile>,
}

/// Everything that determines the result of one tab, and nothing else.
#[derive(Clone, PartialEq)]
pub struct Request {
    pub tab: Tab,
    pub flags: Flags,
    pub files: Files,
}

/// A result, with the request that produced it.
#[derive(Clone)]
pub struct Outcome<T> {
    /// Has no source if the result was opened from a file.
    pub request: Request,
    pub value: T,
    /// False while the job runs, and if it was stopped.
    pub is_complete: bool,
    /// Whether the job reproduced a reopened report.
    pub verdict: Option<RerunResult>,
    /// The key under which the result is saved in the browser.
    pub key: String,
}

impl Request {
    /// Selects what `tab` uses from `flags` and `files`.
    pub fn new(tab: Tab, mut flags: Flags, files: Files) -> Self {
        let keys = tab.list_keys();
        flags.retain(|key, _| keys.contains(key));
        let recording = if tab == Tab::Label { files.recording } else { Vec::new() };
        Self { tab, flags, files: Files { recording, model: files.model.filter(|_| !tab.trains_networks()), ..files } }
    }

    /// Returns the typed settings, or an error that names an invalid field.
    pub fn parse_values(&self) -> Result<FormValues> {
        let (values, errors) = FormValues::parse(&self.flags);
        let to_error = |(key, _): &(String, Error)| Error::InvalidSetting(format!("Correct --{key} first"));
        errors.first().map(to_error).map_or(Ok(values), Err)
    }

    /// Returns a job of the given `kind` on these files.
    pub fn create_job(&self, kind: JobKind) -> Job {
        let Files { source, edits, model, .. } = self.files.clone();
        Job {
            source: source.unwrap_or(Source::Sample),
            options: FormValues::parse(&self.flags).0.options,
            edits,
            model,
            kind,
        }
    }

    /// Names the fields and files in which `other` differs.
    pub fn list_changes(&self, other: &Self) -> Vec<String> {
        let (a, b) = (&self.files, &other.files);
        let files = [
            (a.source != b.source, "the files"),
            (a.recording != b.recording, "the recording"),
            (a.edits != b.edits, "the manifest"),
            (a.model != b.model, "the model"),
        ];
        let added_keys = other.flags.keys().filter(|&key| !self.flags.contains_key(key));
        let keys = chain(self.flags.keys(), added_keys).filter(|&key| self.flags.get(key) != other.flags.get(key));
        let labels = keys.map(|key| format!("“{}”", find_field(key).map_or(key.as_str(), |field| field.label)));
        files.into_iter().filter(|(differs, _)| *differs).map(|(_, name)| name.into()).chain(labels).collect()
    }

    /// Returns `value` as the complete result of this request.
    pub fn to_outcome<T>(&self, value: T) -> Outcome<T> {
        Outcome { request: self.clone(), value, is_complete: true, verdict: None, key: js_sys::Date::now().to_string() }
    }
}
