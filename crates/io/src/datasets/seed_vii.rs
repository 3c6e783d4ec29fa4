//! Reads SEED-VII feature files, which hold all four sessions of a subject.

use evofa_core::{
    Result, require,
    session::{ReadOptions, UnvalidatedFeatures, paths},
    sorting::CompactSort,
};
use itertools::{Itertools, chain};

use super::{
    common::{list_trial_roots, require_array, split_names},
    seed,
};
use crate::containers::Container;

/// The classes of each session's first five trials. The next five reverse them, and those ten then repeat.
const SESSION_CLASSES: [&str; 4] = [
    "happy neutral disgust sad anger",
    "anger sad fear neutral surprise",
    "happy surprise disgust fear anger",
    "disgust sad fear surprise happy",
];
const TRIALS_PER_SESSION: usize = 20;

/// Reads a SEED-VII feature file, or returns `None` if `container` has another layout.
pub fn read(container: &Container, path: &str, options: &ReadOptions) -> Result<Option<UnvalidatedFeatures>> {
    let candidates = container.roots.iter().filter(|root| matches!(*root.shape, [_, 5, 62]));
    let available = candidates.filter_map(|root| root.name.strip_suffix("_1")).sorted_compact().collect_vec();
    if !available.iter().any(|feature| ["de_LDS", "de", "psd"].contains(feature)) {
        return Ok(None);
    }
    let choice = seed::select_feature(&available, options)?;
    let prefix = format!("{}_", choice.value);
    let trials = list_trial_roots(container, |name| name.strip_prefix(&prefix))?;
    let count = trials.len();
    require!(count == SESSION_CLASSES.len() * TRIALS_PER_SESSION, "it has {count} trials, where SEED-VII has 80");
    let classes = split_names("happy surprise neutral sad disgust fear anger");
    let mut features =
        seed::create_features("SEED-VII features (.mat)", classes, seed::get_feature_scale(&choice.value), 4.0);
    features.subject = paths::infer_subject(path).or_else(|| Some(paths::file_stem(path).into()));
    features.diagnostics.add_note(format!("Read from {prefix}1 to 80; labels and channel names are built in."));
    features.choices.push(choice);
    for ((trials, classes), session) in trials.chunks(TRIALS_PER_SESSION).zip(SESSION_CLASSES).zip(1..) {
        for (trial, label) in trials.iter().zip(chain(classes.split(' '), classes.rsplit(' ')).cycle()) {
            let array = require_array(container, &trial.name)?;
            let (name, shape) = (&trial.name, array.format_shape());
            require!(matches!(*array.shape, [(1..), 5, 62]), "`{name}` has the shape {shape}, not (windows, 5, 62)");
            features.push_trial(array.to_f32_vec(name, &[0, 2, 1])?, label, name)?;
        }
        let count = features.window_count();
        features.sessions.get_or_insert_default().resize(count, format!("{session}"));
    }
    Ok(Some(features))
}
