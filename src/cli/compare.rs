//! `evofa compare`: compares several reports, or the sessions of one report.

use std::path::PathBuf;

use evofa_core::{Error, Result, text::format_count};
use evofa_report::{Comparison, exports::Exportable};

use super::{files, output, report_text, terminal};

/// The arguments of `evofa compare`.
#[derive(clap::Args)]
pub struct Args {
    /// Reports from `evofa evaluate` or the web UI. With several, each contributes its mean over subjects if it has one
    #[arg(required = true, value_name = "REPORT.json")]
    reports: Vec<PathBuf>,
    /// Also write comparison.svg, comparison.csv and comparison.tex to this directory
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// A name for a result, in place of the generated one. Give it once for each result, in order
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    label: Vec<String>,
    #[command(flatten)]
    export: output::ExportFlags,
}

/// Runs `evofa compare`.
pub fn run(args: &Args) -> Result<()> {
    let export_options = args.export.to_options()?;
    let mut comparison = Comparison::default();
    for path in &args.reports {
        let (report, previous_count) = (files::read_report(path)?, comparison.0.len());
        let indices = if args.reports.len() == 1 { report.session_indices() } else { report.overall_indices() };
        comparison.add_results(&report, indices)?;
        for (letter, entry) in comparison.iter_with_letters().skip(previous_count) {
            terminal::print_note(&format!("{letter} is {} in {}", entry.name, path.display()));
        }
    }
    if !args.label.is_empty() && args.label.len() != comparison.0.len() {
        let (labels, results) = (format_count(args.label.len(), "time"), format_count(comparison.0.len(), "result"));
        return Err(Error::InvalidSetting(format!("--label is given {labels}, and the comparison has {results}")));
    }
    comparison.0.iter_mut().zip(&args.label).for_each(|(entry, label)| entry.label = Some(label.clone()));
    terminal::print_aligned(&report_text::format_table(&comparison.build_table()))?;
    terminal::print_warnings(comparison.list_cautions());
    let Some(directory) = &args.out else { return Ok(()) };
    output::write_comparison(directory, comparison.export_files(&export_options))
}
