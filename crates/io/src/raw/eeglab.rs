//! Reads EEGLAB `.set` files: MAT files with fields in a struct `EEG` or at the top level, and optionally an `.fdt`.

use std::collections::HashMap;

use evofa_core::{
    Error, Result,
    diagnostic::Diagnostics,
    limits,
    numeric_buffer::{ElementType, NumericBuffer},
    require,
    session::{Event, EventRole, Recording, Signal, SignalKind, paths},
    sorting::CompactSort,
};
use itertools::Itertools;

use crate::{
    containers::{Array, Container},
    context::ReadContext,
};

const ROOT_NAMES: [&str; 10] =
    ["EEG", "srate", "nbchan", "pnts", "trials", "xmin", "data", "chanlocs", "event", "urevent"];

/// The event type that marks a boundary when event types are numeric.
const NUMERIC_BOUNDARY: &str = "-99";

/// The arrays of the `EEG` struct, by their paths without the `EEG.` prefix.
struct Fields(HashMap<String, Array>);

/// Returns whether `container` has EEGLAB's fields.
pub fn is_eeglab(container: &Container, path: &str) -> bool {
    let is_struct = || {
        container.read_array("EEG").is_ok_and(|array| array.is_none())
            && Fields::read(container).is_ok_and(|fields| fields.get_number("nbchan").is_some())
    };
    ["srate", "nbchan", "pnts"].iter().all(|name| container.has_root(name))
        || (container.has_root("EEG") && (paths::extension(path) == "set" || is_struct()))
}

impl Fields {
    fn read(container: &Container) -> Result<Self> {
        let leaves = container.read_leaves(|root| ROOT_NAMES.contains(&root))?.into_iter();
        Ok(Self(leaves.map(|(path, array)| (path.strip_prefix("EEG.").unwrap_or(&path).to_owned(), array)).collect()))
    }

    fn get_number(&self, name: &str) -> Option<f64> {
        self.0.get(name)?.to_scalar().filter(|number| number.is_finite())
    }

    /// Returns `field` of the struct array `list` at the 1-based index `element`.
    fn get_field(&self, list: &str, element: usize, field: &str) -> Option<&Array> {
        let get_scalar_field = || self.0.get(&format!("{list}.{field}")).filter(|_| element == 1);
        self.0.get(&format!("{list}({element}).{field}")).or_else(get_scalar_field)
    }

    fn get_text(&self, list: &str, element: usize, field: &str) -> Option<String> {
        self.get_field(list, element, field)?.to_strings("").ok()?.pop()
    }

    fn list_events(&self, rate: f64) -> Vec<StoredEvent> {
        let get_number = |list, element, field| {
            self.get_field(list, element, field)?.to_scalar().filter(|number| number.is_finite())
        };
        let get_onset = |list, element| Some((get_number(list, element, "latency")? - 1.0) / rate);
        let read_event = |element| {
            let label = self.get_text("event", element, "type").unwrap_or_default();
            let label = if label == NUMERIC_BOUNDARY { "boundary" } else { &label };
            let duration = get_number("event", element, "duration").unwrap_or(0.0) / rate;
            Some(StoredEvent {
                event: Event::new(get_onset("event", element)?, duration, label),
                epoch_number: get_number("event", element, "epoch"),
                original_onset: get_number("event", element, "urevent")
                    .and_then(|index| get_onset("urevent", index as usize)),
            })
        };
        let elements = (1..).take_while(|&element| self.get_field("event", element, "latency").is_some());
        elements.filter_map(read_event).collect()
    }
}

/// Reads a continuous or epoched recording, with its external data file if it has one.
pub fn read(container: &Container, context: &ReadContext) -> Result<Recording> {
    let (fields, missing_error) =
        (Fields::read(container)?, |name: &str| Error::Invalid(format!("this EEGLAB file has no `{name}`")));
    let get_positive = |name| fields.get_number(name).filter(|&number| number > 0.0).ok_or_else(|| missing_error(name));
    let (rate, channel_count, length) =
        (get_positive("srate")?, get_positive("nbchan")? as usize, get_positive("pnts")? as usize);
    let (epoch_count, mut diagnostics) = (get_positive("trials").unwrap_or(1.0) as usize, Diagnostics::default());
    limits::SIGNALS.check(channel_count)?;
    let data = fields.0.get("data").ok_or_else(|| missing_error("data"))?;
    let expected_count = channel_count as f64 * length as f64 * epoch_count as f64;
    let (buffer, is_transposed) = if data.is_numeric() {
        (data.as_buffer("data")?.clone(), false)
    } else {
        let file_name = data.to_strings("data")?.concat();
        let (bytes, rename_note) = context.read_companion(&file_name, |size| size as f64 == 4.0 * expected_count)?;
        diagnostics.extend(rename_note);
        let buffer = NumericBuffer { bytes, element_type: ElementType::Float32, is_big_endian: false };
        // An `.fdt` file is sample-major, and a `.dat` file is channel-major.
        (buffer, paths::extension(&file_name) == "dat")
    };
    let actual_count = buffer.element_count();
    require!(
        actual_count as f64 == expected_count && actual_count > 0,
        "its data are cut short or another recording's: {actual_count} values where it states {expected_count}"
    );

    let channel_name =
        |channel| fields.get_text("chanlocs", channel, "labels").unwrap_or_else(|| format!("channel {channel}"));
    let (shape, axes, epoch_axis) = if is_transposed {
        ([length, epoch_count, channel_count], [2, 0], 1)
    } else {
        ([channel_count, length, epoch_count], [0, 1], 2)
    };
    let data = Array::from_buffer(shape.into(), true, buffer)?;
    let signals =
        data.to_signals(&(1..=channel_count).map(channel_name).collect_vec(), rate, axes, Some(epoch_axis))?;
    let describe_signal = |(signal, channel): (Signal, usize)| Signal {
        kind: fields.get_text("chanlocs", channel, "type").and_then(|name| SignalKind::parse_type(&name)),
        ..signal.with_unit("uV")
    };
    let signals = signals.into_iter().zip(1..).map(describe_signal).collect();
    let mut recording = Recording { layout: "EEGLAB recording".into(), signals, diagnostics, ..Recording::default() };
    let events = fields.list_events(rate);
    if epoch_count > 1 {
        let baseline_seconds = (-fields.get_number("xmin").unwrap_or(0.0)).max(0.0);
        add_epochs(&mut recording, events, epoch_count, length as f64 / rate, baseline_seconds);
    } else {
        recording.events = events.into_iter().map(|stored| stored.event).collect();
    }
    Ok(recording)
}

