//! Reads feature tables: one row per window, ideally with `label` and columns such as `Fp1_alpha` (docs/files.md).

use std::collections::{BTreeMap, HashMap};

use evofa_core::{
    Error, Result,
    diagnostic::Severity,
    limits,
    question::{Choice, Question},
    session::{Origin, ReadOptions, UnvalidatedFeatures, missing_value_error, montage},
    statistics::compute_median,
    text::format_list,
};
use itertools::{Itertools, chain, iproduct};

use super::naming::{could_be_trials, infer_feature_layout};
use crate::{
    containers::table::{Table, normalize_category, parse_float},
    ratings,
    tables::{columns, timestamps},
};

/// Labels that mark a spreadsheet's last row as a summary.
const SUMMARY_LABELS: [&str; 5] = ["total", "totals", "sum", "mean", "average"];

/// Returns whether `table` has named feature columns, or enough numeric columns to hold features.
pub fn is_feature_table(table: &Table) -> bool {
    columns::has_features(table) || (table.sample.len() >= 20 && columns::find_measurements(table, true).len() >= 8)
}

/// Reads one window from each row of `table`.
pub fn read(table: &Table, options: &ReadOptions) -> Result<UnvalidatedFeatures> {
    limits::COLUMNS.check(table.names.len())?;
    let headers = table.names.iter().map(|name| (name, columns::normalize_header(name)));
    let metadata = headers.filter(|(_, role)| columns::METADATA_NAMES.contains(&role.as_str()));
    if let Some(((a, _), (b, _))) = metadata.tuple_combinations().find(|(a, b)| a.1 == b.1) {
        return Err(duplicate_error(a, b));
    }
    let (label, trial) = columns::find_label_and_trial(table, options)?;
    let [subject, session, start] = ["subject", "session", "start"].map(|role| columns::find_metadata(table, role));
    let start = start.or_else(|| find_subsecond_times(table));
    let metadata_columns = [label, trial, subject, session, start].into_iter().flatten().collect_vec();
    let mut features = UnvalidatedFeatures { layout: "feature table".into(), ..UnvalidatedFeatures::default() };
    let feature_columns = select_features(table, &metadata_columns, options, &mut features)?;
    let is_used = |column: &usize| metadata_columns.contains(column) || feature_columns.contains(column);
    let categorical =
        columns::find_categorical(table).into_iter().filter(|column| !is_used(column)).take(50).collect_vec();

    let mut texts: BTreeMap<usize, Vec<String>> =
        chain(&metadata_columns, &categorical).map(|&column| (column, Vec::new())).collect();
    let (min_width, mut starts) =
        (chain(&feature_columns, &metadata_columns).max().map_or(0, |last| last + 1), Vec::new());
    table.for_each_row(|row| {
        let is_summary = |column: usize| {
            let is_new =
                |earlier: &Vec<String>| earlier.len() > 2 && !earlier.iter().any(|text| text == row.cell(column));
            SUMMARY_LABELS.iter().any(|word| row.cell(column).eq_ignore_ascii_case(word))
                && texts.get(&column).is_none_or(is_new)
        };
        if row.is_last && chain([0], metadata_columns.iter().copied()).any(is_summary) {
            let text = format!("Line {} is a summary and not a window, so it is set aside.", row.line_number());
            features.diagnostics.add_note(text);
            return Ok(());
        }
        row.check_width(min_width)?;
        for &column in &feature_columns {
            let value = row.parse_value(column)?;
            if value.is_nan() && !options.drop_missing {
                let cell = Some(row.cell(column)).filter(|text| !text.is_empty()).unwrap_or("missing");
                let error = missing_value_error(&format!("the value is {cell}"));
                return Err(error.with_context(&row.format_location(column)));
            }
            features.values.push(value);
        }
        let parse_start = |column| {
            let timestamp = Some(row.cell(column)).filter(|text| text.contains(':')).and_then(timestamps::parse_time);
            timestamp.map_or_else(|| row.parse_number(column), Ok)
        };
        starts.extend(start.map(parse_start).transpose()?);
        texts.iter_mut().for_each(|(&column, texts)| texts.push(normalize_category(row.cell(column)).into()));
        limits::WINDOWS.check(features.values.len() / feature_columns.len())?;
        limits::VALUES.check(features.values.len())
    })?;

    // An empty column counts as absent. A partly empty one is ambiguous, and is allowed only for labels.
    let non_empty_cells =
        |column: Option<usize>| texts.get(&column?).filter(|cells| cells.iter().any(|cell| !cell.is_empty())).cloned();
    let complete_cells = |column, role: &str| {
        let cells = non_empty_cells(column);
        let gap = cells.iter().flatten().position(String::is_empty);
        gap.map_or(Ok(cells), |index| Err(Error::Invalid(format!("window {} has no {role}", index + 1))))
    };
    (features.labels, features.trials) = (non_empty_cells(label), complete_cells(trial, "trial")?);
    (features.subjects, features.sessions) = (complete_cells(subject, "subject")?, complete_cells(session, "session")?);
    features.start_times = start.map(|_| timestamps::convert_serial_days(starts));
    let roles = [
        ("label", label, &options.label_column),
        ("trial", trial, &options.trial_column),
        ("subject", subject, &None),
        ("session", session, &None),
        ("start", start, &None),
    ];
    for (role, column, option) in roles {
        let origin = Origin::from_option(option, Origin::Format);
        features.provenance.add_columns(role, &table.get_names(column.as_slice()), origin);
    }
    let origin = if columns::has_features(table) { Origin::Format } else { Origin::Inferred };
    features.provenance.add_columns("feature", &table.get_names(&feature_columns), origin);
    columns::report_unused(table, is_used, &mut features.diagnostics);

    let Some((label, labels)) = label.zip(features.labels.as_ref()) else {
        features.label_error = columns::build_label_question(table, &categorical, None);
        return Ok(features);
    };
    let varying = categorical.iter().copied().filter(|column| !texts[column].iter().all_equal()).collect_vec();
    features.single_class_error = columns::build_label_question(table, &varying, Some(label));
    let trial_columns = categorical.iter().copied().filter(|column| could_be_trials(&texts[column], labels));
    let (label_name, trials) = (&table.get_name(label), table.get_names(&trial_columns.collect_vec()));
    if features.trials.is_none() && options.trial_column.is_none() && !trials.is_empty() {
        // A table in evofa's documented layout would name its trial column, so a note replaces the question.
        if columns::has_features(table) && columns::normalize_header(label_name) == "label" {
            let text = "If another column numbers the trials, choose it as the trial column.";
            features.diagnostics.add_named(Severity::Note, text, &trials.join(" or "));
        } else {
            let question = Question::new("trial-column", "it is not known whether a column numbers the trials");
            let question = question.with_options(chain(trials, ["none".into()]));
            features.label_error = Some(question.with_preview(table.build_preview(&categorical)).into());
        }
    }
    if !categorical.is_empty() || options.label_column.is_some() || options.trial_column.is_some() {
        let (selected, candidates) =
            (trial.map_or("none".into(), |column| table.get_name(column)), table.get_names(&categorical));
        let trial_options = chain([&selected, "none"], candidates.iter().map(String::as_str)).unique();
        let trial_choice = Choice::new("trial-column", &selected).with_options(trial_options);
        let label_choice = Choice::new("label-column", label_name).with_options(chain([label_name], &candidates));
        features.choices.extend([label_choice, trial_choice]);
    }
    if !options.is_unlabelled {
        ratings::apply_threshold(&mut features, label_name, options)?;
    }
    Ok(features)
}

