//! Classifies a table's columns by their names and first values.

use evofa_core::{
    Error, Result,
    diagnostic::{Diagnostic, Diagnostics, Severity},
    question::Question,
    session::{Band, ReadOptions, montage},
    statistics::compute_median,
};
use itertools::Itertools;

use crate::{
    containers::table::{Table, parse_float},
    generic::naming::format_constant_labels,
};

/// The normalized names of the columns that describe a window.
pub const METADATA_NAMES: [&str; 5] = ["label", "trial", "subject", "session", "start"];
/// Names of columns that count rows or time, which as features would leak a row's position.
const COUNTER_NAMES: [&str; 12] =
    ["index", "id", "idx", "row", "n", "no", "sample", "window", "epoch", "segment", "t", "onset"];

/// Returns `name` in lower case, without a plural or ID suffix: "trial" for `Trial_ID` and `trials`.
pub fn normalize_header(name: &str) -> String {
    name.to_lowercase().trim_end_matches("id").trim_end_matches(['_', ' ', 's']).into()
}

/// Returns whether `name` is a recognised metadata, feature, electrode or event column.
pub fn is_known_header(name: &str) -> bool {
    let is_other = || {
        ["onset", "duration", "class"].iter().any(|other| name.eq_ignore_ascii_case(other))
            || name.starts_with("EXG Channel")
    };
    !name.contains([',', ';', '\t'])
        && (METADATA_NAMES.contains(&normalize_header(name).as_str())
            || parse_feature(name, true).is_some()
            || parse_feature(name, false).is_some()
            || montage::is_on_scalp(name)
            || is_other())
}

/// Parses the channel and band in `Fp1_alpha`, or in `alpha_Fp1` if `channel_is_first` is false.
pub fn parse_feature(name: &str, channel_is_first: bool) -> Option<(&str, String)> {
    let (channel, band) = match name.rsplit_once(['_', ' ']) {
        _ if !channel_is_first => {
            let (band, channel) = name.split_once(['_', ' ', '.', '-']).filter(|(band, _)| Band::is_standard(band))?;
            (channel, band)
        }
        Some(parts) => parts,
        None => name.rsplit_once(['.', '-']).filter(|(_, band)| Band::is_standard(band))?,
    };
    // The whole name is parsed last, since most cells of a wide table have no separator.
    let is_feature = (Band::is_standard(band) || montage::find_position(channel).is_some())
        && !name.contains([',', ';', '\t'])
        && !montage::is_on_scalp(name);
    is_feature.then(|| (channel.trim(), band.to_lowercase()))
}

/// Returns whether any column is named after a channel and a band.
pub fn has_features(table: &Table) -> bool {
    table.names.iter().any(|name| parse_feature(name, true).or_else(|| parse_feature(name, false)).is_some())
}

/// Returns the column for `role`, which is one of [`METADATA_NAMES`].
pub fn find_metadata(table: &Table, role: &str) -> Option<usize> {
    let aliases: &[&str] = if role == "subject" { &["participant", "person", "subj"] } else { &[] };
    [role].iter().chain(aliases).find_map(|word| table.names.iter().position(|name| normalize_header(name) == *word))
}

/// Returns the label and trial columns that `options` selects, or else those with conventional names.
pub fn find_label_and_trial(table: &Table, options: &ReadOptions) -> Result<(Option<usize>, Option<usize>)> {
    let resolve_column = |flag: &str, requested: &Option<String>, default: Option<usize>| {
        let Some(name) = requested else { return Ok(default) };
        let index = table.find_column(name).or_else(|| table.find_column(&format!("column {name}")));
        if index.is_some() || name == "none" || options.is_unlabelled {
            return Ok(index);
        }
        let question = Question::new(flag, format!("it has no column \"{name}\""));
        Err(question.with_options(table.get_names(&find_categorical(table))).with_preview(table.build_preview(&[])))
    };
    let default_label = find_metadata(table, "label").or_else(|| table.find_column("class"));
    let label = resolve_column("label-column", &options.label_column, default_label)?;
    Ok((label, resolve_column("trial-column", &options.trial_column, find_metadata(table, "trial"))?))
}

