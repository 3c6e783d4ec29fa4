//! Builds a study's tables: means over subjects with the EvoFA paper's results, EvoFA's gains, and per-subject scores.

use evofa_core::{
    method::Method,
    report::{Curve, Findings, StudyGroup, StudyReport},
    settings::Protocol,
    text::{format_count, format_percent_value},
};
use itertools::{Itertools, chain, iproduct};

use crate::{
    cell::{Cell, Spread},
    text_table::{Row, TextTable, build_row},
};

/// The EvoFA paper's four tables: accuracy in %, as mean and SD over subjects.
const PAPER_RESULTS: &str = include_str!("paper-results.csv");
const PAPER_SHOTS: [usize; 2] = [1, 5];

/// Builds each group's tables of mean accuracy and of EvoFA's gain.
pub fn build_summary_tables(study: &StudyReport) -> Vec<TextTable> {
    let build_tables = |group: &StudyGroup| {
        let findings = group.overall_findings()?;
        Some(chain([build_mean_table(study, group, findings)], build_gain_table(study, group, findings)))
    };
    study.groups.iter().filter_map(build_tables).flatten().collect()
}

/// Builds one table of per-subject scores for each group and shot count, using the group's first split.
pub fn build_subject_tables(study: &StudyReport) -> Vec<TextTable> {
    let build_tables = |group: &StudyGroup| {
        let shots = select_table_shots(study, &group.people[0]);
        shots.into_iter().map(|shots| build_subject_table(study, group, shots)).collect_vec()
    };
    study.groups.iter().flat_map(build_tables).collect()
}

fn build_subject_table(study: &StudyReport, group: &StudyGroup, shots: usize) -> TextTable {
    let first = &group.people[0];
    let split = first.panels[0].split;
    let build_subject_row = |subject: &Findings| {
        let scores = first.curves.iter().map(|curve| subject.find_score(split, curve.method, shots));
        build_row(&subject.name, scores.map(|score| Cell::from_score(subject, score, Spread::Omitted)))
    };
    let panels = group.people.iter().flat_map(|subject| &subject.panels).filter(|panel| panel.split == split);
    let claim = panels.max_by_key(|panel| panel.claim).unwrap_or(&first.panels[0]).format_inline_title();
    let (heading, footnotes) =
        (format_heading(study, group), group.overall_findings().unwrap_or(first).format_footnotes());
    let title = format!("{heading}: each person at {}, {claim}, %{footnotes}", format_count(shots, "shot"));
    let headings = build_row("Person", first.curves.iter().map(|curve| curve.method.title()));
    TextTable::new(title, headings, group.people.iter().map(build_subject_row))
}

/// Builds the table of the data that each method had access to.
pub fn build_inputs_table(study: &StudyReport) -> TextTable {
    let body = study.groups[0].people[0].curves.iter().map(|curve| build_row(curve.method.title(), [&curve.saw]));
    TextTable::new("What each method saw".into(), build_row("Method", ["For the first person"]), body)
}

fn format_heading(study: &StudyReport, group: &StudyGroup) -> String {
    format!("{}, session {}", study.protocol.title(), group.session)
}

/// Returns the EvoFA paper's shot counts if they ran and the protocol is not online; otherwise all that ran.
fn select_table_shots(study: &StudyReport, findings: &Findings) -> Vec<usize> {
    let matches_paper =
        study.protocol != Protocol::Online && PAPER_SHOTS.iter().all(|shots| findings.shots.contains(shots));
    if matches_paper { PAPER_SHOTS.into() } else { findings.shots.clone() }
}

fn build_mean_table(study: &StudyReport, group: &StudyGroup, findings: &Findings) -> TextTable {
    let table_shots = select_table_shots(study, findings);
    let data_set = study.data_set.as_ref().filter(|_| study.protocol != Protocol::Online);
    let keys = iproduct!(&findings.curves, &table_shots)
        .filter(|(curve, shots)| !curve.method.ignores_shots() || Some(*shots) == table_shots.last());
    let body = keys.map(|(Curve { method, detail, .. }, &shots)| {
        let scores = findings.panels.iter().map(|panel| findings.find_score(panel.split, *method, shots));
        let measured = scores.map(|score| Cell::from_score(findings, score, Spread::Sd));
        let shots = (!method.ignores_shots()).then(|| shots.to_string());
        let find_published = |_| find_paper_result(study, group.session, *method, shots.as_deref());
        let published = data_set.map(find_published).map(|cell| cell.unwrap_or(Cell::Missing));
        let detail = detail.as_ref().filter(|_| method.fits_calibration());
        let name = detail.map_or(method.title().into(), |detail| format!("{} ({detail})", method.title()));
        build_row(name, chain!([shots.map_or(Cell::Missing, Cell::Text)], measured, published))
    });
    let mut headings = build_split_headings("Method", findings);
    headings.extend(data_set.map(|name| format!("Reported in the EvoFA paper, on {name}").into()));
    let aggregation = match group.people.len() {
        ..=1 => "one person".into(),
        count => format!("mean ± SD over {count} people"),
    };
    let (heading, footnotes) = (format_heading(study, group), findings.format_footnotes());
    let chance = format_percent_value(findings.chance_level());
    let title = format!("{heading}: balanced accuracy, %, {aggregation}; chance is {chance}{footnotes}");
    TextTable::new(title, headings, body)
}

fn build_gain_table(study: &StudyReport, group: &StudyGroup, findings: &Findings) -> Option<TextTable> {
    let methods = findings.curves.iter().map(|curve| curve.method).filter(|method| method.runs_evofa());
    let body = iproduct!(methods, select_table_shots(study, findings)).filter_map(|(method, shots)| {
        let gains = findings.panels.iter().map(|panel| findings.find_difference(panel.split, method, shots));
        let cells = gains.map(|gain| Some(Cell::from_difference(findings, gain?))).collect::<Option<Row>>()?;
        let label = if method.is_evofa_u() {
            format!("{} (EvoFA-U)", method.baseline()?.title())
        } else {
            method.baseline()?.title().into()
        };
        Some(build_row(&label, chain([Cell::Text(shots.to_string())], cells)))
    });
    let details = findings.panels[0].describe_intervals(findings) + &findings.format_footnotes();
    let title = format!("{}: EvoFA's paired gain in points. {details}", format_heading(study, group));
    Some(TextTable::new(title, build_split_headings("Added to", findings), body)).filter(|table| table.rows.len() > 1)
}

fn build_split_headings(first_heading: &str, findings: &Findings) -> Row {
    build_row(first_heading, chain(["Shots"], findings.panels.iter().map(|panel| panel.title())))
}

/// Returns the EvoFA paper's mean and SD as it prints them. `shots` is `None` for a method that takes none.
fn find_paper_result(study: &StudyReport, session: usize, method: Method, shots: Option<&str>) -> Option<Cell> {
    let key = format!("{},{},{session},{method},{},", study.data_set.as_ref()?, study.protocol, shots.unwrap_or(""));
    let mean_and_sd = PAPER_RESULTS.lines().find_map(|line| line.strip_prefix(&key))?;
    Some(mean_and_sd.replace(',', " ± ").into())
}