/// Returns the `time` column if its step is below 1. The unit must then be seconds, and the windows may overlap.
fn find_subsecond_times(table: &Table) -> Option<usize> {
    let column = table.find_column("time")?;
    let times: Vec<f64> = table.sample_cells(column).map(parse_float).collect::<Option<_>>()?;
    let step = compute_median(times.windows(2).map(|pair| pair[1] - pair[0]).collect())?;
    (times.len() == table.sample.len() && (0.01..1.0).contains(&step)).then_some(column)
}

fn duplicate_error(earlier: &str, later: &str) -> Error {
    Error::Invalid(format!("the columns {earlier} and {later} name the same thing; remove one"))
}

/// Returns the feature columns in channel-major order, and sets the channels and bands of `features`.
fn select_features(
    table: &Table,
    metadata_columns: &[usize],
    options: &ReadOptions,
    features: &mut UnvalidatedFeatures,
) -> Result<Vec<usize>> {
    let remaining = (0..table.names.len()).filter(|column| !metadata_columns.contains(column));
    let [channel_first, band_first] = [true, false].map(|channel_is_first| {
        let parse = |column: usize| Some((column, columns::parse_feature(&table.names[column], channel_is_first)?));
        remaining.clone().filter_map(parse).collect_vec()
    });
    let parsed = if band_first.len() > channel_first.len() { band_first } else { channel_first };
    if parsed.is_empty() {
        let mut numeric = columns::find_measurements(table, true);
        numeric.retain(|column| !metadata_columns.contains(column));
        if numeric.is_empty() {
            let cause = "this table has no feature columns such as Fp1_alpha, and no signals";
            return Err(Error::UnsupportedFormat(cause.into()));
        }
        // Among f1, f2, f3, … a column with another name pattern is not a feature (a reaction time, for example).
        let pattern = |column: &usize| table.names[*column].replace(|c: char| c.is_ascii_digit(), "");
        let counts = numeric.iter().counts_by(pattern);
        if let Some((majority_pattern, _)) = counts.into_iter().find(|(_, count)| 3 * count >= 2 * numeric.len()) {
            numeric.retain(|column| pattern(column) == majority_pattern);
        } else if numeric.len() <= 40 {
            let names = format_list(table.get_names(&numeric));
            let text = "Numeric columns are taken as features, so leave out any that is not EEG.";
            features.diagnostics.add_named(Severity::Flag, text, &names);
        }
        let names = numeric.iter().map(|&column| table.names[column].clone()).collect();
        infer_feature_layout(features, names, options.channels.clone());
        features.choices.extend([Choice::new("channels", ""), Choice::new("sample-rate", "")]);
        return Ok(numeric);
    }
    let mut grid = HashMap::new();
    for (column, (channel, band)) in &parsed {
        if let Some(earlier) = grid.insert((montage::canonicalize_name(channel), band), *column) {
            return Err(duplicate_error(&table.names[earlier], &table.names[*column]));
        }
    }
    let channels = parsed.iter().map(|(_, (channel, _))| (*channel).to_owned());
    features.channels = channels.unique_by(|name| montage::canonicalize_name(name)).collect();
    features.bands = parsed.iter().map(|(_, (_, band))| band.clone()).unique().collect();
    let find_column = |(channel, band): (&String, &String)| {
        let missing_error =
            || Error::Invalid(format!("there is no column {channel}_{band}; every channel needs every band"));
        grid.get(&(montage::canonicalize_name(channel), band)).copied().ok_or_else(missing_error)
    };
    iproduct!(&features.channels, &features.bands).map(find_column).collect()
}