/// Lists the named columns for which `is_used` is false in a note.
pub fn report_unused(table: &Table, is_used: impl Fn(&usize) -> bool, diagnostics: &mut Diagnostics) {
    let unused =
        (0..table.names.len()).filter(|column| !is_used(column) && !table.names[*column].is_empty()).collect_vec();
    let note = Diagnostic::new(Severity::Note, "Some columns are set aside.").with_names(table.get_names(&unused));
    diagnostics.extend((!unused.is_empty()).then_some(note));
}

/// Returns the question that asks which of `candidates` holds the labels, unless there are none.
/// `constant_column` was read as the labels, and has one value.
pub fn build_label_question(table: &Table, candidates: &[usize], constant_column: Option<usize>) -> Option<Error> {
    let text = match constant_column {
        Some(column) => format_constant_labels(&table.get_name(column), "column"),
        None => "no labels are known until you say which column holds them".into(),
    };
    let question = Question::new("label-column", text).with_options(table.get_names(candidates));
    (!candidates.is_empty()).then(|| question.with_preview(table.build_preview(candidates)).into())
}

/// Returns the columns whose numbers vary like measurements. Ratings and IDs stay constant over many rows.
/// `rows_are_windows` also excludes columns with few distinct values, which a coarsely quantised signal may have.
pub fn find_measurements(table: &Table, rows_are_windows: bool) -> Vec<usize> {
    let is_measurement = |&column: &usize| {
        let (name, cells) = (table.names[column].to_lowercase(), table.sample_cells(column).collect_vec());
        let numbers = cells.iter().filter_map(|cell| parse_float(cell)).collect_vec();
        let is_counter = name.is_empty()
            || name.starts_with("unnamed")
            || name.starts_with("time")
            || COUNTER_NAMES.contains(&&*name);
        let run_count = numbers.iter().dedup().count();
        let distinct_count = numbers.iter().map(|number| number.to_bits()).unique().count();
        let are_distinct = distinct_count == numbers.len() && distinct_count > 20;
        let is_permutation = column == 0 && are_distinct && numbers.iter().all(|number| number.fract() == 0.0);
        !is_counter
            && !METADATA_NAMES.contains(&normalize_header(&name).as_str())
            && 2 * numbers.len() > cells.len()
            && (numbers.len() < 8 || !(numbers.is_sorted() || is_permutation || is_wrapping_counter(&numbers)))
            && if rows_are_windows { 3 * distinct_count > numbers.len() } else { 10 * run_count > numbers.len() }
    };
    (0..table.names.len()).filter(is_measurement).collect()
}

/// Returns whether `numbers` increase by a constant step, apart from wraparounds and dropped samples.
pub fn is_wrapping_counter(numbers: &[f64]) -> bool {
    let steps = numbers.windows(2).map(|pair| pair[1] - pair[0]).collect_vec();
    let has_step =
        |step: f64| 5 * steps.iter().filter(|&&other| (other - step).abs() < 1e-6 * step).count() > 4 * steps.len();
    compute_median(steps.clone()).is_some_and(has_step)
}

/// Returns the columns that could hold classes or trial IDs.
pub fn find_categorical(table: &Table) -> Vec<usize> {
    let is_category = |&column: &usize| {
        let (count, distinct_count) = (table.sample_cells(column).count(), table.sample_cells(column).unique().count());
        let name = &table.names[column];
        // An unnamed column without repeats is a row index.
        let repeats = 2 * distinct_count <= count || (count < 8 && !name.is_empty());
        parse_feature(name, true).is_none() && count > 0 && repeats
    };
    (0..table.names.len()).filter(is_category).collect()
}
