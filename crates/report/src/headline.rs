//! Formats the headline sentence of a result.

use evofa_core::{
    method::{Method, Split},
    report::{Claim, Findings, PermutationTest},
    text::{format_count, format_interval, format_percent},
};

const SIGNIFICANCE_LEVEL: f64 = 0.05;
const NO_HEADLINE: &str = "There is no headline: these scores reward recognising the trial, so they are optimistic.";

/// Formats the p-value rounded up, so that 0.0504 is never displayed as 0.05.
pub(crate) fn format_p_value(test: &PermutationTest) -> String {
    format!("{:.3}", (1000.0 * test.p - 1e-9).ceil() / 1000.0)
}

/// Formats the headline for the first method. Selecting the best-scoring method would bias the result.
pub fn format_headline(findings: &Findings) -> Option<String> {
    let panel = findings.panels.first()?;
    let task = match (panel.claim, panel.split) {
        (Claim::Classes, Split::Session) => "on the next session",
        (Claim::Classes, _) => "on held-out trials",
        (Claim::Recordings, _) => "at telling these recordings apart",
        (Claim::Optimistic, _) => return Some(NO_HEADLINE.into()),
    };
    let score = findings.find_score(panel.split, findings.curves.first()?.method, findings.headline_shots()?)?;
    let shots = format_count(score.shots, &format!("labelled {}", panel.unit));
    let inputs = match score.method {
        Method::Lda => "every calibration window labelled".into(),
        _ if findings.curves[0].uses_frequencies => {
            format!("{shots} per class, the unlabelled calibration and the frequencies in the class names")
        }
        method if method == Method::Calibrated || method.is_evofa_u() => {
            format!("{shots} per class and the unlabelled calibration")
        }
        method if method.ignores_shots() => "no calibration".into(),
        _ => format!("{shots} per class"),
    };
    let includes_chance = score.low.zip(score.high).is_some_and(|(low, high)| (low..=high).contains(&score.chance));
    let test = findings.tests.iter().find(|test| test.method == score.method && test.baseline.is_none());
    let significance = match test {
        Some(test) if test.p <= SIGNIFICANCE_LEVEL && score.accuracy > score.chance => {
            format!(", and a permutation test shows that the score is above it (p = {})", format_p_value(test))
        }
        Some(test) if test.p > SIGNIFICANCE_LEVEL => {
            format!(", and a permutation test does not show that the score is above it (p = {})", format_p_value(test))
        }
        Some(test) => format!(". A permutation test on other episodes gave p = {}", format_p_value(test)),
        None if includes_chance => ", which is within that interval".into(),
        None => {
            panel.no_interval.as_ref().map_or(String::new(), |reason| format!(". There is no test, since {reason}"))
        }
    };
    let void_notice =
        findings.find_void_reason(score.method, score.shots).map(|reason| format!("This score is void: {reason}. "));
    Some(format!(
        "{}With {inputs}, {} scored {}{} {task}. Chance is {}{significance}.",
        void_notice.unwrap_or_default(),
        score.method.title(),
        format_percent(score.accuracy),
        format_interval(score.low, score.high),
        format_percent(score.chance),
    ))
}
