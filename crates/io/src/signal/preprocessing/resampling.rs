//! Resamples a window by the Fourier method, as SciPy's `resample` does.
//!
//! A polyphase or sinc resampler would read samples after the window's end, which may be a query's.

use std::sync::Arc;

use realfft::{ComplexToReal, RealFftPlanner, RealToComplex, num_complex::Complex32};

/// Resamples windows of one length to another.
pub struct WindowResampler {
    forward: Arc<dyn RealToComplex<f32>>,
    inverse: Arc<dyn ComplexToReal<f32>>,
    /// The input of `forward`, and then the output of `inverse`.
    samples: Vec<f32>,
    spectrum: Vec<Complex32>,
    scratch: Vec<Complex32>,
    output: Vec<f64>,
}

impl WindowResampler {
    /// Creates a resampler between two different, positive window lengths.
    pub fn new(input_length: usize, output_length: usize) -> Self {
        let (mut planner, max_length) = (RealFftPlanner::new(), input_length.max(output_length));
        let (forward, inverse) = (planner.plan_fft_forward(input_length), planner.plan_fft_inverse(output_length));
        Self {
            samples: vec![0.0; max_length],
            spectrum: vec![Complex32::ZERO; max_length / 2 + 1],
            scratch: vec![Complex32::ZERO; forward.get_scratch_len().max(inverse.get_scratch_len())],
            output: vec![0.0; output_length],
            forward,
            inverse,
        }
    }

    /// Returns the resampled `window`. A missing sample makes every output sample missing.
    ///
    /// # Shapes
    /// - window: `[input_length]`
    /// - output: `[output_length]`
    #[inline(never)]
    pub fn resample_window(&mut self, window: &[f64]) -> &[f64] {
        let Self { forward, inverse, samples, spectrum, scratch, output } = self;
        let (input_length, output_length) = (window.len(), output.len());
        // A large offset would exhaust single precision.
        let offset = window[0];
        samples.iter_mut().zip(window).for_each(|(input, sample)| *input = (sample - offset) as f32);
        let forward_result =
            forward.process_with_scratch(&mut samples[..input_length], &mut spectrum[..=input_length / 2], scratch);
        let min_length = input_length.min(output_length);
        spectrum[min_length / 2 + 1..].fill(Complex32::ZERO);
        // The Nyquist bin of the shorter window stands for a pair of bins in the longer one.
        if min_length.is_multiple_of(2) {
            let factor = if output_length < input_length { 2.0 } else { 0.5 };
            spectrum[min_length / 2] = (factor * spectrum[min_length / 2].re).into();
        }
        let inverse_result =
            inverse.process_with_scratch(&mut spectrum[..=output_length / 2], &mut samples[..output_length], scratch);
        let scale = if forward_result.and(inverse_result).is_ok() { (input_length as f64).recip() } else { f64::NAN };
        output.iter_mut().zip(&*samples).for_each(|(output, &sample)| *output = f64::from(sample) * scale + offset);
        output
    }
}
