//! `evofa train`: trains a network episodically and writes its model file.

use std::path::PathBuf;

use evofa_core::{
    Error, Head, Result,
    diagnostic::Severity,
    method::Representation,
    session::ReadOptions,
    settings::{Backbone, DeviceChoice, TrainConfig},
    text::{format_count, format_list, format_percent},
};
use evofa_engine::job::{
    WorkerPool,
    roles::{TrainingPlan, plan_training},
    training::TrainingRun,
};
use pollster::block_on;

use super::{files, inputs, terminal};

/// The arguments of `evofa train`.
#[derive(clap::Args)]
pub struct Args {
    /// Feature files, or directories of them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The backbone to train
    #[arg(long, default_value_t)]
    backbone: Backbone,
    /// The classification head to train G2G with; the model also works for NAME+evofa. An encoder serves every head, and is validated with this one
    #[arg(long, value_name = "NAME", default_value_t)]
    method: Head,
    /// The model file to write (.safetensors)
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Validation sessions, used to select the weights and not for training [default: those that the manifest's `use` names, else every fourth subject's]
    #[arg(long, value_name = "PATH", num_args = 1..)]
    validate: Vec<PathBuf>,
    /// Random seed. The same seed gives the same model
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u32,
    /// The device that trains G2G. An encoder always trains on the CPU
    #[arg(long, default_value_t)]
    device: DeviceChoice,
    #[command(flatten)]
    manifest: inputs::ManifestOption,
    #[command(flatten)]
    train_config: TrainConfig,
    #[command(flatten)]
    read_options: ReadOptions,
}

/// Runs `evofa train`.
pub fn run(args: &Args) -> Result<()> {
    args.train_config.validate()?;
    if args.backbone != Backbone::G2g && args.train_config.width != TrainConfig::default().width {
        return Err(Error::InvalidSetting("--width applies only to --backbone g2g".into()));
    }
    files::check_model_destination(&args.out)?;
    let TrainingPlan { data, warnings, session_names } = terminal::with_spinner(|| load_plan(args))?;
    for (verb, names) in ["Training", "Validating"].into_iter().zip(session_names) {
        if !names.is_empty() {
            terminal::print_note(&format!("{verb} on {}.", format_list(names)));
        }
    }
    terminal::print_warnings(warnings);

    let device = if args.backbone == Backbone::G2g { args.device } else { DeviceChoice::Cpu };
    let (mut pool, bar) = (WorkerPool::on_current_thread().with_gpu(device), terminal::ProgressDisplay::new());
    pool.wait_for_required_gpu()?;
    let report_progress = &mut |progress| bar.show_progress(progress);
    let (config, seed) = (&args.train_config, args.seed.into());
    let mut run = block_on(TrainingRun::new(&mut pool, data, args.method, config, seed, report_progress))?;
    bar.print_note(&format!("Device: {}", run.worker.device.name));
    while let Some(step) = block_on(run.train_episode(&mut pool, report_progress))? {
        let loss = format!("loss {:.3}", step.loss);
        if let Some(accuracy) = step.validation_accuracy.map(format_percent) {
            bar.print_note(&format!("Episode {}: {loss}, validation {accuracy}", step.episode));
        }
        bar.set_progress(step.episode as f64 / config.train_episodes as f64, loss);
    }
    let model = block_on(run.export_model(&mut pool, report_progress))?;
    drop(bar);
    files::write_file(&args.out, &model.to_bytes()?)?;

    let metadata = &model.metadata;
    let accuracy = metadata.validation_accuracy.map(|accuracy| format_percent(accuracy) + " (mean of 1 and 5 shots)");
    terminal::print_note("note: the model file holds embeddings and class means of the training data.");
    let counts = [(metadata.inputs.channels.len(), "channel"), (metadata.inputs.bands.len(), "band")];
    let inputs = match metadata.is_encoder() {
        true => "any positioned channels and any bands".into(),
        false => counts.map(|(count, noun)| format_count(count, noun)).join(", "),
    };
    let evofa = format!("{}, rate {}", format_count(model.sources.shape[0], "snapshot"), metadata.evofa_rate);
    let (path, accuracy) = (args.out.display(), accuracy.as_deref().unwrap_or("none"));
    terminal::print_aligned(&format!(
        "{path}\n  Inputs\t{inputs}\n  Validation accuracy\t{accuracy}\n  EvoFA\t{evofa}\n"
    ))
}

/// Loads the sessions, and decides their roles.
fn load_plan(args: &Args) -> Result<TrainingPlan> {
    // The networks read only band entropy, so no spectra are kept.
    let options = ReadOptions { representation: Some(Representation::Entropy), ..args.read_options.clone() };
    let open_loader = |paths, others| inputs::open_partial_loader(paths, others, &args.manifest, &options);
    let loader = open_loader(&args.paths, &args.validate)?;
    let sessions = loader.load_sessions()?;
    let validation = match args.validate.is_empty() {
        true => Vec::new(),
        false => open_loader(&args.validate, &args.paths)?.load_sessions()?,
    };
    let first_sessions = sessions.first().into_iter().chain(validation.first());
    terminal::print_warnings(
        first_sessions.flat_map(|session| session.diagnostics.format_messages(&[Severity::Skipped])),
    );
    plan_training(&loader, sessions, validation, args.backbone)
}
