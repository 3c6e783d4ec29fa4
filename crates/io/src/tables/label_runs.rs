//! Converts a column of per-sample labels to events.

use evofa_core::{
    Result, limits,
    session::{Event, is_same_class},
};

/// Run-length encodes per-sample labels into events. Samples with an empty label are skipped.
#[derive(Default)]
pub struct LabelRuns {
    /// Each run's first sample, length and label.
    runs: Vec<(usize, usize, String)>,
}

impl LabelRuns {
    /// Adds the label of `sample`. `starts_run` forces a new run even if the label is unchanged.
    pub fn push(&mut self, sample: usize, label: &str, starts_run: bool) -> Result<()> {
        match self.runs.last_mut() {
            _ if label.is_empty() => {}
            Some((start, length, run_label))
                if *start + *length == sample && is_same_class(run_label, label) && !starts_run =>
            {
                // A spelling that occurs only in the run's first row does not become the class name.
                if *length == 1 {
                    *run_label = label.into();
                }
                *length += 1;
            }
            _ => self.runs.push((sample, 1, label.into())),
        }
        limits::EVENTS.check(self.runs.len())
    }

    /// Converts each run to an event with `create_event(onset, duration, label)`, in seconds.
    pub fn to_events(&self, rate: f64, create_event: fn(f64, f64, &str) -> Event) -> Vec<Event> {
        let runs = self.runs.iter();
        runs.map(|(start, length, label)| create_event(*start as f64 / rate, *length as f64 / rate, label)).collect()
    }
}
