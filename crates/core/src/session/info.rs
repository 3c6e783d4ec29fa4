//! Session metadata that a study or training run holds while the features are not in memory.

use serde::{Deserialize, Serialize};

use crate::method::Representation;

/// The identity, size and classes of a session.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct SessionInfo {
    pub name: String,
    /// The subject's ID, from the file's content or name. The user may correct this and `session`.
    pub person: String,
    /// Whether `person` is an alias for a file that identified no subject.
    #[serde(default)]
    pub was_unnamed: bool,
    /// The 1-based session number within the subject.
    pub session: usize,
    /// A description of the file format.
    pub layout: String,
    /// The window count.
    pub windows: usize,
    /// Absent if the windows are shuffled, and in reports of earlier releases.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trial_count: Option<usize>,
    pub classes: Vec<String>,
    /// Whether the class names come from file names, and so could be subject names.
    #[serde(default)]
    pub has_private_classes: bool,
    /// Whether every class has two trials or more.
    pub repeats_classes: bool,
    /// SHA-256 of the session's parsed content.
    pub digest: String,
    /// The value of `--representation`, if the session has spectra, which `digest` does not cover.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub representation: Option<Representation>,
    /// The session's location: the index of its input item, and its index among that item's sessions.
    pub place: [usize; 2],
}

impl SessionInfo {
    /// Returns whether the file identified no subject. Such a session is treated as a separate subject.
    pub fn is_subject_unknown(&self) -> bool {
        self.was_unnamed || self.person == self.name
    }
}
