//! Computes the Fourier coefficients that the covariance and narrow-band representations need.

use std::sync::Arc;

use evofa_core::{
    Result,
    method::Representation,
    session::{Band, ReadOptions, Spectra},
};
use itertools::{Itertools, izip};
use realfft::{RealFftPlanner, RealToComplex, num_complex::Complex32};

use super::preprocessing::PassBand;

/// The mu and beta range, in Hz, on which CSP and the Riemannian classifiers are usually run.
const DEFAULT_PASSBAND: [f64; 2] = [8.0, 30.0];

/// Collects the [`Spectra`] of a recording, one window and channel at a time.
pub struct SpectraBuilder {
    /// Its `values` are empty until [`Self::into_spectra`].
    spectra: Spectra,
    values: Vec<f32>,
    /// The FFT bin of each of the spectra's frequencies.
    bins: Vec<usize>,
    fft: Arc<dyn RealToComplex<f32>>,
    /// Includes the factor that gives the coefficients their unit.
    taper: Vec<f32>,
    buffers: (Vec<f32>, Vec<Complex32>, Vec<Complex32>),
}

impl SpectraBuilder {
    /// Creates a builder for the windows at `starts`, each nominally `seconds` long. They have `recorded_length` samples
    /// before resampling, and `length` after it.
    ///
    /// Returns `None` if `options` needs no spectra, or if they would exceed their size limits.
    pub fn new(
        starts: Vec<f64>,
        channel_count: usize,
        [recorded_length, length]: [usize; 2],
        seconds: f64,
        bands: &[Band],
        options: &ReadOptions,
    ) -> Result<Option<Self>> {
        let representation = options.representation.unwrap_or(Representation::Auto);
        // Whitening would undo a band-pass filter's attenuation, so its stop bands are omitted.
        let [low, high] =
            options.band_pass.as_deref().map(PassBand::parse).transpose()?.map_or([0.0, f64::MAX], PassBand::get_edges);
        let is_in_band = |&bin: &usize| {
            let hertz = bin as f64 / seconds + 1e-9;
            (low..high + 1e-6).contains(&hertz)
                && bands.iter().any(|band| (band.edges[0]..band.edges[1]).contains(&hertz))
        };
        let bins = (1..length.min(recorded_length).div_ceil(2)).filter(is_in_band).collect_vec();
        let has_stated_range = !options.bands.is_empty() || options.band_pass.is_some();
        let spectra = Spectra {
            values: Default::default(),
            channel_count,
            frequencies: bins.iter().map(|&bin| bin as f64 / seconds).collect(),
            bands: bands.into(),
            seconds,
            starts,
            passband: if has_stated_range { [0.0, f64::MAX] } else { DEFAULT_PASSBAND },
            representation,
            groups: Vec::new(),
        };
        let window_count = spectra.starts.len();
        let is_needed = representation != Representation::Entropy && !options.screening.is_running;
        if !is_needed || !spectra.is_valid() {
            return Ok(None);
        }
        let taper = (0..length).map(|index| Spectra::compute_taper(index as f64 / length as f64)).collect_vec();
        let factor = (2.0 / (length as f64 * taper.iter().map(|weight| weight * weight).sum::<f64>())).sqrt();
        let fft = RealFftPlanner::new().plan_fft_forward(length);
        Ok(Some(Self {
            values: vec![0.0; window_count * spectra.row_width()],
            taper: taper.iter().map(|weight| (factor * weight) as f32).collect(),
            buffers: (fft.make_input_vec(), fft.make_output_vec(), fft.make_scratch_vec()),
            spectra,
            bins,
            fft,
        }))
    }

    /// Stores the coefficients of one channel's `samples` in `window`, given their `mean`.
    #[inline(never)]
    pub fn add_samples(&mut self, window: usize, channel: usize, samples: &[f64], mean: f64) {
        let (input, output, scratch) = &mut self.buffers;
        izip!(&mut *input, samples, &self.taper)
            .for_each(|(input, sample, weight)| *input = (sample - mean) as f32 * weight);
        self.fft.process_with_scratch(input, output, scratch).expect("the FFT made the buffers");
        let (width, channel_count) = (self.spectra.row_width(), self.spectra.channel_count);
        for (parts, &bin) in self.values[window * width..][..width].chunks_mut(2 * channel_count).zip(&self.bins) {
            (parts[channel], parts[channel_count + channel]) = (output[bin].re, output[bin].im);
        }
    }

    /// Returns the spectra of all windows.
    pub fn into_spectra(self) -> Spectra {
        Spectra { values: self.values.into(), ..self.spectra }
    }
}
