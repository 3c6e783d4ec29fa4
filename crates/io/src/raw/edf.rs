//! Reads EDF, EDF+ and BDF recordings.

use bytes::Bytes;
use evofa_core::{
    Error, Result,
    diagnostic::Diagnostics,
    limits,
    numeric_buffer::{ElementType, NumericBuffer},
    require,
    session::{Event, ReadOptions, Recording, SampleLocations, Signal},
};
use itertools::Itertools;

use super::{
    calibration::calibrate_signal,
    triggers::{TRIGGER_NAMES, read_triggers},
};
use crate::{containers::table::parse_float, tables::timestamps};

const HEADER_BYTES: usize = 256;
const BDF_MAGIC: &[u8] = b"\xffBIOSEMI";

/// Decodes a header field that is padded with spaces or null bytes.
pub fn parse_text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_matches([' ', '\0']).into()
}

fn parse_number(bytes: &[u8]) -> Option<f64> {
    parse_float(&parse_text(bytes))
}

/// Returns whether `bytes` starts an EDF or BDF file. Emotiv writes a date as the version, so consistent sizes suffice.
pub fn is_edf(bytes: &[u8]) -> bool {
    let sizes =
        bytes.get(..HEADER_BYTES).and_then(|header| parse_number(&header[184..192]).zip(parse_number(&header[252..])));
    bytes.starts_with(BDF_MAGIC)
        || bytes.starts_with(b"0       ")
        || sizes.is_some_and(|(size, count)| count >= 1.0 && size == 256.0 * (count + 1.0))
}

/// Reads the signals, annotations and trigger events of an EDF or BDF file.
pub fn read(bytes: &Bytes, options: &ReadOptions) -> Result<Recording> {
    let header_error = |problem: &str| Error::Truncated(format!("the EDF header {problem}"));
    let header = bytes.get(..HEADER_BYTES).ok_or_else(|| header_error("ends early"))?;
    let signal_count = parse_number(&header[252..]).filter(|&count| count >= 1.0);
    let signal_count = signal_count.ok_or_else(|| header_error("has no signals"))? as usize;
    limits::SIGNALS.check(signal_count)?;
    let fields =
        bytes.get(HEADER_BYTES..HEADER_BYTES * (signal_count + 1)).ok_or_else(|| header_error("ends early"))?;
    // The header is field-major: each field is stored for all signals before the next field.
    let get_field =
        |signal: usize, start: usize, width: usize| &fields[start * signal_count + signal * width..][..width];
    let get_number = |signal, start| {
        parse_number(get_field(signal, start, 8)).ok_or_else(|| header_error("has a field that is not a number"))
    };

    let (is_bdf, mut diagnostics) = (bytes.starts_with(BDF_MAGIC), Diagnostics::default());
    if !is_bdf && parse_text(&header[..8]) != "0" {
        diagnostics.add_note("The header's version field does not hold the usual 0, but the rest of it is sound.");
    }
    let element_type = if is_bdf { ElementType::Int24 } else { ElementType::Int16 };
    let buffer =
        NumericBuffer { bytes: bytes.slice(HEADER_BYTES * (signal_count + 1)..), element_type, is_big_endian: false };
    let lengths: Vec<usize> =
        (0..signal_count).map(|signal| get_number(signal, 216).map(|length| length as usize)).try_collect()?;
    let record_length = lengths.iter().fold(0, |sum: usize, &length| sum.saturating_add(length));
    let (record_count, declared_count) =
        (buffer.element_count() / record_length.max(1), parse_number(&header[236..244]).unwrap_or(-1.0));
    // A recorder that stops within a record has already counted it. A larger shortfall means a truncated file.
    if declared_count > record_count as f64 + 1.0 || record_count == 0 || record_length == 0 {
        let expected_count = declared_count.max(1.0);
        return Err(header_error(&format!("promises {expected_count} records, and the file holds {record_count}")));
    } else if declared_count > record_count as f64 {
        let text = format!("The last record is incomplete, so {record_count} of {declared_count} records are read.");
        diagnostics.add_flag(text);
    } else if declared_count != record_count as f64 {
        diagnostics.add_note(format!(
            "The header does not count all {record_count} records, as when a recording is not closed. All are read."
        ));
    }
    let record_seconds = parse_number(&header[244..252]).filter(|&record_seconds| record_seconds >= 1e-6);
    let record_seconds = record_seconds
        .ok_or_else(|| Error::Invalid("its records have no length, so it holds only annotations".into()))?;

    let (mut signals, mut annotations, mut first) = (Vec::new(), Vec::new(), 0);
    for (signal, &length) in lengths.iter().enumerate() {
        let name = parse_text(get_field(signal, 0, 16));
        let locations = SampleLocations::strided(first, 1, length).repeat(record_count, record_length);
        first += length;
        if matches!(name.as_str(), "EDF Annotations" | "BDF Annotations") {
            annotations.push(locations);
        } else if length > 0 {
            let physical_range = [get_number(signal, 104)?, get_number(signal, 112)?];
            let digital_range = [get_number(signal, 120)?, get_number(signal, 128)?];
            let unscaled = Signal::new(&name, length as f64 / record_seconds, &buffer, locations);
            let scaled = calibrate_signal(unscaled, physical_range, digital_range)
                .ok_or_else(|| header_error(&format!("has an invalid range for signal {}", signal + 1)))?;
            signals.push(scaled.with_unit(&parse_text(get_field(signal, 96, 8))));
        }
    }
    require!(!signals.is_empty(), "it holds annotations and no signals");
    let mut events = read_annotations(&buffer, &annotations, record_seconds, header[193..].starts_with(b"DF+D"))?;
    if events.iter().any(|event| event.label.contains(char::REPLACEMENT_CHARACTER)) {
        diagnostics.add_note("Some annotations are not UTF-8, so a character in them shows as \u{fffd}.");
    }
    let layout =
        format!("{}{} recording", if is_bdf { "BDF" } else { "EDF" }, if annotations.is_empty() { "" } else { "+" });
    let mut recording =
        Recording { layout, signals, start_time: parse_start_time(header), diagnostics, ..Recording::default() };
    events.extend(read_triggers(&mut recording, options, &TRIGGER_NAMES)?);
    Ok(Recording { events, ..recording })
}

