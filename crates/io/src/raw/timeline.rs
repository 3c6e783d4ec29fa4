//! Maps event times on a file's clock to times in its stored samples, which exclude acquisition gaps.

use evofa_core::{
    session::{Event, EventRole, Recording},
    text::format_count,
};

/// Consecutive samples over which the file's clock advances uniformly.
pub struct Span {
    /// The time of the first sample on the file's clock, in seconds.
    pub clock_start: f64,
    /// The sampling interval on the file's clock, in seconds.
    pub clock_step: f64,
    pub first_sample: usize,
    pub sample_count: usize,
    /// Whether a gap separates this span from the previous one.
    pub follows_gap: bool,
}

/// The spans of a recording, in time order. `spans` must not be empty.
pub struct Timeline {
    pub spans: Vec<Span>,
    pub rate: f64,
}

impl Timeline {
    /// Returns the stored time for `clock_time`, and whether it lies in a gap. A gap maps to its discontinuity.
    fn convert_time(&self, clock_time: f64) -> (f64, bool) {
        let started_count = self.spans.partition_point(|span| span.clock_start - span.clock_step / 2.0 <= clock_time);
        let index = started_count.saturating_sub(1);
        let (span, next) = (&self.spans[index], self.spans.get(index + 1));
        let (offset, length) = ((clock_time - span.clock_start) / span.clock_step, span.sample_count as f64);
        let sample = span.first_sample as f64 + if next.is_some() { offset.min(length) } else { offset };
        (sample / self.rate, offset > length - 0.5 && next.is_some_and(|next| next.follows_gap))
    }

    /// Adds `events`, timed on the file's clock, and a discontinuity for each gap to `recording`.
    pub fn add_events(&self, recording: &mut Recording, events: Vec<Event>) {
        let (seconds, mut dropped_count) = (recording.duration(), 0);
        for event in events {
            let (onset, is_in_gap) = self.convert_time(event.onset);
            let duration = self.convert_time(event.onset + event.duration).0 - onset;
            // A trial whose start was not recorded would give its label to unrelated samples.
            if event.role == EventRole::Bad || (!is_in_gap && (-0.5 / self.rate..=seconds).contains(&onset)) {
                recording.events.push(Event { onset, duration: duration.max(0.0), ..event });
            } else if event.role == EventRole::Label {
                dropped_count += 1;
            }
        }
        if dropped_count > 0 {
            let count = format_count(dropped_count, "event");
            recording.diagnostics.add_flag(format!("Left out {count} outside the recorded samples."));
        }
        let resumed = self.spans.iter().filter(|span| span.follows_gap);
        recording.events.extend(resumed.map(|span| Event::boundary(span.first_sample as f64 / self.rate)));
    }
}
