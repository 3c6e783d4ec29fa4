//! Computes a recording's features by trial or as a whole, and explains why its events give too few classes.

use evofa_core::{
    Error, Result,
    question::Question,
    session::{ReadOptions, Recording, UnvalidatedFeatures},
    text::normalize_name,
};
use itertools::Itertools;

use crate::signal::{self, EegChannels, trials};

/// Returns the features of the entire recording, unless its events give two classes, and those of its trials, if any.
pub fn compute_features(
    recording: &Recording,
    eeg: &EegChannels,
    options: &ReadOptions,
    uses_events: bool,
) -> Result<[Option<UnvalidatedFeatures>; 2]> {
    let trials = if uses_events { trials::extract_trials(recording, options)? } else { trials::Trials::default() };
    let mut labelled = signal::extract_features(recording, eeg, &trials.segments, options)?;
    labelled.diagnostics.extend(trials.diagnostics.0);
    labelled.choices.extend(trials.choices.clone());
    let classes =
        labelled.labels.iter().flatten().dedup().unique_by(|label| normalize_name(label)).cloned().collect_vec();
    if classes.len() > 1 {
        for name in &trials.absent_events {
            labelled.diagnostics.add_flag(format!("It has no event \"{name}\"."));
        }
        return Ok([None, Some(labelled)]);
    }
    let mut unsegmented =
        signal::extract_features(recording, eeg, &trials::extract_single_trial(recording, "", options), options)?;
    signal::check_not_empty(&unsegmented)?;
    let label_count = trials.segments.iter().map(|span| &span.label).unique().count();
    unsegmented.choices.extend(trials.choices);
    unsegmented.label_error = Some(match (&recording.label_error, &classes[..]) {
        (Some(error), _) => error.clone(),
        (_, [class]) if recording.choices.iter().any(|choice| choice.flag == "threshold") => {
            Question::new("threshold", format!("too few labelled trials: every one is \"{class}\"")).into()
        }
        _ if label_count > 1 => {
            let seconds = recording.get_window_seconds(options);
            let text = format!("too few labelled trials last a whole window of {seconds} s");
            let preview = trials::tabulate_events(&recording.events.iter().collect_vec());
            Question::new("window-seconds", text).with_preview(preview).into()
        }
        _ if let count @ 1.. = recording.events.iter().filter(|event| event.onset > recording.duration()).count() => {
            let seconds = recording.duration();
            let text = format!("{count} of its events lie past its end at {seconds:.1} s; onsets must be in seconds");
            Error::TooFewTrials(text)
        }
        (_, [class]) => Error::TooFewTrials(format!("its events give only the class \"{class}\", and two are needed")),
        _ => Error::NoLabels(
            "it has no events. Give it with its BIDS events file, or give one recording for each class".into(),
        ),
    });
    Ok([Some(unsegmented), Some(labelled).filter(|labelled| labelled.window_count() > 0)])
}
