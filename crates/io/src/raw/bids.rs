//! Reads BIDS event and channel files, and matches them to their recordings.

use std::collections::HashSet;

use evofa_core::{
    Error, Result, limits,
    question::{Choice, Question},
    require,
    session::{Event, EventRole, ReadOptions, Recording, Signal, SignalKind, montage, paths},
};
use itertools::Itertools;

use super::headsets::find_table;
use crate::{
    File,
    containers::table::{Table, normalize_category},
    context::ReadContext,
    file_index::FileIndex,
    tables::columns,
};

/// Returns whether `table` has `onset` and `duration` columns and no feature columns.
pub fn is_event_table(table: &Table) -> bool {
    table.find_column("onset").is_some() && table.find_column("duration").is_some() && !columns::has_features(table)
}

/// Applies the `type` and `status` columns of a channels file to `signals`.
fn apply_channel_table(file: &File, signals: &mut [Signal]) -> Result<()> {
    let bytes = file.read_all()?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let Some(table) = Table::detect(&text, |name| ["name", "type", "status"].contains(&name)) else { return Ok(()) };
    let columns = ["name", "type", "status"].map(|name| table.find_column(name));
    let mut rows = Vec::new();
    table.for_each_row(|row| {
        let [name, type_name, status] = columns.map(|column| column.map_or("", |column| row.cell(column)));
        let kind = match SignalKind::parse_type(type_name) {
            None | Some(SignalKind::Eeg) if status.eq_ignore_ascii_case("bad") => Some(SignalKind::Bad),
            kind => kind,
        };
        rows.push((montage::canonicalize_name(name), kind));
        limits::COLUMNS.check(rows.len())
    })?;
    let names = signals.iter().map(|signal| montage::canonicalize_name(&signal.name)).collect_vec();
    for (row_index, (name, kind)) in rows.iter().enumerate() {
        // BIDS lists channels in the recording's order, so a renamed channel is matched by its index.
        let is_renamed = rows.len() == names.len() && rows.iter().all(|(other, _)| *other != names[row_index]);
        let index = names.iter().position(|other| other == name).or(is_renamed.then_some(row_index));
        let is_unmatched = index.is_none() && *kind == Some(SignalKind::Bad);
        require!(!is_unmatched, "it marks {name} as bad, and the recording has no such channel");
        index.inspect(|&index| signals[index].kind = kind.or(signals[index].kind));
    }
    Ok(())
}

fn find_label_column(table: &Table, options: &ReadOptions) -> Result<usize> {
    let defaults = ["trial_type", "value", "label"].into_iter().filter_map(|name| table.find_column(name));
    let find_default = || defaults.clone().find(|&column| table.sample_cells(column).next().is_some());
    let requested = options.label_column.as_deref().filter(|_| !options.ignores_labels());
    requested.map_or_else(find_default, |name| table.find_column(name)).ok_or_else(|| {
        let question = Question::new("label-column", "it is not known which column of the events holds the classes");
        question.with_options(&table.names).with_preview(table.build_preview(&[])).into()
    })
}

/// Reads one event from each row that has a finite onset.
pub fn read_events(table: &Table, options: &ReadOptions) -> Result<Vec<Event>> {
    let columns = table.find_column("onset").zip(table.find_column("duration"));
    let (onset, duration) =
        columns.ok_or_else(|| Error::Invalid("events need the columns onset and duration".into()))?;
    let (label, mut events) = (find_label_column(table, options)?, Vec::new());
    table.for_each_row(|row| {
        let (onset, duration) = (row.parse_number(onset)?, row.parse_number(duration)?.max(0.0));
        let event = match normalize_category(row.cell(label)) {
            "" => Event { role: EventRole::Other, ..Event::from_class(onset, duration, "n/a") },
            label => Event::new(onset, duration, label),
        };
        events.extend(onset.is_finite().then_some(event));
        limits::EVENTS.check(events.len())
    })?;
    Ok(events)
}

/// Applies the recording's channel and event files, if any. An event file replaces the recording's embedded labels.
pub fn apply_sidecars(recording: &mut Recording, context: &ReadContext, is_only_recording: bool) -> Result<()> {
    let find_file = |suffix| find_sidecar(context.file, context.file_index, suffix, is_only_recording);
    if let Some(file) = find_file("channels.tsv") {
        let name = paths::file_name(&file.path);
        apply_channel_table(file, &mut recording.signals).map_err(|error| error.with_context(name))?;
    }
    let Some(file) = find_file("events.tsv") else { return Ok(()) };
    let (name, bytes) = (paths::file_name(&file.path), file.read_all()?);
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let table = find_table(&text).ok_or_else(|| Error::Empty.with_context(name))?;
    let sidecar_events = read_events(&table, context.options).map_err(|error| error.with_context(name))?;
    // An embedded label such as "bad mood" is superseded by the sidecar's event with the same onset.
    let onsets: HashSet<_> = sidecar_events.iter().map(|event| (100.0 * event.onset).round() as i64).collect();
    recording.events.retain(|event| match event.role {
        EventRole::Bad => event.is_artifact_marker() || !onsets.contains(&((100.0 * event.onset).round() as i64)),
        role => matches!(role, EventRole::Boundary | EventRole::Baseline),
    });
    recording.events.iter_mut().for_each(|event| event.label.clear());
    recording.events.extend(sidecar_events);
    let index = find_label_column(&table, context.options)?;
    let is_candidate = |&column: &usize| {
        !["onset", "duration"].contains(&table.names[column].as_str()) && !table.sample_cells(column).all_equal()
    };
    let candidates = columns::find_categorical(&table).into_iter().filter(is_candidate).collect_vec();
    let is_constant = table.sample_cells(index).all_equal();
    recording.label_error = columns::build_label_question(&table, &candidates, Some(index)).filter(|_| is_constant);
    let column = &table.get_name(index);
    recording.diagnostics.add_note(format!("The events are the `{column}` of its events file."));
    recording.choices = vec![Choice::new("label-column", column).with_options(&table.names)];
    Ok(())
}

/// Returns the most specific sidecar whose name entities all occur in the recording's (BIDS inheritance).
fn find_sidecar<'a>(recording: &File, index: &'a FileIndex, suffix: &str, is_only_recording: bool) -> Option<&'a File> {
    let has_suffix = |other: &&File| other.path.to_lowercase().ends_with(suffix);
    let is_in_scope = |other: &&File| {
        other.is_explicit || paths::parent_directory(&recording.path).starts_with(paths::parent_directory(&other.path))
    };
    let find_selected = || index.files.iter().filter(|other| other.is_explicit).filter(has_suffix).exactly_one().ok();
    let inherited = index.find_inherited_tables(&recording.path).chain(index.find_by_name("channels.tsv"));
    let inherited = inherited.filter(has_suffix).filter(is_in_scope);
    is_only_recording.then(find_selected).flatten().or_else(|| inherited.max_by_key(|other| other.path.len()))
}
