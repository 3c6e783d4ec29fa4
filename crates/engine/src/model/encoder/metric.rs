//! The encoder's metric for one layout: as a linear embedding, and as a prior on a session's noise.

use evofa_core::Result;
use faer::Mat;
use itertools::{Itertools, iproduct, izip};

use super::{ADAPTER_WIDTH, Embedding, FeatureLayout};
use crate::{fewshot::metric::NoisePrior, linalg, model::LinearMap};

/// The noise covariance and the metric that the encoder predicts for one layout, on the textbook scale.
pub struct PretrainedMetric {
    pub layout: FeatureLayout,
    /// Each feature's typical value.
    centre: Vec<f64>,
    noise: Mat<f64>,
    metric: Mat<f64>,
}

impl PretrainedMetric {
    /// Creates the metric of `layout`. `levels` are the typical values of the standard bands.
    pub(super) fn new(layout: &FeatureLayout, levels: &[f32], [noise, metric]: [Mat<f64>; 2]) -> Self {
        let centre = iproduct!(&layout.positions, layout.describe_bands()).map(|(_, (weights, log_width))| {
            izip!(weights, levels).map(|(weight, &level)| weight * f64::from(level)).sum::<f64>() + log_width / 2.0
        });
        Self { layout: layout.clone(), centre: centre.collect(), noise, metric }
    }

    /// Returns the embedding in which Euclidean distance is this metric, up to a constant factor. Its coordinates have
    /// uncorrelated noise, and are in descending order of their weight in the metric.
    pub fn compute_embedding(&self) -> Result<Embedding> {
        let factor = linalg::factor_cholesky(self.noise.as_ref())?;
        let (weights, mut directions) =
            linalg::compute_eigen((factor.L().transpose() * &self.metric * factor.L()).as_ref())?;
        factor.L().transpose().solve_upper_triangular_in_place(&mut directions);
        // Signs are set by a function of position and band, so that the order of the channels does not matter.
        let probe = iproduct!(&self.layout.positions, &self.layout.edges).map(|(position, edges)| {
            let ([x, y, z], [low, high]) = (position.unwrap_or_default(), edges.unwrap_or_default());
            (2.0 * x + 3.0 * y + 5.0 * z + (low + high).sqrt()).sin()
        });
        let probe = probe.collect_vec();
        for mut direction in directions.col_iter_mut() {
            direction *= izip!(direction.as_ref().iter(), &probe).map(|(a, b)| a * b).sum::<f64>().signum();
        }
        let map = LinearMap::from_whitened(&self.centre, directions.as_ref(), &weights, ADAPTER_WIDTH);
        Ok(Embedding::new(map, self.layout.edges.len()))
    }

    /// Returns the noise under which this metric is the best one.
    pub fn compute_noise_prior(&self) -> Result<NoisePrior> {
        let (covariance, _) = linalg::invert_covariance(self.metric.as_ref())?;
        let [covariance, precision] = [&covariance, &self.metric].map(|matrix| linalg::to_row_major(matrix.as_ref()));
        Ok(NoisePrior { covariance: covariance.into(), precision: precision.into() })
    }
}
