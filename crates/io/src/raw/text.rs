//! Reads recordings from tables with one row per sample.

use evofa_core::{
    Result,
    diagnostic::Diagnostics,
    limits,
    numeric_buffer::NumericBuffer,
    question::{Choice, Question},
    require,
    session::{
        Axis, Band, Event, EventRole, Origin, Provenance, ReadOptions, Recording, SampleLocations, Signal, montage,
    },
    text::is_missing,
};
use itertools::Itertools;

use super::headsets::{self, ColumnLayout};
use crate::{
    containers::table::{Table, normalize_category, parse_float},
    tables::{
        columns,
        label_runs::LabelRuns,
        timestamps::{self, Clock, MIN_SAMPLE_RATE},
    },
};

const MARKER_PREFIXES: [&str; 6] = ["marker", "event", "trigger", "stim", "sti ", "annotation"];

/// Consecutive rows with the same subject and session.
#[derive(Default)]
struct RowGroup {
    /// The subject and session IDs.
    ids: [String; 2],
    /// The samples, with shape `[row_count, signal_count]`.
    values: Vec<f32>,
    times: Vec<f64>,
    runs: LabelRuns,
    /// The samples at which another trial starts.
    trial_starts: Vec<usize>,
    row_count: usize,
}

/// The role of each column of a text recording.
struct TableSchema {
    layout: ColumnLayout,
    time: Option<usize>,
    /// The column with every sample's class, which overrides the markers.
    label: Option<usize>,
    trial: Option<usize>,
    /// The subject and session columns.
    id_columns: [Option<usize>; 2],
    bands: Vec<String>,
}

fn find_time_column(table: &Table) -> Option<usize> {
    table.names.iter().positions(|name| timestamps::is_time_header(name)).find(|&column| {
        2 * table.sample_cells(column).filter_map(timestamps::parse_time).count() > table.sample_cells(column).count()
    })
}

fn estimate_clock(table: &Table) -> Option<Clock> {
    let column = find_time_column(table)?;
    Clock::estimate(&table.sample_cells(column).filter_map(timestamps::parse_time).collect_vec(), &table.names[column])
}

/// Returns whether the rows of `table` are raw samples rather than feature windows.
pub fn is_recording(table: &Table, options: &ReadOptions) -> bool {
    if !options.axes.is_empty() {
        return options.axes.contains(&Axis::Samples);
    }
    let is_channel = |name: &String| {
        let name = name.to_lowercase();
        ["ch", "chan", "channel", "eeg", "electrode"]
            .contains(&name.trim_end_matches(|c: char| c.is_ascii_digit() || c == ' ' || c == '_'))
    };
    let has_signal_rate = || {
        find_time_column(table).is_some_and(|column| {
            let times = table.sample_cells(column).filter_map(timestamps::parse_time).collect_vec();
            times.len() > 100
                && times.is_sorted()
                && (1e-9..1.0 / MIN_SAMPLE_RATE).contains(&((times[times.len() - 1] - times[0]) / times.len() as f64))
        })
    };
    headsets::detect_layout(table).is_some()
        || (!columns::has_features(table)
            && (options.sample_rate.is_some()
                || !find_electrodes(table).is_empty()
                || table.names.iter().any(is_channel)
                || has_signal_rate()))
}

/// Returns the columns named after electrodes, unless they are merely numbered: F1, F2, F3, … are features.
fn find_electrodes(table: &Table) -> Vec<usize> {
    let indices = table.names.iter().positions(|name| montage::is_on_scalp(name)).collect_vec();
    let is_numbered = indices.len() > 4
        && indices.iter().map(|&c| table.names[c].trim_end_matches(|c: char| c.is_ascii_digit())).all_equal();
    if is_numbered || 2 * indices.len() < columns::find_measurements(table, false).len() { Vec::new() } else { indices }
}

impl TableSchema {
    fn detect(table: &Table, options: &ReadOptions) -> Result<Self> {
        let (label, trial) = columns::find_label_and_trial(table, options)?;
        let is_marker =
            |column: &usize| MARKER_PREFIXES.iter().any(|word| table.names[*column].to_lowercase().starts_with(word));
        let mut layout = headsets::detect_layout(table).unwrap_or_else(|| {
            let electrodes = find_electrodes(table);
            let mut signals = if electrodes.is_empty() { columns::find_measurements(table, false) } else { electrodes };
            signals.retain(|column| ![label, trial].contains(&Some(*column)) && !is_marker(column));
            ColumnLayout { signals, ..ColumnLayout::new("Text", (0..table.names.len()).find(is_marker)) }
        });
        headsets::check_decimal_marks(table, &layout)?;
        layout.marker = label.filter(is_marker).or(layout.marker);
        let mut bands = Vec::new();
        if !layout.band_powers.is_empty() && estimate_clock(table).is_some_and(|clock| clock.rate < MIN_SAMPLE_RATE) {
            (layout.signals, bands) = (layout.band_powers.clone(), Band::list_standard_names());
        }
        limits::SIGNALS.check(layout.signals.len())?;
        require!(!layout.signals.is_empty(), "no column holds a signal");
        let id_columns = ["subject", "session"].map(|role| columns::find_metadata(table, role));
        let time = layout.time.or_else(|| find_time_column(table));
        Ok(Self { layout, time, label: label.filter(|column| !is_marker(column)), trial, id_columns, bands })
    }

