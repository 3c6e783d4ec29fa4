//! Calibrates a signal from the digital and physical ranges in an EDF or GDF header.

use evofa_core::session::Signal;

/// Maps the digital range of `signal` linearly onto its physical range, or returns `None` if the map is not finite.
/// An empty range gives a gain of 1.
pub fn calibrate_signal(
    signal: Signal,
    [physical_min, physical_max]: [f64; 2],
    [digital_min, digital_max]: [f64; 2],
) -> Option<Signal> {
    let is_unscaled = digital_max == digital_min || physical_max == physical_min;
    let gain = if is_unscaled { 1.0 } else { (physical_max - physical_min) / (digital_max - digital_min) };
    let offset = physical_min - gain * digital_min;
    offset.is_finite().then_some(Signal { gain, offset, ..signal })
}
