//! Decodes events from a trigger channel, whose value is the state of parallel digital lines.

use evofa_core::{
    Result, limits,
    numeric_buffer::ElementType,
    question::{Choice, Question},
    session::{Event, ReadOptions, Recording, Signal, SignalKind},
};
use itertools::Itertools;

/// The conventional names of a trigger channel, in order of preference.
pub const TRIGGER_NAMES: [&str; 8] =
    ["status", "trigger", "triggers", "sti 014", "stim", "marker", "markervalueint", "event"];
const BLOCK_SAMPLES: usize = 1 << 16;
/// BioSemi's Status has the trigger lines in its low 16 bits. The next bit rises where recording resumes.
const LINE_BITS: i64 = 0xffff;
const RESUME_BIT: i64 = 1 << 16;
/// Lines do not switch at the same instant. A state that lasts no longer than this, or one sample, may be a transition.
const MAX_SKEW_SECONDS: f64 = 1e-3;

/// Consecutive samples with one code.
#[derive(Clone, Copy)]
struct CodeRun {
    start: usize,
    length: usize,
    code: i64,
}

/// Returns the events on the channel that `--label-column` names, or else on the first of `default_names` that exists.
pub fn read_triggers(recording: &mut Recording, options: &ReadOptions, default_names: &[&str]) -> Result<Vec<Event>> {
    let find_index = |name: &str| recording.signals.iter().position(|signal| signal.name.eq_ignore_ascii_case(name));
    let requested =
        options.label_column.as_deref().filter(|&name| !options.ignores_labels() || find_index(name).is_some());
    let Some(index) = requested.map_or_else(|| default_names.iter().copied().find_map(find_index), find_index) else {
        if let Some(name) = requested {
            let question = Question::new("label-column", format!("it has no channel {name}"));
            recording.label_error = Some(question.with_options(recording.signals.iter().map(|s| &s.name)).into());
        }
        return Ok(Vec::new());
    };
    let trigger = &mut recording.signals[index];
    // The channel that holds the labels must not become a feature, whatever its name.
    trigger.kind = Some(SignalKind::Other);
    recording.choices.push(Choice::new("label-column", &trigger.name));
    decode_triggers(trigger)
}

/// Returns one event per trigger code in `signal`, and a discontinuity wherever recording resumed.
fn decode_triggers(signal: &Signal) -> Result<Vec<Event>> {
    // An exporter that rescales Status maps the lowest stored value to a valid code. BioSemi's native range does not.
    let is_rescaled = signal.offset - signal.gain * f64::from(1 << 23) > -1.0;
    let is_status =
        signal.buffer.element_type == ElementType::Int24 && signal.name.eq_ignore_ascii_case("status") && !is_rescaled;
    let signal = if is_status { Signal { gain: 1.0, offset: 0.0, ..signal.clone() } } else { signal.clone() };
    let (mut runs, mut boundaries) = (Vec::<CodeRun>::new(), Vec::new());
    let (mut block, mut previous_value) = (Vec::new(), RESUME_BIT);
    for start in (0..signal.sample_count()).step_by(BLOCK_SAMPLES) {
        block.resize((signal.sample_count() - start).min(BLOCK_SAMPLES), 0.0);
        signal.read(start, &mut block);
        for (sample, value) in (start..).zip(block.iter().map(|value| value.round() as i64)) {
            if is_status && value & !previous_value & RESUME_BIT != 0 {
                boundaries.push(Event::boundary(sample as f64 / signal.sample_rate));
            }
            previous_value = value;
            let code = if is_status || value < -0xff { value & LINE_BITS } else { value };
            match runs.last_mut() {
                Some(run) if run.code == code => run.length += 1,
                _ => runs.push(CodeRun { start: sample, length: 1, code }),
            }
        }
        // Each event is a run of its code and a run of the idle state.
        limits::EVENTS.check(runs.len() / 2 + boundaries.len())?;
    }
    let idle_lines = find_idle_lines(&runs, signal.sample_count(), is_status);
    let idle_code =
        runs.first().map(|run| run.code).filter(|code| code & 0xff == 0xff || (is_status && code & 0xff == 0));
    let max_skew = ((MAX_SKEW_SECONDS * signal.sample_rate) as usize).max(1);
    let is_event = |&index: &usize| {
        let CodeRun { length, code, .. } = runs[index];
        let neighbours = [index.checked_sub(1), Some(index + 1)].into_iter().filter_map(|other| runs.get(other?));
        let held_lines = neighbours.filter(|other| other.length > max_skew).fold(0, |lines, other| lines | other.code);
        let is_transition = length <= max_skew && code & !held_lines == 0;
        code != idle_lines && Some(code) != idle_code && !is_transition
    };
    let to_event = |index: usize| {
        let CodeRun { start, length, code } = runs[index];
        let [onset, duration] = [start, length].map(|samples| samples as f64 / signal.sample_rate);
        Event::from_class(onset, duration, &(code & !idle_lines).to_string())
    };
    Ok((0..runs.len()).filter(is_event).map(to_event).chain(boundaries).collect_vec())
}

/// Returns the mask of unconnected lines, which stay high. Only they are high between events of at least two codes.
fn find_idle_lines(runs: &[CodeRun], sample_count: usize, is_status: bool) -> i64 {
    let always_high = runs.iter().fold(LINE_BITS, |lines, run| lines & run.code);
    let idle_runs = || runs.iter().filter(|run| run.code == always_high);
    let is_mostly_idle = 4 * idle_runs().map(|run| run.length).sum::<usize>() > 3 * sample_count;
    // A low code between all others may be a class, such as rest.
    let separates_events = always_high > 3 && 2 * idle_runs().count() + 1 >= runs.len();
    let has_classes = runs.iter().map(|run| run.code).unique().count() > 2;
    match has_classes && (is_mostly_idle || separates_events) {
        true => always_high,
        false if is_status => always_high & 0xff00,
        false => 0,
    }
}
