//! The scores, tests and checks of one session, or of a summary over subjects.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use strum::Display;

use super::{CalibrationLengths, Inspection};
use crate::{
    method::{Method, Representation, ShotUnit, Split},
    session::SessionInfo,
    text::SESSION_PAIR_SEPARATOR,
};

/// The results of one session, or their mean over subjects.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct Findings {
    /// The name of the session or subject, or a description of the summary.
    pub name: String,
    pub classes: Vec<String>,
    /// The split to report. `None` if every split that ran is optimistic.
    pub headline: Option<Split>,
    /// The splits that ran.
    pub panels: Vec<Panel>,
    /// The methods that ran.
    pub curves: Vec<Curve>,
    /// The shot counts, in labelled windows or trials per class.
    pub shots: Vec<usize>,
    pub results: Vec<Score>,
    pub differences: Vec<Difference>,
    pub tests: Vec<PermutationTest>,
    /// The accuracy by calibration length, if that was measured.
    pub lengths: Option<CalibrationLengths>,
    pub checks: Vec<Check>,
    pub warnings: Vec<String>,
    /// The entries of `warnings` that concern interpolated channels.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub interpolation_warnings: Vec<String>,
    /// The channels that a model needs and the session lacks. Absent in reports of earlier releases.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub interpolated_channels: Vec<String>,
    /// The name of the class with a single trial, if there is exactly one. Dropping it allows the trial split.
    pub lone_class: Option<String>,
    /// Whether the model was trained on these classes, so that zero-shot evaluation is possible.
    pub offers_zero_shots: bool,
    /// The number of input files and sessions that are not in this result.
    #[serde(default)]
    pub skipped_count: usize,
    /// In a summary, each averaged subject's sessions, as indices into `sessions`, or a study group's `people`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub subject_sessions: Vec<Vec<usize>>,
    /// A description of the data that were read for this session. `None` in a summary.
    pub read: Option<Inspection>,
}

/// A split and the claim that its scores support.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct Panel {
    pub split: Split,
    pub claim: Claim,
    /// The sampling unit of the confidence intervals, such as trials or subjects, as text for display.
    pub interval_over: String,
    /// The reason why there are no confidence intervals and no test.
    pub no_interval: Option<String>,
    /// Absent in a summary, and in reports of earlier releases.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fold_count: Option<usize>,
    /// Absent if it is `window`.
    #[serde(default, skip_serializing_if = "ShotUnit::is_window")]
    pub unit: ShotUnit,
}

/// The conclusion that a split's scores support.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Claim {
    /// The classes are separable in trials that supplied no support windows.
    Classes,
    /// The recordings are separable, which may be unrelated to their classes.
    Recordings,
    /// Query windows have near duplicates in the support set.
    Optimistic,
}

/// A method in a chart, with descriptions of its model and inputs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct Curve {
    pub method: Method,
    /// The model's training data and channels, such as "trained on workload; 19 of 62 channels".
    pub detail: Option<String>,
    /// A description of all data that the method had access to: training data, labels and unlabelled windows.
    pub saw: String,
    /// Absent if the method used band entropy, or is a baseline on raw signals.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub representation: Option<Representation>,
    /// Whether `calibrated` used the stimulus frequencies that the class names state.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub uses_frequencies: bool,
}

impl Curve {
    /// The suffix of `saw` when one text represents several sessions.
    pub const OTHERS_DIFFER_SUFFIX: &str = " (In the first session; the others differ.)";
}

/// Balanced accuracy as a fraction, with its 95% confidence interval if one can be computed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct Score {
    pub method: Method,
    pub split: Split,
    pub shots: usize,
    pub accuracy: f64,
    /// The lower bound of the interval.
    pub low: Option<f64>,
    /// The upper bound of the interval.
    pub high: Option<f64>,
    /// The balanced accuracy of random guessing.
    pub chance: f64,
    /// The standard deviation over subjects, in a summary.
    pub sd: Option<f64>,
    pub macro_f1: f64,
    /// Recall per class, in class order.
    pub recall: Vec<f64>,
    /// For each true class, the fraction of its queries predicted as each class.
    pub confusion: Vec<Vec<f64>>,
}

impl Score {
    /// Returns one subject's term in this mean: the mean accuracy of the `sessions` at `indices`.
    pub fn compute_subject_accuracy(&self, sessions: &[Findings], indices: &[usize]) -> Option<f64> {
        let mut sum = None;
        for &index in indices {
            *sum.get_or_insert(0.0) += sessions.get(index)?.find_score(self.split, self.method, self.shots)?.accuracy;
        }
        Some(sum? / indices.len() as f64)
    }
}

