//! Reads BrainVision recordings: a header that names a data file and a marker file.

use std::collections::HashMap;

use bytes::Bytes;
use evofa_core::{
    Error, Result,
    diagnostic::Severity,
    limits,
    numeric_buffer::{ElementType, NumericBuffer},
    require,
    session::{Event, EventRole, Recording, SampleLocations, Signal},
    sorting::CompactSort,
};
use itertools::Itertools;

use crate::{containers::table::parse_float, context::ReadContext, tables::timestamps};

/// INI values by lower-case section and key. The files contain free text, which strict INI parsers reject.
struct Ini(HashMap<(String, String), String>);

/// Returns whether `bytes` starts with the BrainVision header signature.
pub fn is_header(bytes: &[u8]) -> bool {
    let line = String::from_utf8_lossy(&bytes[..bytes.len().min(80)]).replace(' ', "").to_lowercase();
    line.contains("brainvision") && line.contains("header")
}

impl Ini {
    fn parse(bytes: &[u8]) -> Self {
        let is_utf8 = bytes.windows(14).any(|line| line.eq_ignore_ascii_case(b"Codepage=UTF-8"));
        let (text, ..) = if is_utf8 { encoding_rs::UTF_8 } else { encoding_rs::WINDOWS_1252 }.decode(bytes);
        let (mut section, mut values) = (String::new(), HashMap::new());
        for line in text.lines().map(str::trim).filter(|line| !line.starts_with(';')) {
            if let Some(name) = line.strip_prefix('[') {
                section = name.split([' ', ']']).next().unwrap_or_default().to_lowercase();
            } else if let Some((key, value)) = line.split_once('=') {
                values.insert((section.clone(), key.trim().to_lowercase()), value.trim().to_owned());
            }
        }
        Self(values)
    }

    fn get(&self, section: &str, key: &str) -> Option<&str> {
        self.0.get(&(section.into(), key.to_lowercase())).map(String::as_str).filter(|value| !value.is_empty())
    }

    fn get_number(&self, section: &str, key: &str) -> Option<f64> {
        self.get(section, key).and_then(parse_float)
    }
}

/// Splits `entry` at commas and pads it to five fields. A comma within a field is escaped as \1.
fn split_fields(entry: &str) -> Vec<String> {
    entry.split(',').map(|field| field.replace("\\1", ",")).pad_using(5, |_| String::new()).collect()
}

/// Reads the recording whose header is `bytes`, with its data and marker files.
pub fn read(bytes: &Bytes, context: &ReadContext) -> Result<Recording> {
    let (header, missing_error) = (Ini::parse(bytes), |key: &str| Error::Truncated(format!("the header has no {key}")));
    let get_positive =
        |key| header.get_number("common", key).filter(|&number| number > 0.0).ok_or_else(|| missing_error(key));
    let (channel_count, rate) =
        (get_positive("NumberOfChannels")?.ceil() as usize, 1e6 / get_positive("SamplingInterval")?);
    limits::SIGNALS.check(channel_count)?;
    let has_setting =
        |key, value: &str| header.get("common", key).is_some_and(|actual| actual.eq_ignore_ascii_case(value));
    require!(!has_setting("DataType", "FREQUENCYDOMAIN"), "it holds spectra, not signals");
    let element_type = match header.get("binary", "BinaryFormat").unwrap_or("INT_16") {
        "INT_16" => ElementType::Int16,
        "UINT_16" => ElementType::Uint16,
        "INT_32" => ElementType::Int32,
        "IEEE_FLOAT_32" => ElementType::Float32,
        other => return Err(Error::Invalid(format!("its data are in the format {other}, which is not read"))),
    };
    let (is_text, declared_length) = (has_setting("DataFormat", "ASCII"), header.get_number("common", "DataPoints"));
    let [offset, trailer] =
        ["DataOffset", "TrailerSize"].map(|key| header.get_number("binary", key).unwrap_or(0.0) as u64);
    let count_data_bytes = |size: u64| size.saturating_sub(offset).saturating_sub(trailer);
    let is_valid_size =
        |size: u64| is_text || count_data_bytes(size).is_multiple_of((channel_count * element_type.byte_size()) as u64);
    let data_file = header.get("common", "DataFile").ok_or_else(|| missing_error("DataFile"))?;
    let (bytes, rename_note) = context.read_companion(data_file, is_valid_size)?;
    let start = offset.min(bytes.len() as u64) as usize;
    let data = bytes.slice(start..start + count_data_bytes(bytes.len() as u64) as usize);
    let is_big_endian = header.get("binary", "UseBigEndianOrder") == Some("YES");
    let buffer = if is_text {
        parse_ascii_data(&bytes, &header)?
    } else {
        NumericBuffer { bytes: data, element_type, is_big_endian }
    };
    let (length, is_vectorized) =
        (buffer.element_count() / channel_count, has_setting("DataOrientation", "VECTORIZED"));
    let is_ragged = is_vectorized && buffer.element_count() % channel_count != 0;
    if length == 0 || is_ragged || declared_length.is_some_and(|declared| declared > length as f64) {
        return Err(Error::Truncated(format!("its data file holds only {length} complete samples")));
    }

    let read_signal = |channel: usize| {
        let key = format!("Ch{}", channel + 1);
        let fields = split_fields(header.get("channel", &key).ok_or_else(|| missing_error(&key))?);
        let (start, stride) = if is_vectorized { (channel * length, 1) } else { (channel, channel_count) };
        let mut signal = Signal::new(&fields[0], rate, &buffer, SampleLocations::strided(start, stride, length));
        signal.gain = parse_float(&fields[2]).unwrap_or(1.0);
        Ok(signal.with_unit(if fields[3].is_empty() { "uV" } else { &fields[3] }))
    };
    let signals = (0..channel_count).map(read_signal).collect::<Result<_>>()?;
    let mut recording = Recording { layout: "BrainVision recording".into(), signals, ..Recording::default() };
    recording.diagnostics.extend(rename_note);
    match header.get("common", "MarkerFile").map(|name| context.read_companion(name, |_| true)) {
        Some(Ok((bytes, rename_note))) => {
            let entries = list_markers(&Ini::parse(&bytes));
            recording.events = convert_markers(&entries, rate);
            recording.start_time = entries.first().and_then(|fields| parse_marker_date(fields.get(5)?));
            recording.diagnostics.extend(rename_note);
        }
        Some(Err(error)) => {
            recording.diagnostics.add_named(Severity::Note, "It has no markers.", &error.to_string());
            recording.label_error = Some(Error::NoLabels(error.to_string()));
        }
        None => {}
    }
    if let Some(segment_length) = header.get_number("common", "SegmentDataPoints").filter(|&length| length >= 1.0) {
        let starts = (0..length).step_by(segment_length as usize).skip(1);
        limits::EVENTS.check(starts.len())?;
        recording.events.extend(starts.map(|sample| Event::boundary(sample as f64 / rate)));
    }
    Ok(recording)
}

