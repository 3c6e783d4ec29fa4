//! Reads Lab Streaming Layer's XDF recordings: one EEG stream, with events from marker streams.

mod clock;
mod header;
mod offsets;
mod streams;

use bytes::Bytes;
use evofa_core::{
    Error, Result, limits,
    question::{Choice, Question},
    session::{Event, ReadOptions, Recording, SampleLocations, Signal, SignalKind},
};
use itertools::{Itertools, chain};
pub use streams::MAGIC;

use self::streams::Stream;
use super::triggers::{TRIGGER_NAMES, read_triggers};

/// Reads the EEG stream, and places the markers on its samples.
pub fn read(bytes: &Bytes, options: &ReadOptions) -> Result<Recording> {
    let streams = streams::parse_streams(bytes)?;
    let (marker_streams, signal_streams): (Vec<_>, Vec<_>) =
        streams.iter().filter(|stream| stream.sample_count > 0).partition(|stream| stream.header.has_markers());
    let stream = select_eeg_stream(&signal_streams, options)?;
    let mut recording = Recording { layout: "XDF recording".into(), ..Recording::default() };
    let (times, buffer) = stream.read_signals()?;
    let timeline = clock::build_timeline(&times, stream.header.nominal_rate, &mut recording.diagnostics)?;
    for (index, channel) in stream.header.channels.iter().enumerate() {
        let locations = SampleLocations::strided(index, stream.header.channels.len(), times.len());
        let (signal, kind) =
            (Signal::new(&channel.label, timeline.rate, &buffer, locations), SignalKind::parse_type(&channel.kind));
        // Some devices state one unit for all channels, which must not scale trigger codes.
        let is_trigger = TRIGGER_NAMES.iter().any(|name| channel.label.eq_ignore_ascii_case(name));
        let unit = if is_trigger || kind == Some(SignalKind::Other) { "" } else { &channel.unit };
        recording.signals.push(Signal { kind, ..signal.with_unit(unit) });
    }
    if signal_streams.len() > 1 {
        recording.choices.push(Choice::new("variable", &stream.header.name).with_options(list_names(&signal_streams)));
    }
    let (description_count, channel_count) = (stream.header.description_count, stream.header.channels.len());
    if description_count != 0 && description_count != channel_count {
        recording.diagnostics.add_flag(format!(
            "The EEG stream has {channel_count} channels and describes {description_count}, so the names may be wrong."
        ));
    }
    if !stream.has_footer {
        recording.diagnostics.add_flag("The EEG stream has no footer, so the file may be incomplete.");
    }
    let markers = select_markers(&marker_streams, stream, &mut recording, options)?;
    timeline.add_events(&mut recording, markers);
    Ok(recording)
}

fn list_names<'a>(streams: &[&'a Stream]) -> Vec<&'a str> {
    streams.iter().map(|stream| stream.header.name.as_str()).collect()
}

fn create_question(flag: &str, text: &str, streams: &[&Stream]) -> Error {
    let rows = streams.iter().map(|Stream { header, sample_count, .. }| {
        vec![header.name.clone(), header.kind.clone(), header.channels.len().to_string(), sample_count.to_string()]
    });
    let preview = chain([["Stream", "Type", "Channels", "Samples"].map(String::from).into()], rows).collect();
    Question::new(flag, text).with_options(list_names(streams)).with_preview(preview).into()
}

/// Returns the stream that `--variable` names, or else the only one of type EEG.
fn select_eeg_stream<'a>(streams: &[&'a Stream], options: &ReadOptions) -> Result<&'a Stream> {
    let is_selected = |stream: &&Stream| match &options.variable {
        Some(name) => stream.header.name == *name,
        None => stream.header.kind.eq_ignore_ascii_case("eeg"),
    };
    streams.iter().copied().filter(is_selected).exactly_one().map_err(|_| match streams {
        [] => Error::NoFeatures("this XDF file has no stream with signal samples".into()),
        _ => create_question("variable", "it is not known which stream holds the EEG", streams),
    })
}

/// Returns the markers of the stream that `--label-column` names, or else of the only one with several labels.
/// If the classes are on a trigger channel instead, adds its events to `recording`.
fn select_markers(
    streams: &[&Stream],
    eeg_stream: &Stream,
    recording: &mut Recording,
    options: &ReadOptions,
) -> Result<Vec<Event>> {
    let requested = options.label_column.as_deref().filter(|_| !options.ignores_labels());
    let mut sources = Vec::new();
    for &stream in streams.iter().filter(|stream| requested.is_none_or(|name| stream.header.name == name)) {
        sources.push((stream, stream.read_markers()?));
        limits::EVENTS.check(sources.iter().map(|(_, events)| events.len()).sum::<usize>())?;
    }
    let has_classes = |events: &[Event]| !events.iter().map(|event| &event.label).all_equal();
    if sources.iter().any(|(_, events)| has_classes(events)) {
        sources.retain(|(_, events)| has_classes(events));
        if sources.len() > 1 {
            let text = "it is not known which marker stream holds the classes";
            recording.label_error = Some(create_question("label-column", text, streams));
            return Ok(Vec::new());
        }
    } else if requested.is_none() || sources.is_empty() {
        recording.events = read_triggers(recording, options, &TRIGGER_NAMES)?;
        if let Some(name) = requested.filter(|_| recording.label_error.is_some() && !streams.is_empty()) {
            let text = format!("it has no marker stream or channel {name}");
            recording.label_error = Some(create_question("label-column", &text, streams));
        }
        if !recording.events.is_empty() {
            return Ok(Vec::new());
        }
    }
    if let [(stream, _)] = sources[..] {
        recording.choices.push(Choice::new("label-column", &stream.header.name).with_options(list_names(streams)));
    }
    if sources.iter().any(|(stream, _)| stream.clock_offsets.is_empty() != eeg_stream.clock_offsets.is_empty()) {
        let text = "Only one of the EEG and marker streams has clock offsets, so the markers may be misaligned.";
        recording.diagnostics.add_flag(text);
    }
    Ok(sources.into_iter().flat_map(|(_, events)| events).collect())
}
