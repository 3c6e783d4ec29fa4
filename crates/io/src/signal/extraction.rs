//! Cuts a recording into windows and computes their features.

use evofa_core::{
    Error, Result,
    diagnostic::Severity,
    limits,
    question::{Choice, Question},
    session::{Band, ReadOptions, Recording, Scale, UnvalidatedFeatures, WindowPosition},
    sorting::CompactSort,
    text::format_count,
};
use itertools::{Itertools, chain};

use super::{
    EegChannels,
    entropy::{EntropyEstimator, compute_mean},
    preprocessing::{Block, Preprocessor, list_preprocessing_choices},
    spectra::SpectraBuilder,
    trials::TrialSegment,
    windows::{Window, locate_windows},
};

/// The number of samples per channel decoded at a time, small enough that all channels stay in cache.
const BLOCK_SAMPLES: usize = 8192;

/// The reasons for which a window may be rejected.
#[derive(Clone, Default)]
struct WindowFaults {
    has_missing_samples: bool,
    exceeds_threshold: bool,
    flat_channel_count: usize,
}

/// Extracts the features of every complete window in `segments` from `eeg`. The result may have no windows.
pub fn extract_features(
    recording: &Recording,
    eeg: &EegChannels,
    segments: &[TrialSegment],
    options: &ReadOptions,
) -> Result<UnvalidatedFeatures> {
    let (seconds, is_raw) = (recording.get_window_seconds(options), recording.bands.is_empty());
    let step = options.step_seconds.unwrap_or(seconds);
    let length = (seconds * eeg.rate).round() as usize;
    let bands = if options.bands.is_empty() { Band::list_standard() } else { options.bands.clone() };
    let mut features = UnvalidatedFeatures {
        layout: recording.layout.clone(),
        channels: eeg.names.clone(),
        bands: if is_raw { bands.iter().map(|band| band.name.clone()).collect() } else { recording.bands.clone() },
        scale: Some(if is_raw { options.scale.unwrap_or(Scale::Textbook) } else { Scale::Other }),
        window_seconds: Some(if is_raw { seconds } else { (10.0 * seconds).round().max(1.0) / 10.0 }),
        band_definitions: if is_raw { bands.clone() } else { Vec::new() },
        bad_channels: eeg.bad_names.clone(),
        recorded_channels: eeg.recorded_names.clone(),
        trial_order: recording.trial_order,
        provenance: recording.provenance.clone(),
        choices: recording.choices.clone(),
        diagnostics: recording.diagnostics.clone(),
        classes: recording.classes.clone(),
        subject: recording.subject.clone(),
        session_id: recording.session_id.clone(),
        is_computed: true,
        sample_rates: vec![eeg.rate],
        ..UnvalidatedFeatures::default()
    };
    features.diagnostics.extend(eeg.diagnostics.0.iter().cloned());
    limits::BANDS.check(features.bands.len())?;
    let windows = locate_windows(segments, eeg, length, if step == seconds { length as f64 } else { step * eeg.rate })?;
    limits::VALUES.check(windows.len() as u64 * features.feature_count() as u64)?;
    features.values = vec![0.0; windows.len() * features.feature_count()];

    let faults = if !is_raw {
        copy_band_powers(eeg, &windows, &mut features)
    } else if windows.is_empty() {
        Vec::new()
    } else {
        // The bands must exist at the recorded rate too, since upsampling adds no frequencies.
        let mut estimator = EntropyEstimator::new(length, eeg.rate, &bands, options, &mut features.diagnostics)?;
        let preprocessor = Preprocessor::new(eeg, length, &bands, options, &mut features.diagnostics)?;
        let Preprocessor { output_length, output_rate, .. } = preprocessor;
        if output_length != length {
            estimator = EntropyEstimator::new(output_length, output_rate, &bands, options, &mut features.diagnostics)?;
        }
        let threshold = options.reject.filter(|_| !options.screening.is_running);
        let starts = windows.iter().map(|window| window.start as f64 / eeg.rate).collect();
        let spectra = SpectraBuilder::new(starts, eeg.names.len(), [length, output_length], seconds, &bands, options)?;
        compute_entropies(estimator, spectra, preprocessor, &windows, length, threshold, &mut features)
    };
    let (fingerprint, mut labels, mut trials, mut starts) = (recording.compute_fingerprint(), vec![], vec![], vec![]);
    for (index, window) in windows.iter().enumerate() {
        let (segment, start) = (&segments[window.segment_index], window.start as f64 / eeg.rate);
        labels.push(segment.label.clone());
        trials.push(segment.trial.to_string());
        starts.push(start + segment.time_offset);
        features.positions.push(WindowPosition { index, in_recording: Some((fingerprint, start)) });
    }
    (features.labels, features.trials, features.start_times) = (Some(labels), Some(trials), Some(starts));
    reject_windows(&faults, &mut features);
    if let Some(count) = options.smooth_features.filter(|&count| count > 1) {
        smooth_features(&mut features, (count - 1) as f64 * step, step);
        let text = format!("Each window is averaged with the {} before it in its trial.", count - 1);
        features.diagnostics.add_note(text);
    }
    if is_raw {
        let empty_choices =
            ["step-seconds", "representation", "reject", "smooth-features"].map(|flag| Choice::new(flag, ""));
        features.choices.extend(chain([Choice::new("bands", bands.iter().join(","))], empty_choices));
        features.choices.extend(list_preprocessing_choices(options));
    }
    Ok(features)
}

