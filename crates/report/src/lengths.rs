//! States the calibration length that reaches the target accuracy.

use evofa_core::{
    report::{CalibrationLengths, CheckName, Claim, Findings, find_shortest},
    text::{format_interval, format_percent},
};

/// Returns a recommendation on how long to record, if calibration lengths were evaluated.
pub fn format_length_advice(findings: &Findings) -> Option<String> {
    let CalibrationLengths { method, target, tried, .. } = findings.lengths.as_ref()?;
    let sufficient = find_shortest(tried, |length| length.low >= Some(*target));
    let estimated = find_shortest(tried, |length| length.accuracy >= *target);
    let (length, target) = (sufficient.or(estimated).or(tried.last())?, format!("{:.0}%", 100.0 * target));
    let (per_class, total) = (length.format_duration(1), length.format_duration(findings.classes.len()));
    let interval = format_interval(length.low, length.high);
    let score_text = format!("{} scored {}{interval}", method.title(), format_percent(length.accuracy));
    let mut advice = match (findings.find_void_reason(*method, 1), sufficient, estimated) {
        (Some(reason), ..) => return Some(format!("No length can be recommended: {reason}.")),
        (_, Some(_), _) => {
            format!("To reach {target}, record {per_class} of each class ({total} in all): with that, {score_text}.")
        }
        (.., Some(_)) => format!(
            "These data cannot show that any length reaches {target}. The estimate stays above it from {per_class} of each \
             class, where {score_text}; confirming that takes more trials, in mixed order."
        ),
        _ => {
            format!("No length tried reached {target} and stayed there: with {per_class} of each class, {score_text}.")
        }
    };
    if estimated.is_some() && findings.panels[0].claim == Claim::Recordings {
        advice += " That is for telling these recordings apart; new ones may need more.";
    }
    if estimated.is_some() && findings.is_flagged(CheckName::Smoothing) {
        advice += " Smoothed windows draw on more signal than is counted.";
    }
    Some(advice)
}
