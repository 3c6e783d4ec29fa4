//! Reads DEAP's preprocessed signals from `.dat` or `.mat`: 40 trials per subject, each with four ratings.

use evofa_core::{
    Result,
    diagnostic::Diagnostics,
    require,
    session::{ReadOptions, Recording, TrialOrder},
};

use super::common::{require_array, split_names};
use crate::{
    containers::{Array, Container},
    ratings::RatingThreshold,
};

const CHANNELS: &str = "Fp1 AF3 F3 F7 FC5 FC1 C3 T7 CP5 CP1 P3 P7 PO3 O1 Oz Pz Fp2 AF4 Fz F4 F8 FC6 FC2 Cz C4 T8 CP6 CP2 \
    P4 P8 PO4 O2 hEOG vEOG zEMG tEMG GSR Respiration Plethysmograph Temperature";
const RATINGS: [&str; 4] = ["valence", "arousal", "dominance", "liking"];
const CHANNEL_COUNT: usize = 40;
/// The midpoint of the rating scale, 1 to 9.
const DEFAULT_THRESHOLD: f64 = 5.0;
const SAMPLE_RATE: f64 = 128.0;
const TRIAL_SAMPLES: usize = 8064;
const BASELINE_SAMPLES: usize = 384;

/// Reads one subject's trials without their baselines, or returns `None` if `container` has another layout.
pub fn read(container: &Container, options: &ReadOptions) -> Result<Option<Recording>> {
    // A file that holds a bare array has one root with an empty name.
    let Some(name) = ["data", ""].into_iter().find(|name| container.has_root(name)) else { return Ok(None) };
    let is_deap =
        |data: &Array| matches!(*data.shape, [CHANNEL_COUNT, TRIAL_SAMPLES] | [(1..), CHANNEL_COUNT, TRIAL_SAMPLES]);
    let Some(mut data) = container.read_array(name)?.filter(is_deap) else { return Ok(None) };
    if data.shape.len() == 2 {
        data.shape.insert(0, 1);
    }
    // The axes are trials, channels and samples.
    let mut signals = data.to_signals(&split_names(CHANNELS), SAMPLE_RATE, [1, 2], Some(0))?;
    for locations in signals.iter_mut().map(|signal| &mut signal.locations) {
        (locations.start, locations.run_length) =
            (locations.start + BASELINE_SAMPLES * locations.stride, TRIAL_SAMPLES - BASELINE_SAMPLES);
    }
    let (trial_count, trial_seconds) = (data.shape[0], (TRIAL_SAMPLES - BASELINE_SAMPLES) as f64 / SAMPLE_RATE);
    let mut recording = Recording {
        layout: "DEAP signals".into(),
        signals,
        epoch_starts: (0..trial_count).map(|trial| trial as f64 * trial_seconds).collect(),
        trial_order: TrialOrder::Randomised,
        diagnostics: Diagnostics::from_notes([
            format!("The {BASELINE_SAMPLES} baseline samples that start each trial are set aside."),
            "DEAP is filtered to 4-45 Hz, so delta holds next to nothing.".into(),
        ]),
        ..Recording::default()
    };
    if container.has_root("labels") {
        let (labels, (threshold, rating_index)) =
            (require_array(container, "labels")?, RatingThreshold::from_options(&RATINGS, DEFAULT_THRESHOLD, options)?);
        let is_valid =
            labels.element_count() == trial_count * RATINGS.len() && labels.shape.last() == Some(&RATINGS.len());
        require!(is_valid, "`labels` has the shape {}, not ({trial_count}, 4)", labels.format_shape());
        let ratings = labels.to_f64_vec("labels")?.into_iter().skip(rating_index).step_by(RATINGS.len());
        recording.label_epochs(trial_seconds, ratings.map(|rating| threshold.classify(rating)));
        recording.diagnostics.add_note(threshold.format_note());
        (recording.classes, recording.choices) = (threshold.class_names(), threshold.choices);
    }
    Ok(Some(recording))
}
