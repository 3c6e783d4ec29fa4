//! Estimates the calibration length that is needed to reach a target accuracy.

use serde::{Deserialize, Serialize};

use crate::{method::Method, text::format_count};

/// Accuracy by calibration length, and the shortest length that reaches the target.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct CalibrationLengths {
    pub method: Method,
    /// The target accuracy, as a fraction.
    pub target: f64,
    /// The shortest length whose lower confidence bound reaches the target, as do those of all longer lengths.
    pub enough_seconds: Option<f64>,
    /// Replaces `enough_seconds` if the window length is unknown.
    #[serde(default)]
    pub enough_windows: Option<usize>,
    /// The score at each calibration length that was evaluated, shortest first.
    pub tried: Vec<LengthScore>,
}

/// The accuracy with `seconds` of labelled calibration data per class.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct LengthScore {
    pub seconds: f64,
    /// Set if the window length is unknown, in which case `seconds` is based on an assumed length.
    #[serde(default)]
    pub windows: Option<usize>,
    pub accuracy: f64,
    pub low: Option<f64>,
    pub high: Option<f64>,
}

impl CalibrationLengths {
    /// Finds the shortest sufficient length among `scores`, which are sorted by length.
    pub fn new(method: Method, target_percent: usize, scores: Vec<LengthScore>) -> Self {
        let target = target_percent as f64 / 100.0;
        // A length counts only if all longer ones pass too, since a short one can pass by chance.
        let sufficient = find_shortest(&scores, |length| length.low >= Some(target));
        let enough_seconds = sufficient.filter(|length| length.windows.is_none()).map(|length| length.seconds);
        let enough_windows = sufficient.and_then(|length| length.windows);
        Self { method, target, enough_seconds, enough_windows, tried: scores }
    }
}

/// Returns the shortest length that satisfies `predicate` along with all longer lengths.
pub fn find_shortest(scores: &[LengthScore], predicate: impl Fn(&LengthScore) -> bool) -> Option<&LengthScore> {
    scores.iter().rev().take_while(|length| predicate(length)).last()
}

impl LengthScore {
    /// Formats this length times `factor`, in seconds, or in windows if the window length is unknown.
    pub fn format_duration(&self, factor: usize) -> String {
        let seconds = (10.0 * self.seconds * factor as f64).round() / 10.0;
        self.windows.map_or(format!("{seconds} s"), |count| format_count(count * factor, "window"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sufficient_length_requires_all_longer_lower_bounds_to_reach_target() {
        let find_sufficient = |lower_bounds: [f64; 4]| {
            let build_score = |(seconds, low): (u8, f64)| LengthScore {
                seconds: seconds.into(),
                windows: None,
                accuracy: 0.95,
                low: Some(low),
                high: Some(1.0),
            };
            CalibrationLengths::new(Method::Calibrated, 80, (1..).zip(lower_bounds).map(build_score).collect())
                .enough_seconds
        };
        assert_eq!(find_sufficient([0.85, 0.7, 0.8, 0.9]), Some(3.0));
        assert_eq!(find_sufficient([0.5, 0.9, 0.9, 0.79]), None);
    }
}