/// Parses the header's start date (dd.mm.yy, with years from 1985) and time (hh.mm.ss).
fn parse_start_time(header: &[u8]) -> Option<f64> {
    let date = parse_text(&header[168..176]);
    let (day, month, year) = date.split('.').collect_tuple()?;
    let century = if year < "85" { 20 } else { 19 };
    let time = parse_text(&header[176..184]).replace('.', ":");
    timestamps::parse_time(&format!("{century}{year}-{month}-{day} {time}"))
}

/// Returns every annotation, and a discontinuity wherever a record does not directly follow the previous one.
fn read_annotations(
    buffer: &NumericBuffer,
    signals: &[SampleLocations],
    record_seconds: f64,
    has_gaps: bool,
) -> Result<Vec<Event>> {
    let (size, mut starts, mut events) = (buffer.element_type.byte_size(), Vec::new(), Vec::new());
    for record in 0..signals.first().map_or(0, |locations| locations.run_count) {
        let blocks = signals.iter().map(|locations| {
            &buffer.bytes[(locations.start + record * locations.run_stride) * size..][..locations.run_length * size]
        });
        for entry in blocks.flat_map(|block| block.split(|&byte| byte == 0)).filter(|entry| !entry.is_empty()) {
            let mut parts = entry.split(|&byte| byte == 0x14);
            let mut times = parts.next().unwrap_or_default().split(|&byte| byte == 0x15).map(parse_number);
            let (Some(onset), duration) = (times.next().flatten(), times.next().flatten().unwrap_or(0.0)) else {
                continue;
            };
            if starts.len() == record {
                starts.push(onset);
            }
            // EDF+ links an annotation to a channel by a suffix, as in `left@@C3`.
            let to_event = |label: String| Event::new(onset, duration, label.split("@@").next().unwrap_or_default());
            events.extend(parts.map(parse_text).filter(|label| !label.is_empty()).map(to_event));
            limits::EVENTS.check(events.len())?;
        }
        if starts.len() == record {
            starts.push(starts.last().map_or(0.0, |last| last + record_seconds));
        }
    }
    starts.truncate(if has_gaps { usize::MAX } else { 1 });
    let remove_gaps = |time: f64| {
        let record = starts.partition_point(|&start| start <= time + 1e-9).saturating_sub(1);
        let offset = time - starts[record];
        record as f64 * record_seconds + if record + 1 < starts.len() { offset.min(record_seconds) } else { offset }
    };
    for event in &mut events {
        let end = remove_gaps(event.onset + event.duration);
        event.onset = remove_gaps(event.onset);
        event.duration = if has_gaps { end - event.onset } else { event.duration };
    }
    let gaps = starts.windows(2).positions(|pair| (pair[1] - pair[0] - record_seconds).abs() > 1e-3);
    Ok(events.into_iter().chain(gaps.map(|record| Event::boundary((record + 1) as f64 * record_seconds))).collect())
}
