//! Array access that the data set readers share.

use evofa_core::{
    Error, Result,
    diagnostic::Severity,
    session::{ReadOptions, Recording, UnvalidatedFeatures},
    sorting::CompactSort,
};
use itertools::Itertools;

use crate::{
    containers::{Array, Container, RootEntry},
    signal::{self, EegChannels, trials},
};

/// Returns the roots sorted by trial number, which must run from 1 without gaps. Files store them as 1, 10, 11, 2.
pub fn list_trial_roots(container: &Container, get_number: impl Fn(&str) -> Option<&str>) -> Result<Vec<&RootEntry>> {
    let numbered =
        container.roots.iter().filter_map(|root| Some((get_number(&root.name)?.parse::<usize>().ok()?, root)));
    let numbered = numbered.sorted_compact_by_key(|(number, _)| *number).collect_vec();
    if let Some((gap, (_, root))) = (1..).zip(&numbered).find(|(expected, (number, _))| number != expected) {
        let stem = root.name.trim_end_matches(|c: char| c.is_ascii_digit());
        return Err(Error::Truncated(format!("{stem}{gap} is missing")));
    }
    Ok(numbered.into_iter().map(|(_, root)| root).collect())
}

/// Reads the top-level array `name`, or fails if it is not one.
pub fn require_array(container: &Container, name: &str) -> Result<Array> {
    container.read_array(name)?.ok_or_else(|| Error::Invalid(format!("`{name}` is not an array")))
}

/// Splits a space-separated list of names.
pub fn split_names(list: &str) -> Vec<String> {
    list.split(' ').map(String::from).collect()
}

/// Appends to `output` the features of a trial that is stored as a separate recording.
pub fn add_trial(
    output: &mut UnvalidatedFeatures,
    trial: &Recording,
    label: &str,
    number: usize,
    options: &ReadOptions,
) -> Result<()> {
    let (eeg, segments) = (EegChannels::select(trial, options)?, trials::extract_single_trial(trial, label, options));
    let mut features = signal::extract_features(trial, &eeg, &segments, options)?;
    let flags = features.diagnostics.0.iter_mut().filter(|diagnostic| diagnostic.severity == Severity::Flag);
    flags.for_each(|flag| flag.text = format!("Trial {number}: {}", flag.text));
    output.append(features)
}
