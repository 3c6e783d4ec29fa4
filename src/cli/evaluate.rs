//! `evofa evaluate`: scores few-shot accuracy on sessions and writes the report.

use std::path::{Path, PathBuf};

use evofa_core::{
    Result,
    report::{Report, RerunResult},
    require,
    session::ReadOptions,
    settings::{DeviceChoice, Settings},
};
use evofa_engine::job::{self, WorkerPool};
use evofa_report::{anonymisation::Aliases, serialization::to_json};
use itertools::chain;
use pollster::block_on;

use super::{files, inputs, output, report_text, terminal};

/// The arguments of `evofa evaluate`.
#[derive(clap::Args)]
pub struct Args {
    /// Feature files or recordings, or directories or zip archives of them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// A model from `evofa train` [default: the built-in encoder]
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,
    /// The device that runs the networks
    #[arg(long, default_value_t)]
    device: DeviceChoice,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// Also write report.html, report.json, results.csv, tables.tex and a chart for each session to this directory
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Also write every episode's window indices as JSON, to score another tool on the same episodes
    #[arg(long, value_name = "FILE.json")]
    episodes_out: Option<PathBuf>,
    /// Take every setting and reading flag from this report, and exit 1 unless its accuracies are reproduced
    #[arg(long, value_name = "REPORT.json", conflicts_with_all = ["Settings", "ReadOptions"])]
    rerun: Option<PathBuf>,
    #[command(flatten)]
    manifest: inputs::ManifestOption,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    read_options: ReadOptions,
    #[command(flatten)]
    export: output::ExportFlags,
}

/// Runs `evofa evaluate`.
pub fn run(args: &Args) -> Result<()> {
    let export_options = args.export.to_options()?;
    args.episodes_out.as_deref().map(check_episode_destination).transpose()?;
    let old_figures =
        args.out.as_deref().map_or(Ok(Vec::new()), |directory| output::list_replaceable_figures(directory, None))?;
    let (out, rerun) = [&args.out, &args.rerun].map(|path| path.as_ref()?.canonicalize().ok()).into();
    let is_original =
        Option::zip(out, rerun).is_some_and(|(out, rerun)| rerun == out || rerun == out.join("report.json"));
    let message = "--out would replace the report that --rerun checks against; choose another directory";
    output::reject_destination(is_original, message)?;
    let original = args.rerun.as_deref().map(files::read_report).transpose()?;
    let (mut settings, options) = match original.clone() {
        Some(Report { settings, reading: read_flags, .. }) => Settings::from_flag_values(chain(settings, read_flags))?,
        None => (args.settings.clone().validate()?, args.read_options.clone()),
    };
    let custom_model = args.model.as_deref().map(files::read_model).transpose()?;
    let models = match original {
        Some(_) => job::load_models(&settings, custom_model)?,
        None => job::resolve_models(&mut settings, custom_model)?,
    };
    let mut pool = WorkerPool::on_threads(job::count_cores()).with_gpu(args.device);
    let sessions = terminal::with_spinner(|| {
        let loader = inputs::open_loader(&args.paths, &args.manifest, &options)?;
        // --rerun excludes the flags that would resolve an ambiguous subject, so that check is skipped.
        if original.is_some() { loader.ignore_subject_ambiguity().load_sessions() } else { loader.load_sessions() }
    })?;
    args.out.as_deref().map(files::create_directory).transpose()?;
    if let Some(path) = &args.episodes_out {
        files::create_directory(files::get_parent(path))?;
        files::write_file(
            path,
            job::export_episodes(&sessions, &models, &settings, export_options.keeps_names)?.as_bytes(),
        )?;
    }

    pool.wait_for_required_gpu()?;
    let bar = terminal::ProgressDisplay::new();
    let report_progress = &mut |progress| bar.show_progress(progress);
    let report =
        block_on(job::evaluate(&sessions, &models, &settings, &mut pool, report_progress))?.with_read_options(&options);
    drop(bar);
    terminal::print_note(&format!("Device: {}", report.describe_devices()));
    terminal::print_aligned(&if args.json { to_json(&report) } else { report_text::format_report(&report) })?;
    report_text::format_notes(&report, args.json).iter().for_each(|note| terminal::print_note(note));
    if let Some(directory) = &args.out {
        output::replace_report(directory, &report, &export_options, &old_figures)?;
        let aliases = report_text::format_aliases(&Aliases::new(&report.data)).filter(|_| !export_options.keeps_names);
        aliases.inspect(|note| terminal::print_note(note));
    }
    let Some(original) = original else { return Ok(()) };
    let RerunResult { is_reproduced, message } = original.to_rerun_record().compare(&report.to_rerun_record());
    require!(is_reproduced, "{message}");
    terminal::print_note(&message);
    Ok(())
}

fn check_episode_destination(path: &Path) -> Result<()> {
    // If the flag's value were omitted, the first session's path would be taken for it and overwritten.
    let lacks_extension = path.extension().is_none_or(|extension| extension != "json");
    output::reject_destination(lacks_extension, "--episodes-out must end in .json")?;
    let message = "--episodes-out must not take the place of a report or of your own file; choose another name";
    let is_taken = files::is_foreign_file(path, job::is_episode_list) || path.ends_with("report.json");
    output::reject_destination(is_taken, message)
}
