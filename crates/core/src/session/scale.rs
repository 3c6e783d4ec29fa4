//! Scales of differential entropy, and conversion between them.

use std::f64::consts::{E, LN_2, PI};

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString};

use super::BANDS;

/// The scale of differential entropy features.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, EnumIter)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Scale {
    /// ½·ln(2πe·σ²) of a signal in microvolts
    Textbook,
    /// log2(100·P), as in the SEED family's files
    Seed,
    /// Anything else; no trained model runs on it
    Other,
}

impl Scale {
    /// Returns the scale's name and formula for display.
    pub fn description(self) -> &'static str {
        match self {
            Self::Textbook => "textbook, ½·ln(2πe·σ²)",
            Self::Seed => "SEED's, log2(100·P)",
            Self::Other => "other",
        }
    }

    /// Returns the factor and offset that convert the values of `band` to the textbook scale, if they exist.
    pub fn to_textbook(self, band: &str, window_seconds: f64) -> Option<(f64, f64)> {
        match self {
            Self::Textbook => Some((1.0, 0.0)),
            Self::Seed => {
                // P is the band's mean unnormalised |FFT|² of a Hann window (mean square 3/8) at 200 Hz.
                let (_, [low, high]) = BANDS.iter().find(|(name, _)| *name == band)?;
                let variance_per_power = 2.0 * (high - low) / (200.0 * 200.0 * 0.375 * window_seconds);
                Some((LN_2 / 2.0, 0.5 * (2.0 * PI * E * variance_per_power / 100.0).ln()))
            }
            Self::Other => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sine_on_seed_scale_converts_to_textbook_entropy() {
        for seconds in [1.0, 4.0] {
            // A Hann-weighted sine of amplitude a on a bin has |FFT| = aN/4 there and aN/8 on either side.
            let (amplitude, sample_count) = (20.0_f64, 200.0 * seconds);
            let power = (amplitude * sample_count).powi(2) * (1.0 / 16.0 + 2.0 / 64.0) / (6.0 * seconds);
            let (factor, offset) = Scale::Seed.to_textbook("alpha", seconds).unwrap();
            let textbook = 0.5 * (2.0 * PI * E * amplitude.powi(2) / 2.0).ln();
            assert!((factor * (100.0 * power).log2() + offset - textbook).abs() < 1e-9);
        }
    }
}
