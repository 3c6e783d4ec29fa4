//! Where each feature lies on the scalp and in the spectrum: all that the encoder knows about a session.

use evofa_core::{
    Error, Result, limits, require,
    session::{
        BANDS, Band, Windows,
        montage::{self, Position},
    },
    text::{format_count, format_list},
};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// The widths of the spatial kernels in degrees: from independent electrodes to a signal common to all.
pub const KERNEL_DEGREES: [f64; 4] = [0.0, 25.0, 60.0, f64::INFINITY];
pub const KERNEL_COUNT: usize = KERNEL_DEGREES.len();
const MIN_POSITIONED_CHANNELS: usize = 2;
/// The edges of a band that starts at 0 Hz are compared on a logarithmic axis from this frequency.
const MIN_FREQUENCY_HZ: f64 = 0.5;
/// Bounds the log of a band's relative width, since no training band is over 20 times narrower than a standard one.
const MAX_LOG_WIDTH: f64 = 3.0;

/// A band's weight on each standard band.
pub type BandWeights = [f64; BANDS.len()];

/// Each channel's position and each band's edges, or `None` where they are unknown.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FeatureLayout {
    pub positions: Vec<Option<Position>>,
    pub edges: Vec<Option<[f64; 2]>>,
}

impl FeatureLayout {
    /// Returns the layout of `windows`, or why the encoder cannot read them. A band that is not in `definitions` has
    /// the edges that its name implies, such as `alpha`, `8-12` or `8-12hz`.
    pub fn new(windows: &Windows, definitions: &[Band]) -> Result<Self> {
        limits::FITTED_FEATURES.check(windows.feature_count())?;
        let find_edges = |name: &String| {
            let band = definitions
                .iter()
                .find(|band| band.name == *name)
                .cloned()
                .or_else(|| name.trim_end_matches("hz").parse().ok());
            band.map(|band| band.edges).filter(|&[low, high]| 0.0 <= low && low < high && high.is_finite())
        };
        let positions = windows.channels.iter().map(|name| montage::locate_electrode(name)).collect_vec();
        let edges = windows.bands.iter().map(find_edges).collect_vec();
        // A cap with names of its own, such as A1 to D32, has a few that look like standard ones.
        let named_count = windows.channels.iter().filter_map(|name| montage::to_standard_name(name)).count();
        require!(
            named_count >= MIN_POSITIONED_CHANNELS.max(positions.len().div_ceil(2)),
            "the encoder needs {MIN_POSITIONED_CHANNELS} channels or more, and at least half of them, with 10-20, 10-10 \
             or 10-5 names such as Fp1"
        );
        require!(
            edges.iter().any(Option::is_some),
            "the encoder needs band edges, and those of {} are unknown; name a band alpha or 8-14, for example",
            format_list(&windows.bands)
        );
        let layout = Self { positions, edges };
        layout.list_conversions(windows)?;
        Ok(layout)
    }

    /// Returns the number of channels times the number of bands.
    pub fn feature_count(&self) -> usize {
        self.positions.len() * self.edges.len()
    }

    /// Describes the channels that the encoder reads, such as "all 32 channels".
    pub fn describe_coverage(&self) -> String {
        let mut text = format!("all {} channels", self.positions.len());
        if let count @ 1.. = self.positions.iter().filter(|position| position.is_none()).count() {
            text += &format!(", {count} without a position");
        }
        if let count @ 1.. = self.edges.iter().filter(|edges| edges.is_none()).count() {
            text += &format!(", {} without edges", format_count(count, "band"));
        }
        text
    }

    /// Returns the factor and offset that convert each band of `windows` to the textbook scale.
    pub fn list_conversions(&self, windows: &Windows) -> Result<Vec<(f64, f64)>> {
        let message = || format!("the scale `{}` cannot be converted to the model's `textbook`", windows.scale);
        let convert_band = |band: &String| windows.scale.to_textbook(band, windows.seconds);
        windows.bands.iter().map(convert_band).collect::<Option<_>>().ok_or_else(|| Error::Invalid(message()))
    }