    fn read_groups(&self, table: &Table) -> Result<Vec<RowGroup>> {
        let (ColumnLayout { name, signals, marker, .. }, mut groups, mut trial) =
            (&self.layout, Vec::<RowGroup>::new(), String::new());
        let (min_width, mut pending_event) = (signals.iter().max().map_or(0, |last| last + 1), String::new());
        table.for_each_row(|row| {
            let marker_text = marker.map_or("", |column| normalize_category(row.cell(column)));
            // Mind Monitor writes each event on a separate row. The last row may be truncated where recording stopped.
            if *name == "Mind Monitor" && signals.iter().all(|&column| is_missing(row.cell(column))) {
                if !pending_event.to_lowercase().contains("marker") {
                    pending_event = marker_text.into();
                }
                return Ok(());
            } else if row.is_last && row.width() < table.names.len().min(min_width + 1) {
                return Ok(());
            } else if *name == "Text" {
                row.check_width(min_width)?;
            }
            let ids = self.id_columns.map(|column| column.map_or("", |column| normalize_category(row.cell(column))));
            if groups.last().is_none_or(|group| group.ids != ids) {
                groups.push(RowGroup { ids: ids.map(String::from), ..RowGroup::default() });
                limits::FILES.check(groups.len())?;
            }
            let Some(group) = groups.last_mut() else { return Ok(()) };
            for &column in signals {
                group.values.push(row.parse_value(column)?);
            }
            // OpenBCI's first row may be all zeros.
            if *name == "OpenBCI" && group.row_count == 0 && group.values.iter().all(|&value| value == 0.0) {
                group.values.clear();
                return Ok(());
            }
            group.times.extend(self.time.map(|column| timestamps::parse_time(row.cell(column)).unwrap_or(f64::NAN)));
            let is_new_trial = self.trial.is_some_and(|column| row.cell(column) != trial);
            if let Some(column) = self.trial.filter(|_| is_new_trial) {
                trial = row.cell(column).into();
                group.trial_starts.push(group.row_count);
            }
            let label = match self.label {
                // Rows before time 0 are an epoch's baseline.
                Some(_) if group.times.last().is_some_and(|&time| time < 0.0) => "",
                Some(column) => normalize_category(row.cell(column)),
                None if !pending_event.is_empty() => &pending_event,
                None if marker_text == "0" || parse_float(marker_text) == Some(0.0) => "",
                None => marker_text,
            };
            group.runs.push(group.row_count, label, is_new_trial)?;
            group.row_count += 1;
            pending_event.clear();
            Ok(())
        })?;
        Ok(groups)
    }

