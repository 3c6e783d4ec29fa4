//! The report of a study, and the saved result of one unit: the training and scoring for one tested session.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Findings, MethodRevision};
use crate::{diagnostic::Diagnostics, method::Method, session::SessionInfo, settings::Protocol};

/// The checkpointed result of one study unit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UnitResult {
    /// Identifies the version, method revisions, settings and data that produced this result.
    pub key: String,
    /// SHA-256 of the other fields. A unit with a checksum mismatch is run again.
    #[serde(default)]
    pub checksum: String,
    pub device: String,
    pub findings: Findings,
    /// Each trial's scores as JSON, which only the engine reads.
    #[serde(default)]
    pub trial_scores: String,
    pub traces: Vec<MmdTrace>,
    pub maps: Vec<TsneMap>,
}

/// The mean maximum mean discrepancy (MMD) between shots and source snapshots, by EvoFA iteration from 0.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MmdTrace {
    pub method: Method,
    pub mmd: Vec<f64>,
}

/// A t-SNE of one method's embedding of a tested session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TsneMap {
    pub method: Method,
    pub classes: Vec<String>,
    pub points: Vec<TsnePoint>,
}

/// One window in a t-SNE map.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TsnePoint {
    pub x: f64,
    pub y: f64,
    pub class: usize,
    pub trial: usize,
}

/// The results of a completed study.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StudyReport {
    pub format: u32,
    pub version: String,
    pub protocol: Protocol,
    /// The settings, as command-line values by flag name.
    pub settings: BTreeMap<String, String>,
    /// The read options that were set, by flag name.
    #[serde(default)]
    pub reading: BTreeMap<String, String>,
    /// The revision of each method in `settings`. Absent in reports of earlier releases, where all are 1.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub revisions: Vec<MethodRevision>,
    /// "SEED" or "SEED-V", if every file has that layout.
    pub data_set: Option<String>,
    pub devices: Vec<String>,
    pub sessions: Vec<SessionInfo>,
    pub groups: Vec<StudyGroup>,
    /// Means over all units.
    pub traces: Vec<MmdTrace>,
    /// The t-SNE maps of the first tested session.
    pub maps: Vec<TsneMap>,
    pub notes: Vec<String>,
    /// The structured source of `notes`.
    #[serde(default)]
    pub diagnostics: Diagnostics,
}

/// A checkpoint from which the web UI resumes a study after a reload.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UnfinishedStudy {
    pub format: u32,
    pub protocol: Protocol,
    /// The settings, as command-line values by flag name.
    pub settings: BTreeMap<String, String>,
    /// The read options that were set, by flag name.
    pub reading: BTreeMap<String, String>,
    pub sessions: Vec<SessionInfo>,
    /// The completed units.
    pub units: Vec<UnitResult>,
}

impl UnfinishedStudy {
    /// The version of the JSON format.
    pub const FORMAT: u32 = 1;
}

/// The results of the subjects tested on one session number.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StudyGroup {
    /// The 1-based session number.
    pub session: usize,
    pub summary: Option<Findings>,
    /// The results of each subject. Their `name` is the subject ID.
    pub people: Vec<Findings>,
    /// The number of training sessions for each tested one. Absent in reports of earlier releases.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub training_count: Option<usize>,
}

impl StudyGroup {
    /// Returns the mean over subjects, or the result of the only subject.
    pub fn overall_findings(&self) -> Option<&Findings> {
        self.summary.as_ref().or(self.people.iter().exactly_one().ok())
    }
}

impl StudyReport {
    /// The version of the JSON format.
    pub const FORMAT: u32 = 1;
}
