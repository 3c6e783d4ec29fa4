//! Compares runs and sessions by their headline splits, on shared axes.

mod labels;

use std::sync::Arc;

use evofa_core::{
    Result,
    report::{Curve, Findings, Report, find_session_indices},
    require,
    session::{SessionInfo, paths::SAMPLE_NAME},
    sorting::CompactSort,
};
use itertools::Itertools;
use labels::collect_run_settings;
use serde::{Deserialize, Serialize};

use crate::{
    ExportOptions, FigureOptions,
    cell::{Cell, Spread},
    chart::{self, PanelView, ResultView},
    exports::{ExportFile, Exportable, to_export_files},
    markup, spreadsheet,
    text_table::{TextTable, build_row, build_shot_headings},
};

const LETTERS: [char; 12] = ['A', 'B', 'C', 'D', 'E', 'F', 'G', 'H', 'I', 'J', 'K', 'L'];

/// The results selected for comparison, each identified by a letter.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Comparison(pub Vec<ComparisonEntry>);

/// One result in a comparison, with the settings that produced it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ComparisonEntry {
    pub name: String,
    /// The user's name for the result, which replaces the generated description. It is exported as typed.
    pub label: Option<String>,
    /// An index into [`Report::findings`].
    index: usize,
    /// Decides how entries differ. None of its text is shown.
    original: Arc<Report>,
    /// `original`, or its anonymised copy.
    displayed: Arc<Report>,
}

impl ComparisonEntry {
    fn get_findings(&self) -> &Findings {
        self.displayed.findings().nth(self.index).expect("`add_results` checked the index")
    }

    /// Returns the sessions that the result covers, as `report` names them: `original` or `displayed`.
    fn list_data<'a>(&self, report: &'a Report) -> Vec<&'a SessionInfo> {
        let Some(findings) = self.original.findings().nth(self.index) else { return Vec::new() };
        let sessions = ResultView::new(&self.original, findings).list_sessions();
        let indices = sessions.iter().filter_map(|session| find_session_indices(&session.name, &self.original.data));
        let indices = indices.flatten().sorted_compact().dedup().collect_vec();
        // A mean from an earlier release may not say which sessions it covers.
        let is_covered = |index: &usize| sessions.is_empty() || indices.contains(index);
        (0..report.data.len()).filter(is_covered).map(|index| &report.data[index]).collect()
    }

    fn list_digests(&self) -> Vec<&String> {
        self.list_data(&self.original).into_iter().map(|session| &session.digest).sorted_compact().collect()
    }

    fn is_duplicate_of(&self, other: &Self) -> bool {
        self.get_findings() == other.get_findings()
            && self.list_digests() == other.list_digests()
            && collect_run_settings(&self.original) == collect_run_settings(&other.original)
    }
}

impl Comparison {
    /// The number of entries that a comparison holds.
    pub const MAX_ENTRIES: usize = LETTERS.len();

    /// Adds the results at `indices` in [`Report::findings`], skipping duplicates whatever their labels.
    pub fn add_results(&mut self, report: &Report, indices: impl IntoIterator<Item = usize>) -> Result<()> {
        let (report, mut entries) = (Arc::new(report.clone()), self.0.clone());
        for index in indices {
            let Some(name) = report.findings().nth(index).map(|findings| findings.name.clone()) else { continue };
            let entry =
                ComparisonEntry { name, label: None, index, original: report.clone(), displayed: report.clone() };
            if !entries.iter().any(|other| other.is_duplicate_of(&entry)) {
                entries.push(entry);
            }
        }
        let (count, max_count) = (entries.len(), LETTERS.len());
        require!(count <= max_count, "a comparison holds {max_count} results, and this would be {count}");
        self.0 = entries;
        Ok(())
    }

    /// Iterates over the entries with their letters.
    pub fn iter_with_letters(&self) -> impl Iterator<Item = (char, &ComparisonEntry)> + Clone {
        LETTERS.into_iter().zip(&self.0)
    }

    /// Returns warnings about incomparable results, followed by the entries' cautions prefixed with their letters.
    pub fn list_cautions(&self) -> Vec<String> {
        let all_equal_by =
            |key: fn(&Findings) -> String| self.0.iter().map(|entry| key(entry.get_findings())).all_equal();
        let mut cautions = Vec::new();
        if !all_equal_by(|findings| findings.panels[0].unit.to_string()) {
            cautions.push("A shot is a window in some of these results, and a whole trial in others.".into());
        } else if !all_equal_by(|findings| findings.panels[0].title().into()) {
            cautions.push("These results come from different splits, so they do not measure the same thing.".into());
        }
        if !all_equal_by(|findings| findings.classes.iter().sorted_compact().join(",")) {
            cautions.push("These results have different classes.".into());
        }
        for caution in self.0.iter().flat_map(|entry| entry.get_findings().iter_cautions()).unique() {
            let letters = self.find_letters(|findings| findings.iter_cautions().contains(caution));
            cautions.push(format!("{}: {caution}", letters.iter().join(", ")));
        }
        cautions
    }

