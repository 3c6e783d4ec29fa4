//! The result of reading one file.

use evofa_core::session::{Recording, UnvalidatedFeatures};

/// The parsed content of a file.
pub enum FileContent {
    Features(Vec<UnvalidatedFeatures>),
    Signals(Vec<Recording>),
    /// Consecutive parts of one session.
    Runs(Vec<Recording>),
}

impl From<UnvalidatedFeatures> for FileContent {
    fn from(features: UnvalidatedFeatures) -> Self {
        Self::Features(vec![features])
    }
}

impl From<Recording> for FileContent {
    fn from(recording: Recording) -> Self {
        Self::Signals(vec![recording])
    }
}
