//! `evofa predict`: labels each window of a recording.

use std::path::PathBuf;

use evofa_core::{Error, Result, session::ReadOptions, settings::LabellingSettings};
use evofa_engine::job::{self, WorkerPool};
use evofa_report::{ExportOptions, exports::Exportable, serialization::to_json, spreadsheet};

use super::{files, inputs, output, terminal};

/// The arguments of `evofa predict`.
#[derive(clap::Args)]
pub struct Args {
    /// The feature file or recording to label. Any labels in it are ignored
    #[arg(value_name = "PATH")]
    path: PathBuf,
    /// The labelled session to calibrate on. It may be the same file, with --first-trials
    #[arg(long, value_name = "PATH")]
    calibration: PathBuf,
    /// The recording's sample rate. --sample-rate is then the calibration's alone
    #[arg(long, value_name = "HZ")]
    recording_sample_rate: Option<f64>,
    /// The model whose classes --shots 0 uses [default: the built-in model, with rest and arithmetic]
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,
    /// Print JSON instead of CSV
    #[arg(long)]
    json: bool,
    /// Also write labels.csv, labels.json and timeline.svg to this directory
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Keep file names in the output files. By default, subjects are identified by number
    #[arg(long)]
    keep_names: bool,
    #[command(flatten)]
    manifest: inputs::ManifestOption,
    #[command(flatten)]
    settings: LabellingSettings,
    #[command(flatten)]
    read_options: ReadOptions,
}

/// Runs `evofa predict`.
pub fn run(args: &Args) -> Result<()> {
    args.settings.validate()?;
    args.read_options.validate()?;
    let recording_options = ReadOptions { sample_rate: args.recording_sample_rate, ..ReadOptions::default() };
    recording_options.validate().map_err(|error| Error::InvalidSetting(format!("recording-{error}")))?;
    args.out.as_deref().map(output::check_label_directory).transpose()?;
    let model = args.model.as_deref().map(files::read_model).transpose()?;
    let (paths, pool) = ([args.calibration.clone(), args.path.clone()], WorkerPool::on_current_thread());
    let labelling = terminal::with_spinner(|| {
        let open_calibration = inputs::prepare_loader(&paths[..1], &paths, &args.manifest)?;
        let open_recording = inputs::prepare_loader(&paths[1..], &paths, &args.manifest)?;
        let [options, recording_options] = job::assign_shared_flags(
            [&open_calibration, &open_recording],
            &args.read_options,
            args.recording_sample_rate,
        )?;
        pollster::block_on(job::predict(
            &open_calibration(&options)?,
            async |options: &_| open_recording(options),
            &options,
            &recording_options,
            model,
            &args.settings,
            &pool,
        ))
    })?;

    terminal::print_unaligned(&if args.json { to_json(&labelling) } else { spreadsheet::format_labels(&labelling) })?;
    labelling.reading.iter().for_each(|sentence| terminal::print_note(sentence));
    terminal::print_note(&format!("{} It saw: {}", labelling.format_headline(), labelling.saw));
    terminal::print_warnings(&labelling.warnings);

    let Some(directory) = &args.out else { return Ok(()) };
    if labelling.has_private_classes && !args.keep_names {
        let classes = labelling.classes.join(", ");
        let warning = format!("The files written number the classes {classes}, unless you pass --keep-names.");
        terminal::print_warnings([warning]);
    }
    output::write_all(
        directory,
        &labelling.export_files(&ExportOptions { keeps_names: args.keep_names, ..ExportOptions::default() }),
    )
}
