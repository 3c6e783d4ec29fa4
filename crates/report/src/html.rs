//! Renders a report as one self-contained HTML file without scripts.

use evofa_core::report::{Findings, Report, StudyReport};
use html_escape::encode_text;
use itertools::{Itertools, chain};

use crate::{
    cell::Cell,
    exports::ExportFile,
    glossary::list_terms,
    headline::format_headline,
    lengths::format_length_advice,
    methods_text::{Analysis, MethodsText},
    serialization::format_flags,
    study::{build_subject_tables, build_summary_tables, list_study_cautions},
    text_table::{self, Row, TextTable},
};

/// Renders an evaluation report. `figures` has one SVG file for each of [`Report::findings`].
pub fn render_report(report: &Report, figures: &[ExportFile]) -> String {
    let render_session = |(findings, (_, svg)): (&Findings, &ExportFile)| {
        let (summary, results) = (render_element("summary", &findings.name), render_findings(findings, svg));
        if report.summary.is_some() { format!("<details>{summary}{results}</details>\n") } else { results }
    };
    let parts = chain!(
        [render_cautions(&report.notes)],
        report.summary.iter().map(|summary| render_findings(summary, &figures[0].1)),
        text_table::build_session_table(report).map(render_table),
        report.sessions.iter().zip(&figures[report.session_indices()]).map(render_session)
    );
    let devices = format!("It ran on: {}", report.describe_devices());
    render_document("Few-shot calibration", &parts.collect::<String>(), &Analysis::from_report(report), &devices)
}

/// Renders a study report with its SVG `figures`.
pub fn render_study(report: &StudyReport, figures: &[ExportFile]) -> String {
    let parts = chain!(
        [render_cautions(&list_study_cautions(report))],
        build_summary_tables(report).into_iter().map(render_table),
        figures.iter().map(|(_, svg)| svg.clone()),
        build_subject_tables(report).into_iter().map(render_table)
    );
    let devices = format!("Its networks were trained on: {}", report.devices.join(", "));
    render_document(report.protocol.title(), &parts.collect::<String>(), &Analysis::from_study(report), &devices)
}

fn render_document(title: &str, results: &str, analysis: &Analysis, devices: &str) -> String {
    let methods = MethodsText::new(analysis);
    let references = methods.citations.iter().map(|citation| {
        render_element("li", &format!("{} ({}). {}", citation.authors, citation.year, citation.source))
    });
    let digests = chain(
        analysis.sessions.iter().map(|session| (session.name.clone(), &session.digest)),
        analysis.iter_model_files().map(|model| match model.is_encoder {
            true => ("The encoder".into(), &model.digest),
            false => (format!("The {} model", model.head), &model.digest),
        }),
    );
    let digests =
        digests.map(|(name, digest)| format!("<li>{}: {}</li>", encode_text(&name), render_element("code", digest)));
    format!(
        r#"<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}: an evofa report</title><style>{style}</style></head>
<body><main><h1>{title}</h1>
{results}
<h2>Methods</h2>{paragraph}<h2>References</h2><ul><li>evofa, version {version}.</li>{references}</ul>
<h2>To run it again</h2><p>{devices}. The settings were {flags}</p>
<p>SHA-256 of what was read from each session, and of each model file:</p><ul>{digests}</ul>
<h2>Terms</h2><dl>{terms}</dl>
</main></body></html>
"#,
        style = include_str!("html.css"),
        paragraph = render_element("p", &methods.sentences.join(" ")),
        version = encode_text(analysis.version),
        references = references.format(""),
        devices = encode_text(devices),
        flags = render_element("code", &format_flags(chain(analysis.settings, analysis.read_options))),
        digests = digests.format(""),
        terms = list_terms(!analysis.get_unit().is_window())
            .map(|(term, meaning)| render_element("dt", term) + &render_element("dd", meaning))
            .concat(),
    )
}

fn render_findings(findings: &Findings, svg: &str) -> String {
    let flags = findings.read.iter().flat_map(|inspection| &inspection.flags);
    let parts = chain!(
        [render_element("h2", &findings.name)],
        format_headline(findings).map(|headline| render_element("p", &headline)),
        [svg.into(), render_cautions(findings.iter_cautions().chain(flags))],
        chain(text_table::build_score_tables(findings), text_table::build_test_table(findings)).map(render_table),
        format_length_advice(findings).map(|advice| render_element("p", &advice)),
        text_table::build_length_table(findings).map(render_table),
        text_table::build_class_tables(findings).into_iter().next().map(render_table)
    );
    parts.collect()
}

fn render_cautions<'a>(cautions: impl IntoIterator<Item = &'a String>) -> String {
    let items = cautions.into_iter().map(|caution| render_element("li", caution));
    format!(r#"<ul class="cautions">{}</ul>"#, items.format(""))
}

fn render_table(TextTable { title, rows }: TextTable) -> String {
    let render_cell = |row: usize, column: usize, cell: &Cell| {
        let (value, interval) = cell.format_parts();
        match (row, column, encode_text(&value)) {
            (0, _, heading) => format!(r#"<th scope="col">{heading}</th>"#),
            (_, 0, heading) => format!(r#"<th scope="row">{heading}</th>"#),
            (.., value) => format!("<td>{value} <small>{}</small></td>", interval.unwrap_or_default()),
        }
    };
    let render_row = |(row, cells): (usize, &Row)| {
        let cells = cells.iter().enumerate().map(|(column, cell)| render_cell(row, column, cell));
        format!("<tr>{}</tr>\n", cells.format(""))
    };
    let body = rows.iter().enumerate().map(render_row);
    format!("<table>{}{}</table>\n", render_element("caption", &title), body.format(""))
}

fn render_element(tag: &str, text: &str) -> String {
    format!("<{tag}>{}</{tag}>\n", encode_text(text))
}