    /// Returns the letters of the entries whose findings satisfy `predicate`.
    fn find_letters(&self, predicate: impl Fn(&Findings) -> bool) -> Vec<char> {
        self.iter_with_letters()
            .filter(|(_, entry)| predicate(entry.get_findings()))
            .map(|(letter, _)| letter)
            .collect()
    }

    /// Renders each entry's headline panel as SVG.
    pub fn render_svg(&self, options: &FigureOptions) -> String {
        let results = self.0.iter().map(|entry| ResultView::new(&entry.displayed, entry.get_findings())).collect_vec();
        let all_curves = results.iter().map(ResultView::list_legend_curves).collect_vec();
        let (mut views, mut descriptions) = (Vec::new(), Vec::new());
        for ((letter, entry), result) in self.iter_with_letters().zip(&results) {
            let (panel, subheading) = (&result.findings.panels[0], self.describe_entry(entry));
            views.push(PanelView { result, panel, heading: format!("{letter}. {}", panel.title()), subheading });
            // A label must not hide that the data are simulated.
            let notice = if entry.name == SAMPLE_NAME { "Simulated data. " } else { "" };
            descriptions.push(format!("{letter}: {notice}{}", chart::describe_result(result)));
        }
        descriptions.extend((self.0.len() > 1).then(|| "No test compares the panels with each other.".into()));
        let legend = all_curves.iter().flatten().unique_by(|curve| (curve.method, &curve.detail)).map(|curve| {
            let is_same = |other: &Curve| other.method == curve.method && other.detail == curve.detail;
            let users = LETTERS.iter().zip(&all_curves).filter(|(_, curves)| curves.iter().any(is_same));
            let letters = users.map(|(letter, _)| letter).collect_vec();
            let prefix = if letters.len() < self.0.len() { letters.iter().join(", ") + ": " } else { String::new() };
            Curve { detail: curve.detail.as_ref().map(|detail| prefix + detail), ..curve.clone() }
        });
        let legend = legend.sorted_compact_by_key(|curve| curve.method).collect_vec();
        chart::render_panels("Accuracy against shots, side by side", &views, &legend, &descriptions, options)
    }

    /// Builds a table of accuracy by method, entry and shot count.
    pub fn build_table(&self) -> TextTable {
        let shots =
            self.0.iter().flat_map(|entry| &entry.get_findings().shots).copied().sorted_compact().dedup().collect_vec();
        let methods = self.0.iter().flat_map(|entry| &entry.get_findings().curves).map(|curve| curve.method).unique();
        let body = methods.cartesian_product(self.iter_with_letters()).filter_map(|(method, (letter, entry))| {
            let findings = entry.get_findings();
            let scores = shots.iter().map(|&shots| findings.find_score(findings.panels[0].split, method, shots));
            let cells = scores.clone().map(|score| Cell::from_score(findings, score, Spread::Interval));
            scores.flatten().next().map(|_| build_row(format!("{}, {letter}", method.title()), cells))
        });
        let legend = self.iter_with_letters().map(|(letter, entry)| {
            let split = entry.get_findings().panels[0].format_inline_title();
            format!("{letter}: {} ({split}){}", self.describe_entry(entry), entry.get_findings().format_footnotes())
        });
        let title = format!("Balanced accuracy, %. {}.", legend.format(". "));
        TextTable::new(title, build_shot_headings("Method", &shots), body)
    }
}

impl Exportable for Comparison {
    fn anonymise(&self) -> Self {
        let anonymise = |entry: &ComparisonEntry| {
            let entry = ComparisonEntry { displayed: Arc::new(entry.original.anonymise()), ..entry.clone() };
            ComparisonEntry { name: entry.get_findings().name.clone(), ..entry }
        };
        Self(self.0.iter().map(anonymise).collect())
    }

    fn render_files(&self, options: &ExportOptions) -> Vec<ExportFile> {
        let entries = self.iter_with_letters();
        let results =
            entries.map(|(letter, entry)| (format!("{letter}: {}", self.describe_entry(entry)), entry.get_findings()));
        to_export_files([
            ("comparison.svg", self.render_svg(&options.to_figure_options())),
            ("comparison.csv", spreadsheet::format_named_results(results)),
            ("comparison.tex", markup::format_latex_comments(&self.list_cautions()) + &self.build_table().to_latex()),
        ])
    }
}
