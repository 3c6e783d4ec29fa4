//! Reads a raw FIF recording, and selects the source of its class events.

use std::collections::HashSet;

use evofa_core::{
    Result,
    numeric_buffer::NumericBuffer,
    question::Question,
    require,
    session::{Event, EventRole, ReadOptions, Recording, SampleLocations, paths},
};
use itertools::Itertools;

use super::{
    events::{find_event_file, read_annotations, read_event_file},
    info::MeasurementInfo,
    parts::Part,
    tags::{create_error, kind},
};
use crate::{
    context::ReadContext,
    raw::{
        allocation::reserve_bytes,
        timeline::{Span, Timeline},
        triggers::read_triggers,
    },
};

/// The stim channels that combine all trigger lines, in MNE's order of preference.
const COMPOSITE_STIM_NAMES: [&str; 3] = ["STI101", "STI 014", "STI014"];

/// Reads the signals and events of a raw recording.
pub fn read(parts: &[Part], info: &MeasurementInfo, context: &ReadContext) -> Result<Recording> {
    let ((buffer, timeline), channel_count) = (join_buffers(parts, info)?, info.channels.len());
    let locations = SampleLocations::strided(0, channel_count, buffer.element_count() / channel_count);
    let mut recording = info.create_recording(&buffer, locations, 1, true);
    let first_time = timeline.spans[0].clock_start;
    recording.start_time = info.date.map(|date| date + first_time);
    let mut events = read_annotations(&parts[0].tags, info, first_time)?;
    let names_channel = context.options.label_column.is_some() && !context.options.ignores_labels();
    if let Some(file) = find_event_file(context, parts).filter(|_| !names_channel) {
        let name = paths::file_name(&file.path);
        events.retain(|event| matches!(event.role, EventRole::Bad | EventRole::Boundary));
        events.extend(read_event_file(file, info.rate).map_err(|error| error.with_context(name))?);
        recording.diagnostics.add_note("The events are those of its MNE events file.");
    } else {
        let mut triggers = read_stim_channel(&mut recording, info, context.options)?;
        let is_label = |event: &&Event| event.role == EventRole::Label;
        let labels: HashSet<_> = events.iter().filter(is_label).map(|event| event.label.clone()).collect();
        // Both sources often mark the same trials, so only one defines classes. `--events` can select the other.
        let unused = if names_channel || (labels.len() < 2 && !triggers.is_empty()) {
            &mut events
        } else {
            triggers.retain(|event| !labels.contains(&event.label));
            &mut triggers
        };
        unused
            .iter_mut()
            .filter(|event| event.role == EventRole::Label)
            .for_each(|event| event.role = EventRole::Other);
        recording.events = triggers;
    }
    timeline.add_events(&mut recording, events);
    Ok(recording)
}

/// Returns the events of the channel that `--label-column` names, or else of the composite or only stim channel.
fn read_stim_channel(recording: &mut Recording, info: &MeasurementInfo, options: &ReadOptions) -> Result<Vec<Event>> {
    let signals = recording.signals.iter().zip(&info.channels);
    let names = signals.filter(|(_, channel)| channel.is_stim).map(|(signal, _)| signal.name.clone()).collect_vec();
    let composite = COMPOSITE_STIM_NAMES.into_iter().find(|name| names.iter().any(|other| other == name));
    let default = composite.or(names.iter().exactly_one().ok().map(String::as_str));
    if default.is_none() && names.len() > 1 && options.label_column.is_none() {
        let question = Question::new("label-column", "it is not known which stim channel holds the classes");
        recording.label_error = Some(question.with_options(&names).into());
    }
    read_triggers(recording, options, default.as_slice())
}

/// Concatenates the data buffers as `[sample_count, channel_count]`. The timeline's clock is sample number / rate.
fn join_buffers(parts: &[Part], info: &MeasurementInfo) -> Result<(NumericBuffer, Timeline)> {
    let iter_tags = || parts.iter().flat_map(|part| part.tags.iter_raw_data());
    let iter_buffers = || iter_tags().filter(|tag| tag.kind == kind::DATA_BUFFER);
    let first = iter_buffers().next().ok_or_else(|| create_error("has no data buffers"))?.to_buffer()?;
    let frame_bytes = first.element_type.byte_size() * info.channels.len();
    // Buffers differ in length, so a strided view cannot address them in the file.
    let mut bytes = reserve_bytes(iter_buffers().fold(0, |size: usize, tag| size.saturating_add(tag.data.len())))?;
    let (mut spans, mut sample_number, mut skipped_buffers, mut skipped_samples) = (Vec::<Span>::new(), 0.0, 0.0, 0.0);
    for tag in iter_tags() {
        match tag.kind {
            kind::FIRST_SAMPLE if spans.is_empty() => sample_number = tag.to_number()?,
            kind::FIRST_SAMPLE => {
                let start = tag.to_number()?;
                require!(
                    start == sample_number,
                    "a part of this split FIF recording starts at sample {start}, and {sample_number} was expected"
                );
            }
            kind::SKIPPED_BUFFERS => skipped_buffers += tag.to_number()?,
            kind::SKIPPED_SAMPLES => skipped_samples += tag.to_number()?,
            kind::DATA_BUFFER => {
                let (size, sample_count) = (tag.data.len(), tag.data.len() / frame_bytes);
                if size == 0 || size % frame_bytes != 0 || tag.to_buffer()?.element_type != first.element_type {
                    return Err(create_error(format!("has a buffer of {size} bytes that does not match its channels")));
                }
                let skipped_count = skipped_buffers * sample_count as f64 + skipped_samples;
                if skipped_count < 0.0 {
                    return Err(create_error(format!("has a data skip of {skipped_count} samples")));
                }
                (sample_number, skipped_buffers, skipped_samples) = (sample_number + skipped_count, 0.0, 0.0);
                match spans.last_mut() {
                    Some(span) if skipped_count == 0.0 => span.sample_count += sample_count,
                    _ => spans.push(Span {
                        clock_start: sample_number / info.rate,
                        clock_step: 1.0 / info.rate,
                        first_sample: bytes.len() / frame_bytes,
                        sample_count,
                        follows_gap: !bytes.is_empty(),
                    }),
                }
                sample_number += sample_count as f64;
                bytes.extend_from_slice(&tag.data);
            }
            _ => {}
        }
    }
    Ok((NumericBuffer { bytes: bytes.into(), ..first }, Timeline { spans, rate: info.rate }))
}
