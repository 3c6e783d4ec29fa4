//! Reads DREAMER, which has all subjects in one variable. Each trial's signal is freed after feature extraction.

use std::collections::BTreeMap;

use evofa_core::{
    Error, Result,
    diagnostic::{Diagnostics, Severity},
    require,
    session::{ReadOptions, Recording, UnvalidatedFeatures},
};
use itertools::Itertools;

use super::common::{add_trial, split_names};
use crate::{containers::RootEntry, ratings::RatingThreshold, signal, summaries::describe_inputs};

const CHANNELS: &str = "AF3 F7 F3 FC5 T7 P7 O1 O2 P8 T8 FC6 F4 F8 AF4";
const RATINGS: [&str; 3] = ["valence", "arousal", "dominance"];
const SAMPLE_RATE: f64 = 128.0;

/// Computes each subject's features, and skips subjects whose ratings are all on one side of the threshold.
pub fn read(root: &RootEntry, options: &ReadOptions) -> Result<Vec<UnvalidatedFeatures>> {
    let (threshold, _) = RatingThreshold::from_options(&RATINGS, 3.0, options)?;
    let diagnostics =
        Diagnostics::from_notes([threshold.format_note(), "The baselines and the ECG are set aside.".into()]);
    let (layout, choices) = ("DREAMER signals (.mat)".into(), threshold.choices.clone());
    let template = Recording { layout, classes: threshold.class_names(), diagnostics, choices, ..Recording::default() };
    let mut by_subject: BTreeMap<usize, (UnvalidatedFeatures, Vec<f64>)> = BTreeMap::new();
    root.visit_arrays(&mut |path, array| {
        let Some((subject, field)) = parse_indexed_path(&path, "DREAMER.Data") else { return Ok(()) };
        let (features, ratings) = by_subject.entry(subject).or_default();
        if field.to_lowercase() == format!(".score{}", threshold.rating) {
            *ratings = array.to_f64_vec(&path)?;
        } else if let Some((trial, "")) = parse_indexed_path(field, ".EEG.stimuli") {
            let shape = array.format_shape();
            require!(matches!(*array.shape, [_, 14]), "`{path}` has the shape {shape}, not (samples, 14)");
            let signals = array.to_signals(&split_names(CHANNELS), SAMPLE_RATE, [1, 0], None)?;
            let recording = Recording { signals, ..template.clone() };
            // The ratings come later in the file, so the trial number serves as a temporary label.
            add_trial(features, &recording, &trial.to_string(), trial, options)?;
        }
        Ok(())
    })?;

    let (mut sessions, mut skipped) = (Vec::new(), Vec::new());
    for (subject, (mut features, ratings)) in by_subject {
        signal::check_not_empty(&features).map_err(|error| error.with_context(&format!("person {subject}")))?;
        for label in features.labels.iter_mut().flatten() {
            let rating = label.parse::<usize>().ok().and_then(|trial| ratings.get(trial.checked_sub(1)?));
            let missing_error = || Error::Invalid(format!("person {subject} has no rating for trial {label}"));
            *label = threshold.classify(*rating.ok_or_else(missing_error)?);
        }
        features.subjects = Some(vec![subject.to_string(); features.window_count()]);
        features.part = Some(subject);
        match features.labels.iter().flatten().all_equal() {
            true => skipped.push(format!("subject {subject}")),
            false => sessions.push(features),
        }
    }
    require!(
        !sessions.is_empty(),
        "nobody has ratings on both sides of the threshold; choose another with --threshold"
    );
    let format_text = |subjects| format!("Left out {subjects}, with every rating on one side of the threshold.");
    let diagnostic = describe_inputs(Severity::Skipped, "subject", skipped, format_text);
    sessions.iter_mut().for_each(|features| features.diagnostics.extend(diagnostic.clone()));
    Ok(sessions)
}

/// Parses `prefix{number}rest` or `prefix(number)rest` into `number` and `rest`.
fn parse_indexed_path<'a>(path: &'a str, prefix: &str) -> Option<(usize, &'a str)> {
    let (number, rest) = path.strip_prefix(prefix)?.strip_prefix(['{', '('])?.split_once(['}', ')'])?;
    Some((number.parse().ok()?, rest))
}
