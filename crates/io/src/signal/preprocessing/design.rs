//! Designs the notch and Butterworth filters as second-order sections.

use std::f64::consts::PI;

use biquad::{Coefficients, ToHertz, Type};
use evofa_core::{Result, require};
use realfft::num_complex::Complex64;

use super::flags::PassBand;

const NOTCH_WIDTH_HERTZ: f64 = 2.0;
/// The order of the low-pass prototype, as in MNE's default IIR filter. It must be even.
const BUTTERWORTH_ORDER: u8 = 4;

/// Returns SciPy's `iirnotch` at `hertz`, or `None` if that exceeds the Nyquist frequency.
pub fn design_notch(hertz: f64, rate: f64) -> Option<Coefficients<f64>> {
    // The bilinear transform warps frequencies, so Q is not the centre over the width.
    let quality = (2.0 * PI * hertz / rate).sin() / (2.0 * (PI * NOTCH_WIDTH_HERTZ / rate).tan());
    Coefficients::from_params(Type::Notch, rate.hz(), hertz.hz(), quality).ok()
}

/// Returns the sections of SciPy's `butter`. The `biquad` crate has no band-pass transform for higher orders.
pub fn design_butterworth(pass_band: PassBand, rate: f64) -> Result<Vec<Coefficients<f64>>> {
    for hertz in pass_band.get_edges().into_iter().filter(|hertz| hertz.is_finite()) {
        require!(
            hertz < rate / 2.0,
            "--band-pass has an edge at {hertz} Hz, not below half the sample rate of {rate} Hz"
        );
    }
    let prewarp = |hertz: f64| (PI * hertz / rate).tan();
    let mut sections = Vec::new();
    for index in 0..BUTTERWORTH_ORDER / 2 {
        let angle = PI * f64::from(2 * index + 1) / f64::from(2 * BUTTERWORTH_ORDER);
        let pole = Complex64::new(-angle.sin(), angle.cos());
        match pass_band {
            PassBand::Above(low) => sections.push(apply_bilinear_transform([1.0, 0.0, 0.0], pole * prewarp(low))),
            PassBand::Below(high) => {
                sections.push(apply_bilinear_transform([0.0, 0.0, prewarp(high).powi(2)], pole * prewarp(high)));
            }
            PassBand::Between(low, high) => {
                let width = prewarp(high) - prewarp(low);
                let centre = pole * width / 2.0;
                let radius = (centre * centre - prewarp(low) * prewarp(high)).sqrt();
                let poles = [centre + radius, centre - radius];
                sections.extend(poles.map(|pole| apply_bilinear_transform([0.0, width, 0.0], pole)));
            }
        }
    }
    Ok(sections)
}

/// Discretises the analogue section with `pole`, its conjugate, and the numerator's coefficients of s², s and 1.
fn apply_bilinear_transform(numerator: [f64; 3], pole: Complex64) -> Coefficients<f64> {
    let transform = |[s2, s1, s0]: [f64; 3]| [s2 + s1 + s0, 2.0 * (s0 - s2), s2 - s1 + s0];
    let [a0, a1, a2] = transform([1.0, -2.0 * pole.re, pole.norm_sqr()]);
    let [b0, b1, b2] = transform(numerator).map(|coefficient| coefficient / a0);
    Coefficients { a1: a1 / a0, a2: a2 / a0, b0, b1, b2 }
}
