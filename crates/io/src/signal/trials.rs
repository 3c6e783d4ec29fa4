//! Converts a recording's events to non-overlapping trials.

use std::ops::Range;

use evofa_core::{
    Result,
    diagnostic::Diagnostics,
    limits,
    question::{Choice, Question},
    session::{Event, EventRole, ReadOptions, Recording},
    sorting::CompactSort,
    text::{format_count, format_list},
};
use itertools::{Itertools, chain};

use super::events::{EventModel, list_labels, matches_any};

/// A continuous part of a trial.
pub struct TrialSegment {
    pub seconds: Range<f64>,
    /// The offset from this segment's times to those of the recording that its epoch was extracted from.
    pub time_offset: f64,
    pub trial: usize,
    pub label: String,
}

/// The trials of a recording, with diagnostics about their extraction.
#[derive(Default)]
pub struct Trials {
    pub segments: Vec<TrialSegment>,
    pub diagnostics: Diagnostics,
    /// The names in `--events` that the recording lacks.
    pub absent_events: Vec<String>,
    pub choices: Vec<Choice>,
}

/// Returns the entire recording, without bad intervals and pre-stimulus samples, as one trial with `label`.
///
/// `--epoch-start` and `--epoch-end` crop it, unless it is a recording to label.
pub fn extract_single_trial(recording: &Recording, label: &str, options: &ReadOptions) -> Vec<TrialSegment> {
    let baselines = recording.events.iter().filter(|event| event.role == EventRole::Baseline);
    let baselines = baselines.sorted_compact_by(|a, b| a.onset.total_cmp(&b.onset)).collect_vec();
    let intervals = if options.epoch_start.or(options.epoch_end).is_some() && !options.is_unlabelled {
        crop_epochs(recording, &baselines, options)
    } else {
        let edges = baselines.iter().flat_map(|event| [event.onset, event.onset + event.duration]);
        chain!([0.0], edges, [recording.duration()]).tuples().map(|(start, end)| start..end).collect()
    };
    let intervals = intervals.into_iter().filter(|interval| !interval.is_empty()).map(|interval| (interval, label));
    let events = EventModel::new(recording, &ReadOptions::default()).events;
    let segments = segment_trials(recording, &events, intervals.collect());
    segments.into_iter().map(|segment| TrialSegment { trial: 0, ..segment }).collect()
}

/// Returns the times from `--epoch-start` to `--epoch-end` in each epoch. A continuous recording is one epoch, whose
/// time 0 is its first sample.
fn crop_epochs(recording: &Recording, baselines: &[&Event], options: &ReadOptions) -> Vec<Range<f64>> {
    let (duration, epoch_count) = (recording.duration(), recording.epoch_starts.len().max(1));
    // Each epoch's start, and the time from that to its time 0.
    let epochs = match baselines {
        [] => (0..epoch_count).map(|epoch| (duration * epoch as f64 / epoch_count as f64, 0.0)).collect_vec(),
        _ => baselines.iter().map(|baseline| (baseline.onset, baseline.duration)).collect(),
    };
    let crop = |(index, &(start, baseline)): (usize, &(f64, f64))| {
        let end = epochs.get(index + 1).map_or(duration, |next| next.0);
        let to_time = |seconds: f64| (start + baseline + seconds).max(start).min(end);
        to_time(options.epoch_start.unwrap_or(0.0))..options.epoch_end.map_or(end, to_time)
    };
    epochs.iter().enumerate().map(crop).collect()
}