    /// Returns the `[channels, channels]` Gaussian kernel of this width on the distance between electrodes. Only the
    /// infinitely wide kernel relates a channel without a position to the others.
    pub fn compute_kernel(&self, degrees: f64) -> Vec<f64> {
        let compute_entry = |(i, j): (usize, usize)| match (self.positions[i], self.positions[j]) {
            _ if i == j || degrees.is_infinite() => 1.0,
            // The chord keeps the kernel positive definite, which the arc does not.
            (Some(a), Some(b)) if degrees > 0.0 => {
                (-compute_squared_distance(a, b) / (2.0 * degrees.to_radians().powi(2))).exp()
            }
            _ => 0.0,
        };
        (0..self.positions.len()).cartesian_product(0..self.positions.len()).map(compute_entry).collect()
    }

    /// Returns the `[bands, bands]` correlation that bands get from the frequencies that they share.
    pub fn compute_overlaps(&self) -> Vec<f64> {
        let compute_entry = |(i, j): (usize, usize)| match (self.edges[i], self.edges[j]) {
            (Some(a), Some(b)) => measure_overlap(a, b) / ((a[1] - a[0]) * (b[1] - b[0])).sqrt(),
            _ => f64::from(i == j),
        };
        (0..self.edges.len()).cartesian_product(0..self.edges.len()).map(compute_entry).collect()
    }

    /// Returns each band's share of every standard band, in log frequency, and the log of its width relative to theirs.
    pub fn describe_bands(&self) -> Vec<(BandWeights, f64)> {
        let describe_band = |edges: &Option<[f64; 2]>| {
            let Some([low, high]) = *edges else { return ([1.0 / BANDS.len() as f64; BANDS.len()], 0.0) };
            let range = [low.max(MIN_FREQUENCY_HZ.min(high / 2.0)), high].map(f64::ln);
            // The outer standard bands also stand for all lower and higher frequencies.
            let mut ranges = BANDS.map(|(_, edges)| edges.map(f64::ln));
            (ranges[0][0], ranges[BANDS.len() - 1][1]) = (f64::MIN, f64::MAX);
            let weights = ranges.map(|standard| measure_overlap(range, standard) / (range[1] - range[0]));
            let widths = weights.iter().zip(BANDS).map(|(weight, (_, [low, high]))| weight * (high - low).ln());
            (weights, ((high - low).ln() - widths.sum::<f64>()).clamp(-MAX_LOG_WIDTH, MAX_LOG_WIDTH))
        };
        self.edges.iter().map(describe_band).collect()
    }
}

/// Returns the squared straight-line distance between two positions.
pub fn compute_squared_distance(a: Position, b: Position) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum()
}

fn measure_overlap(a: [f64; 2], b: [f64; 2]) -> f64 {
    (a[1].min(b[1]) - a[0].max(b[0])).max(0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn custom_bands_are_mixtures_of_standard_bands() {
        let edges = vec![Some([8.0, 14.0]), Some([2.0, 8.0]), Some([60.0, 79.0]), Some([0.0, 0.4]), None];
        let bands = FeatureLayout { positions: Vec::new(), edges }.describe_bands();
        let expected = [
            ([0.0, 0.0, 1.0, 0.0, 0.0], 0.0),
            ([0.5, 0.5, 0.0, 0.0, 0.0], 3.0_f64.sqrt().ln()),
            ([0.0, 0.0, 0.0, 0.0, 1.0], 0.0),
            ([1.0, 0.0, 0.0, 0.0, 0.0], (0.4_f64 / 3.0).ln()),
            ([0.2; 5], 0.0),
        ];
        for ((weights, log_width), (expected_weights, expected_width)) in bands.into_iter().zip_eq(expected) {
            assert!(weights.iter().zip(expected_weights).all(|(a, b)| (a - b).abs() < 1e-12), "{weights:?}");
            assert!((log_width - expected_width).abs() < 1e-12, "{log_width}");
        }
    }
}
