//! Reads FIF annotations and MNE's events files, and pairs those files with their recordings.

use std::collections::HashMap;

use evofa_core::{
    Error, Result, limits,
    session::{Event, paths},
};
use itertools::{Itertools, iproduct, izip};

use super::{
    info::MeasurementInfo,
    parts::Part,
    tags::{Tags, block, create_error, decode_text, is_fif, kind},
};
use crate::{File, context::ReadContext};

/// The name suffixes of events files, in order of preference.
const EVENT_SUFFIXES: &str =
    "-eve.fif _eve.fif -eve.fif.gz _eve.fif.gz .eve -eve.eve -eve.txt _eve.txt -eve.lst _eve.lst";
/// The stem suffixes of a recording that its events file may omit.
const RECORDING_SUFFIXES: [&str; 5] = ["", "_raw", "-raw", "_eeg", "_meg"];

/// Returns whether `file` has the name of an MNE events file.
pub fn is_event_file(file: &File) -> bool {
    let name = paths::file_name(&file.path).to_lowercase();
    EVENT_SUFFIXES.split(' ').any(|suffix| name.ends_with(suffix))
}

/// Returns the one events file given with the only recording, or else the one with the recording's name and directory.
pub fn find_event_file<'a>(context: &ReadContext<'a>, parts: &[Part]) -> Option<&'a File> {
    let (path, index) = (&context.file.path, context.file_index);
    let find_given = || {
        let given = index.files.iter().filter(|file| file.is_explicit);
        let is_continuation = |file: &File| parts[1..].iter().any(|part| part.file.path == file.path);
        given
            .clone()
            .filter(|file| paths::extension(&file.path) == "fif" && !is_event_file(file) && !is_continuation(file))
            .exactly_one()
            .ok()?;
        given.filter(|file| is_event_file(file)).exactly_one().ok()
    };
    let find_sibling = || {
        let stem = paths::file_stem(path).to_lowercase();
        let bases = RECORDING_SUFFIXES.iter().filter_map(|suffix| stem.strip_suffix(suffix));
        let is_sibling = |file: &&File| paths::parent_directory(&file.path) == paths::parent_directory(path);
        iproduct!(bases, EVENT_SUFFIXES.split(' '))
            .find_map(|(base, suffix)| index.find_by_name(&format!("{base}{suffix}")).find(is_sibling))
    };
    context.file.is_explicit.then(find_given).flatten().or_else(find_sibling)
}

/// Reads a FIF or text events file, whose sample numbers are at `rate` and include the recording's first sample.
pub fn read_event_file(file: &File, rate: f64) -> Result<Vec<Event>> {
    let bytes = file.read_all()?;
    let rows = if is_fif(&bytes) { read_event_list(&Tags::parse(&bytes)?)? } else { parse_event_text(&bytes)? };
    // Code 0 is the end of a trigger pulse, or MNE-C's row for the first sample.
    let rows = rows.into_iter().filter(|(_, label)| label != "0");
    Ok(rows.map(|(sample, label)| Event::from_class(sample / rate, 0.0, &label)).collect())
}

/// Returns the sample number and label of each event in the events block. A code without a name is its own label.
pub fn read_event_list(tags: &Tags) -> Result<Vec<(f64, String)>> {
    let numbers = tags.find_required(block::EVENTS, kind::EVENT_LIST, "event list")?.to_numbers()?;
    let (rows, []) = numbers.as_chunks() else { return Err(create_error("has an incomplete row in its event list")) };
    let mapping = tags.find_tag(block::EVENTS, kind::DESCRIPTION).map(|tag| decode_text(&tag.data)).unwrap_or_default();
    let pairs = mapping.split(';').filter_map(|entry| entry.rsplit_once(':'));
    let names: HashMap<_, _> = pairs.map(|(name, code)| (code, name)).collect();
    let get_label = |code: String| names.get(code.as_str()).map_or_else(|| code.clone(), |&name| name.into());
    Ok(rows.iter().map(|&[sample, _, code]| (sample, get_label(code.to_string()))).collect())
}

/// Parses rows of sample number, optional time, previous code and code.
fn parse_event_text(bytes: &[u8]) -> Result<Vec<(f64, String)>> {
    let (text, mut rows) = (encoding_rs::UTF_8.decode(bytes).0, Vec::new());
    for (line, line_number) in text.lines().zip(1..) {
        let cells = line.split('#').next().unwrap_or_default().split_whitespace();
        let parse_cell = |cell: &str| cell.parse().ok().filter(|number: &f64| number.is_finite());
        match cells.take(5).map(parse_cell).collect::<Option<Vec<f64>>>().as_deref() {
            Some([]) => {}
            Some(&[sample, _, code] | &[sample, _, _, code]) if sample.fract() == 0.0 => {
                rows.push((sample, code.to_string()));
            }
            _ => {
                let text = format!("line {line_number} is not an event: a sample number, a previous code and a code");
                return Err(Error::Invalid(text));
            }
        }
        limits::EVENTS.check(rows.len())?;
    }
    if rows.is_empty() { Err(Error::Empty) } else { Ok(rows) }
}

/// Returns the annotations, timed from sample number 0. `first_time` is the time of the first stored sample.
pub fn read_annotations(tags: &Tags, info: &MeasurementInfo, first_time: f64) -> Result<Vec<Event>> {
    let onsets = tags.find_tag(block::ANNOTATIONS, kind::ONSETS).filter(|tag| !tag.data.is_empty());
    let Some(onsets) = onsets.map(|tag| tag.to_numbers()).transpose()? else { return Ok(Vec::new()) };
    let ends = tags.find_required(block::ANNOTATIONS, kind::ENDS, "annotation ends")?.to_numbers()?;
    let labels = tags.find_required(block::ANNOTATIONS, kind::DESCRIPTION, "annotation descriptions")?.to_names()?;
    if onsets.len() != ends.len() || onsets.len() != labels.len() {
        return Err(create_error("has unequal numbers of annotation onsets, ends and descriptions"));
    }
    let origin = match (info.date, tags.read_date(block::ANNOTATIONS)?) {
        (Some(date), Some(annotation_date)) => annotation_date - date,
        (Some(_), None) => first_time,
        (None, _) => 0.0,
    };
    // The times are stored as `f32`, whose error could make a trial shorter than its last window.
    let create_event = |(onset, end, label): (f64, f64, String)| {
        let duration = (1e3 * (end - onset)).round().max(0.0) / 1e3;
        Event::new(((origin + onset) * info.rate).round() / info.rate, duration, &label)
    };
    Ok(izip!(onsets, ends, labels).map(create_event).collect())
}
