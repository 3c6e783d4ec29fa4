//! Reads SEED's `Preprocessed_EEG` and SEED-IV's `eeg_raw_data`: one array per trial, with names such as `ab_eeg1`.

use evofa_core::{
    Result,
    diagnostic::Diagnostics,
    session::{ReadOptions, Recording, UnvalidatedFeatures},
};

use super::{
    common::{add_trial, list_trial_roots, require_array, split_names},
    seed::{CHANNELS, Protocol},
};
use crate::{containers::Container, signal};

const SAMPLE_RATE: f64 = 200.0;

/// Computes the features of every trial, or returns `None` if `container` has another layout.
pub fn read(container: &Container, options: &ReadOptions) -> Result<Option<UnvalidatedFeatures>> {
    let is_trial = |name: &str, shape: &[usize]| name.contains("_eeg") && matches!(shape, [62, _]);
    if container.roots.is_empty() || !container.roots.iter().all(|root| is_trial(&root.name, &root.shape)) {
        return Ok(None);
    }
    let trials = list_trial_roots(container, |name| Some(name.rsplit_once("_eeg")?.1))?;
    let mut diagnostics = Diagnostics::from_notes(["Labels and channel names are built in."]);
    let count_windows =
        |seconds: f64| trials.iter().map(|trial| trial.shape[1] / (seconds * SAMPLE_RATE) as usize).sum();
    let (protocol, mut features) =
        (Protocol::detect(trials.len(), count_windows, &mut diagnostics)?, UnvalidatedFeatures::default());
    for ((trial, label), number) in trials.iter().zip(protocol.labels()).zip(1..) {
        let array = require_array(container, &trial.name)?;
        evofa_core::require!(array.shape == trial.shape, "trial {number} is not an array of numbers");
        let recording = Recording {
            layout: format!("{} signals (.mat)", protocol.name),
            signals: array.to_signals(&split_names(CHANNELS), SAMPLE_RATE, [0, 1], None)?,
            classes: protocol.class_names(),
            diagnostics: diagnostics.clone(),
            ..Recording::default()
        };
        add_trial(&mut features, &recording, label, number, options)?;
    }
    signal::check_not_empty(&features).map(|()| Some(features))
}
