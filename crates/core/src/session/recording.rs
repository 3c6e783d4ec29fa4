//! Raw recordings: signals and events.

use std::hash::{DefaultHasher, Hasher};

use super::{Origin, Provenance, ReadOptions, TrialOrder, paths::matches_keyword};
use crate::{Error, diagnostic::Diagnostics, numeric_buffer::NumericBuffer, question::Choice};

/// Words that follow "bad" in the annotations of MNE, BrainVision, EYE-EEG and their users.
const ARTIFACT_WORDS: &str = "acq amplitude annotation annotations artefact artifact artifacts blink blinks boundary break \
    channel channels data ecg emg eog epoch epochs et flat interval manual motion movement muscle nan noise peak \
    saccade segment segments signal span trial";

/// The raw signals and events of one recording.
#[derive(Clone, Debug, Default)]
pub struct Recording {
    /// A description of the file format.
    pub layout: String,
    /// All signals in the file, including non-EEG ones.
    pub signals: Vec<Signal>,
    pub events: Vec<Event>,
    /// For an epoched recording, whose signals concatenate its epochs: each epoch's original start time in seconds.
    pub epoch_starts: Vec<f64>,
    /// If not empty, the signals are already the powers of these bands, in channel-major order.
    pub bands: Vec<String>,
    /// The classes in order, if the format defines them and the events only mark trials.
    pub classes: Vec<String>,
    /// The subject and session ID, where the file's content specifies them.
    pub subject: Option<String>,
    pub session_id: Option<String>,
    /// The error to report if the events give no classes.
    pub label_error: Option<Error>,
    /// The start time in seconds since an arbitrary epoch, if the file specifies it.
    pub start_time: Option<f64>,
    pub trial_order: TrialOrder,
    pub provenance: Provenance,
    pub diagnostics: Diagnostics,
    pub choices: Vec<Choice>,
}

/// One channel, as a view into a buffer that is decoded on demand.
#[derive(Clone, Debug)]
pub struct Signal {
    pub name: String,
    /// In Hz.
    pub sample_rate: f64,
    pub buffer: NumericBuffer,
    pub locations: SampleLocations,
    /// A stored value times `gain`, plus `offset`, is in microvolts.
    pub gain: f64,
    pub offset: f64,
    pub unit: Unit,
    /// Set if the file or its sidecar specifies it.
    pub kind: Option<SignalKind>,
}

/// The channel type of a signal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SignalKind {
    Eeg,
    /// EEG that is marked as unusable.
    Bad,
    Other,
}

impl SignalKind {
    /// Parses a channel type such as `EEG` or `VEOG`. Returns `None` if `name` specifies no type.
    pub fn parse_type(name: &str) -> Option<Self> {
        match name.trim().to_uppercase().as_str() {
            "" | "N/A" | "UNKNOWN" => None,
            name if name.starts_with("EEG") => Some(Self::Eeg),
            _ => Some(Self::Other),
        }
    }
}

/// The physical unit of a signal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unit {
    Volts,
    Unspecified,
    /// Such as degrees or siemens.
    Other,
}

/// The indices of a signal's samples in a buffer: `run_count` runs of `run_length` samples, `run_stride` apart.
#[derive(Clone, Copy, Debug)]
pub struct SampleLocations {
    pub start: usize,
    pub stride: usize,
    pub run_length: usize,
    pub run_count: usize,
    pub run_stride: usize,
}

/// An annotation or marker in a recording.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    /// In seconds from the first sample, excluding gaps.
    pub onset: f64,
    pub duration: f64,
    pub label: String,
    pub role: EventRole,
}

/// The effect of an event on the segmentation into trials.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EventRole {
    /// May name a class.
    Label,
    /// Ends a trial.
    End,
    /// A discontinuity: the samples before and after it were not recorded contiguously.
    Boundary,
    /// A segment that is marked as unusable.
    Bad,
    /// The pre-stimulus segment of an epoch.
    Baseline,
    /// A comment, a response or a device message.
    Other,
}

impl SampleLocations {
    /// Creates a single run of `run_length` samples, `stride` apart.
    pub fn strided(start: usize, stride: usize, run_length: usize) -> Self {
        Self { start, stride, run_length, run_count: 1, run_stride: 0 }
    }

    /// Repeats the run `run_count` times, `run_stride` apart.
    pub fn repeat(self, run_count: usize, run_stride: usize) -> Self {
        Self { run_count, run_stride, ..self }
    }
}

impl Signal {
    /// Creates a signal with unit gain and no unit or channel type.
    pub fn new(name: &str, sample_rate: f64, buffer: &NumericBuffer, locations: SampleLocations) -> Self {
        let (name, buffer) = (name.into(), buffer.clone());
        Self { name, sample_rate, buffer, locations, gain: 1.0, offset: 0.0, unit: Unit::Unspecified, kind: None }
    }

    /// Sets the unit, and scales the gain and offset from it to microvolts.
    pub fn with_unit(self, unit: &str) -> Self {
        let (factor, unit) = match unit.trim().to_lowercase().as_str() {
            "" => (1.0, Unit::Unspecified),
            "v" | "volt" | "volts" => (1e6, Unit::Volts),
            "mv" | "millivolt" | "millivolts" => (1e3, Unit::Volts),
            "nv" => (1e-3, Unit::Volts),
            // The micro sign comes in several encodings.
            other if other.ends_with('v') || other.starts_with("microv") => (1.0, Unit::Volts),
            _ => (1.0, Unit::Other),
        };
        Self { gain: self.gain * factor, offset: self.offset * factor, unit, ..self }
    }

