//! `evofa study`: runs a study's units in parallel, saves each result, and writes the report.

use std::{
    path::PathBuf,
    sync::atomic::{AtomicUsize, Ordering},
};

use evofa_core::{
    Progress, Result,
    report::UnitResult,
    session::ReadOptions,
    settings::{DeviceChoice, Protocol, Settings, StudySettings, TrainConfig},
    text::format_count,
};
use evofa_engine::job::{
    self, WorkerPool,
    study::{Study, index_sessions},
};
use evofa_report::{
    anonymisation::Aliases,
    serialization::to_json,
    study::{build_summary_tables, list_study_cautions},
};
use itertools::Itertools;
use pollster::block_on;

use super::{files, inputs, output, report_text, session_assignments, terminal};

/// Caps the default thread count, since each thread holds one unit's sessions and networks in memory.
const MAX_THREADS: usize = 4;

/// The arguments of `evofa study`.
#[derive(clap::Args)]
pub struct Args {
    /// A directory or zip archive of sessions, or the session files
    #[arg(required = true, value_name = "DIR")]
    paths: Vec<PathBuf>,
    /// The evaluation protocol. It also sets the default methods: the paper's, plus calibrated and nearest-mean
    #[arg(long)]
    protocol: Protocol,
    /// The directory for finished units and the report. Units that are already there are not run again
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Run only every Nth unit, starting from the Ith. Run again without this flag to write the report
    #[arg(long, value_name = "I/N", value_parser = parse_shard)]
    shard: Option<(usize, usize)>,
    /// Each session's subject and number: an edited copy of the sessions.csv in --out
    #[arg(long, value_name = "FILE")]
    sessions: Option<PathBuf>,
    /// Units to run in parallel on the CPU [default: the core count, up to 4]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    threads: Option<u16>,
    /// The device that trains and runs the networks
    #[arg(long, default_value_t)]
    device: DeviceChoice,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    manifest: inputs::ManifestOption,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    train_config: TrainConfig,
    #[command(flatten)]
    read_options: ReadOptions,
    #[command(flatten)]
    export: output::ExportFlags,
}

/// Parses `index/count`. Index `count` is equivalent to 0, so job arrays may count from 0 or from 1.
fn parse_shard(text: &str) -> Result<(usize, usize), &'static str> {
    let parsed = text.split_once('/').and_then(|(index, count)| index.parse().ok().zip(count.parse().ok()));
    parsed.filter(|&(index, count)| count > 0 && index <= count).ok_or("write it as I/N, such as 2/8, with I at most N")
}

/// Runs `evofa study`. Unless `has_methods_flag`, the protocol sets the methods.
pub fn run(args: &Args, has_methods_flag: bool) -> Result<()> {
    let export_options = args.export.to_options()?;
    let methods = if has_methods_flag { args.settings.methods.clone() } else { args.protocol.default_methods() };
    let settings = Settings { methods, ..args.settings.clone() };
    let settings = StudySettings { protocol: args.protocol, settings, recipe: args.train_config.clone() }.validate()?;
    let is_input = |out: PathBuf| args.paths.iter().flat_map(|path| path.canonicalize()).contains(&out);
    let message = "--out must differ from the data directory, or its tables would be read as sessions";
    output::reject_destination(args.out.canonicalize().is_ok_and(is_input), message)?;
    let old_figures = output::list_replaceable_figures(&args.out, Some(args.protocol))?;
    let (loader, bar) =
        (inputs::open_loader(&args.paths, &args.manifest, &args.read_options)?, terminal::ProgressDisplay::new());
    let loader = if args.sessions.is_some() { loader.ignore_subject_ambiguity() } else { loader };
    let mut sessions = index_sessions(&loader, |fraction| bar.set_progress(fraction, "Reading".into()))?;
    files::create_directory(&args.out.join("units"))?;
    session_assignments::sync_assignments(&mut sessions, args.sessions.as_deref(), &args.out.join("sessions.csv"))?;
    bar.print_note(&session_assignments::format_assignments(&sessions));
    let study = Study::new(&sessions, settings)?;

    let get_path = |key: &str| args.out.join("units").join(key).with_extension("json");
    // A file that does not parse, or was edited, is treated as missing.
    let stored = study.keys.iter().filter_map(|key| serde_json::from_slice(&std::fs::read(get_path(key)).ok()?).ok());
    stored.for_each(|result| study.restore_result(result));
    let is_in_shard = |unit: &usize| args.shard.is_none_or(|(index, count)| (unit + 1) % count == index % count);
    let units = (0..study.keys.len()).filter(is_in_shard).collect_vec();
    let (missing_count, saved_count) = (study.list_missing(&units).len(), AtomicUsize::new(0));
    let restored_count = units.len() - missing_count;
    bar.print_note(&format!("{} to run; {restored_count} already done.", format_count(missing_count, "unit")));

    let save_result = |unit: usize, result: &UnitResult| {
        files::write_file(&get_path(&result.key), to_json(result).as_bytes())?;
        let number = saved_count.fetch_add(1, Ordering::Relaxed) + 1;
        bar.print_note(&format!("Done {number} of {missing_count}: {}", study.describe_unit(unit)));
        Ok(())
    };
    let report_progress = |progress| match progress {
        Progress::DeviceSelected(device) => {
            bar.print_note(&format!("Device: {} for the networks; CPU for the other methods", device.name))
        }
        other => bar.show_progress(other),
    };
    let thread_count = args.threads.map_or(job::count_cores().min(MAX_THREADS), usize::from);
    let mut pool = WorkerPool::on_threads(thread_count).with_gpu(args.device);
    pool.wait_for_required_gpu()?;
    block_on(study.run_units(&units, &loader, &mut pool, &report_progress, &save_result))?;
    drop(bar);
    if args.shard.is_some() {
        terminal::print_note("This shard is done. When all are, run again without --shard for the report.");
        return Ok(());
    }

    let report = study.build_report(&args.read_options)?;
    output::replace_report(&args.out, &report, &export_options, &old_figures)?;
    let format_tables = || build_summary_tables(&report).iter().map(report_text::format_table).join("");
    terminal::print_aligned(&if args.json { to_json(&report) } else { format_tables() })?;
    terminal::print_warnings(list_study_cautions(&report));
    if !export_options.keeps_names {
        report_text::format_aliases(&Aliases::for_study(&report.sessions)).inspect(|note| terminal::print_note(note));
        let warning = "sessions.csv and units/ still hold the names, so leave those out when you share the folder.";
        terminal::print_warnings([warning]);
    }
    Ok(())
}
