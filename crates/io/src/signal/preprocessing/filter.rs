//! Applies the causal notch and band-pass filters to one channel, a block at a time.

use std::f64::consts::PI;

use biquad::{Biquad, Coefficients, DirectForm2Transposed};
use evofa_core::{
    Result,
    diagnostic::Diagnostics,
    session::{Band, ReadOptions},
    text::{format_list, normalize_name},
};
use itertools::{Itertools, chain};

use super::{
    design::{design_butterworth, design_notch},
    flags::PassBand,
};
use crate::signal::entropy::compute_hann_taper;

/// A harmonic of the mains frequency is removed up to this far above the highest band.
const HARMONIC_MARGIN_HERTZ: f64 = 10.0;
/// The number of sections that one loop applies. Their recursions then overlap in the processor's pipeline.
const FUSED_SECTION_COUNT: usize = 4;

/// A cascade of second-order sections that is initialised from the first window of its input.
pub struct CausalFilter {
    /// Each notch with its frequency in radians per sample.
    notches: Vec<(Coefficients<f64>, f64)>,
    band_pass: Vec<Coefficients<f64>>,
    /// One window's Hann taper, scaled to a sum of 1.
    weights: Vec<f64>,
}

/// The state of a [`CausalFilter`] for one channel.
#[derive(Clone)]
pub struct FilterState {
    /// Subtracted from the input, since a step of 60,000 µV would make the filter ring.
    offset: f64,
    sections: Vec<DirectForm2Transposed<f64>>,
}

impl CausalFilter {
    /// Designs the filter for `--notch` and `--band-pass` at `rate` Hz. Returns `None` if it has no section.
    pub fn design(
        window_length: usize,
        rate: f64,
        bands: &[Band],
        options: &ReadOptions,
        diagnostics: &mut Diagnostics,
    ) -> Result<Option<Self>> {
        let harmonics = options.notch.map_or(Vec::new(), |mains| list_harmonics(mains, rate, bands, diagnostics));
        let to_notch = |&hertz: &f64| Some((design_notch(hertz, rate)?, 2.0 * PI * hertz / rate));
        let (notches, mut band_pass) = (harmonics.iter().filter_map(to_notch).collect_vec(), Vec::new());
        if let Some(text) = options.band_pass.as_deref().filter(|_| !options.screening.is_running) {
            let pass_band = PassBand::parse(text)?;
            band_pass = design_butterworth(pass_band, rate)?;
            describe_pass_band(pass_band, bands, options, diagnostics);
        }
        Ok((notches.len() + band_pass.len() > 0).then(|| {
            let weights = compute_hann_taper(window_length).iter().map(|w| 2.0 * w / window_length as f64).collect();
            Self { notches, band_pass, weights }
        }))
    }

    /// Filters `samples` in place, continuing from `state`, and sets `state` to the one before `resume_index`.
    ///
    /// A missing sample stays missing and restarts the filter, as does a `state` of `None`.
    pub fn filter_block(&self, samples: &mut [f64], state: &mut Option<FilterState>, resume_index: Option<usize>) {
        let (mut current, mut start) = (state.take(), 0);
        while start < samples.len() {
            if resume_index == Some(start) {
                state.clone_from(&current);
            }
            let limit = resume_index.filter(|&index| index > start).unwrap_or(samples.len());
            let finite_count = count_finite_prefix(&samples[start..limit]);
            if finite_count == 0 {
                current = None;
            } else {
                let current = current.get_or_insert_with(|| self.initialise_state(&samples[start..]));
                current.filter_samples(&mut samples[start..start + finite_count]);
            }
            start += finite_count.max(1);
        }
    }