/// Extracts one trial per class event, or asks which events are classes if that is unclear.
pub fn extract_trials(recording: &Recording, options: &ReadOptions) -> Result<Trials> {
    let (model, mut diagnostics) = (EventModel::new(recording, options), Diagnostics::default());
    let events = model.events.iter().filter(|event| !event.label.is_empty()).collect_vec();
    let labels = list_labels(events.iter().copied());
    let build_question = |text: String| Question::new("events", text).with_preview(tabulate_events(&events));
    let is_absent = |name: &&String| !events.iter().any(|event| matches_any(event, std::slice::from_ref(name)));
    let absent_events = options.events.iter().filter(is_absent).cloned().collect_vec();
    // With several files, each may have only some of the classes.
    if !events.is_empty() && !options.events.is_empty() && absent_events == options.events {
        let (requested, examples) = (format_list(&options.events), format_list(labels.iter().take(12)));
        return Err(build_question(format!("it has no event {requested}; its events include {examples}")).into());
    }
    let starts = model.select_trial_starts(&mut diagnostics);
    let classes = list_labels(starts.iter().copied());
    if classes.len() as u64 > limits::CLASSES.max && options.merge_classes.is_empty() {
        return Err(build_question(format!("it has {} kinds of event, so say which are classes", classes.len())).into());
    }
    let trials = model.locate_trials(&starts).into_iter().zip(starts.iter().map(|event| event.label.as_str()));
    let segments = segment_trials(recording, &model.events, trials.collect());
    if !recording.classes.is_empty() {
        return Ok(Trials { segments, ..Trials::default() });
    }

    if let unused @ [_, ..] = &labels.iter().filter(|name| !classes.contains(name)).take(20).collect_vec()[..] {
        diagnostics.add_note(format!("Events that are not classes: {}.", format_list(unused)));
    }
    if !starts.is_empty() {
        let length = match model.get_stated_end() {
            Some(seconds) if options.epoch_start.is_some() => format!("ends {seconds} s from its event"),
            Some(seconds) => format!("lasts {seconds} s"),
            None if starts.iter().all(|event| model.spans_window(event)) => "lasts as long as its event".into(),
            None => {
                "without a duration lasts until the next event or cut, and the last until the recording ends".into()
            }
        };
        diagnostics.add_note(format!("Classes come from the recording's events. A trial {length}."));
        if let Some(seconds) = options.epoch_start {
            diagnostics.add_note(format!("A trial starts {seconds} s from its event."));
        }
    }
    let window_seconds = recording.get_window_seconds(options);
    let long_segments =
        segments.iter().filter(|segment| segment.seconds.end - segment.seconds.start >= window_seconds * (1.0 - 1e-6));
    if let short_count @ 1.. = starts.len() - long_segments.unique_by(|segment| segment.trial).count() {
        let total = format_count(starts.len(), "trial");
        diagnostics.add_note(format!("Left out as shorter than a window: {short_count} of {total}."));
    }
    let choices = vec![Choice::new("events", classes.join(",")), Choice::new("trial-seconds", "")];
    Ok(Trials { segments, diagnostics, absent_events, choices: if events.is_empty() { Vec::new() } else { choices } })
}

/// Returns table rows of event labels and their counts, starting with a heading row.
pub fn tabulate_events(events: &[&Event]) -> Vec<Vec<String>> {
    let counts = events.iter().counts_by(|event| &event.label);
    let rows = events.iter().map(|event| &event.label).unique().take(100);
    chain([vec!["Event".into(), "Count".into()]], rows.map(|label| vec![label.clone(), counts[label].to_string()]))
        .collect()
}

/// Removes bad intervals from `trials`, which are sorted and disjoint, and splits them at every gap and epoch boundary.
fn segment_trials(recording: &Recording, events: &[Event], trials: Vec<(Range<f64>, &str)>) -> Vec<TrialSegment> {
    let (seconds, epochs) = (recording.duration(), &recording.epoch_starts);
    let epoch_seconds = seconds / epochs.len().max(1) as f64;
    let gaps = events.iter().filter_map(|event| match event.role {
        EventRole::Boundary => Some(event.onset..event.onset),
        EventRole::Bad => Some(event.onset..event.onset + event.duration),
        _ => None,
    });
    let edges = (1..epochs.len()).map(|epoch| epoch as f64 * epoch_seconds).chain([seconds]).map(|time| time..time);
    let (mut ranges, mut range_start) = (Vec::new(), 0.0_f64);
    for gap in chain(gaps, edges).sorted_compact_by(|a, b| a.start.total_cmp(&b.start)) {
        ranges.extend((gap.start.min(seconds) > range_start).then(|| range_start..gap.start.min(seconds)));
        range_start = range_start.max(gap.end);
    }
    let mut segments = Vec::new();
    for (trial, (Range { start, end }, label)) in trials.into_iter().enumerate() {
        let remaining = ranges[ranges.partition_point(|range| range.end <= start + 1e-9)..].iter();
        for range in remaining.take_while(|range| range.start < end) {
            let epoch = ((range.start + range.end) / 2.0 / epoch_seconds) as usize;
            let time_offset = epochs.get(epoch).map_or(0.0, |origin| origin - epoch as f64 * epoch_seconds);
            let seconds = start.max(range.start)..end.min(range.end);
            segments.push(TrialSegment { seconds, time_offset, trial, label: label.into() });
        }
    }
    segments
}
