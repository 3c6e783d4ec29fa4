//! Reads evofa's feature file: an `.npz` with `features`, `labels` and optional metadata (docs/files.md).

use evofa_core::{
    Error, Result, limits, require,
    session::{Band, ReadOptions, Scale, UnvalidatedFeatures},
    sorting::CompactSort,
    text::generate_names,
};
use itertools::Itertools;

use super::naming::{LABEL_NAMES, generate_band_names};
use crate::containers::{Array, Container};

/// Finds an array by its name.
pub type Lookup<'a> = &'a dyn Fn(&str) -> Result<Option<Array>>;

/// Reads a feature file. Returns `None` if `container` has another layout, or `options` overrides this one.
pub fn read(container: &Container, options: &ReadOptions) -> Result<Option<UnvalidatedFeatures>> {
    let has_standard_labels =
        container.has_root("labels") || !LABEL_NAMES.split(' ').any(|name| container.has_root(name));
    let uses_defaults = options.is_unlabelled
        || (options.label_column.is_none() && options.trial_column.is_none() && options.threshold.is_none());
    if !(container.format_name.ends_with("(.npz)") && has_standard_labels && uses_defaults) {
        return Ok(None);
    }
    let Some(array) = container.read_array("features")? else { return Ok(None) };
    let [window_count, channel_count, band_count] = array.shape[..] else { return Ok(None) };
    limits::WINDOWS.check(window_count)?;
    let (values, lookup) = (array.to_f32_vec("features", &[0, 1, 2])?, &|name: &str| container.read_array(name));
    let mut features =
        UnvalidatedFeatures { layout: "feature file (.npz)".into(), values, ..UnvalidatedFeatures::default() };
    let labels =
        find_with_length(lookup, "labels", window_count, "windows (if its axes are in another order, use --axes)")?;
    features.trials = read_strings(lookup, "trials", window_count, "windows")?;
    let channel_names = read_strings(lookup, "channels", channel_count, "channels")?;
    let band_names = read_strings(lookup, "bands", band_count, "bands")?;
    if band_count > 1 { limits::CHANNELS } else { limits::COLUMNS }.check(channel_count)?;
    limits::BANDS.check(band_count)?;
    features.channels = channel_names.unwrap_or_else(|| generate_names("channel", channel_count));
    features.bands = band_names.unwrap_or_else(|| generate_band_names(band_count, &mut features.diagnostics));
    features.classes = lookup("classes")?.map(|array| array.to_strings("classes")).transpose()?.unwrap_or_default();
    if let Some(edges) = lookup("band_edges")? {
        let shape = edges.format_shape();
        require!(edges.shape == [band_count, 2], "`band_edges` has the shape {shape}, expected ({band_count}, 2)");
        let to_band = |(name, &edges): (&String, &[f64; 2])| Band { name: name.trim().to_lowercase(), edges };
        features.band_definitions =
            features.bands.iter().zip(edges.to_f64_vec("band_edges")?.as_chunks().0).map(to_band).collect();
    }
    if let Some(array) = lookup("trial_order")? {
        let text = array.to_strings("trial_order")?.concat();
        let to_error =
            |_| Error::Invalid(format!("`trial_order` is \"{text}\", expected chronological, randomised or unknown"));
        features.trial_order = text.parse().map_err(to_error)?;
    }
    features.has_private_classes = container.has_root("private_classes");
    features.labels = labels.map(|labels| decode_labels(&labels, &mut features.classes)).transpose()?;
    read_metadata(&mut features, lookup).map(|()| Some(features))
}

/// Looks up the array `name` and checks that it has `count` entries. A subject or session may be a scalar.
fn find_with_length(lookup: Lookup, name: &str, count: usize, unit: &str) -> Result<Option<Array>> {
    let Some(array) = lookup(name)? else { return Ok(None) };
    let actual = array.element_count();
    let is_scalar_id = actual == 1 && matches!(name, "subject" | "session");
    require!(actual == count || is_scalar_id, "`{name}` has {actual} entries, but `features` has {count} {unit}");
    Ok(Some(array))
}

fn read_strings(lookup: Lookup, name: &str, count: usize, unit: &str) -> Result<Option<Vec<String>>> {
    find_with_length(lookup, name, count, unit)?.map(|array| array.to_strings(name)).transpose()
}

/// Reads the optional arrays with the windows' timing, subjects, sessions and scale into `features`.
pub fn read_metadata(features: &mut UnvalidatedFeatures, lookup: Lookup) -> Result<()> {
    let window_count = features.window_count();
    let starts = find_with_length(lookup, "starts", window_count, "windows")?;
    features.start_times = starts.map(|array| array.to_f64_vec("starts")).transpose()?;
    for (name, column) in [("subject", &mut features.subjects), ("session", &mut features.sessions)] {
        let names = read_strings(lookup, name, window_count, "windows")?;
        *column = names.map(|names| names.into_iter().cycle().take(window_count).collect());
    }
    let read_scalar =
        |name| lookup(name)?.map_or(Ok(None), |array| array.to_f64_vec(name).map(|values| values.first().copied()));
    features.window_seconds = read_scalar("window_seconds")?;
    features.history_seconds = read_scalar("history_seconds")?.unwrap_or(0.0).max(0.0);
    let scale_names = lookup("scale")?.map(|scale| scale.to_strings("scale")).transpose()?;
    if let Some(name) = scale_names.into_iter().flatten().next() {
        features.scale = Some(name.parse().unwrap_or_else(|_| {
            features.diagnostics.add_note(format!("The scale \"{name}\" is neither `textbook` nor `seed`."));
            Scale::Other
        }));
    }
    Ok(())
}

/// Converts `labels` to class names. Numbers index `classes`; if that is empty, it is filled with the distinct numbers.
fn decode_labels(labels: &Array, classes: &mut Vec<String>) -> Result<Vec<String>> {
    if !labels.is_numeric() {
        return labels.to_strings("labels");
    }
    let numbers = labels.to_f64_vec("labels")?;
    for (window, number) in (1..).zip(&numbers) {
        let format_label = || format!("the label of window {window} is {number}");
        require!(number.fract() == 0.0, "{}, which is not a class; for ratings use --threshold", format_label());
        let is_named = classes.is_empty() || (0.0..classes.len() as f64).contains(number);
        require!(is_named, "{}, but `classes` names only 0 to {}", format_label(), classes.len() - 1);
    }
    if classes.is_empty() {
        *classes = numbers.iter().sorted_compact_by(|a, b| a.total_cmp(b)).dedup().map(f64::to_string).collect();
        limits::CLASSES.check(classes.len())?;
        return labels.to_strings("labels");
    }
    Ok(numbers.iter().map(|&number| classes[number as usize].clone()).collect())
}
