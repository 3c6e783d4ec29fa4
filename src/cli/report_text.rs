//! Formats reports as text for the terminal, with tab-separated columns.

use evofa_core::report::{Curve, Findings, Report};
use evofa_report::{
    anonymisation::Aliases,
    headline::format_headline,
    lengths::format_length_advice,
    text_table::{self, TextTable, build_row},
};
use itertools::{Itertools, chain};

/// Formats a report. If it has a summary, each session gets one line; the JSON has the details.
pub fn format_report(report: &Report) -> String {
    match &report.summary {
        Some(summary) => format_findings(summary) + &format_tables(text_table::build_session_table(report)),
        None => report.sessions.iter().map(format_findings).join("\n"),
    }
}

fn format_findings(findings: &Findings) -> String {
    let mut text = format!("{}\n{}\n", findings.name, format_headline(findings).unwrap_or_default());
    text += &format_tables(text_table::build_score_tables(findings));
    text.extend(format_length_advice(findings).map(|answer| format!("\n{answer}\n")));
    text += &format_tables(chain(text_table::build_length_table(findings), text_table::build_test_table(findings)));
    text += &format_tables(text_table::build_class_tables(findings).into_iter().take(2));

    let method_rows = findings.curves.iter().map(|Curve { method, detail, saw, .. }| {
        let detail = detail.as_ref().filter(|_| method.head().is_some());
        build_row(method.title(), [detail.map_or(saw.clone(), |detail| format!("{saw} ({detail})"))])
    });
    let checks = findings.checks.iter().map(|check| build_row(if check.flagged { "!" } else { "ok" }, [&check.text]));
    let warnings = findings.warnings.iter().map(|warning| build_row("!", [warning]));
    text += &format_table(&TextTable { title: "What each method saw".into(), rows: method_rows.collect() });
    text + &format_table(&TextTable { title: "Checks".into(), rows: checks.chain(warnings).collect() })
}

fn format_tables(tables: impl IntoIterator<Item = TextTable>) -> String {
    tables.into_iter().map(|table| format_table(&table)).collect()
}

/// Returns a note that maps the aliases in the output files to the real names, unless that is evident.
pub fn format_aliases(aliases: &Aliases) -> Option<String> {
    let mapping = aliases.format_mapping().join("\n  ");
    (!mapping.is_empty())
        .then(|| format!("note: The files written name people by number, unless you pass --keep-names:\n  {mapping}"))
}

/// Formats a table under its title.
pub fn format_table(table: &TextTable) -> String {
    format!("\n{}\n{}", table.title, table.rows.iter().map(|row| format!("  {}\n", row.iter().join("\t"))).join(""))
}

/// Returns each distinct note, with the sessions that it applies to.
///
/// Cautions are included only if `printed_json`, since the text report already shows them.
pub fn format_notes(report: &Report, printed_json: bool) -> Vec<String> {
    let list_notes = |session: &Findings| {
        let read_notes = session.read.iter().flat_map(|read| chain(&read.flags, &read.notes));
        let cautions = session.iter_cautions().filter(|_| printed_json && report.summary.is_none());
        let warnings = session.warnings.iter().filter(|_| report.summary.is_some());
        let drop_hint = session.lone_class.iter().map(|class| {
            format!("Only \"{class}\" lacks a second trial: --drop-classes=\"{class}\" lets trials be held out.")
        });
        let zero_shot_hint = session
            .offers_zero_shots
            .then(|| "The model has these classes: --shots 0,1,5 adds calibration with no labels.".into());
        chain!(read_notes, cautions, warnings).cloned().chain(drop_hint).chain(zero_shot_hint).collect_vec()
    };
    let notes =
        report.sessions.iter().flat_map(|s| list_notes(s).into_iter().map(|note| (note, &s.name))).collect_vec();
    let names_by_note = notes.iter().map(|(note, name)| (note, name)).into_group_map();
    let by_session = notes.iter().map(|(note, _)| note).unique().map(|note| match &names_by_note[note] {
        names if names.len() == report.sessions.len() => format!("note: {note}"),
        names => format!("note ({}): {note}", names.iter().join(", ")),
    });
    let overall = report.summary.iter().flat_map(Findings::iter_cautions).filter(|_| printed_json).chain(&report.notes);
    by_session.chain(overall.map(|note| format!("note: {note}"))).unique().collect()
}