/// Parses the date of a New Segment marker: YYYYMMDDhhmmss followed by microseconds.
fn parse_marker_date(text: &str) -> Option<f64> {
    let [year, month, day, hours, minutes, seconds] =
        [0..4, 4..6, 6..8, 8..10, 10..12, 12..14].map(|range| text.get(range).unwrap_or_default());
    timestamps::parse_time(&format!("{year}-{month}-{day} {hours}:{minutes}:{seconds}"))
}

fn parse_ascii_data(bytes: &[u8], header: &Ini) -> Result<NumericBuffer> {
    let get_count = |key| header.get_number("ascii", key).unwrap_or(0.0) as usize;
    let (text, skip_columns) = (String::from_utf8_lossy(bytes), get_count("SkipColumns"));
    let cells = text.lines().skip(get_count("SkipLines")).flat_map(|line| line.split_whitespace().skip(skip_columns));
    let to_error = |cell| Error::Invalid(format!("its data file has \"{cell}\" among its numbers"));
    let parse_cell = |cell| parse_float(cell).map(|number| number as f32).ok_or_else(|| to_error(cell));
    cells.map(parse_cell).collect::<Result<Vec<f32>>>().map(NumericBuffer::from)
}

/// Returns each marker's fields, ordered by marker number.
fn list_markers(file: &Ini) -> Vec<Vec<String>> {
    let entries = file.0.iter().filter(|((section, _), _)| section == "marker");
    let numbered = entries
        .filter_map(|((_, key), entry)| Some((key.strip_prefix("mk")?.parse::<u32>().ok()?, split_fields(entry))));
    numbered.sorted_compact().map(|(_, fields)| fields).collect()
}

fn convert_markers(entries: &[Vec<String>], rate: f64) -> Vec<Event> {
    let has_stimuli = entries.iter().any(|fields| fields[0] == "Stimulus");
    let to_event = |fields: &Vec<String>| {
        let (position, length) = (parse_float(&fields[2])?, parse_float(&fields[3]).unwrap_or(0.0));
        let mut event = Event::new((position - 1.0) / rate, length / rate, &format!("{}/{}", fields[0], fields[1]));
        // MNE exports bad intervals as comments.
        if let role @ (EventRole::Bad | EventRole::Boundary) = Event::new(0.0, 0.0, &fields[1]).role {
            event.role = role;
        }
        let is_comment = fields[0] != "Stimulus" && (has_stimuli || ["SyncStatus", "Time 0"].contains(&&*fields[0]));
        let is_point_comment = event.role == EventRole::Bad && !event.is_artifact_marker() && length <= 1.0;
        if is_comment && (event.role == EventRole::Label || is_point_comment) {
            event.role = EventRole::Other;
        }
        // Every recording starts with a New Segment marker, which is not a discontinuity.
        (event.role != EventRole::Boundary || position > 1.0).then_some(event)
    };
    let get_onset = |fields: &Vec<String>| Some((parse_float(&fields[2])? - 1.0) / rate);
    let segment_markers = entries.iter().filter(|fields| ["New Segment", "Time 0"].contains(&fields[0].as_str()));
    let baselines =
        segment_markers.tuple_windows().filter(|(_, zero)| zero[0] == "Time 0").filter_map(|(start, zero)| {
            let (start, zero) = get_onset(start).zip(get_onset(zero)).filter(|_| start[0] == "New Segment")?;
            Some(Event::baseline(start, (zero - start).max(0.0)))
        });
    entries.iter().filter_map(to_event).chain(baselines).collect()
}
