//! The encoder's backbone for one montage: it compresses outlying channels, then applies a linear map.

use burn::tensor::Tensor;
use itertools::{Itertools, izip};
use serde::{Deserialize, Serialize};

use crate::model::LinearMap;

/// The distance from a window's median channel, on the textbook scale, beyond which a value is an outlier: 3.5 times in
/// amplitude. The metric amplifies what only one channel does, so a loose electrode would otherwise dominate it.
const OUTLIER_LIMIT: f32 = 1.25;
/// The slope beyond the limit. It is not zero, so that a channel with a different gain still counts.
const OUTLIER_SLOPE: f32 = 0.1;

/// Embeds the windows of one montage.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Embedding {
    pub map: LinearMap,
    band_count: usize,
    /// `OUTLIER_LIMIT` on the inputs' scale.
    limit: f32,
}

impl Embedding {
    /// Creates the embedding of windows on the textbook scale.
    pub fn new(map: LinearMap, band_count: usize) -> Self {
        Self { map, band_count, limit: OUTLIER_LIMIT }
    }

    /// Returns this embedding for another scale, given the factor and offset that convert each band to the textbook one.
    pub fn convert_inputs(self, conversions: &[(f64, f64)]) -> Self {
        if conversions.iter().all(|&conversion| conversion == (1.0, 0.0)) {
            return self;
        }
        // A scale has one factor for all bands.
        let factor = conversions[0].0 as f32;
        let offsets = conversions.iter().cycle().map(|&(_, offset)| offset as f32);
        let centre = izip!(&*self.map.centre, offsets).map(|(centre, offset)| (centre - offset) / factor).collect();
        let matrix = self.map.matrix.iter().map(|weight| weight * factor).collect();
        Self { map: LinearMap { centre, matrix }, limit: self.limit / factor, ..self }
    }

    /// Returns `windows`, `[windows, channels, bands]`, with each outlier drawn towards its band's median channel.
    pub fn compress_outliers(&self, windows: &[f32]) -> Vec<f32> {
        let mut values = windows.to_vec();
        for row in values.chunks_mut(self.map.centre.len()) {
            for band in 0..self.band_count {
                let mut channels = row.iter().skip(band).step_by(self.band_count).copied().collect_vec();
                let [lower, upper] = [(channels.len() - 1) / 2, channels.len() / 2]
                    .map(|rank| *channels.select_nth_unstable_by(rank, f32::total_cmp).1);
                let median = lower.midpoint(upper);
                for value in row.iter_mut().skip(band).step_by(self.band_count) {
                    let clamped = value.clamp(median - self.limit, median + self.limit);
                    *value = clamped + OUTLIER_SLOPE * (*value - clamped);
                }
            }
        }
        values
    }

    /// Embeds `windows` on the CPU.
    ///
    /// # Shapes
    /// - windows: `[windows, features]`
    /// - output: `[windows, adapter width + bypass width]`
    pub fn embed_windows(&self, windows: &[f32]) -> Tensor<2> {
        self.map.map_rows(&self.compress_outliers(windows))
    }
}