/// Returns an error that states the reason if `features` has no windows.
pub fn check_not_empty(features: &UnvalidatedFeatures) -> Result<()> {
    if features.window_count() > 0 {
        return Ok(());
    }
    let flags = features.diagnostics.format_messages(&[Severity::Flag]);
    Err(if flags.is_empty() {
        let seconds = features.window_seconds.unwrap_or(1.0);
        Question::new("window-seconds", format!("no trial lasts a whole window of {seconds} s")).into()
    } else {
        Error::NoFeatures(format!("no window is left. {}", flags.join(" ").trim_end_matches('.')))
    })
}

/// Fills `features.values`, `[window_count, channel_count, band_count]`, and returns each window's faults. `length`
/// is a window's sample count before resampling.
fn compute_entropies(
    mut estimator: EntropyEstimator,
    mut spectra: Option<SpectraBuilder>,
    mut preprocessor: Preprocessor,
    windows: &[Window],
    length: usize,
    threshold: Option<f64>,
    features: &mut UnvalidatedFeatures,
) -> Vec<WindowFaults> {
    let (band_count, channel_count) = (features.bands.len(), features.channels.len());
    let mut faults = vec![WindowFaults::default(); windows.len()];
    let (mut samples, mut block_start, has_filter) = (Vec::new(), 0, preprocessor.has_filter());
    let is_same_block =
        |a: &Window, b: &Window| b.continues_filters && a.start / BLOCK_SAMPLES == b.start / BLOCK_SAMPLES;
    for block in windows.chunk_by(is_same_block) {
        let next = windows.get(block_start + block.len()).filter(|next| has_filter && next.continues_filters);
        // The block includes the next window, so that a filter that restarts near its end has a whole window of input.
        let (first, last) = (block[0].start, next.unwrap_or(&block[block.len() - 1]).start);
        preprocessor.start_block(Block { samples: first..last + length, next_start: next.map(|next| next.start) });
        for channel in 0..channel_count {
            preprocessor.read_channel(channel, &mut samples);
            for (window, faults) in block.iter().zip(&mut faults[block_start..]) {
                faults.flat_channel_count += usize::from(is_flat(&samples[window.start - first..][..length]));
            }
            preprocessor.filter_channel(channel, &mut samples);
            for (index, window) in (block_start..).zip(block) {
                let samples = preprocessor.resample_window(&samples[window.start - first..][..length]);
                let (offset, mean) = ((index * channel_count + channel) * band_count, compute_mean(samples));
                spectra.iter_mut().for_each(|spectra| spectra.add_samples(index, channel, samples, mean));
                faults[index].has_missing_samples |=
                    !estimator.compute_entropy(samples, mean, &mut features.values[offset..offset + band_count]);
                let peak_to_peak = || samples.iter().minmax().into_option().map_or(0.0, |(min, max)| max - min);
                faults[index].exceeds_threshold |= threshold.is_some_and(|threshold| peak_to_peak() > threshold);
            }
        }
        block_start += block.len();
    }
    features.spectra = spectra.map(SpectraBuilder::into_spectra);
    faults
}

/// Returns whether the signal is constant for more than half of the window.
fn is_flat(samples: &[f64]) -> bool {
    let (before, after) = samples.split_at(samples.len() / 2);
    let is_constant = |sample: &&f64| **sample == after[0];
    2 * (before.iter().rev().take_while(is_constant).count() + after.iter().take_while(is_constant).count())
        > samples.len()
}

fn copy_band_powers(eeg: &EegChannels, windows: &[Window], features: &mut UnvalidatedFeatures) -> Vec<WindowFaults> {
    let width = features.feature_count();
    let copy = |(window, row): (&Window, &mut [f32])| {
        for (signal, value) in eeg.signals.iter().zip(&mut *row) {
            let mut sample = [0.0];
            signal.read(window.start, &mut sample);
            *value = sample[0] as f32;
        }
        WindowFaults { has_missing_samples: row.iter().any(|value| !value.is_finite()), ..WindowFaults::default() }
    };
    windows.iter().zip(features.values.chunks_mut(width)).map(copy).collect()
}

fn reject_windows(faults: &[WindowFaults], features: &mut UnvalidatedFeatures) {
    let find_reason = |faults: &WindowFaults| match faults {
        WindowFaults { has_missing_samples: true, .. } => Some("with missing samples"),
        _ if faults.flat_channel_count == features.channels.len() => Some("in which every channel is flat"),
        WindowFaults { exceeds_threshold: true, .. } => Some("past the rejection threshold"),
        _ => None,
    };
    let reasons = faults.iter().map(find_reason).collect_vec();
    for (reason, count) in reasons.iter().flatten().counts().into_iter().sorted_compact() {
        let total = format_count(faults.len(), "window");
        features.diagnostics.add_flag(format!("Left out {count} of {total} {reason}."));
    }
    features.retain(&reasons.iter().map(Option::is_none).collect_vec());
}

/// Replaces each window with the mean of it and the windows of its trial that start up to `history` seconds earlier.
fn smooth_features(features: &mut UnvalidatedFeatures, history: f64, step: f64) {
    let width = features.feature_count();
    let (Some(starts), Some(trials)) = (&features.start_times, &features.trials) else { return };
    // Iterate in reverse, so that earlier windows are still unsmoothed.
    for window in (0..starts.len()).rev() {
        let is_near =
            |&other: &usize| trials[other] == trials[window] && starts[window] - starts[other] < history + step / 2.0;
        let count = (0..=window).rev().take_while(is_near).count();
        for index in window * width..(window + 1) * width {
            features.values[index] =
                (0..count).map(|lag| features.values[index - lag * width]).sum::<f32>() / count as f32;
        }
    }
    features.history_seconds = history;
}
