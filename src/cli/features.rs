//! `evofa features`: computes features from recordings and saves them as an .npz file.

use std::path::PathBuf;

use evofa_core::{Error, Result, method::Representation, session::ReadOptions, text::format_count};

use super::{files, inputs, output, terminal};

/// The arguments of `evofa features`.
#[derive(clap::Args)]
pub struct Args {
    /// Recordings (EDF, BDF, GDF, FIF, XDF, BrainVision, EEGLAB, headset or plain CSV, Parquet), or any other supported input
    #[arg(required = true, value_name = "RECORDING")]
    paths: Vec<PathBuf>,
    /// The feature file to write
    #[arg(long, value_name = "FILE.npz")]
    out: PathBuf,
    #[command(flatten)]
    manifest: inputs::ManifestOption,
    #[command(flatten)]
    read_options: ReadOptions,
}

/// Runs `evofa features`.
pub fn run(args: &Args) -> Result<()> {
    let is_input = |out: PathBuf| {
        let is_in_directory = |path: PathBuf| path.is_dir() && out.parent() == Some(&path);
        args.paths.iter().any(|path| path.canonicalize().is_ok_and(|path| path == out || is_in_directory(path)))
    };
    let is_invalid =
        args.out.extension().is_none_or(|extension| extension != "npz") || args.out.canonicalize().is_ok_and(is_input);
    output::reject_destination(is_invalid, "--out must end in .npz, and be none of the inputs")?;
    if files::is_foreign_file(&args.out, evofa_io::is_saved_npz) {
        let message = "it may be your own file, so it is not replaced; move it or choose another";
        return Err(files::build_error(&args.out, &message));
    }
    let representation = args.read_options.representation.unwrap_or_default();
    if representation.is_single_spatial() {
        let message = format!("the representation `{representation}` is fitted in each fold, so it cannot be saved");
        return Err(Error::InvalidSetting(message));
    }
    let options = ReadOptions { representation: Some(Representation::Entropy), ..args.read_options.clone() };
    let load_features = || inputs::open_loader(&args.paths, &args.manifest, &options)?.load_all_features();
    let (bytes, saved) = evofa_io::encode_npz(terminal::with_spinner(load_features)?, &options)?;
    files::create_directory(files::get_parent(&args.out))?;
    files::write_file(&args.out, &bytes)?;
    terminal::print_warnings(saved.diagnostics.format_all());
    let label_warning =
        saved.label_error.as_ref().map(|reason| format!("It can be labelled but not scored: {reason}."));
    terminal::print_warnings(label_warning);
    let sizes = [(saved.window_count(), "window"), (saved.channels.len(), "channel"), (saved.bands.len(), "band")];
    let [windows, channels, bands] = sizes.map(|(count, noun)| format_count(count, noun));
    terminal::print_note(&format!("Wrote {}: {windows} of {channels} in {bands}.", args.out.display()));
    Ok(())
}
