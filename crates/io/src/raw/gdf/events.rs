//! Reads a GDF event table, and gives BioSig's standard event codes their roles.

use std::{collections::HashMap, ops::RangeInclusive};

use bytes::Buf;
use evofa_core::{
    Error, Result, limits,
    session::{Event, EventRole, Recording},
    sorting::CompactSort,
};
use itertools::Itertools;

use super::create_error;

const ARTIFACTS: RangeInclusive<u16> = 0x101..=0x109;
const TRIAL_START: u16 = 0x300;
const CLASS_CUES: RangeInclusive<u16> = 0x301..=0x30c;
const UNKNOWN_CUE: u16 = 0x30f;
const TRIAL_END: u16 = 0x320;
const REJECTED_TRIAL: u16 = 0x3ff;
const NEW_SEGMENT: u16 = 0x7ffe;
/// Stores one sample of an irregularly sampled channel.
const SPARSE_SAMPLE: u16 = 0x7fff;
/// Set in the code that ends the event with the remaining bits.
const END_BIT: u16 = 0x8000;
/// The first version that stores the event count before the event rate.
const FLOAT_RATE_VERSION: f64 = 1.94;

/// A row of the event table, in seconds.
struct Entry {
    code: u16,
    onset: f64,
    duration: f64,
}

/// Adds the events in `table`, the bytes after the last record, to `recording`. Each is labelled with its code.
pub fn add_event_table(recording: &mut Recording, table: &[u8], version: f64) -> Result<()> {
    let signal_rate = recording.find_fastest_signal().map_or(1.0, |signal| signal.sample_rate);
    let entries = merge_end_entries(parse_entries(table, version, signal_rate)?);
    let has_code = |codes: RangeInclusive<u16>| entries.iter().any(|entry| codes.contains(&entry.code));
    let (has_class_cues, has_unknown_cues) = (has_code(CLASS_CUES), has_code(UNKNOWN_CUE..=UNKNOWN_CUE));
    let has_cues = has_class_cues || has_unknown_cues;
    if has_unknown_cues && !has_class_cues {
        let text = "its cues have the code 783, which withholds the class; give it with a BIDS events file";
        recording.label_error = Some(Error::NoLabels(text.into()));
    }
    let trial_starts = entries.iter().filter(|entry| entry.code == TRIAL_START).map(|entry| entry.onset).collect_vec();
    let seconds = recording.duration();
    for &Entry { code, onset, duration } in &entries {
        let event = Event::from_class(onset, duration, &code.to_string());
        let create_bad_event = |duration| Event::new(onset, duration, &format!("BAD_{code}"));
        recording.events.push(match code {
            NEW_SEGMENT => Event::boundary(onset),
            // Without a duration, the rejection applies until the next trial starts.
            REJECTED_TRIAL if has_cues && duration * signal_rate < 1.5 => {
                let next_start = trial_starts.get(trial_starts.partition_point(|&start| start <= onset));
                create_bad_event((next_start.unwrap_or(&seconds) - onset).max(0.0))
            }
            // A file without standard cues may use these codes for its own classes.
            _ if !has_cues || CLASS_CUES.contains(&code) => event,
            _ if code == REJECTED_TRIAL || ARTIFACTS.contains(&code) => create_bad_event(duration),
            TRIAL_START | TRIAL_END | UNKNOWN_CUE => Event { role: EventRole::End, duration: 0.0, ..event },
            _ => Event { role: EventRole::Other, ..event },
        });
    }
    Ok(())
}

/// Parses the table's columns, and returns its rows in time order. An event rate of 0 means `signal_rate`.
fn parse_entries(mut table: &[u8], version: f64, signal_rate: f64) -> Result<Vec<Entry>> {
    if table.is_empty() {
        return Ok(Vec::new());
    }
    let mut header = table.split_off(..8).ok_or_else(|| create_error("event table ends within its header"))?;
    let (mode, short_field) = (header.get_u8(), header.get_uint_le(3));
    let (count, rate) = match version < FLOAT_RATE_VERSION {
        true => (header.get_u32_le() as usize, short_field as f64),
        false => (short_field as usize, header.get_f32_le().into()),
    };
    if count == 0 {
        return Ok(Vec::new());
    }
    let rate = if rate == 0.0 { signal_rate } else { rate };
    if ![1, 3, 5, 7].contains(&mode) || !rate.is_normal() || rate < 0.0 {
        return Err(create_error(format!("event table has mode {mode} and rate {rate}")));
    }
    limits::EVENTS.check(count)?;
    let has_durations = mode & 2 != 0;
    if table.len() < count * if has_durations { 12 } else { 6 } {
        return Err(create_error(format!("event table ends before its {count} events")));
    }
    // The columns are 1-based positions and codes, and optionally channels and durations.
    let parse_entry = |index: usize| Entry {
        onset: (f64::from((&table[4 * index..]).get_u32_le()) - 1.0) / rate,
        code: (&table[4 * count + 2 * index..]).get_u16_le(),
        duration: if has_durations { f64::from((&table[8 * count + 4 * index..]).get_u32_le()) / rate } else { 0.0 },
    };
    let entries = (0..count).map(parse_entry).filter(|entry| entry.code != SPARSE_SAMPLE && entry.code != 0);
    Ok(entries.sorted_compact_by(|a, b| a.onset.total_cmp(&b.onset)).collect())
}

/// Converts each end entry to the duration of its start entry. One without a start remains, as in OpenViBE's labels.
fn merge_end_entries(entries: Vec<Entry>) -> Vec<Entry> {
    let (mut merged, mut open_indices) = (Vec::<Entry>::new(), HashMap::<u16, usize>::new());
    for entry in entries {
        if let Some(index) = open_indices.remove(&(entry.code ^ END_BIT)) {
            merged[index].duration = entry.onset - merged[index].onset;
        } else {
            open_indices.extend((entry.code < END_BIT).then_some((entry.code, merged.len())));
            merged.push(entry);
        }
    }
    merged
}
