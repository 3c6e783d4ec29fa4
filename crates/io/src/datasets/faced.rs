//! Reads FACED's features and preprocessed signals: one pickled array per subject, with 28 trials in a fixed order.

use evofa_core::{
    Result,
    diagnostic::Diagnostics,
    question::Choice,
    session::{Band, ReadOptions, Recording, Scale, TrialOrder, UnvalidatedFeatures},
};
use itertools::Itertools;

use super::common::split_names;
use crate::{containers::Container, content::FileContent, ratings};

const CHANNELS: &str =
    "Fp1 Fp2 Fz F3 F4 F7 F8 FC1 FC2 FC5 FC6 Cz C3 C4 T7 T8 CP1 CP2 CP5 CP6 Pz P3 P4 P7 P8 PO3 PO4 Oz O1 O2";
const RATINGS: [&str; 2] = ["emotion", "valence"];
/// Each emotion with its valence and its number of trials.
const EMOTIONS: [([&str; 2], usize); 9] = [
    (["anger", "negative"], 3),
    (["disgust", "negative"], 3),
    (["fear", "negative"], 3),
    (["sadness", "negative"], 3),
    (["neutral", "neutral"], 4),
    (["amusement", "positive"], 3),
    (["inspiration", "positive"], 3),
    (["joy", "positive"], 3),
    (["tenderness", "positive"], 3),
];
const SAMPLE_RATE: f64 = 250.0;
const TRIAL_SECONDS: usize = 30;

/// Reads FACED features or signals, or returns `None` if `container` has another layout.
pub fn read(container: &Container, path: &str, options: &ReadOptions) -> Result<Option<FileContent>> {
    let is_faced =
        matches!(&container.roots[..], [root] if matches!(*root.shape, [28, 32, 7500] | [28, 32, TRIAL_SECONDS, 5]));
    let Some(array) = is_faced.then(|| container.read_array("")).transpose()?.flatten() else { return Ok(None) };
    let (rating_index, channels) = (ratings::find_rating_index(&RATINGS, options)?, split_names(CHANNELS));
    let labels = EMOTIONS.iter().flat_map(|(names, count)| vec![names[rating_index].to_owned(); *count]).collect_vec();
    let classes = labels.iter().dedup().cloned().collect();
    let choices = vec![Choice::new("rating", RATINGS[rating_index]).with_options(RATINGS)];
    let note = "Labels and channel names are built in. The last two channels are taken as the mastoids and set aside.";
    let (diagnostics, trial_order) = (Diagnostics::from_notes([note]), TrialOrder::Randomised);
    if array.shape.len() == 3 {
        let mut recording = Recording { classes, trial_order, diagnostics, choices, ..Recording::default() };
        recording.layout = "FACED signals".into();
        recording.signals = array.to_signals(&channels, SAMPLE_RATE, [1, 2], Some(0))?;
        recording.epoch_starts = (0..labels.len()).map(|trial| (trial * TRIAL_SECONDS) as f64).collect();
        recording.label_epochs(TRIAL_SECONDS as f64, labels);
        return Ok(Some(recording.into()));
    }
    let (values, width) = (array.to_f32_vec("the array", &[0, 2, 1, 3])?, channels.len() * 5);
    let mut features = UnvalidatedFeatures {
        layout: "FACED features".into(),
        bands: Band::list_standard_names(),
        scale: path.split(['/', '\\']).contains(&"PSD").then_some(Scale::Other),
        window_seconds: Some(1.0),
        channels,
        classes,
        trial_order,
        diagnostics,
        choices,
        ..UnvalidatedFeatures::default()
    };
    for ((trial, label), number) in values.chunks(values.len() / labels.len()).zip(&labels).zip(1..) {
        let scalp_values =
            trial.chunks(trial.len() / TRIAL_SECONDS).flat_map(|window| &window[..width]).copied().collect();
        features.push_trial(scalp_values, label, &format!("{number}"))?;
    }
    Ok(Some(features.into()))
}
