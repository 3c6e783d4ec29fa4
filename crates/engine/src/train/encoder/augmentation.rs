//! Augments differential entropy features in the power domain, since feature files hold no raw signal.

use evofa_core::random::{self, Rng};
use itertools::{Itertools, iproduct};
use rand::{RngExt, seq::IndexedRandom};
use rand_distr::Gamma;

use crate::model::encoder::{FeatureLayout, compute_squared_distance};

/// The coherence of two electrodes at the same position. It falls with distance as a Gaussian of one head radius.
const MAX_COHERENCE: f64 = 0.8;
/// The ranges of a simulated source's spatial width in degrees, its spectral width in bands, and its peak power
/// relative to the background.
const SOURCE_DEGREES: std::ops::Range<f64> = 10.0..60.0;
const SOURCE_BANDS: std::ops::Range<f64> = 0.3..1.5;
const SOURCE_POWER: std::ops::Range<f64> = 0.2..1.5;
/// The standard deviation of a source's offset from an electrode, in head radii.
const SOURCE_OFFSET: f32 = 0.15;

/// Returns the powers whose entropies are `a` and `b`, each divided by the larger, and the larger entropy.
fn to_relative_powers(a: f32, b: f32) -> ([f64; 2], f64) {
    let largest = f64::from(a.max(b));
    ([a, b].map(|entropy| (2.0 * (f64::from(entropy) - largest)).exp()), largest)
}

/// Simulates re-referencing `rows`, `[rows, features]`, to a new electrode beside a random channel.
pub fn simulate_reference(rows: &mut [f32], layout: &FeatureLayout, rng: &mut Rng) {
    let (reference, band_count) = (rng.random_range(0..layout.positions.len()), layout.edges.len());
    let get_coherence = |position: &Option<_>| {
        let pair = position.zip(layout.positions[reference]);
        pair.map_or(0.0, |(a, b)| MAX_COHERENCE * (-compute_squared_distance(a, b) / 2.0).exp())
    };
    let coherences = layout.positions.iter().map(get_coherence).collect_vec();
    for row in rows.chunks_mut(layout.feature_count()) {
        let references = row[reference * band_count..][..band_count].to_vec();
        for (value, (coherence, &reference)) in row.iter_mut().zip(iproduct!(&coherences, &references)) {
            let ([a, b], largest) = to_relative_powers(*value, reference);
            *value = (largest + (a + b - 2.0 * coherence * (a * b).sqrt()).ln() / 2.0) as f32;
        }
    }
}

/// A simulated cortical source with a random position and spectrum.
pub struct SimulatedSource {
    /// Each feature's entropy with only the source, at its mean power.
    entropies: Vec<f32>,
}

impl SimulatedSource {
    /// Draws a source whose power is relative to the mean entropies `background`.
    pub fn new(layout: &FeatureLayout, background: &[f32], rng: &mut Rng) -> Self {
        let electrode =
            layout.positions.iter().flatten().collect_vec().choose(rng).map_or([0.0; 3], |&&position| position);
        let centre = electrode.map(|value| value + f64::from(SOURCE_OFFSET * random::sample_normal(rng)));
        let peak_band = rng.random_range(0..layout.edges.len()) as f64;
        let (radians, band_width) = (rng.random_range(SOURCE_DEGREES).to_radians(), rng.random_range(SOURCE_BANDS));
        let log_power = rng.random_range(SOURCE_POWER.start.ln()..SOURCE_POWER.end.ln());
        let log_gains = iproduct!(&layout.positions, 0..layout.edges.len()).map(|(position, band)| {
            log_power
                - compute_squared_distance(position.unwrap_or_default(), centre) / radians.powi(2)
                - ((band as f64 - peak_band) / band_width).powi(2)
        });
        Self { entropies: log_gains.zip(background).map(|(log_gain, mean)| mean + log_gain as f32 / 2.0).collect() }
    }

    /// Adds the source's power to `row`, with a random fluctuation.
    pub fn add_power(&self, row: &mut [f32], rng: &mut Rng) {
        let fluctuation: f32 = rng.sample(Gamma::new(2.0, 0.5).expect("the shape and scale are positive"));
        for (value, entropy) in row.iter_mut().zip(&self.entropies) {
            let ([a, b], largest) = to_relative_powers(*value, entropy + fluctuation.ln() / 2.0);
            *value = (largest + (a + b).ln() / 2.0) as f32;
        }
    }
}

#[cfg(test)]
mod tests {
    use evofa_core::random::Purpose;

    use super::*;

    fn create_layout() -> FeatureLayout {
        FeatureLayout { positions: vec![Some([1.0, 0.0, 0.0]); 2], edges: vec![Some([8.0, 14.0])] }
    }

    #[test]
    fn reference_subtracts_the_coherent_power_at_any_amplitude() {
        for entropy in [-500.0, 2.0, 500.0] {
            let mut row = [entropy; 2];
            simulate_reference(&mut row, &create_layout(), &mut random::create_rng(0, Purpose::Training, [0, 0]));
            // Equal powers P with coherence 0.8 leave 2P − 1.6P.
            assert!(row.iter().all(|value| (value - entropy - 0.4_f32.ln() / 2.0).abs() < 1e-4), "{row:?}");
        }
    }

    #[test]
    fn source_adds_its_mean_power() {
        let rng = &mut random::create_rng(0, Purpose::Training, [0, 0]);
        let source = SimulatedSource::new(&create_layout(), &[1.0; 2], rng);
        let mut rows = [[1.0; 2]; 4000];
        rows.iter_mut().for_each(|row| source.add_power(row, rng));
        let added = rows.iter().map(|row| (2.0 * row[0]).exp() - 2.0_f32.exp()).sum::<f32>() / 4000.0;
        assert!((added / (2.0 * source.entropies[0]).exp() - 1.0).abs() < 0.05, "{added}");
    }
}
