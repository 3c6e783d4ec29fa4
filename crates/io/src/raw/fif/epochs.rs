//! Reads epoched FIF files, in which each epoch is one trial.

use bytes::Buf;
use evofa_core::{
    Result, limits,
    numeric_buffer::NumericBuffer,
    require,
    session::{Event, EventRole, Recording, SampleLocations},
    sorting::CompactSort,
};
use itertools::Itertools;

use super::{
    events::{read_annotations, read_event_list},
    info::MeasurementInfo,
    parts::Part,
    tags::{Tag, Tags, block, create_error, kind},
};
use crate::raw::allocation::reserve_bytes;

/// The epochs of one file, or of all parts of a recording.
struct EpochData {
    /// Each epoch's sample number and label.
    events: Vec<(f64, String)>,
    /// The samples, with shape `[epoch_count, channel_count, length]`.
    buffer: NumericBuffer,
    length: usize,
}

fn read_matrix(tags: &Tags, channel_count: usize) -> Result<EpochData> {
    let events = read_event_list(tags)?;
    let mut buffer = tags.find_required(block::EPOCHS, kind::EPOCH_DATA, "epochs")?.to_buffer()?;
    // A matrix ends with its dimensions, innermost first, and their count.
    let mut trailer = buffer.bytes.split_off(buffer.bytes.len().saturating_sub(16));
    let shape = [(); 4].map(|()| trailer.try_get_u32().unwrap_or(0) as usize);
    let (length, epoch_count) = (shape[0], events.len());
    let value_count = length.saturating_mul(channel_count).saturating_mul(epoch_count);
    if shape[1..] != [channel_count, epoch_count, 3] || value_count == 0 || value_count != buffer.element_count() {
        return Err(create_error(format!("has no matrix of {epoch_count} epochs and {channel_count} channels")));
    }
    Ok(EpochData { events, buffer, length })
}

fn join_matrices(parts: &[Part], channel_count: usize) -> Result<EpochData> {
    let mut matrices: Vec<_> = parts.iter().map(|part| read_matrix(&part.tags, channel_count)).try_collect()?;
    if matrices.len() > 1 {
        let have_one_layout = matrices.iter().map(|matrix| (matrix.length, matrix.buffer.element_type)).all_equal();
        require!(have_one_layout, "the parts of this split FIF file have epochs of different lengths or data types");
        let mut bytes = reserve_bytes(matrices.iter().map(|matrix| matrix.buffer.bytes.len()).sum())?;
        matrices.iter().for_each(|matrix| bytes.extend_from_slice(&matrix.buffer.bytes));
        matrices[0].buffer.bytes = bytes.into();
        matrices[0].events = matrices.iter_mut().flat_map(|matrix| std::mem::take(&mut matrix.events)).collect();
    }
    Ok(matrices.swap_remove(0))
}

/// Reads the epochs, each labelled with the name of its event from its time 0.
pub fn read(parts: &[Part], info: &MeasurementInfo) -> Result<Recording> {
    let (tags, channel_count) = (&parts[0].tags, info.channels.len());
    let EpochData { events, buffer, length } = join_matrices(parts, channel_count)?;
    let epoch_count = events.len();
    let locations = SampleLocations::strided(0, 1, length).repeat(epoch_count, channel_count * length);
    let mut recording = info.create_recording(&buffer, locations, length, false);

    let first_time = tags.find_required(block::EPOCHS, kind::FIRST_SAMPLE, "epoch start")?.to_number()? / info.rate;
    let original_rate = tags.find_tag(block::EPOCHS, kind::ORIGINAL_RATE).map(Tag::to_number).transpose()?;
    let original_rate = original_rate.filter(|&rate| rate > 0.0).unwrap_or(info.rate);
    let seconds = length as f64 / info.rate;
    let baseline_seconds = (-first_time).clamp(0.0, seconds);
    // `EpochsArray` numbers its events consecutively by default, and those numbers are not times.
    let has_times = events.iter().tuple_windows().any(|(a, b)| b.0 - a.0 != 1.0);
    let bad_intervals = if has_times { list_bad_intervals(read_annotations(tags, info, 0.0)?) } else { Vec::new() };
    for (epoch, (sample, label)) in events.iter().enumerate() {
        let start = epoch as f64 * seconds;
        let original_start = if has_times { sample / original_rate + first_time } else { start };
        // The small offset keeps window start times distinct across overlapping epochs.
        recording.epoch_starts.push(original_start + 1e-7 * epoch as f64);
        recording.events.push(Event::baseline(start, baseline_seconds));
        if baseline_seconds < seconds {
            recording.events.push(Event::from_class(start + baseline_seconds, seconds - baseline_seconds, label));
        }
        let first_index = bad_intervals.partition_point(|bad| bad.onset + bad.duration <= original_start);
        for bad in bad_intervals[first_index..].iter().take_while(|bad| bad.onset < original_start + seconds) {
            let [onset, end] =
                [bad.onset, bad.onset + bad.duration].map(|time| start + (time - original_start).clamp(0.0, seconds));
            recording.events.push(Event { onset, duration: end - onset, label: String::new(), role: EventRole::Bad });
        }
        limits::EVENTS.check(recording.events.len())?;
    }
    if baseline_seconds > 0.0 {
        let text = format!(
            "By default, the {baseline_seconds:.2} s of each epoch before its event are not part of the trial."
        );
        recording.diagnostics.add_note(text);
    }
    Ok(recording)
}

/// Returns the bad intervals and discontinuities among `annotations`, sorted and disjoint.
fn list_bad_intervals(mut annotations: Vec<Event>) -> Vec<Event> {
    annotations.retain(|event| event.is_artifact_marker() || event.role == EventRole::Boundary);
    let merge_overlapping = |a: Event, b: Event| match b.onset <= a.onset + a.duration {
        true => Ok(Event { duration: a.duration.max(b.onset + b.duration - a.onset), ..a }),
        false => Err((a, b)),
    };
    annotations.into_iter().sorted_compact_by(|a, b| a.onset.total_cmp(&b.onset)).coalesce(merge_overlapping).collect()
}
