//! The output of `inspect` as text and CSV.

use std::iter::zip;

use evofa_core::{
    report::{EventSummary, InspectOutput, RecordingSummary, join_names},
    session::{Field, ManifestEdit, ManifestRow, Origin},
    text::format_count,
};
use itertools::{Itertools, chain};

use crate::{cell::Cell, spreadsheet, text_table::TextTable};

/// A file name and its `(heading, text)` properties.
pub type FileDescription = (String, Vec<(&'static str, String)>);

/// Builds the manifest table, with the origin of each value.
pub fn build_manifest_table(output: &InspectOutput) -> TextTable {
    let format_field = |field: &Option<Field>| {
        field.as_ref().map_or("–".into(), |field| format!("{} ({})", field.value, field.origin))
    };
    let rows = list_manifest_rows(&output.manifest, &format_field).into_iter();
    TextTable { title: "Manifest".into(), rows: rows.map(|row| row.into_iter().map(Cell::Text).collect()).collect() }
}

/// Formats the manifest as the CSV that `--manifest` accepts.
pub fn format_manifest_csv(output: &InspectOutput) -> String {
    let mut rows = output.manifest.clone();
    // A part's cell overrides its file's, so a copied value would hide a later edit of the file's row.
    for (file_row, part_rows) in rows.chunk_by_mut(|_, next| next.part.is_some()).filter_map(<[_]>::split_first_mut) {
        for (field, inherited) in part_rows.iter_mut().flat_map(|row| zip(row.get_fields_mut(), file_row.get_fields()))
        {
            field.take_if(|field| Field::get_value(inherited) == Some(&field.value));
        }
    }
    format_rows_csv(&rows)
}

/// Formats the CSV that has the effect of the user's values in `rows`, overlaid with `edits`.
/// Other values are omitted, since `--manifest` would treat them as the user's.
pub fn format_stated_manifest(rows: &[ManifestRow], edits: &[ManifestEdit]) -> String {
    let mut rows = rows.to_vec();
    for field in rows.iter_mut().flat_map(ManifestRow::get_fields_mut) {
        field.take_if(|field| field.origin != Origin::User);
    }
    for edit in edits {
        edit.apply_to(&mut rows);
    }
    format_rows_csv(&rows)
}

fn format_rows_csv(manifest: &[ManifestRow]) -> String {
    let mut rows = list_manifest_rows(manifest, &|field| Field::get_value(field).unwrap_or_default().into());
    let mut flags = vec!["sample-rate"];
    for (flag, _) in manifest.iter().flat_map(|row| &row.options) {
        if !flags.contains(&flag.as_str()) {
            flags.push(flag);
            let find_value = |row: &ManifestRow| Some(row.options.iter().rfind(|(name, _)| name == flag)?.1.clone());
            let cells = chain([flag.clone()], manifest.iter().map(|row| find_value(row).unwrap_or_default()));
            rows.iter_mut().zip(cells).for_each(|(row, cell)| row.push(cell));
        }
    }
    spreadsheet::format_csv(rows.iter().map(|row| row.iter().map(|cell| spreadsheet::escape_formula(cell)).collect()))
}

/// Returns the header and the cells. There is a `part` column only if a row has a part.
fn list_manifest_rows(rows: &[ManifestRow], format_field: &dyn Fn(&Option<Field>) -> String) -> Vec<Vec<String>> {
    let has_parts = rows.iter().any(|row| row.part.is_some());
    let headings = chain!(["path"], has_parts.then_some("part"), ManifestRow::FIELD_NAMES).map(String::from).collect();
    let list_cells = |row: &ManifestRow| {
        let part = has_parts.then(|| row.part.map_or(String::new(), |part| part.to_string()));
        chain!([row.path.clone()], part, row.get_fields().map(format_field)).collect()
    };
    chain([headings], rows.iter().map(list_cells)).collect()
}

/// Describes each recording, other file and session for display.
pub fn describe_files(output: &InspectOutput) -> Vec<FileDescription> {
    let format_notes = |notes: &[String]| notes.iter().map(|note| ("Note", note.clone())).collect_vec();
    let format_problem = |problem: &Option<String>| problem.clone().map(|problem| ("No session", problem));
    let recordings = output.recordings.iter().map(|recording| {
        let RecordingSummary { samples, sample_rate, eeg_channels, .. } = recording;
        let epochs = recording.epochs.map_or(String::new(), |epochs| format!("{} of ", format_count(epochs, "epoch")));
        let properties = [
            ("Format", recording.layout.clone()),
            ("Samples", format!("{epochs}{samples} at {sample_rate} Hz, {:.1} s", *samples as f64 / sample_rate)),
            ("Signals", format!("{}: {}", recording.channels.len(), join_names(&recording.channels))),
            ("EEG", format!("{}: {}", eeg_channels.len(), join_names(eeg_channels))),
            ("Events", describe_events(&recording.events)),
            ("Windows", recording.windows.to_string()),
        ];
        let messages = chain(format_notes(&recording.notes), format_problem(&recording.problem));
        (recording.name.clone(), chain(properties, messages).collect())
    });
    let files = output.files.iter().map(|file| {
        let variables = file.variables.iter().take(50).map(|variable| ("Variable", variable.to_row().join(" ")));
        let columns = (!file.columns.is_empty()).then(|| ("Columns", join_names(&file.columns)));
        let events = (file.events.events > 0).then(|| ("Events", describe_events(&file.events)));
        let properties =
            chain!([("Format", file.layout.clone())], variables, columns, events, format_problem(&file.problem));
        (file.name.clone(), properties.collect())
    });
    let sessions = output.sessions.iter().map(|inspection| {
        let describe_class = |class: &String| ("Class", format!("{class}: {}", inspection.describe_class_size(class)));
        let classes = inspection.classes.iter().map(describe_class);
        let flags = inspection.flags.iter().map(|flag| ("Flag", flag.clone()));
        let properties = chain!(inspection.list_properties(), classes, flags, format_notes(&inspection.notes));
        (inspection.name.clone(), properties.collect())
    });
    chain!(recordings, files, sessions).collect()
}

fn describe_events(events: &EventSummary) -> String {
    let counts = events.event_counts.iter().take(40).map(|(label, count)| format!("{label} ({count})")).join(", ");
    if events.events == 0 { "none".into() } else { format!("{}: {counts}", events.events) }
}
