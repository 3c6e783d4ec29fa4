//! The caption of an accuracy figure: its marks, sample sizes and tests.

use evofa_core::{
    method::Split,
    report::Inspection,
    text::{format_count, format_percent},
};
use itertools::Itertools;

use super::{PanelView, ResultView};
use crate::{axis::Axis, headline::format_p_value};

/// Explains the kinds of mark that `views` contain.
pub(super) fn describe_marks(views: &[PanelView], axis: &Axis) -> String {
    let mut text = "Points: balanced accuracy".to_owned();
    if views.iter().any(|view| !view.result.findings.subject_sessions.is_empty()) {
        text += ". Small points: one for each subject";
        text += if views.iter().all(|view| view.result.has_subject_ids) { "" } else { " or file" };
        let mut subjects = views.iter().flat_map(|view| &view.result.findings.subject_sessions);
        if subjects.any(|sessions| sessions.len() > 1) {
            text += ", averaged over that subject's sessions";
        }
    }
    if views.iter().flat_map(PanelView::list_scores).any(|score| score.low.is_some()) {
        text += ". Bars: 95% confidence intervals";
    }
    let is_outside = |fraction: f64| !(axis.min..=axis.max).contains(&(100.0 * fraction));
    if views.iter().flat_map(PanelView::list_values).any(is_outside) {
        text += ". Triangles and arrows: values beyond the axis";
    }
    let levels = views.iter().map(|view| view.result.findings.chance_level());
    let describe_level = |level| format_percent(level) + if is_outside(level) { ", beyond the axis" } else { "" };
    format!("{text}. Dotted line: chance ({}).", levels.map(describe_level).unique().join(" or "))
}

/// States the numbers of subjects, sessions, trials, windows and episodes, and then the tests.
pub(crate) fn describe_result(result: &ResultView) -> String {
    let (findings, sessions) = (result.findings, result.list_sessions());
    let inspections = sessions.iter().filter_map(|session| session.read.as_ref()).collect_vec();
    let format_range = |noun: &str, count: fn(&Inspection) -> usize| {
        let (min, max) = inspections.iter().map(|inspection| count(inspection)).minmax().into_option()?;
        Some(if min == max { format_count(max, noun) } else { format!("{min} to {}", format_count(max, noun)) })
    };
    let mut text = if findings.read.is_none() { format!("{}. ", findings.name) } else { String::new() };
    if let Some(windows) = format_range("window", |inspection| inspection.windows) {
        let is_paired = findings.panels.iter().any(|panel| panel.split == Split::Session);
        text += &format_count(inspections.len(), if is_paired { "session pair" } else { "session" });
        // Shuffled windows have no known trials.
        let has_trials = inspections.iter().all(|inspection| !inspection.shuffled);
        let trials = format_range("trial", |inspection| inspection.trials.len()).filter(|_| has_trials);
        let suffix = if inspections.len() > 1 { " each" } else { "" };
        text += &format!(" with {}{windows}{suffix}; ", trials.map_or(String::new(), |trials| trials + " and "));
    }
    text += &format_count(findings.classes.len(), "class");
    let episode_count = result.settings.get("episodes").and_then(|text| text.parse().ok());
    if let Some(count) = episode_count.filter(|_| findings.curves.iter().any(|curve| !curve.method.ignores_shots())) {
        text += &format!("; {} per session and shot count", format_count(count, "episode"));
    }
    format!("{text}. {}", describe_tests(result))
}

fn describe_tests(ResultView { findings, .. }: &ResultView) -> String {
    let Some(panel) = findings.panels.first() else { return String::new() };
    let Some(first) = findings.tests.first() else {
        return match &panel.no_interval {
            Some(reason) => format!("The design allows no test, since {reason}."),
            None => "No permutation test is reported.".into(),
        };
    };
    let mut text = format!(
        "Permutation test over whole trials ({} split, {}, {})",
        panel.split,
        format_count(first.shots, "shot"),
        format_count(first.permutations, "relabelling")
    );
    for (is_paired, heading) in [(false, ". Against chance, one-sided: "), (true, ". Paired, two-sided: ")] {
        let tests = findings.tests.iter().filter(|test| test.baseline.is_some() == is_paired);
        for (index, test) in tests.enumerate() {
            let baseline = test.baseline.map_or(String::new(), |baseline| format!(" against {}", baseline.title()));
            let (p_value, mark) = (format_p_value(test), findings.get_mark(test.method, test.shots));
            text += if index == 0 { heading } else { "; " };
            // No-break spaces keep a p-value on one line.
            text += &format!("{}{baseline}, p\u{a0}=\u{a0}{p_value}{mark}", test.method.title());
        }
    }
    text + if findings.tests.len() > 1 { ". Not corrected for multiple comparisons." } else { "." }
}