/// A method's accuracy minus its baseline's on the same episodes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct Difference {
    pub method: Method,
    pub baseline: Method,
    pub split: Split,
    pub shots: usize,
    pub difference: f64,
    pub low: Option<f64>,
    pub high: Option<f64>,
}

/// A permutation test on the headline split.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct PermutationTest {
    pub method: Method,
    /// If set, the statistic is the absolute paired difference from this method; otherwise it is the accuracy.
    pub baseline: Option<Method>,
    pub shots: usize,
    pub p: f64,
    pub permutations: usize,
}

/// The result of one validity check.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct Check {
    pub name: CheckName,
    /// Whether the check found a problem.
    pub flagged: bool,
    pub text: String,
}

/// The validity checks, which docs/scoring.md defines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, Display)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum CheckName {
    /// The window split scores far above the headline split.
    Gap,
    /// A class has only one recording.
    Recordings,
    /// Class is confounded with time.
    Blocks,
    /// The trial order is unknown.
    Order,
    /// Inferred trials differ no more than window noise explains.
    Trials,
    /// Trials of one class are too similar to be independent.
    Independence,
    /// Consecutive windows are highly correlated.
    Smoothing,
    /// Two windows have identical values.
    Duplicates,
    /// A feature leaks the label.
    Giveaway,
    /// The model was trained or validated on this session.
    Training,
    /// In a study, the tested session is a copy of a training or validation session.
    Copies,
}

impl CheckName {
    /// Returns the reason why flagging this check invalidates the score of `method` at `shots`.
    fn find_void_reason(self, method: Method, shots: usize) -> Option<&'static str> {
        let uses_model = method.head().is_some() || shots == 0;
        match self {
            Self::Giveaway => Some("a feature gives the label away"),
            Self::Independence => Some("held-out trials have near copies"),
            Self::Training => uses_model.then_some("the model was trained on these data"),
            Self::Copies => (uses_model || method.needs_study()).then_some("a copy of the test data was trained on"),
            Self::Gap | Self::Recordings | Self::Blocks | Self::Order | Self::Trials => None,
            Self::Smoothing | Self::Duplicates => None,
        }
    }
}

/// Returns the shot count to report and test: the one nearest to 5. Selecting it by score would bias the result.
pub fn select_headline_shots(shots: &[usize]) -> Option<usize> {
    shots.iter().copied().min_by_key(|&shots| (shots == 0, shots.abs_diff(5)))
}

/// Returns the indices of the `sessions` that a result called `name` covers: one, or the two of a session split.
pub fn find_session_indices(name: &str, sessions: &[SessionInfo]) -> Option<Vec<usize>> {
    let find_index = |name: &str| sessions.iter().position(|session| session.name == name);
    let find_pair = |(start, separator): (usize, &str)| {
        Some(vec![find_index(&name[..start])?, find_index(&name[start + separator.len()..])?])
    };
    find_index(name).map(|index| vec![index]).or_else(|| name.match_indices(SESSION_PAIR_SEPARATOR).find_map(find_pair))
}

impl Findings {
    /// The suffix of the warning about interpolated channels.
    pub const INTERPOLATION_SUFFIX: &str = "each is a mix of its nearest channels.";

    /// Returns the balanced accuracy of random guessing.
    pub fn chance_level(&self) -> f64 {
        1.0 / self.classes.len() as f64
    }

    /// Iterates over the scores of `method` in `split`.
    pub fn iter_scores(&self, split: Split, method: Method) -> impl Iterator<Item = &Score> {
        self.results.iter().filter(move |score| score.split == split && score.method == method)
    }

    /// Returns the score of `method` in `split` at `shots`, if it ran.
    pub fn find_score(&self, split: Split, method: Method, shots: usize) -> Option<&Score> {
        self.iter_scores(split, method).find(|score| score.shots == shots)
    }

    /// Returns the paired difference between `method` and its baseline, if both ran.
    pub fn find_difference(&self, split: Split, method: Method, shots: usize) -> Option<&Difference> {
        self.differences.iter().find(|diff| (diff.split, diff.method, diff.shots) == (split, method, shots))
    }

