//! Builds the files that the web UI offers for download and that `--out` writes.

use std::ops::Range;

use evofa_core::{
    report::{Findings, Labelling, Report, StudyReport},
    settings::FigureSettings,
};
use itertools::{Itertools, chain};
use serde::{Deserialize, Serialize};

use crate::{
    FigureOptions, anonymisation, chart, html,
    markup::{escape_markdown, format_latex_comments},
    serialization::to_json,
    spreadsheet, study,
    text_table::{self, TextTable},
    timeline,
};

/// A file name and the file's content.
pub type ExportFile = (String, String);

pub(crate) fn to_export_files<const N: usize>(files: [(&str, String); N]) -> Vec<ExportFile> {
    files.map(|(name, content)| (name.to_owned(), content)).into()
}

/// The user's choices for an export.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ExportOptions {
    /// Whether to skip anonymisation.
    pub keeps_names: bool,
    pub figure: FigureSettings,
    /// An index into [`Report::findings`]. `tables.tex` has that result's tables, and the title applies to it alone.
    /// The default is [`Report::overall_indices`].
    pub selected_index: Option<usize>,
}

impl ExportOptions {
    pub(crate) fn to_figure_options(&self) -> FigureOptions {
        FigureOptions { settings: self.figure.clone(), is_narrow: false }
    }

    fn get_selected_indices(&self, report: &Report) -> Range<usize> {
        let index = self.selected_index.filter(|&index| index < report.findings().count());
        index.map_or(report.overall_indices(), |index| index..index + 1)
    }
}

/// A result that can be exported as files.
pub trait Exportable: Sized {
    /// Returns a copy with subject names replaced by numbers.
    fn anonymise(&self) -> Self;

    /// Renders the files without anonymising them.
    fn render_files(&self, options: &ExportOptions) -> Vec<ExportFile>;

    /// Renders the files, anonymised unless `options.keeps_names` is set.
    fn export_files(&self, options: &ExportOptions) -> Vec<ExportFile> {
        if options.keeps_names { self.render_files(options) } else { self.anonymise().render_files(options) }
    }
}

impl Exportable for Report {
    fn anonymise(&self) -> Self {
        anonymisation::anonymise_report(self)
    }

    fn render_files(&self, options: &ExportOptions) -> Vec<ExportFile> {
        let figures = render_figures(self, options);
        let texts = to_export_files([
            ("report.json", to_json(self)),
            ("report.html", html::render_report(self, &figures)),
            ("results.csv", spreadsheet::format_results(self.findings())),
            ("tables.tex", render_latex(self, options.get_selected_indices(self))),
        ]);
        [texts, figures].concat()
    }
}

/// Renders one SVG file for each of [`Report::findings`].
pub fn render_figures(report: &Report, options: &ExportOptions) -> Vec<ExportFile> {
    let render = |index: usize| {
        let mut figure = options.to_figure_options();
        figure.settings.title.take_if(|_| !options.get_selected_indices(report).contains(&index));
        (get_figure_stem(report, index) + ".svg", chart::render_svg(report, index, &figure))
    };
    (0..report.findings().count()).map(render).collect()
}

/// Returns the file stem of the figure for `index` in [`Report::findings`].
pub fn get_figure_stem(report: &Report, index: usize) -> String {
    match index + usize::from(report.summary.is_none() && report.sessions.len() > 1) {
        0 => "accuracy".into(),
        number => format!("accuracy-{number}"),
    }
}

/// Formats the tables of the results at `indices` as LaTeX, with the cautions as comments.
fn render_latex(report: &Report, indices: Range<usize>) -> String {
    let format_findings = |findings: &Findings| {
        let class_table = text_table::build_class_tables(findings).into_iter().take(1);
        let optional_tables = chain(text_table::build_test_table(findings), text_table::build_length_table(findings));
        let tables = chain!(text_table::build_score_tables(findings), optional_tables, class_table);
        let titled = tables.map(|table| TextTable { title: format!("{}. {}", findings.name, table.title), ..table });
        let flags = findings.read.iter().flat_map(|inspection| &inspection.flags);
        format_latex_comments(findings.iter_cautions().chain(flags)) + &titled.map(|table| table.to_latex()).join("\n")
    };
    let overall = report.findings().take(indices.end).skip(indices.start).map(format_findings);
    let session_table =
        text_table::build_session_table(report).filter(|_| indices.start == 0).map(|table| table.to_latex());
    format_latex_comments(&report.notes) + &chain(overall, session_table).join("\n")
}

impl Exportable for StudyReport {
    fn anonymise(&self) -> Self {
        anonymisation::anonymise_study(self)
    }

    fn render_files(&self, options: &ExportOptions) -> Vec<ExportFile> {
        let figures = study::render_study_figures(self, &options.to_figure_options());
        let tables = [study::build_summary_tables(self), study::build_subject_tables(self)].concat();
        let (flags, cautions) = (study::format_study_flags(self), study::list_study_cautions(self));
        let bullets = cautions.iter().map(|caution| format!("- {}\n", escape_markdown(caution))).join("");
        let sections = tables.iter().chain([&study::build_inputs_table(self)]).map(TextTable::to_markdown).join("\n");
        let results = self.groups.iter().flat_map(|group| {
            let all_findings = group.summary.iter().chain(&group.people);
            all_findings.map(|findings| (format!("{}, session {}", findings.name, group.session), findings))
        });
        let texts = to_export_files([
            ("tables.md", format!("# {}\n\n`{flags}`\n\n{bullets}\n{sections}", self.protocol.title())),
            ("tables.tex", format_latex_comments(&cautions) + &tables.iter().map(TextTable::to_latex).join("\n")),
            ("results.csv", spreadsheet::format_named_results(results)),
            ("report.json", to_json(self)),
            ("report.html", html::render_study(self, &figures)),
        ]);
        [texts, figures].concat()
    }
}

impl Exportable for Labelling {
    fn anonymise(&self) -> Self {
        anonymisation::anonymise_labelling(self)
    }

    fn render_files(&self, _: &ExportOptions) -> Vec<ExportFile> {
        to_export_files([
            ("labels.csv", spreadsheet::format_labels(self)),
            ("labels.json", to_json(self)),
            ("timeline.svg", timeline::render_svg(self)),
        ])
    }
}
