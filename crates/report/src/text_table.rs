//! Builds a result's tables, for the web UI, the CLI and the exports.

use evofa_core::{
    report::{Findings, LengthScore, Panel, PermutationTest, Report, Score},
    sorting::CompactSort,
    text::format_count,
};
use itertools::{chain, iproduct};

use crate::{
    cell::{Cell, Estimate, Spread},
    headline::format_p_value,
};

/// A row's heading, followed by its values.
pub type Row = Vec<Cell>;

/// A titled table. The first row holds the column headings and the first column holds the row headings.
#[derive(Clone, Debug, PartialEq)]
pub struct TextTable {
    pub title: String,
    pub rows: Vec<Row>,
}

impl TextTable {
    pub(crate) fn new(title: String, headings: Row, body: impl IntoIterator<Item = Row>) -> Self {
        Self { title, rows: chain([headings], body).collect() }
    }
}

/// Builds a row from its `heading` and its other `cells`.
pub fn build_row(heading: impl Into<Cell>, cells: impl IntoIterator<Item = impl Into<Cell>>) -> Row {
    chain([heading.into()], cells.into_iter().map(Into::into)).collect()
}

/// Builds a heading row: `first_heading`, then one cell per shot count.
pub fn build_shot_headings(first_heading: &str, shots: &[usize]) -> Row {
    build_row(first_heading, shots.iter().map(|&shots| format_count(shots, "shot")))
}

/// Returns the quantity and unit of the score rows.
pub fn get_score_caption(findings: &Findings) -> &'static str {
    if findings.read.is_some() { "Balanced accuracy, %" } else { "Balanced accuracy, % ± SD" }
}

/// Builds each method's row of accuracy by shot count.
pub fn build_score_rows(findings: &Findings, panel: &Panel) -> impl Iterator<Item = Row> {
    findings.curves.iter().filter(|curve| panel.shows_method(curve.method)).map(|curve| {
        let scores = findings.shots.iter().map(|&shots| findings.find_score(panel.split, curve.method, shots));
        build_row(curve.method.title(), scores.map(|score| Cell::from_score(findings, score, Spread::Both)))
    })
}

/// Builds the rows of paired differences by shot count, with EvoFA's first.
pub fn build_difference_rows(findings: &Findings, panel: &Panel) -> impl Iterator<Item = Row> {
    let methods = findings.curves.iter().map(|curve| curve.method).filter(|&method| panel.shows_method(method));
    let pairs = iproduct!(methods.clone(), methods).filter(|&(method, other)| method.baseline() == Some(other));
    pairs.sorted_compact_by_key(|&(_, baseline)| baseline.head().is_none()).map(|(method, baseline)| {
        let differences = findings.shots.iter().map(|&shots| findings.find_difference(panel.split, method, shots));
        let cells = differences.map(|diff| diff.map_or(Cell::Missing, |diff| Cell::from_difference(findings, diff)));
        build_row(format!("{} − {}", method.title(), baseline.title()), cells)
    })
}

/// Builds one table of accuracies and paired differences for each split.
pub fn build_score_tables(findings: &Findings) -> Vec<TextTable> {
    let build_table = |panel: &Panel| {
        let details = panel.describe_intervals(findings) + &findings.format_footnotes();
        let title = format!("{}.\n{}. {details}.", panel.title(), panel.subtitle());
        let body = chain(build_score_rows(findings, panel), build_difference_rows(findings, panel));
        TextTable::new(title, build_shot_headings(get_score_caption(findings), &findings.shots), body)
    };
    findings.panels.iter().map(build_table).collect()
}

/// Builds the table of accuracy by calibration length, if that was measured.
pub fn build_length_table(findings: &Findings) -> Option<TextTable> {
    let (lengths, footnotes) = (findings.lengths.as_ref()?, findings.format_footnotes());
    let mark = findings.get_mark(lengths.method, 1);
    let build_cell = |length: &LengthScore| {
        Cell::Percent(Estimate { interval: length.low.zip(length.high), ..Estimate::new(length.accuracy, mark) })
    };
    let title = format!("Balanced accuracy, %, after a shorter calibration with all its labels{footnotes}");
    let headings = build_row("Each class", lengths.tried.iter().map(|length| length.format_duration(1)));
    Some(TextTable::new(title, headings, [build_row(lengths.method.title(), lengths.tried.iter().map(build_cell))]))
}

/// Builds the table of p-values, if permutation tests ran.
pub fn build_test_table(findings: &Findings) -> Option<TextTable> {
    let PermutationTest { shots, permutations, .. } = *findings.tests.first()?;
    let build_test_row = |test: &PermutationTest| {
        let baseline = test.baseline.map_or("chance", |baseline| baseline.title());
        let p_value = format_p_value(test) + findings.get_mark(test.method, shots);
        build_row(format!("{} against {baseline}", test.method.title()), [p_value])
    };
    let (shots, footnotes) = (format_count(shots, "shot"), findings.format_footnotes());
    let title = format!("Permutation test over whole trials, at {shots} ({permutations} relabellings){footnotes}");
    Some(TextTable::new(title, build_row("Comparison", ["p"]), findings.tests.iter().map(build_test_row)))
}

/// Builds a table of macro F1 and recall, then each method's confusion matrix, for the headline split and shots.
pub fn build_class_tables(findings: &Findings) -> Vec<TextTable> {
    let (Some(panel), Some(shots)) = (findings.panels.first(), findings.headline_shots()) else { return Vec::new() };
    let scores = findings.curves.iter().filter_map(|curve| findings.find_score(panel.split, curve.method, shots));
    let suffix =
        format!("at {} ({} split), %{}", format_count(shots, "shot"), panel.split, findings.format_footnotes());
    let build_percent_row = |heading: &str, score: &Score, fractions: &[f64]| {
        let mark = findings.get_mark(score.method, shots);
        build_row(heading, fractions.iter().map(|&fraction| Cell::Percent(Estimate::new(fraction, mark))))
    };
    let recall_headings = findings.classes.iter().map(|class| format!("Recall: {class}"));
    let headings = build_row("Method", chain(["Macro F1".into()], recall_headings));
    let build_method_row = |score: &Score| {
        build_percent_row(score.method.title(), score, &[&[score.macro_f1], &score.recall[..]].concat())
    };
    let overview = TextTable::new(format!("By class {suffix}"), headings, scores.clone().map(build_method_row));
    let build_confusion_table = |score: &Score| {
        let body =
            findings.classes.iter().zip(&score.confusion).map(|(class, row)| build_percent_row(class, score, row));
        let title = format!("Confusion of {} {suffix}", score.method.title());
        TextTable::new(title, build_row("True \\ predicted", &findings.classes), body)
    };
    chain([overview], scores.map(build_confusion_table)).collect()
}

/// Builds the table of each session's scores, if the report has a summary.
pub fn build_session_table(report: &Report) -> Option<TextTable> {
    let summary = report.summary.as_ref()?;
    let (split, shots) = (summary.panels.first()?.split, summary.headline_shots()?);
    let build_session_row = |session: &Findings| {
        let scores = summary.curves.iter().map(|curve| session.find_score(split, curve.method, shots));
        build_row(&session.name, scores.map(|score| Cell::from_score(session, score, Spread::Interval)))
    };
    let headings = build_row("Session", summary.curves.iter().map(|curve| curve.method.title()));
    let title =
        format!("Each session at {} ({split} split), %{}", format_count(shots, "shot"), summary.format_footnotes());
    Some(TextTable::new(title, headings, report.sessions.iter().map(build_session_row)))
}
