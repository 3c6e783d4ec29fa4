//! The event model shared by all raw formats, which determines where each trial starts and ends.

use std::{collections::HashSet, ops::Range};

use evofa_core::{
    diagnostic::Diagnostics,
    session::{Event, EventRole, ReadOptions, Recording},
    sorting::CompactSort,
    text::{format_count, format_list, normalize_name},
};
use itertools::Itertools;

/// Onsets closer than this many seconds are treated as equal.
const ONSET_TOLERANCE: f64 = 1e-6;

const RESPONSE_LABELS: [&str; 6] = ["response", "resp", "rt", "button", "buttonpress", "keypress"];
/// Roles are not inferred for more distinct labels than this, since the user must then select the classes anyway.
const MAX_INFERRED_LABELS: usize = 200;

/// A recording's events with their inferred roles.
pub struct EventModel<'a> {
    recording: &'a Recording,
    options: &'a ReadOptions,
    window_seconds: f64,
    /// In time order, with the roles that they have in this recording.
    pub events: Vec<Event>,
}

impl<'a> EventModel<'a> {
    /// Infers each event's role. A label such as "stop" or "bad" can also name a class, depending on the other events.
    pub fn new(recording: &'a Recording, options: &'a ReadOptions) -> Self {
        let mut events =
            recording.events.iter().sorted_compact_by(|a, b| a.onset.total_cmp(&b.onset)).cloned().collect_vec();
        let window_seconds = recording.get_window_seconds(options);
        let mut model = Self { recording, options, window_seconds, events: Vec::new() };

        let labels = list_labels(events.iter().filter(|event| event.role == EventRole::Label));
        let names: HashSet<_> = labels.iter().map(|label| normalize_name(label)).collect();
        let to_milliseconds = |event: &Event| (1e3 * event.duration).round() as i64;
        let durations: HashSet<_> =
            events.iter().filter(|event| event.role == EventRole::Label).map(to_milliseconds).collect();
        // "bad mood" is a class beside "good mood", or if it always lasts exactly as long as another class's event.
        let is_bad_class = |(name, events): &(String, Vec<&Event>)| {
            let is_trial = |event: &&Event| !event.is_artifact_marker() && durations.contains(&to_milliseconds(event));
            names.contains(&name.replacen("bad", "good", 1)) || events.iter().all(is_trial)
        };
        let bad_events = events.iter().filter(|event| event.role == EventRole::Bad);
        let bad_events = bad_events.into_group_map_by(|event| normalize_name(&event.label)).into_iter();
        let bad_classes: HashSet<_> = bad_events.filter(is_bad_class).map(|(name, _)| name).collect();
        let roles: Vec<_> = labels.iter().filter_map(|label| Some((label, infer_role(label, &labels)?))).collect();
        for event in &mut events {
            let inferred = roles.iter().find(|(label, _)| **label == event.label);
            if let Some(&(_, role)) = inferred.filter(|_| event.role == EventRole::Label && !model.spans_window(event))
            {
                event.role = role;
            }
            let is_class = match event.role {
                EventRole::End => {
                    model.spans_window(event) && (labels.len() < 2 || normalize_name(&event.label).contains("stop"))
                }
                EventRole::Bad => bad_classes.contains(&normalize_name(&event.label)),
                _ => false,
            };
            if is_class || (event.role != EventRole::Boundary && matches_any(event, &options.events)) {
                event.role = EventRole::Label;
            }
        }
        model.events = events;
        model
    }

    /// Returns whether the event lasts at least one window or is in an epoch, so that its duration defines a trial.
    pub fn spans_window(&self, event: &Event) -> bool {
        event.duration >= self.window_seconds * (1.0 - 1e-6) || !self.recording.epoch_starts.is_empty()
    }

    /// Returns the end of a trial in seconds after its event, if the options state it.
    pub fn get_stated_end(&self) -> Option<f64> {
        self.options.epoch_end.or(self.options.trial_seconds)
    }

