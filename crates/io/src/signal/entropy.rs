//! Computes a window's differential entropy in each band from its Hann periodogram.

use std::{
    f64::consts::{E, PI},
    ops::Range,
    sync::Arc,
};

use evofa_core::{
    Error, Result,
    diagnostic::Diagnostics,
    limits,
    question::Question,
    session::{Band, ReadOptions, Scale},
};
use itertools::izip;
use realfft::{RealFftPlanner, RealToComplex, num_complex::Complex32};

/// The variance floor in µV², which keeps the logarithm of a flat channel finite.
const MIN_VARIANCE: f64 = 1e-12;

/// Computes per-band differential entropy for windows of a fixed length.
pub struct EntropyEstimator {
    fft: Arc<dyn RealToComplex<f32>>,
    taper: Vec<f32>,
    /// Converts a bin's squared magnitude to variance.
    power_scale: f64,
    /// Each band's FFT bins, and the factor and offset that convert its values to the textbook scale.
    bands: Vec<(Range<usize>, (f64, f64))>,
    input: Vec<f32>,
    spectrum: Vec<Complex32>,
    scratch: Vec<Complex32>,
}

impl EntropyEstimator {
    /// Creates an estimator for windows of `length` samples at `rate` Hz, or an error if a band cannot be measured.
    pub fn new(
        length: usize,
        rate: f64,
        bands: &[Band],
        options: &ReadOptions,
        diagnostics: &mut Diagnostics,
    ) -> Result<Self> {
        limits::WINDOW_SAMPLES.check(length)?;
        let (scale, seconds) = (options.scale.unwrap_or(Scale::Textbook), length as f64 / rate);
        let mut ranges = Vec::new();
        for Band { name, edges: [low, high] } in bands {
            let to_bin = |hertz: f64| ((hertz * seconds - 1e-9).ceil() as usize).min(length / 2 + 1);
            if *low >= rate / 2.0 {
                return Err(Question::new("bands", format!("a signal at {rate} Hz has no {name} band")).into());
            } else if length < 4 || to_bin(*low).max(1) >= to_bin(*high) {
                let text = format!("a window of {seconds} s is too short to measure the {name} band");
                return Err(Question::new("window-seconds", text).into());
            } else if *high > rate / 2.0 {
                diagnostics
                    .add_note(format!("The {name} band ends at {} Hz, which is half the sample rate.", rate / 2.0));
            }
            let scale_error =
                || Error::InvalidSetting(format!("the {name} band cannot be computed on the scale `{scale}`"));
            ranges.push((to_bin(*low)..to_bin(*high), scale.to_textbook(name, seconds).ok_or_else(scale_error)?));
        }
        let taper = compute_hann_taper(length);
        let fft = RealFftPlanner::new().plan_fft_forward(length);
        Ok(Self {
            power_scale: 2.0 / (length as f64 * taper.iter().map(|w| w * w).sum::<f64>()),
            taper: taper.iter().map(|&w| w as f32).collect(),
            bands: ranges,
            input: fft.make_input_vec(),
            spectrum: fft.make_output_vec(),
            scratch: fft.make_scratch_vec(),
            fft,
        })
    }

    /// Writes each band's entropy to `out`, given the `mean` of `samples`, and returns whether every value is finite.
    ///
    /// # Shapes
    /// - samples: `[window_length]`
    /// - out: `[band_count]`
    // A browser optimises a function between calls, so the hot loops must not be inlined into one that is called once.
    #[inline(never)]
    pub fn compute_entropy(&mut self, samples: &[f64], mean: f64, out: &mut [f32]) -> bool {
        izip!(&mut self.input, samples, &self.taper)
            .for_each(|(input, sample, weight)| *input = (sample - mean) as f32 * weight);
        let is_fft_ok = self.fft.process_with_scratch(&mut self.input, &mut self.spectrum, &mut self.scratch).is_ok();
        for ((bins, (factor, offset)), out) in self.bands.iter().zip(&mut *out) {
            // The DC and Nyquist bins have no negative-frequency counterpart.
            let bin_weight = |bin: usize| if bin == 0 || 2 * bin == samples.len() { 0.5 } else { 1.0 };
            let power: f64 = bins.clone().map(|bin| bin_weight(bin) * f64::from(self.spectrum[bin].norm_sqr())).sum();
            *out =
                ((0.5 * (2.0 * PI * E * (power * self.power_scale).max(MIN_VARIANCE)).ln() - offset) / factor) as f32;
        }
        is_fft_ok && mean.is_finite() && out.iter().all(|value| value.is_finite())
    }
}

/// Returns the mean of `samples`.
#[inline(never)]
pub fn compute_mean(samples: &[f64]) -> f64 {
    // Eight independent accumulators compile to SIMD instructions; a single one would not.
    let (chunks, rest) = samples.as_chunks::<8>();
    let sums = chunks.iter().fold([0.0; 8], |sums, chunk| std::array::from_fn(|lane| sums[lane] + chunk[lane]));
    sums.iter().chain(rest).sum::<f64>() / samples.len() as f64
}

/// Returns the periodic Hann taper of `length` samples.
pub fn compute_hann_taper(length: usize) -> Vec<f64> {
    (0..length).map(|n| 0.5 - 0.5 * (2.0 * PI * n as f64 / length as f64).cos()).collect()
}