    /// Returns the steady state for the offset and mains sinusoids of the first window of `samples`. Earlier samples
    /// could settle the filter too, but they may belong to a held-out trial.
    fn initialise_state(&self, samples: &[f64]) -> FilterState {
        let window = &samples[..count_finite_prefix(&samples[..self.weights.len().min(samples.len())])];
        let offset = window.iter().sum::<f64>() / window.len() as f64;
        let initialise_notch = |&(coefficients, frequency): &(Coefficients<f64>, f64)| {
            // The fitted sinusoid is `cosine`·cos(frequency·n) + `sine`·sin(frequency·n).
            let (mut cosine, mut sine) = (0.0, 0.0);
            let (step_sin, step_cos) = frequency.sin_cos();
            let (mut sin, mut cos) = (0.0, 1.0);
            for (sample, weight) in window.iter().zip(&self.weights) {
                let value = 2.0 * weight * (sample - offset);
                (cosine, sine) = (cosine + value * cos, sine + value * sin);
                (sin, cos) = (sin * step_cos + cos * step_sin, cos * step_cos - sin * step_sin);
            }
            // In this state, the output for that sinusoid is zero from the first sample.
            let mut section = DirectForm2Transposed::new(coefficients);
            section.s1 = -coefficients.b0 * cosine;
            section.s2 = coefficients.b2 * (cosine * step_cos - sine * step_sin);
            section
        };
        let band_pass = self.band_pass.iter().copied().map(DirectForm2Transposed::new);
        FilterState { offset, sections: chain(self.notches.iter().map(initialise_notch), band_pass).collect() }
    }
}

impl FilterState {
    fn filter_samples(&mut self, samples: &mut [f64]) {
        samples.iter_mut().for_each(|sample| *sample -= self.offset);
        let (groups, rest) = self.sections.as_chunks_mut::<FUSED_SECTION_COUNT>();
        groups.iter_mut().for_each(|sections| run_sections(sections, samples));
        rest.iter_mut().for_each(|section| run_sections(std::array::from_mut(section), samples));
    }
}

// A browser optimises a function between calls, so the hot loop must not be inlined into one that is called once.
#[inline(never)]
fn run_sections<const COUNT: usize>(sections: &mut [DirectForm2Transposed<f64>; COUNT], samples: &mut [f64]) {
    for sample in samples {
        *sample = sections.iter_mut().fold(*sample, |input, section| section.run(input));
    }
}

fn count_finite_prefix(samples: &[f64]) -> usize {
    samples.iter().position(|sample| !sample.is_finite()).unwrap_or(samples.len())
}

/// Returns `mains` and its harmonics near `bands`, below the Nyquist frequency.
fn list_harmonics(mains: f64, rate: f64, bands: &[Band], diagnostics: &mut Diagnostics) -> Vec<f64> {
    let max_hertz = bands.iter().map(|band| band.edges[1] + HARMONIC_MARGIN_HERTZ).fold(mains, f64::max);
    let harmonics = (1..).map(|multiple| mains * f64::from(multiple));
    let harmonics = harmonics.take_while(|&hertz| hertz < rate / 2.0 && hertz <= max_hertz).collect_vec();
    diagnostics.add_note(match harmonics[..] {
        [] => format!("A signal at {rate} Hz cannot hold {mains} Hz, so there is no notch."),
        _ => format!("A causal notch filter took out {} Hz.", harmonics.iter().format(", ")),
    });
    harmonics
}

/// Notes the filter, and flags the bands in its stop band: attenuation only shifts their entropy by a constant.
fn describe_pass_band(pass_band: PassBand, bands: &[Band], options: &ReadOptions, diagnostics: &mut Diagnostics) {
    let range = match pass_band {
        PassBand::Above(low) => format!("above {low}"),
        PassBand::Below(high) => format!("below {high}"),
        PassBand::Between(low, high) => format!("from {low} to {high}"),
    };
    diagnostics.add_note(format!("A causal Butterworth filter passed the frequencies {range} Hz."));
    let [low, high] = pass_band.get_edges();
    let is_dropped =
        |band: &Band| options.drop_bands.iter().any(|name| normalize_name(name.trim()) == normalize_name(&band.name));
    let stopped = bands.iter().filter(|band| (band.edges[1] <= low || band.edges[0] >= high) && !is_dropped(band));
    let names = format_list(stopped.map(|band| &band.name));
    if !names.is_empty() {
        diagnostics.add_flag(format!(
            "Outside the pass band, but still among the features: {names}. An attenuated band can still reveal the \
             class; exclude it with --drop-bands."
        ));
    }
}
