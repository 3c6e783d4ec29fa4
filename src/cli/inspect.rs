//! `evofa inspect`: shows how input files are read.

use std::path::PathBuf;

use evofa_core::{Result, report::InspectOutput, session::ReadOptions};
use evofa_report::{
    inspection::{FileDescription, build_manifest_table, describe_files, format_manifest_csv},
    serialization::to_json,
};
use itertools::Itertools;

use super::{inputs, report_text, terminal};

/// The arguments of `evofa inspect`.
#[derive(clap::Args)]
pub struct Args {
    /// Feature files or recordings, or directories or zip archives of them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print only the manifest, as a CSV to edit and pass with --manifest
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    #[command(flatten)]
    manifest: inputs::ManifestOption,
    #[command(flatten)]
    read_options: ReadOptions,
}

/// Runs `evofa inspect`.
pub fn run(args: &Args) -> Result<()> {
    let loader = terminal::with_spinner(|| inputs::open_loader(&args.paths, &args.manifest, &args.read_options))?;
    if args.csv {
        let contents =
            InspectOutput { manifest: terminal::with_spinner(|| loader.list_manifest()), ..InspectOutput::default() };
        return terminal::print_unaligned(&format_manifest_csv(&contents));
    }
    let contents = terminal::with_spinner(|| loader.inspect())?;
    let format_description = |(name, lines): FileDescription| {
        format!("{name}\n{}", lines.iter().map(|(heading, text)| format!("  {heading}\t{text}\n")).join(""))
    };
    terminal::print_warnings(&contents.skipped);
    if args.json {
        return terminal::print_aligned(&to_json(&contents));
    }
    let descriptions = describe_files(&contents).into_iter().map(format_description).join("\n");
    terminal::print_aligned(&(descriptions + &report_text::format_table(&build_manifest_table(&contents))))
}
