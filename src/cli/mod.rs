//! The command-line interface. Results go to standard output; progress and notes go to standard error.

mod compare;
mod evaluate;
mod features;
mod files;
mod inputs;
mod inspect;
mod output;
mod predict;
mod report_text;
mod serve;
mod session_assignments;
mod study;
mod terminal;
mod train;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, parser::ValueSource};
use evofa_core::Error;

/// glibc's allocator returns large tensors to the OS, and the resulting page faults take a fifth of the run time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const EXAMPLES: &str = "\
Examples:
  evofa inspect sub-01.npz
  evofa evaluate sub-01.npz --out results
  evofa evaluate sub-01.npz --rerun results/report.json
  evofa study recordings/ --protocol inter --out inter

A shot is one labelled window of each class, or one trial with --unit trial. An episode is one random draw of shots and of windows to classify.
Results go to standard output and notes to standard error. Bad input exits 1, and a bad flag 2.";

/// How well do a few labelled EEG windows calibrate a classifier?
#[derive(Parser)]
#[command(name = "evofa", version, after_help = EXAMPLES)]
enum Command {
    /// Show how files are read: channels, bands, classes, trials, events and variables
    Inspect(inspect::Args),
    /// Score accuracy against the number of labelled windows per class
    Evaluate(evaluate::Args),
    /// Compute differential entropy features from recordings, and save them as a feature file
    Features(features::Args),
    /// Label each window of a recording, after calibrating on another recording or on its first trials
    Predict(predict::Args),
    /// Train a network episodically and write its model file
    Train(train::Args),
    /// Run one of the EvoFA paper's protocols on a directory: train, score and tabulate every method
    Study(study::Args),
    /// Compare several reports, or the sessions of one report
    Compare(compare::Args),
    /// Serve the built web UI on localhost, for offline use
    Serve(serve::Args),
    /// Print a shell completion script
    #[command(after_help = "For bash: evofa completions bash > ~/.local/share/bash-completion/completions/evofa")]
    Completions { shell: clap_complete::Shell },
}

/// Runs the subcommand that the arguments name.
pub fn run() -> ExitCode {
    if std::env::var_os("XDG_RUNTIME_DIR").is_none() {
        // Without a desktop session, Mesa's device selection layer cannot query a display and prints errors.
        // SAFETY: no other thread has started.
        unsafe { std::env::set_var("NODEVICE_SELECT", "1") };
    }
    let matches = Command::command().get_matches();
    let has_methods_flag =
        || matches.subcommand().is_some_and(|(_, args)| args.value_source("methods") == Some(ValueSource::CommandLine));
    let result = match Command::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()) {
        Command::Study(args) => study::run(&args, has_methods_flag()),
        Command::Inspect(args) => inspect::run(&args),
        Command::Evaluate(args) => evaluate::run(&args),
        Command::Features(args) => features::run(&args),
        Command::Predict(args) => predict::run(&args),
        Command::Train(args) => train::run(&args),
        Command::Compare(args) => compare::run(&args),
        Command::Serve(args) => serve::run(&args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "evofa", &mut script);
            terminal::print_unaligned(&String::from_utf8_lossy(&script))
        }
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    terminal::print_note(&format!("error: {error}"));
    ExitCode::from(if matches!(error, Error::InvalidSetting(_)) { 2 } else { 1 })
}
