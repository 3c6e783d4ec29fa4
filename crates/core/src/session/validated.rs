//! A validated session: feature windows grouped into labelled trials.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Band, ColumnOrder, Provenance, SessionRole, TrialOrder, Windows, match_classes, paths};
use crate::{diagnostic::Diagnostics, question::Choice, text::format_count};

/// One continuous stimulus with one label.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    pub class: usize,
    /// In time order, if the session's [`Order`] is `InTime`.
    pub windows: Vec<usize>,
}

/// How much of the windows' temporal order is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    /// Each trial's windows are in time order.
    InTime,
    /// Each window's trial is known, but not its time.
    ShuffledInTrials,
    /// Neither is known. Each class counts as one trial.
    Shuffled,
}

/// Whether the trials can be treated as independent samples, in descending order of evidence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Independence {
    /// The file specifies the trials, or the data support them.
    Supported,
    /// The trials are inferred, and could be epochs of one recording per class.
    Unverified,
    /// Some trials of one class are near duplicates, like epochs of one trial.
    Violated,
}

/// One subject's labelled windows from one session: at least two classes, each with a trial, and only finite values.
/// [`super::UnvalidatedFeatures::into_sessions`] builds it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Session {
    pub name: String,
    /// The subject, if the file's content or name specifies one.
    pub subject: Option<String>,
    /// The session ID, if the file's content or name specifies one.
    pub session_id: Option<String>,
    /// The session's rank among the subject's sessions, if the manifest specifies one.
    pub stated_order: Option<String>,
    /// The session's role in training, if the manifest specifies one.
    pub stated_role: Option<SessionRole>,
    /// The path of each source file, and the session's 1-based index among that file's sessions.
    pub sources: Vec<(String, usize)>,
    /// A description of the file format.
    pub layout: String,
    /// The order that was assumed, where the file has channels and bands on one axis.
    pub columns: Option<ColumnOrder>,
    pub windows: Windows,
    pub classes: Vec<String>,
    pub trials: Vec<Trial>,
    pub order: Order,
    pub trial_order: TrialOrder,
    pub independence: Independence,
    /// The file's name or number for each scored trial. Subjects' trials with one name may share a stimulus.
    pub trial_names: Vec<String>,
    /// The class names come from file names, and could be subjects' names.
    pub has_private_classes: bool,
    /// The bands with their edges, where those are known.
    pub band_definitions: Vec<Band>,
    /// Channels that were removed as bad.
    pub bad_channels: Vec<String>,
    pub provenance: Provenance,
    /// Each window's start in seconds, if all trials share one time axis.
    pub start_times: Option<Vec<f64>>,
    /// Seconds from one window's start to the next: less than its length where windows overlap.
    pub step_seconds: f64,
    /// Seconds before a window's start whose samples affect it through smoothing.
    pub history_seconds: f64,
    /// For each window, the index of the first window with identical values: usually its own.
    pub original_indices: Vec<usize>,
    /// For a concatenated pair of sessions, the trial count of the first. Otherwise 0.
    pub earlier_trial_count: usize,
    pub diagnostics: Diagnostics,
    /// The read options that apply to this file format.
    pub choices: Vec<Choice>,
}

impl Session {
    /// Returns the subject. A session without one counts as a separate subject, identified by the session's name.
    pub fn subject_or_name(&self) -> &str {
        self.subject.as_ref().unwrap_or(&self.name)
    }

    /// Formats the subject and session ID that distinguish a session in its file, such as "subject 3, session 1".
    pub fn format_ids(ids: [Option<&String>; 2]) -> String {
        ["subject", "session"].iter().zip(ids).filter_map(|(key, id)| Some(format!("{key} {}", id?))).join(", ")
    }

    /// Formats a class for a message. Messages are exported, so a private name is replaced by its number.
    pub fn quote_class(&self, class: usize) -> String {
        if self.has_private_classes { format!("class {}", class + 1) } else { format!("\"{}\"", self.classes[class]) }
    }

    /// Returns the trials of `class`.
    pub fn class_trials(&self, class: usize) -> impl Iterator<Item = &Trial> {
        self.trials.iter().filter(move |trial| trial.class == class)
    }

    /// Returns the window indices of `class`.
    pub fn list_class_windows(&self, class: usize) -> Vec<usize> {
        self.class_trials(class).flat_map(|trial| trial.windows.iter().copied()).collect()
    }

    /// Returns the class of each trial.
    pub fn list_trial_classes(&self) -> Vec<usize> {
        self.trials.iter().map(|trial| trial.class).collect()
    }

    /// Returns the trial index of each window.
    pub fn list_window_trials(&self) -> Vec<usize> {
        let mut trial_indices = vec![0; self.windows.window_count()];
        for (index, trial) in self.trials.iter().enumerate() {
            trial.windows.iter().for_each(|&window| trial_indices[window] = index);
        }
        trial_indices
    }

    /// Returns a key that puts a subject's sessions in time order under natural sorting.
    pub fn sort_key(&self) -> String {
        let [order, session] = [&self.stated_order, &self.session_id].map(|part| part.as_deref().unwrap_or_default());
        paths::to_time_key(&format!("{order} {session} {}", self.name))
    }

    /// Returns the indices of at most about `max_count` windows, evenly spaced within each trial.
    pub fn subsample_indices(&self, max_count: usize) -> Vec<usize> {
        let step = self.windows.window_count().div_ceil(max_count);
        self.trials.iter().flat_map(|trial| trial.windows.iter().step_by(step)).copied().collect()
    }

    /// Returns a copy with only the windows of [`Self::subsample_indices`].
    pub fn subsample(&self, max_count: usize) -> Self {
        let (step, indices, mut end) =
            (self.windows.window_count().div_ceil(max_count), self.subsample_indices(max_count), 0);
        let subsample_trial = |trial: &Trial| {
            let start = end;
            end += trial.windows.len().div_ceil(step);
            Trial { class: trial.class, windows: (start..end).collect() }
        };
        let trials = self.trials.iter().map(subsample_trial).collect();
        let windows = self.windows.select(&indices);
        let start_times = self.start_times.as_ref().map(|times| indices.iter().map(|&index| times[index]).collect());
        let step_seconds = self.windows.seconds.min(self.step_seconds * step as f64);
        let original_indices = windows.find_original_indices();
        Self { original_indices, windows, trials, start_times, step_seconds, ..self.clone() }
    }

    /// Reorders the classes to match `classes`. Returns `None` if the two sets differ.
    pub fn with_classes(mut self, classes: &[String]) -> Option<Self> {
        let indices = match_classes(&self.classes, classes)?;
        self.trials.iter_mut().for_each(|trial| trial.class = indices[trial.class]);
        Some(Self { classes: classes.into(), ..self })
    }

    /// Converts `seconds` to a window count if the window length is only assumed, which makes durations unreliable.
    pub fn count_untimed_windows(&self, seconds: f64) -> Option<usize> {
        let count = ((seconds - self.windows.seconds) / self.step_seconds + 1e-6) as usize + 1;
        self.provenance.window_seconds.is_none().then_some(count)
    }

    /// Formats an amount of calibration data: "30 s", or "30 windows" if the window length is unknown.
    pub fn format_duration(&self, seconds: f64) -> String {
        self.count_untimed_windows(seconds)
            .map_or(format!("{} s", seconds.round()), |count| format_count(count, "window"))
    }

    /// Returns the duration in seconds of `window_count` consecutive windows.
    pub fn compute_duration(&self, window_count: usize) -> f64 {
        window_count.checked_sub(1).map_or(0.0, |steps| self.windows.seconds + steps as f64 * self.step_seconds)
    }
}
