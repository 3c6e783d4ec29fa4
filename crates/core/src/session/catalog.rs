//! What is known about the input files before a job runs on them.

use serde::{Deserialize, Serialize};

use super::{ManifestRow, SessionInfo, SessionRole};
use crate::{Error, question::Choice};

/// The manifest and the sessions of the input files, as far as they could be read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Catalog {
    /// A row for each file, followed by one for each of its parts if it holds several sessions.
    pub rows: Vec<ManifestRow>,
    /// The sessions that are not skipped. Empty unless they were requested.
    pub sessions: Vec<CatalogSession>,
    /// The resolved read options of the first session.
    pub choices: Vec<Choice>,
    /// The warnings of a training run on `sessions`.
    pub training_warnings: Vec<String>,
    /// A further warning for G2G, if the sessions' classes differ.
    pub class_mismatch: Option<String>,
    /// The error that a job on these files would end with.
    pub error: Option<Error>,
}

/// A session, with its role in training and its rows of the manifest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CatalogSession {
    pub info: SessionInfo,
    pub role: SessionRole,
    /// The indices in [`Catalog::rows`] of the rows that state the session's subject, session and role.
    pub row_indices: Vec<usize>,
}
