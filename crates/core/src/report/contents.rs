//! The output of `inspect`: the contents of the input files, including files that yield no session.

use itertools::{Itertools, chain};
use serde::Serialize;

use super::Inspection;
use crate::session::ManifestRow;

/// Everything that `inspect` found in the input files.
#[derive(Debug, Default, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct InspectOutput {
    pub sessions: Vec<Inspection>,
    pub recordings: Vec<RecordingSummary>,
    /// Arrays and event lists that yield no session by themselves.
    pub files: Vec<FileSummary>,
    pub manifest: Vec<ManifestRow>,
    /// The reasons why possible data files yielded no session.
    pub skipped: Vec<String>,
}

/// The signals and events of a raw recording.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct RecordingSummary {
    pub name: String,
    /// A description of the file format.
    pub layout: String,
    /// The name of every signal, as spelled in the file.
    pub channels: Vec<String>,
    pub sample_rates: Vec<f64>,
    /// The highest sample rate.
    pub sample_rate: f64,
    /// The sample count at the highest rate, per epoch if the recording has epochs.
    pub samples: usize,
    pub epochs: Option<usize>,
    /// The channels in use, in their standard spelling.
    pub eeg_channels: Vec<String>,
    /// The signals that were excluded as not EEG, duplicates, or at another sample rate.
    pub set_aside: Vec<String>,
    /// The number of feature windows.
    pub windows: usize,
    /// The first samples of the first signal.
    pub first_microvolts: Vec<f64>,
    #[serde(flatten)]
    pub events: EventSummary,
    pub notes: Vec<String>,
    /// The reason why the recording yields no session.
    pub problem: Option<String>,
}

/// The events of a file: their total, the first few, and the count per label.
#[derive(Debug, Default, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct EventSummary {
    pub events: usize,
    /// Onset, duration and label.
    pub first_events: Vec<(f64, f64, String)>,
    pub event_counts: std::collections::BTreeMap<String, usize>,
}

/// The variables, columns and events of a file that is neither a session nor a recording.
#[derive(Debug, Default, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct FileSummary {
    pub name: String,
    /// A description of the file format.
    pub layout: String,
    pub variables: Vec<VariableSummary>,
    pub columns: Vec<String>,
    #[serde(flatten)]
    pub events: EventSummary,
    /// The reason why the file yields no session.
    pub problem: Option<String>,
}

/// The shape, type and first values of an array variable.
#[derive(Debug, Default, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct VariableSummary {
    pub name: String,
    pub shape: Vec<usize>,
    /// The element type, "text", or "skipped" with the reason.
    pub kind: String,
    pub sum: Option<f64>,
    /// The first three numbers as stored.
    pub first: Vec<f64>,
    pub column_major: bool,
    /// The first three rows.
    pub text: Vec<String>,
}

impl VariableSummary {
    /// The column headings for [`Self::to_row`].
    pub const HEADINGS: [&str; 4] = ["Variable", "Shape", "Type", "Starts with"];

    /// Returns the variable's name, shape, type and first values as table cells.
    pub fn to_row(&self) -> Vec<String> {
        let preview = chain(self.first.iter().map(|&number| (number as f32).to_string()), self.text.clone()).join(", ");
        let shape = format!("({})", self.shape.iter().format(", "));
        vec![self.name.clone(), shape, self.kind.clone(), preview.chars().take(60).collect()]
    }
}
