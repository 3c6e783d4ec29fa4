//! Reads SEED-V feature files: an `.npz` with two pickled dicts, which hold all three sessions of a subject.

use std::collections::HashMap;

use evofa_core::{
    Error, Result, require,
    session::{Scale, UnvalidatedFeatures},
    sorting::CompactSort,
};

use super::{common::split_names, seed};
use crate::containers::{Container, numpy, pickle::Pickle};

const CLASSES: &str = "disgust fear sad neutral happy";
const SESSION_COUNT: usize = 3;
const TRIALS_PER_SESSION: usize = 15;
const FEATURE_COUNT: usize = 310;

/// Reads a SEED-V feature file, or returns `None` if `container`, which lists `archive`, has another layout.
pub fn read(container: &Container, archive: &numpy::NpzArchive) -> Result<Option<UnvalidatedFeatures>> {
    if !container.roots.iter().map(|root| &root.name).sorted_compact().eq(["data", "label"]) {
        return Ok(None);
    }
    let Some(label) = numpy::read_byte_string(archive, "label")? else { return Ok(None) };
    let Some(data) = numpy::read_byte_string(archive, "data")? else { return Ok(None) };
    let [data, label] = [data, label].map(|bytes| Pickle::parse(bytes)?.to_arrays("").map(HashMap::<_, _>::from_iter));
    let (data, label) = (data?, label?);
    let mut features = seed::create_features("SEED-V features (.npz)", split_names(CLASSES), Scale::Seed, 4.0);
    features.is_flat = true;
    for trial_index in 0..SESSION_COUNT * TRIALS_PER_SESSION {
        let key = trial_index.to_string();
        let missing_error = || Error::Truncated(format!("trial {key} of 0 to 44 is missing"));
        let (array, classes) = data.get(&key).zip(label.get(&key)).ok_or_else(missing_error)?;
        let classes = classes.to_f64_vec("label")?;
        require!(
            array.shape == [classes.len(), FEATURE_COUNT],
            "trial {key} has the shape {}, where the files in EEG_DE_features have ({}, 310); eye movement features are not read",
            array.format_shape(),
            classes.len()
        );
        let class = (0..5).find(|&class| classes.iter().all(|&value| value == class as f64));
        let class = class.ok_or_else(|| Error::Invalid(format!("trial {key} does not have one label from 0 to 4")))?;
        features.push_trial(array.to_f32_vec("data", &[0, 1])?, &split_names(CLASSES)[class], &key)?;
        let count = features.window_count();
        features.sessions.get_or_insert_default().resize(count, (trial_index / TRIALS_PER_SESSION + 1).to_string());
    }
    Ok(Some(features))
}
