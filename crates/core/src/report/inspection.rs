//! Summarises a loaded session for display and for reports.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::{
    diagnostic::Diagnostics,
    question::Choice,
    session::{ColumnOrder, Order, Provenance, Scale, Session, Trial, UNNAMED_BAND, montage},
    text::format_count,
};

/// The dimensions, trials and diagnostics of a loaded session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct Inspection {
    pub name: String,
    /// A description of the file format.
    pub layout: String,
    /// The window count.
    pub windows: usize,
    pub channels: Vec<String>,
    pub bands: Vec<String>,
    pub classes: Vec<String>,
    pub trials: Vec<TrialSummary>,
    /// Whether the windows are shuffled, in which case each class counts as one trial.
    pub shuffled: bool,
    /// The order that was assumed, where the file has channels and bands on one axis.
    pub columns: Option<ColumnOrder>,
    pub scale: Scale,
    pub window_seconds: f64,
    pub step_seconds: f64,
    pub notes: Vec<String>,
    /// Missing values and flat channels.
    #[serde(default)]
    pub flags: Vec<String>,
    /// The structured source of `notes` and `flags`.
    #[serde(default)]
    pub diagnostics: Diagnostics,
    /// Absent in reports of earlier releases.
    #[serde(default)]
    pub provenance: Option<Provenance>,
    /// The read options that apply to this file format, with their resolved values.
    #[serde(default)]
    pub choices: Vec<Choice>,
    /// Feature means, `[class_count][channel_count * band_count]`. Empty if no scalp map can be drawn.
    #[serde(default)]
    pub class_means: Vec<Vec<f64>>,
}

/// The class and window count of a trial.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct TrialSummary {
    pub class: String,
    pub windows: usize,
}

/// Joins up to 128 names with spaces, or with commas if any name contains a space.
pub fn join_names(names: &[String]) -> String {
    let separator = if names.iter().any(|name| name.contains(' ')) { ", " } else { " " };
    names.iter().take(128).join(separator) + if names.len() > 128 { " …" } else { "" }
}

impl Inspection {
    /// Summarises `session`.
    pub fn from_session(session: &Session) -> Self {
        let summarise_trial =
            |trial: &Trial| TrialSummary { class: session.classes[trial.class].clone(), windows: trial.windows.len() };
        let has_positions = session.windows.bands != [UNNAMED_BAND]
            && session.windows.channels.iter().any(|name| montage::find_position(name).is_some());
        let round_mean = |mean: f64| if mean.abs() < 1.0 { f64::from(mean as f32) } else { (1e4 * mean).round() / 1e4 };
        let compute_mean = |class| {
            session.windows.compute_mean(&session.list_class_windows(class)).into_iter().map(round_mean).collect()
        };
        Self {
            name: session.name.clone(),
            layout: session.layout.clone(),
            windows: session.windows.window_count(),
            channels: session.windows.channels.clone(),
            bands: session.windows.bands.clone(),
            classes: session.classes.clone(),
            trials: session.trials.iter().map(summarise_trial).collect(),
            shuffled: session.order == Order::Shuffled,
            columns: session.columns,
            scale: session.windows.scale,
            window_seconds: session.windows.seconds,
            step_seconds: session.step_seconds,
            notes: session.diagnostics.format_notes(),
            flags: session.diagnostics.format_flags(),
            diagnostics: session.diagnostics.clone(),
            provenance: Some(session.provenance.clone()),
            choices: session.choices.clone(),
            class_means: (0..session.classes.len()).filter(|_| has_positions).map(compute_mean).collect(),
        }
    }

    /// Describes the amount of data in `class`, such as "5 trials, 1170 windows".
    pub fn describe_class_size(&self, class: &str) -> String {
        let lengths = self.trials.iter().filter(|trial| trial.class == class).map(|trial| trial.windows).collect_vec();
        let trials = if self.shuffled { "shuffled".into() } else { format_count(lengths.len(), "trial") };
        format!("{trials}, {}", format_count(lengths.iter().sum(), "window"))
    }

    /// Returns whether the window length is known rather than assumed.
    pub fn has_window_length(&self) -> bool {
        self.provenance.as_ref().is_none_or(|provenance| provenance.window_seconds.is_some())
    }

    /// Returns `(heading, text)` pairs for all properties except the classes.
    pub fn list_properties(&self) -> Vec<(&'static str, String)> {
        let step = (1000.0 * self.step_seconds).round() / 1000.0;
        let overlap = if step < self.window_seconds { format!(", one every {step} s") } else { String::new() };
        let length =
            if self.has_window_length() { format!("{} s", self.window_seconds) } else { "unstated length".into() };
        let mut properties = vec![
            ("Format", self.layout.clone()),
            ("Windows", format!("{} of {length}{overlap}", self.windows)),
            ("Channels", format!("{}: {}", self.channels.len(), join_names(&self.channels))),
            ("Bands", self.bands.join(", ")),
            ("Scale", self.scale.description().into()),
        ];
        properties.extend(self.provenance.as_ref().map(|provenance| ("Known from", provenance.format_origins())));
        properties
    }
}