/// An element of `EEG.event`.
struct StoredEvent {
    event: Event,
    epoch_number: Option<f64>,
    /// The onset in the continuous recording from which the epochs were extracted.
    original_onset: Option<f64>,
}

/// Labels each epoch with the class of its time-locking event, and keeps its bad intervals and discontinuities.
fn add_epochs(
    recording: &mut Recording,
    mut events: Vec<StoredEvent>,
    epoch_count: usize,
    seconds: f64,
    baseline_seconds: f64,
) {
    let locate_epoch = |stored: &StoredEvent| ((stored.event.onset + 1e-6) / seconds) as usize;
    // Some exporters write the continuous recording's latencies, and number the epochs from 0 or with gaps.
    let numbers =
        events.iter().filter_map(|stored| stored.epoch_number).sorted_compact_by(f64::total_cmp).dedup().collect_vec();
    let find_epoch = |stored: &StoredEvent| match stored.epoch_number {
        Some(number) if numbers.len() == epoch_count => numbers.partition_point(|&other| other < number),
        Some(number) => (number - numbers[0].min(1.0)) as usize,
        None => locate_epoch(stored),
    };
    let misplaced_count = events.iter().filter(|stored| find_epoch(stored) != locate_epoch(stored)).count();
    if 4 * misplaced_count > events.len() {
        let text = "The events' latencies lie outside their epochs, so each is placed at its epoch's time 0.";
        recording.diagnostics.add_flag(text);
        for stored in &mut events {
            stored.event.onset = find_epoch(stored) as f64 * seconds + baseline_seconds;
        }
    }
    let mut events_by_epoch = events.into_iter().into_group_map_by(find_epoch);
    let mut original_starts = Vec::new();
    for epoch in 0..epoch_count {
        let (start, mut events) = (epoch as f64 * seconds, events_by_epoch.remove(&epoch).unwrap_or_default());
        let is_marker =
            |StoredEvent { event, .. }: &_| event.role != EventRole::Boundary && !event.is_artifact_marker();
        // At equal distances from time 0, an event that may be a bad interval ranks last.
        let compute_distance = |&index: &usize| {
            let Event { onset, role, .. } = events[index].event;
            (onset - start - baseline_seconds).abs() + if role == EventRole::Bad { 1e-6 } else { 0.0 }
        };
        let locking_index =
            events.iter().positions(is_marker).min_by(|a, b| compute_distance(a).total_cmp(&compute_distance(b)));
        let find_original_start =
            |index: usize| Some(events[index].original_onset? - (events[index].event.onset - start));
        // The small offset keeps window start times distinct across epochs.
        original_starts.push(locking_index.and_then(find_original_start).map(|time| time + 1e-7 * epoch as f64));
        for (index, stored) in events.iter_mut().enumerate() {
            let remaining_seconds = start + seconds - stored.event.onset;
            (stored.event.role, stored.event.duration) = match stored.event.role {
                _ if Some(index) == locking_index => (EventRole::Label, remaining_seconds),
                role @ (EventRole::Bad | EventRole::Boundary) => (role, stored.event.duration.min(remaining_seconds)),
                _ => (EventRole::Other, stored.event.duration),
            };
        }
        recording.events.extend(events.into_iter().map(|stored| stored.event));
        recording.events.push(Event::baseline(start, baseline_seconds.min(seconds)));
    }
    if baseline_seconds > 0.0 {
        let text = format!(
            "By default, the {baseline_seconds:.2} s of each epoch before its event are not part of the trial."
        );
        recording.diagnostics.add_note(text);
    }
    // Epochs may overlap, which is detectable only from their original times.
    let original_starts: Option<Vec<f64>> = original_starts.into_iter().collect();
    recording.epoch_starts =
        original_starts.unwrap_or_else(|| (0..epoch_count).map(|epoch| epoch as f64 * seconds).collect());
}
