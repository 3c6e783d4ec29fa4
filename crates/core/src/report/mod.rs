//! Report structures and their validation. docs/reports.md describes the format.

mod contents;
pub mod csv_headers;
mod evaluation;
mod findings;
mod inspection;
mod labelling;
mod lengths;
mod migration;
mod rerun;
mod revisions;
mod stored;
mod study;

pub use contents::{EventSummary, FileSummary, InspectOutput, RecordingSummary, VariableSummary};
pub use evaluation::{DeviceKind, DeviceUsed, ModelUsed, Placement, Report, collect_settings};
pub use findings::{
    Check, CheckName, Claim, Curve, Difference, Findings, Panel, PermutationTest, Score, find_session_indices,
    select_headline_shots,
};
pub use inspection::{Inspection, TrialSummary, join_names};
pub use labelling::{LabelledWindow, Labelling};
pub use lengths::{CalibrationLengths, LengthScore, find_shortest};
pub use rerun::{RerunRecord, RerunResult};
pub use revisions::MethodRevision;
pub use stored::StoredReport;
pub use study::{MmdTrace, StudyGroup, StudyReport, TsneMap, TsnePoint, UnfinishedStudy, UnitResult};