    /// Returns the number of samples.
    pub fn sample_count(&self) -> usize {
        self.locations.run_length * self.locations.run_count
    }

    /// Fills `output` with the samples from index `first_sample`, in microvolts. All must be in bounds.
    pub fn read(&self, first_sample: usize, output: &mut [f64]) {
        let (SampleLocations { start, stride, run_length, run_stride, .. }, mut filled) = (self.locations, 0);
        while filled < output.len() {
            let (run, offset) = ((first_sample + filled) / run_length, (first_sample + filled) % run_length);
            let end = output.len().min(filled + run_length - offset);
            self.buffer.decode_into(start + run * run_stride + offset * stride, stride, &mut output[filled..end]);
            filled = end;
        }
        output.iter_mut().for_each(|sample| *sample = *sample * self.gain + self.offset);
    }

    /// Returns the first `max_count` samples, or all if there are fewer.
    pub fn read_prefix(&self, max_count: usize) -> Vec<f64> {
        let mut samples = vec![0.0; max_count.min(self.sample_count())];
        self.read(0, &mut samples);
        samples
    }
}

impl Event {
    /// Creates an event, inferring its role from the labels that recording software, EEGLAB and MNE use.
    pub fn new(onset: f64, duration: f64, label: &str) -> Self {
        let lower = label.trim().to_lowercase();
        let words: Vec<&str> = lower.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let role = match words[..] {
            ["boundary" | "edge"] | ["new", "segment", ..] | ["edge" | "bad", "boundary"] => EventRole::Boundary,
            ["bad", ..] => EventRole::Bad,
            _ if label.starts_with("BAD") => EventRole::Bad,
            [] | ["recording", "starts" | "start" | "started"] => EventRole::Other,
            [.., "end" | "ends" | "stop" | "offset"] | ["end" | "stop", ..] => EventRole::End,
            _ => EventRole::Label,
        };
        Self { onset, duration, label: label.trim().into(), role }
    }

    /// Returns whether this is certainly a bad interval, like "BAD_x" or "bad blink". "bad mood" may be a class.
    pub fn is_artifact_marker(&self) -> bool {
        let is_marker = |text: &str| {
            let Some(rest) = text.get(3..).filter(|_| text[..3].eq_ignore_ascii_case("bad")) else { return false };
            let is_mne_style = text.starts_with("BAD") && !rest.starts_with(char::is_alphabetic);
            is_mne_style || !rest.contains(char::is_alphabetic) || matches_keyword(ARTIFACT_WORDS, rest)
        };
        // A BrainVision label is a type and a description.
        self.role == EventRole::Bad && (self.label.is_empty() || self.label.split('/').any(is_marker))
    }

    /// Creates a boundary that the file implies but does not list.
    pub fn boundary(onset: f64) -> Self {
        Self { onset, duration: 0.0, label: String::new(), role: EventRole::Boundary }
    }

    /// Creates an event for the pre-stimulus segment of an epoch.
    pub fn baseline(onset: f64, duration: f64) -> Self {
        Self { onset, duration, label: String::new(), role: EventRole::Baseline }
    }

    /// Creates a class event, without inferring a role from `label`.
    pub fn from_class(onset: f64, duration: f64, label: &str) -> Self {
        Self { onset, duration, label: label.into(), role: EventRole::Label }
    }
}

impl Recording {
    /// Returns the signal with the highest sample rate, which defines the recording's timing.
    pub fn find_fastest_signal(&self) -> Option<&Signal> {
        self.signals.iter().min_by(|a, b| b.sample_rate.total_cmp(&a.sample_rate))
    }

    /// Returns the window length in seconds. For precomputed band powers it is the sample period.
    pub fn get_window_seconds(&self, options: &ReadOptions) -> f64 {
        match self.find_fastest_signal() {
            Some(signal) if !self.bands.is_empty() => 1.0 / signal.sample_rate,
            _ => options.window_seconds.unwrap_or(1.0),
        }
    }

    /// Sets the events to one trial of `seconds` for each epoch, with the class in `labels`.
    pub fn label_epochs(&mut self, seconds: f64, labels: impl IntoIterator<Item = String>) {
        let epochs = self.epoch_starts.iter().zip(labels);
        self.events = epochs.map(|(&onset, label)| Event::from_class(onset, seconds, &label)).collect();
    }

    /// Sets the sample rate to `rate` and rescales the event times, if the current rate was estimated.
    pub fn replace_estimated_rate(&mut self, rate: f64) {
        let estimate = self.find_fastest_signal().filter(|_| self.provenance.sample_rate == Some(Origin::Inferred));
        let Some(factor) = estimate.map(|signal| signal.sample_rate / rate) else { return };
        self.signals.iter_mut().for_each(|signal| signal.sample_rate = rate);
        for event in &mut self.events {
            (event.onset, event.duration) = (factor * event.onset, factor * event.duration);
        }
        let choices = self.choices.iter_mut().filter(|choice| choice.flag == "sample-rate");
        choices.for_each(|choice| choice.value = rate.to_string());
    }

    /// Hashes each signal's length and first samples, to detect a recording that is read twice.
    pub fn compute_fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        for signal in &self.signals {
            hasher.write_usize(signal.sample_count());
            signal.read_prefix(64).iter().for_each(|sample| hasher.write_u64(sample.to_bits()));
        }
        hasher.finish()
    }

    /// Returns the duration in seconds.
    pub fn duration(&self) -> f64 {
        self.find_fastest_signal().map_or(0.0, |signal| signal.sample_count() as f64 / signal.sample_rate)
    }
}
