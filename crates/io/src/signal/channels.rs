//! Selects the EEG channels among a recording's signals.

use std::{collections::HashSet, ops::Range};

use evofa_core::{
    Result,
    diagnostic::Diagnostics,
    limits,
    question::Question,
    session::{ReadOptions, Recording, Signal, SignalKind, Unit, montage},
    statistics::compute_median,
    text::format_list,
};
use itertools::Itertools;

use super::preprocessing::{ChannelRoles, SpatialFilter, check_preprocessing_flags, standardise_name};

/// Substrings of the names of non-EEG signals.
const NON_EEG_NAMES: &str = "EOG ECG EKG EMG GSR EDA PPG BVP RESP PLET TEMP ERG SPO2 STATUS TRIG STI MARK EVENT AUX \
    ACC GYR MOT COUNTER INTERPOL BATTERY TIME CQ QUALITY PHOTIC";
const REFERENCES: [&str; 4] = ["A1", "A2", "M1", "M2"];
/// A median sample-to-sample change below this is too small for microvolts, so the unit must be volts.
const VOLTS_THRESHOLD: f64 = 1e-3;

/// The EEG channels of a recording, all at one sample rate.
#[derive(Clone)]
pub struct EegChannels {
    /// One signal per channel, or one per channel and band.
    pub signals: Vec<Signal>,
    /// The selected channel names, in their standard spelling.
    pub names: Vec<String>,
    /// Signals that are not EEG, are duplicates, or have another sample rate.
    pub excluded_names: Vec<String>,
    /// Marked bad by the file or its sidecar, found dead by screening, or zero as the sole reference.
    pub bad_names: Vec<String>,
    /// The names of all signals, including unselected ones.
    pub recorded_names: Vec<String>,
    pub spatial_filter: SpatialFilter,
    /// The first samples of the windows in which screening found a flat channel.
    pub dead_window_starts: HashSet<usize>,
    pub rate: f64,
    pub diagnostics: Diagnostics,
}

