//! Prints results, notes and progress to the terminal.

use std::{
    fmt::Display,
    io::{ErrorKind, Write},
    time::Duration,
};

use evofa_core::{Error, Progress, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use itertools::Itertools;
use tabwriter::TabWriter;

const BAR_STEPS: u64 = 1000;

/// Escapes control characters, which a terminal would otherwise interpret as commands.
fn escape_controls(text: &str) -> String {
    let needs_escape = |c: char| c.is_control() && !matches!(c, '\n' | '\t');
    let escaped = text.matches(needs_escape).map(|c| c.escape_default().to_string());
    text.split(needs_escape).map(String::from).interleave(escaped).collect()
}

/// Prints a line to standard error. A closed pipe is ignored, so that it cannot stop files from being written.
pub fn print_note(line: &str) {
    writeln!(std::io::stderr().lock(), "{}", escape_controls(line)).ok();
}

/// Prints each warning to standard error, prefixed with "note: ".
pub fn print_warnings(warnings: impl IntoIterator<Item = impl Display>) {
    warnings.into_iter().for_each(|warning| print_note(&format!("note: {warning}")));
}

/// Prints to standard output, aligning tab-separated columns.
pub fn print_aligned(text: &str) -> Result<()> {
    write_escaped(TabWriter::new(std::io::stdout().lock()), text)
}

/// Prints to standard output without aligning columns.
pub fn print_unaligned(text: &str) -> Result<()> {
    write_escaped(std::io::stdout().lock(), text)
}

fn write_escaped(mut out: impl Write, text: &str) -> Result<()> {
    match out.write_all(escape_controls(text).as_bytes()).and_then(|()| out.flush()) {
        // A reader such as `head` may stop early.
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(Error::Invalid(format!("cannot print: {error}"))),
        _ => Ok(()),
    }
}

/// Calls `read`, and shows a "Reading" spinner until it returns.
pub fn with_spinner<T>(read: impl FnOnce() -> T) -> T {
    let spinner = ProgressBar::new_spinner().with_message("Reading").with_finish(ProgressFinish::AndClear);
    spinner.enable_steady_tick(Duration::from_millis(120));
    read()
}

/// A progress bar on standard error, drawn only if that is a terminal.
pub struct ProgressDisplay(ProgressBar);

impl ProgressDisplay {
    /// Creates an empty bar, which is cleared on drop.
    pub fn new() -> Self {
        let style =
            ProgressStyle::with_template("{bar:30} {percent:>3}% {eta:>4}  {msg}").expect("the template is valid");
        Self(ProgressBar::new(BAR_STEPS).with_style(style).with_finish(ProgressFinish::AndClear))
    }

    /// Sets the completed fraction and the activity label.
    pub fn set_progress(&self, fraction: f64, activity: String) {
        self.0.set_position((fraction * BAR_STEPS as f64) as u64);
        self.0.set_message(escape_controls(&activity));
    }

    /// Updates the bar or prints a note for a job's progress event.
    pub fn show_progress(&self, progress: Progress) {
        match progress {
            Progress::Step { fraction, activity } => self.set_progress(fraction, activity),
            Progress::GpuFailed(cause) => {
                self.print_note(&format!("note: The CPU does the work, because the GPU failed ({cause})."))
            }
            Progress::Started { .. }
            | Progress::DeviceSelected(_)
            | Progress::Partial { .. }
            | Progress::UnitDone(_) => {}
        }
    }

    /// Prints a line to standard error above the bar.
    pub fn print_note(&self, line: &str) {
        self.0.suspend(|| print_note(line));
    }
}