    fn build_recording(&self, group: RowGroup, table: &Table, options: &ReadOptions) -> Result<Recording> {
        let ColumnLayout { name, signals, marker, .. } = &self.layout;
        let time = self.time.filter(|_| group.times.len() > 1);
        let clock = time.and_then(|column| Clock::estimate(&group.times, &table.names[column]));
        let measured_rate =
            clock.as_ref().map(|clock| clock.rate).filter(|&rate| rate >= MIN_SAMPLE_RATE || !self.bands.is_empty());
        // Dropped packets make the measured rate lower than the headset's true rate.
        let is_plausible =
            |default: &f64| measured_rate.is_none_or(|rate| rate != 220.0 && (rate / default - 1.0).abs() < 0.15);
        let default_rate = self.layout.default_rate.filter(is_plausible);
        let Some(rate) = options.sample_rate.or(self.layout.rate).or(default_rate).or(measured_rate) else {
            let text = "the rows are taken as raw samples, and the file does not say how many make a second";
            return Err(Question::new("sample-rate", text).with_preview(table.build_preview(&[])).into());
        };
        let (mut diagnostics, mut provenance) = (Diagnostics::default(), Provenance::default());
        let rate_origin = if self.layout.rate.or(default_rate).is_some() { Origin::Format } else { Origin::Inferred };
        provenance.sample_rate = Some(Origin::from_option(&options.sample_rate, rate_origin));
        if options.sample_rate.or(self.layout.rate).is_none() {
            let source = if default_rate.is_some() { "the headset's" } else { "worked out from the times" };
            diagnostics.add_note(format!("The sample rate is {source}."));
        }
        let baselines =
            if self.label.is_some() || self.trial.is_some() { find_baselines(&group.times, rate) } else { Vec::new() };
        if !baselines.is_empty() {
            diagnostics.add_note("Rows before time 0 are not part of a trial.");
        }
        if !self.bands.is_empty() {
            diagnostics
                .add_note("The rows are snapshots and not a signal, so the app's own band powers are the features.");
        }
        let layout_origin = if *name == "Text" { Origin::Inferred } else { Origin::Format };
        provenance.add_columns("signal", signals.iter().filter_map(|&column| table.names.get(column)), layout_origin);
        let roles = [
            ("time", self.time, layout_origin),
            ("marker", *marker, Origin::from_option(&options.label_column, layout_origin)),
            ("label", self.label, Origin::from_option(&options.label_column, Origin::Format)),
            ("trial", self.trial, Origin::from_option(&options.trial_column, Origin::Format)),
        ];
        for (role, column, origin) in roles {
            provenance.add_columns(
                role,
                &table.get_names(column.filter(|&column| column < table.names.len()).as_slice()),
                origin,
            );
        }
        let metadata = [self.time, self.label, self.trial, *marker, self.id_columns[0], self.id_columns[1]];
        let is_used = |column: &usize| signals.contains(column) || metadata.contains(&Some(*column));
        columns::report_unused(table, is_used, &mut diagnostics);

        let mut events = group.runs.to_events(rate, if self.label.is_some() { Event::from_class } else { Event::new });
        for event in events.iter_mut().filter(|event| event.label.starts_with("/muse/")) {
            event.role = EventRole::Other;
        }
        if *name == "OpenViBE" {
            events = events.iter().flat_map(headsets::split_openvibe_event).collect();
        }
        let mut candidates = columns::find_categorical(table);
        candidates.retain(|column| !is_used(column));
        let label_error = match self.label.or(*marker) {
            _ if *name != "Text" && self.label.is_none() => None,
            _ if events.is_empty() => columns::build_label_question(table, &candidates, None),
            column if events.iter().map(|event| &event.label).all_equal() => {
                // A label column overrides the markers, which may be what holds the classes.
                candidates.extend(marker.filter(|&marker| Some(marker) != column && marker < table.names.len()));
                columns::build_label_question(table, &candidates, column)
            }
            _ => None,
        };
        if !self.bands.is_empty() && self.label.is_none() {
            // A marker's row spans a full window here, but it still only marks the start of a trial.
            events.iter_mut().for_each(|event| event.duration = 0.0);
        }
        let gap_ends = clock.map_or(Vec::new(), |clock| clock.gap_ends);
        if !gap_ends.is_empty() {
            diagnostics.add_note(format!("No window spans a gap in the times, of which there are {}.", gap_ends.len()));
        }
        events.extend(baselines);
        events.extend(gap_ends.iter().chain(&group.trial_starts).map(|&sample| Event::boundary(sample as f64 / rate)));

        let buffer = NumericBuffer::from(group.values);
        let to_signal = |(index, &column): (usize, &usize)| {
            let header = &table.names[column];
            let name = if self.bands.is_empty() { header } else { header.rsplit('_').next().unwrap_or(header) };
            let name = if table.has_header { name.into() } else { format!("channel {}", index + 1) };
            let unit = header.split_once(['(', '[']).map_or("", |(_, unit)| unit.trim_end_matches([')', ']']));
            Signal::new(&name, rate, &buffer, SampleLocations::strided(index, signals.len(), group.row_count))
                .with_unit(unit)
        };
        let mut choices = vec![Choice::new("sample-rate", rate)];
        choices.extend(self.label.map(|column| Choice::new("label-column", table.get_name(column))));
        let [subject, session_id] = group.ids.map(|name| Some(name).filter(|name| !name.is_empty()));
        Ok(Recording {
            layout: format!("{name} recording"),
            signals: signals.iter().enumerate().map(to_signal).collect(),
            label_error,
            bands: self.bands.clone(),
            events,
            subject,
            session_id,
            // Smaller values are relative to the start of the file or of the day, not Unix times.
            start_time: group.times.iter().copied().find(|time| time.is_finite()).filter(|&time| time > 1e8),
            provenance,
            diagnostics,
            choices,
            ..Recording::default()
        })
    }
}

/// Returns a baseline event for each run of negative times, which precede an epoch's stimulus.
fn find_baselines(times: &[f64], rate: f64) -> Vec<Event> {
    let (mut first_row, mut baselines) = (0, Vec::new());
    for rows in times.chunk_by(|a, b| (*a < 0.0) == (*b < 0.0)) {
        baselines.extend((rows[0] < 0.0).then(|| Event::baseline(first_row as f64 / rate, rows.len() as f64 / rate)));
        first_row += rows.len();
    }
    baselines
}

/// Reads one recording for each run of rows with the same subject and session.
pub fn read(table: &Table, options: &ReadOptions) -> Result<Vec<Recording>> {
    let schema = TableSchema::detect(table, options)?;
    let groups = schema.read_groups(table)?;
    require!(groups.iter().any(|group| group.row_count > 0), "the file holds no samples");
    groups.into_iter().map(|group| schema.build_recording(group, table, options)).collect()
}