impl EegChannels {
    /// Selects the EEG channels of `recording`, and converts them to microvolts if they appear to be in volts.
    pub fn select(recording: &Recording, options: &ReadOptions) -> Result<Self> {
        check_preprocessing_flags(options)?;
        if !recording.bands.is_empty() {
            options.reject_signal_options()?;
        }
        let stride = recording.bands.len().max(1);
        let channels = recording.signals.iter().step_by(stride).collect_vec();
        let user_names = options.get_channel_names(channels.len())?;
        let mut names = user_names.unwrap_or_else(|| channels.iter().map(|signal| signal.name.clone()).collect());
        let mut diagnostics = Diagnostics::default();
        // On a BioSemi cap, C3 is the third electrode of the third bundle, not the 10-20 position.
        if ["A3", "A32"].iter().all(|name| names.contains(&(*name).into())) {
            let is_bundled = |name: &&mut String| name.get(1..).is_some_and(|number| number.parse::<u8>().is_ok());
            names.iter_mut().filter(is_bundled).for_each(|name| *name = format!("cap {name}"));
            diagnostics.add_note("The electrodes go by BioSemi's bundles, so their places are not known.");
        }

        let is_on_scalp = |index: usize| montage::is_on_scalp(&names[index]);
        let is_eeg = |&index: &usize| match channels[index].kind {
            Some(SignalKind::Other) => false,
            // Exporters type every channel as EEG by default, so that does not outweigh a name such as EOG.
            _ => is_on_scalp(index) || could_be_eeg(&names[index], channels[index]),
        };
        let mut selected = (0..channels.len()).filter(is_eeg).collect_vec();
        if 2 * selected.iter().filter(|&&index| is_on_scalp(index)).count() >= selected.len() {
            selected.retain(|&index| is_on_scalp(index));
        }
        let rates = selected.iter().counts_by(|&index| channels[index].sample_rate.to_bits());
        let Some((_, rate)) = rates.into_iter().map(|(rate, count)| (count, rate)).max() else {
            let text = format!("none of {} is the name of an EEG channel", format_list(&names));
            return Err(Question::new("channels", text).into());
        };
        selected.retain(|&index| channels[index].sample_rate.to_bits() == rate);
        selected = selected.into_iter().unique_by(|&index| montage::canonicalize_name(&names[index])).collect();
        let excluded = (0..channels.len()).filter(|index| !selected.contains(index));
        let excluded_names = excluded.map(|index| names[index].clone()).collect_vec();
        if !excluded_names.is_empty() {
            let names = format_list(&excluded_names);
            diagnostics.add_note(format!("Set aside as not EEG, repeated or at another rate: {names}."));
        }
        let fingerprint = recording.compute_fingerprint();
        let sessions = options.screening.sessions.iter();
        let faults = sessions.filter(|faults| faults.fingerprints.contains(&fingerprint)).collect_vec();
        let roles = ChannelRoles::assign(&selected, &names, &channels, &faults, options, &mut diagnostics)?;
        let selected = &roles.features;
        limits::CHANNELS.check(selected.len())?;

        let mut signals =
            selected.iter().flat_map(|index| &recording.signals[index * stride..][..stride]).cloned().collect_vec();
        let (rate, is_unstated) = (f64::from_bits(rate), signals.iter().all(|signal| signal.unit == Unit::Unspecified));
        let is_in_volts = recording.bands.is_empty() && is_unstated && has_volt_amplitudes(&signals);
        if is_in_volts {
            signals = signals.into_iter().map(|signal| signal.with_unit("V")).collect();
            diagnostics.add_note("The file states no unit, and the values are so small that they are taken as volts.");
        } else if recording.bands.is_empty() {
            let assumption = if is_unstated { ", and are taken to be in microvolts" } else { "" };
            diagnostics.add_note(format!("The signals are at {rate} Hz{assumption}."));
        }
        let get_signal = |index: usize| match channels[index].clone() {
            signal if is_in_volts && signal.unit == Unit::Unspecified => signal.with_unit("V"),
            signal => signal,
        };
        let list_names = |indices: &[usize]| indices.iter().map(|&index| standardise_name(&names[index])).collect();
        let dead_windows =
            faults.iter().flat_map(|faults| &faults.dead_windows).filter(|window| window.0 == fingerprint);
        Ok(Self {
            signals,
            names: list_names(selected),
            excluded_names,
            bad_names: list_names(&roles.removed),
            spatial_filter: SpatialFilter::new(&roles, &names, get_signal)?,
            dead_window_starts: dead_windows.map(|(_, seconds)| (seconds * rate).round() as usize).collect(),
            recorded_names: names,
            rate,
            diagnostics,
        })
    }

    /// Converts a time range to sample indices, clamped to the signal length.
    pub fn to_sample_range(&self, seconds: &Range<f64>) -> Range<usize> {
        let count = self.signals.iter().map(Signal::sample_count).min().unwrap_or(0);
        let to_index = |second: f64| ((second * self.rate).round() as usize).min(count);
        to_index(seconds.start)..to_index(seconds.end)
    }
}

fn could_be_eeg(name: &str, signal: &Signal) -> bool {
    let upper = name.to_uppercase();
    let stem = upper.trim_start_matches("EEG").trim_start_matches([' ', '.', '_']);
    let is_external = stem.strip_prefix("EXG").is_some_and(|number| number.parse::<u8>().is_ok());
    signal.unit != Unit::Other
        && !is_external
        && !REFERENCES.contains(&stem.split('-').next().unwrap_or(stem))
        && !NON_EEG_NAMES.split(' ').any(|part| upper.contains(part))
}

fn has_volt_amplitudes(signals: &[Signal]) -> bool {
    compute_median_change(signals).is_some_and(|change| change < VOLTS_THRESHOLD)
}

/// Returns the median non-zero change between consecutive samples at the start of `signals`.
pub fn compute_median_change(signals: &[Signal]) -> Option<f64> {
    let prefixes = signals.iter().map(|signal| signal.read_prefix(500));
    let changes = prefixes.flat_map(|samples| samples.into_iter().tuple_windows().map(|(a, b)| (a - b).abs()));
    compute_median(changes.filter(|&change| change > 0.0).collect())
}