    /// Returns the events that start a trial, in time order and with distinct onsets.
    pub fn select_trial_starts(&self, diagnostics: &mut Diagnostics) -> Vec<&Event> {
        let listed_names = &self.options.events;
        let is_class = |event: &&Event| {
            let is_listed =
                if listed_names.is_empty() { event.role == EventRole::Label } else { matches_any(event, listed_names) };
            is_listed && !event.label.is_empty()
        };
        let mut selected = self.events.iter().filter(is_class).collect_vec();
        // When other annotations span complete trials, those shorter than a window are comments.
        let long_events = selected.iter().copied().filter(|event| self.spans_window(event)).collect_vec();
        let [long_class_count, class_count] =
            [&long_events, &selected].map(|events| list_labels(events.iter().copied()).len());
        let are_comments = listed_names.is_empty() || long_class_count == class_count;
        if long_class_count > 1 && self.get_stated_end().is_none() && are_comments {
            selected = long_events;
        }
        if listed_names.is_empty() {
            let generic_labels = find_generic_labels(&selected);
            selected.retain(|event| !generic_labels.contains(&event.label));
            let is_ambiguous = |event: &&Event| event.role == EventRole::Bad && !event.is_artifact_marker();
            if let labels @ [_, ..] = &list_labels(self.events.iter().filter(is_ambiguous))[..] {
                let labels = format_list(labels);
                diagnostics
                    .add_flag(format!("Left out as bad intervals: {labels}. To keep a class, list it in --events."));
            }
        }
        let (consistent, conflicting): (Vec<_>, Vec<_>) =
            group_by_onset(&selected).partition(|group| list_labels(group.iter().copied()).len() == 1);
        if !conflicting.is_empty() {
            diagnostics.add_flag(format!(
                "Left out {} after markers of different classes with one onset, as when a stream stalls.",
                format_count(conflicting.len(), "interval")
            ));
        }
        let find_longest = |group: &[&'_ Event]| group.iter().position_max_by(|a, b| a.duration.total_cmp(&b.duration));
        consistent.into_iter().filter_map(|group| Some(group[find_longest(group)?])).collect()
    }

    /// Returns each trial's time range. A trial without a duration ends at the next trial start, end marker or gap.
    ///
    /// A trial never includes the next trial's event or samples, nor starts before its event's epoch or last gap.
    pub fn locate_trials(&self, starts: &[&Event]) -> Vec<Range<f64>> {
        let is_end = |event: &&Event| matches!(event.role, EventRole::Label | EventRole::End | EventRole::Boundary);
        let boundaries = self.events.iter().filter(is_end).map(|event| event.onset).collect_vec();
        let epoch_seconds = self.recording.duration() / self.recording.epoch_starts.len().max(1) as f64;
        let gaps = self.events.iter().filter(|event| event.role == EventRole::Boundary).collect_vec();
        let get_epoch = |event: &Event| (event.onset.max(0.0) / epoch_seconds + 1e-9).floor();
        let locate_start = |event: &Event| {
            let earlier_gaps = &gaps[..gaps.partition_point(|gap| gap.onset <= event.onset + ONSET_TOLERANCE)];
            let min_start = earlier_gaps.last().map_or(0.0, |gap| gap.onset).max(get_epoch(event) * epoch_seconds);
            (event.onset + self.options.epoch_start.unwrap_or(0.0)).max(min_start.min(event.onset))
        };
        let locate = |(index, event): (usize, &&Event)| {
            let next = boundaries.partition_point(|&onset| onset <= event.onset + ONSET_TOLERANCE);
            let duration = self.get_stated_end().or(self.spans_window(event).then_some(event.duration));
            let end =
                duration.map_or(boundaries.get(next).copied().unwrap_or(f64::MAX), |seconds| event.onset + seconds);
            let epoch_end = (get_epoch(event) + 1.0) * epoch_seconds;
            let next_start = starts.get(index + 1).map_or(f64::MAX, |next| next.onset.min(locate_start(next)));
            locate_start(event)..end.min(epoch_end).min(next_start)
        };
        starts.iter().enumerate().map(locate).collect()
    }
}

/// Returns the role of `label` if it marks a response or the end of one of `labels`.
fn infer_role(label: &str, labels: &[String]) -> Option<EventRole> {
    if labels.len() < 3 || labels.len() > MAX_INFERRED_LABELS {
        return None;
    }
    let label = normalize_name(label);
    let stem = ["end", "stop", "off"].iter().find_map(|suffix| label.strip_suffix(suffix));
    let stem = stem.map(|stem| stem.trim_end_matches(|c: char| !c.is_alphanumeric()));
    let is_start = |other: &String| {
        let rest = stem.and_then(|stem| normalize_name(other).strip_prefix(stem).map(String::from));
        rest.is_some_and(|rest| {
            ["", "start", "on", "onset"].contains(&rest.trim_start_matches(|c: char| !c.is_alphanumeric()))
        })
    };
    let is_response = RESPONSE_LABELS.contains(&label.replace(|c: char| !c.is_alphabetic(), "").as_str());
    labels.iter().any(is_start).then_some(EventRole::End).or(is_response.then_some(EventRole::Other))
}

fn group_by_onset<'a, 'b>(events: &'a [&'b Event]) -> impl Iterator<Item = &'a [&'b Event]> {
    events.chunk_by(|a, b| b.onset - a.onset <= ONSET_TOLERANCE)
}

/// Returns labels such as "start of trial", which never occur alone and share onsets with several other labels.
fn find_generic_labels(events: &[&Event]) -> Vec<String> {
    let groups = group_by_onset(events).map(|group| list_labels(group.iter().copied())).unique().collect_vec();
    let is_generic = |label: &&String| {
        let containing = groups.iter().filter(|group| group.contains(label));
        containing.clone().count() > 1 && containing.clone().all(|group| group.len() > 1)
    };
    groups.iter().filter(|group| group.len() > 1).flatten().unique().filter(is_generic).cloned().collect()
}

/// Returns the distinct labels, each as first spelled.
pub fn list_labels<'a>(events: impl Iterator<Item = &'a Event>) -> Vec<String> {
    let labels = events.map(|event| &event.label).filter(|label| !label.is_empty());
    labels.unique().unique_by(|label| normalize_name(label)).cloned().collect()
}

/// Returns whether the event's label matches one of `names`. BrainVision's "Stimulus/S  1" also matches "S1".
pub fn matches_any(event: &Event, names: &[String]) -> bool {
    let normalize = |text: &str| normalize_name(text).replace(' ', "");
    let spellings = [event.label.as_str(), event.label.split_once('/').map_or(event.label.as_str(), |(_, text)| text)];
    names.iter().any(|name| spellings.map(normalize).contains(&normalize(name)))
}
