//! Summaries of recordings, events and lists of inputs.

use evofa_core::{
    diagnostic::{Diagnostic, Severity},
    report::{EventSummary, RecordingSummary},
    session::{Event, Recording, UnvalidatedFeatures},
    sorting::CompactSort,
    text::format_count,
};
use itertools::Itertools;

use crate::signal::EegChannels;

/// Returns a diagnostic that lists `names`, unless there are none. `format_text` receives their count with `noun`.
pub fn describe_inputs(
    severity: Severity,
    noun: &str,
    names: impl IntoIterator<Item = impl Into<String>>,
    format_text: impl FnOnce(String) -> String,
) -> Option<Diagnostic> {
    let names: Vec<String> = names.into_iter().map(Into::into).collect();
    (!names.is_empty()).then(|| Diagnostic { severity, text: format_text(format_count(names.len(), noun)), names })
}

/// Summarises the events that have a label.
pub fn summarise_events(events: &[Event]) -> EventSummary {
    let labelled = events.iter().filter(|event| !event.label.is_empty());
    let labelled = labelled.sorted_compact_by(|a, b| a.onset.total_cmp(&b.onset)).collect_vec();
    EventSummary {
        events: labelled.len(),
        first_events: labelled.iter().take(3).map(|event| (event.onset, event.duration, event.label.clone())).collect(),
        event_counts: labelled.iter().counts_by(|event| event.label.clone()).into_iter().collect(),
    }
}

/// Summarises `recording`, with the window count and diagnostics of `features` if they were computed.
pub fn summarise_recording(
    recording: &Recording,
    name: &str,
    eeg: Option<&EegChannels>,
    features: Option<&UnvalidatedFeatures>,
) -> RecordingSummary {
    let (fastest, epoch_count) = (recording.find_fastest_signal(), recording.epoch_starts.len());
    let iter_signals = || recording.signals.iter().step_by(recording.bands.len().max(1));
    RecordingSummary {
        name: name.into(),
        layout: recording.layout.clone(),
        channels: iter_signals().map(|signal| signal.name.clone()).collect(),
        sample_rates: iter_signals().map(|signal| signal.sample_rate).collect(),
        sample_rate: fastest.map_or(0.0, |signal| signal.sample_rate),
        samples: fastest.map_or(0, |signal| signal.sample_count() / epoch_count.max(1)),
        epochs: (epoch_count > 0).then_some(epoch_count),
        eeg_channels: eeg.map_or(Vec::new(), |eeg| eeg.names.clone()),
        set_aside: eeg.map_or(Vec::new(), |eeg| eeg.excluded_names.clone()),
        windows: features.map_or(0, UnvalidatedFeatures::window_count),
        first_microvolts: iter_signals().next().map_or(Vec::new(), |signal| signal.read_prefix(3)),
        events: summarise_events(&recording.events),
        notes: features.map_or(&recording.diagnostics, |features| &features.diagnostics).format_all(),
        problem: None,
    }
}