    /// Returns the shot count to report, among those that have run so far in the first panel.
    pub fn headline_shots(&self) -> Option<usize> {
        let split = self.panels.first()?.split;
        let scores = self.results.iter().filter(|score| score.split == split);
        select_headline_shots(&scores.map(|score| score.shots).collect::<Vec<_>>())
    }

    /// Returns whether the check `name` is flagged.
    pub fn is_flagged(&self, name: CheckName) -> bool {
        self.checks.iter().any(|check| check.flagged && check.name == name)
    }

    /// Returns the reason why the score of `method` at `shots` is void, that is, invalidated by a flagged check.
    pub fn find_void_reason(&self, method: Method, shots: usize) -> Option<&'static str> {
        self.checks.iter().filter(|check| check.flagged).find_map(|check| check.name.find_void_reason(method, shots))
    }

    /// Returns the footnote mark for the score of `method` at `shots` and for any number derived from it.
    pub fn get_mark(&self, method: Method, shots: usize) -> &'static str {
        if self.find_void_reason(method, shots).is_some() { "†" } else { "" }
    }

    /// Returns the footnotes for every figure and table: the reasons for void scores, and the skipped count.
    pub fn list_footnotes(&self) -> Vec<String> {
        let reasons = self.results.iter().filter_map(|score| self.find_void_reason(score.method, score.shots));
        let skipped = (self.skipped_count > 0).then(|| format!("Files or sessions skipped: {}", self.skipped_count));
        reasons.map(|reason| format!("† Void: {reason}")).unique().chain(skipped).collect()
    }

    /// Formats the footnotes as sentences to append to a caption that has no final full stop.
    pub fn format_footnotes(&self) -> String {
        self.list_footnotes().iter().flat_map(|footnote| [". ", footnote]).collect()
    }

    /// Iterates over the flagged checks' messages, then the warnings about dropped or interpolated data.
    pub fn iter_cautions(&self) -> impl Iterator<Item = &String> + Clone {
        self.checks.iter().filter(|check| check.flagged).map(|check| &check.text).chain(&self.warnings)
    }
}

impl Panel {
    /// Returns whether `method` is displayed in this panel.
    pub fn shows_method(&self, method: Method) -> bool {
        self.split != Split::Window || !method.fits_calibration()
    }

    /// Returns the panel's title, which states its claim, and its unit unless that is the window.
    pub fn title(&self) -> &'static str {
        let is_trial = self.unit == ShotUnit::Trial;
        match (self.claim, self.split) {
            (Claim::Classes, Split::Session) if is_trial => "Another session, trials as shots",
            (Claim::Classes, Split::Online) if is_trial => "Later trials, trials as shots",
            (Claim::Classes, _) if is_trial => "Held-out trials, trials as shots",
            (Claim::Recordings, _) if is_trial => "Telling these recordings apart, trials as shots",
            (Claim::Classes, Split::Session) => "Another session",
            (Claim::Classes, Split::Online) => "Later trials",
            (Claim::Classes, _) => "Held-out trials",
            (Claim::Recordings, _) => "Telling these recordings apart",
            (Claim::Optimistic, Split::Window) => "The EvoFA paper's window split (optimistic)",
            (Claim::Optimistic, _) => "Halves of smoothed trials (optimistic)",
        }
    }

    /// Returns the title with a lower-case initial, for use within a sentence.
    pub fn format_inline_title(&self) -> String {
        self.title()[..1].to_ascii_lowercase() + &self.title()[1..]
    }

    /// Returns a one-line description of the split.
    pub fn subtitle(&self) -> &'static str {
        match self.split {
            Split::Trial => "Trial split: queries from trials that gave no shots",
            Split::Session => "Session split: shots from one session, queries from the next",
            Split::Online => "Online split: shots from each class's first trial",
            Split::Time => "Time split: shots from first halves, queries from second",
            _ => "Window split: shots and queries from one pool",
        }
    }

    /// Describes the confidence intervals, or the reason why there are none.
    ///
    /// `findings` is the panel's result. A mean of two subjects has a test but no interval.
    pub fn describe_intervals(&self, findings: &Findings) -> String {
        match &self.no_interval {
            Some(reason) if findings.tests.is_empty() => format!("No interval or test: {reason}"),
            Some(reason) => format!("No interval: {reason}"),
            None => format!("95% intervals over {}", self.describe_sampling_unit()),
        }
    }

    /// Returns the intervals' sampling unit. Earlier releases stored "clips" for any stimuli.
    pub fn describe_sampling_unit(&self) -> String {
        self.interval_over.replace("clips", "stimuli")
    }
}
