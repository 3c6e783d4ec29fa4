//! Learns the metric of calibrated prototypes from an unlabelled calibration recording (docs/methods.md).

use std::ops::Range;

use evofa_core::{FloatBuffer, Result, session::Windows};
use faer::Mat;
use itertools::{Itertools, iproduct, izip};
use serde::{Deserialize, Serialize};

use crate::linalg;

/// Noise is a window's residual from the mean of this many neighbours on each side.
const NEIGHBOUR_RADIUS: usize = 8;
/// The weight, in windows, with which a feature's noise variance is shrunk towards its band's mean.
const PRIOR_WINDOWS: f64 = 20.0;
/// The weight of the channel ⊗ band Kronecker product in the shrinkage target. The rest is block-diagonal by band.
const KRONECKER_WEIGHT: f64 = 0.3;
/// The weight of the pretrained prior falls to zero at this many degrees of freedom, from which the session's own noise
/// is the better estimate.
const PRIOR_DOF_LIMIT: f64 = 60.0;
/// The weight of the identity matrix in a regularised covariance.
pub const RIDGE: f64 = 0.05;
/// Added to each direction's signal variance, so that enough shots can still use it.
pub const SIGNAL_FLOOR: f64 = 0.02;

/// The scales that give each feature's noise about unit variance, and the noise covariance after scaling.
pub struct StandardisedFeatures {
    /// Zero for a constant feature.
    pub scale: Vec<f64>,
    /// `[features, features]`: the noise covariance.
    pub noise: Mat<f64>,
    /// The noise's degrees of freedom.
    dof: f64,
}

/// A noise covariance that the encoder predicts up to a constant factor, and its inverse. Each is `[features, features]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NoisePrior {
    pub covariance: FloatBuffer,
    pub precision: FloatBuffer,
}

/// A projection that whitens the noise, and the signal variance of each of its directions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Metric {
    pub centre: Vec<f64>,
    /// See [`StandardisedFeatures::scale`].
    pub scale: FloatBuffer,
    /// `[features, directions]`: projects centred features onto directions with uncorrelated, unit-variance noise.
    pub map: FloatBuffer,
    /// Each direction's variance in excess of the noise.
    pub signal: FloatBuffer,
}

impl StandardisedFeatures {
    /// Estimates the noise from `runs`, each a list of consecutive window indices.
    pub fn fit(windows: &Windows, runs: &[Vec<usize>]) -> Self {
        let (noise, dof) = estimate_noise(windows, runs);
        let variances = noise.diagonal().column_vector().iter().copied().collect_vec();
        let scale = compute_scales(&variances, windows.bands.len(), dof);
        Self { noise: linalg::scale_symmetric(noise, &scale), scale, dof }
    }

    /// Returns the noise covariance, shrunk towards a channel-by-band structure: more so with fewer windows per
    /// feature.
    fn shrink_noise(&self, band_count: usize) -> Mat<f64> {
        let (noise, feature_count) = (&self.noise, self.noise.nrows());
        let channel_count = feature_count / band_count;
        let mean = |count: usize, entry: &dyn Fn(usize) -> f64| (0..count).map(entry).sum::<f64>() / count as f64;
        let channel_cov = Mat::from_fn(channel_count, channel_count, |i, j| {
            mean(band_count, &|b| noise[(i * band_count + b, j * band_count + b)])
        });
        let band_cov = Mat::from_fn(band_count, band_count, |a, b| {
            mean(channel_count, &|c| noise[(c * band_count + a, c * band_count + b)])
        });
        let shrinkage = feature_count as f64 / (feature_count as f64 + self.dof);
        let mut shrunk = noise * ((1.0 - RIDGE) * (1.0 - shrinkage));
        for (j, (j_channel, j_band)) in iproduct!(0..channel_count, 0..band_count).enumerate() {
            let column =
                shrunk.col_as_slice_mut(j).chunks_mut(band_count).zip(noise.col_as_slice(j).chunks(band_count));
            for ((entries, noise), channel_cov) in column.zip(channel_cov.col_as_slice(j_channel)) {
                let weight = (1.0 - RIDGE) * shrinkage;
                for (entry, band_cov) in entries.iter_mut().zip(band_cov.col_as_slice(j_band)) {
                    *entry += weight * KRONECKER_WEIGHT * channel_cov * band_cov;
                }
                entries[j_band] += weight * (1.0 - KRONECKER_WEIGHT) * noise[j_band];
            }
            shrunk[(j, j)] += RIDGE;
        }
        shrunk
    }

    /// Returns the mixture of `shrunk` with `prior`, which is scaled to the noise and has the given `weight`.
    fn mix_prior(&self, shrunk: Mat<f64>, prior: &NoisePrior, weight: f64) -> Mat<f64> {
        let shape = [self.scale.len(); 2];
        let covariance = linalg::scale_symmetric(linalg::from_row_major(&prior.covariance, shape), &self.scale);
        let varying = self.scale.iter().copied().enumerate().filter(|&(_, scale)| scale > 0.0).collect_vec();
        let products = iproduct!(&varying, &varying).map(|(&(j, j_scale), &(i, i_scale))| {
            f64::from(prior.precision[j * shape[0] + i]) * self.noise[(i, j)] / (i_scale * j_scale)
        });
        let factor = match products.sum::<f64>() / varying.len() as f64 {
            factor if factor > 0.0 => factor,
            // With one window per run there is no noise to measure.
            _ => varying.len() as f64 / linalg::compute_trace(covariance.as_ref()),
        };
        shrunk * (1.0 - weight) + covariance * (weight * factor)
    }
}

/// Returns the covariance of the noise in `runs`, each a list of consecutive window indices, and its degrees of freedom.
pub fn estimate_noise(windows: &Windows, runs: &[Vec<usize>]) -> (Mat<f64>, f64) {
    let (residuals, dof) = (runs.iter().flat_map(|run| compute_residuals(windows, run)), count_dof(runs));
    (linalg::compute_scatter_blockwise(residuals, windows.feature_count()) / dof, dof)
}

/// Returns the weight of a [`NoisePrior`] against the noise in `runs`, from 0 to below 1.
pub fn compute_prior_weight(runs: &[Vec<usize>]) -> f64 {
    (1.0 - count_dof(runs) / PRIOR_DOF_LIMIT).max(0.0).powi(2)
}

fn count_dof(runs: &[Vec<usize>]) -> f64 {
    let neighbourhoods = runs.iter().flat_map(|run| (0..run.len()).map(|index| find_neighbours(index, run.len())));
    neighbourhoods.map(|range| 1.0 - 1.0 / range.len() as f64).sum::<f64>().max(1.0)
}

fn find_neighbours(index: usize, run_length: usize) -> Range<usize> {
    index.saturating_sub(NEIGHBOUR_RADIUS)..(index + NEIGHBOUR_RADIUS + 1).min(run_length)
}

/// Returns each window of a run minus the mean of its neighbourhood.
fn compute_residuals(windows: &Windows, run: &[usize]) -> impl Iterator<Item = Vec<f64>> {
    let (mut sums, mut summed) = (vec![0.0; windows.feature_count()], 0..0);
    (0..run.len()).map(move |index| {
        let range = find_neighbours(index, run.len());
        for (changed, sign) in [(summed.end..range.end, 1.0), (summed.start..range.start, -1.0)] {
            for &window in &run[changed] {
                sums.iter_mut().zip(windows.row(window)).for_each(|(sum, &value)| *sum += sign * f64::from(value));
            }
        }
        summed = range;
        let row = windows.row(run[index]).iter();
        row.zip(&sums).map(|(&value, sum)| f64::from(value) - sum / summed.len() as f64).collect()
    })
}

fn compute_scales(variances: &[f64], band_count: usize, dof: f64) -> Vec<f64> {
    let threshold = 1e-10 * variances.iter().sum::<f64>() / variances.len() as f64 + 1e-20;
    if variances.iter().all(|&variance| variance <= threshold) {
        // With one window per run there is no noise to measure.
        return vec![1.0; variances.len()];
    }
    let average_band = |band| {
        let nonzero =
            variances.iter().skip(band).step_by(band_count).filter(|&&variance| variance > threshold).collect_vec();
        nonzero.iter().copied().sum::<f64>() / nonzero.len().max(1) as f64
    };
    let band_means = (0..band_count).map(average_band).collect_vec();
    let to_scale = |(&variance, band_mean): (&f64, &f64)| {
        let pooled = (dof * variance + PRIOR_WINDOWS * band_mean) / (dof + PRIOR_WINDOWS);
        if variance > threshold { pooled.sqrt().recip() } else { 0.0 }
    };
    variances.iter().zip(band_means.iter().cycle()).map(to_scale).collect()
}

impl Metric {
    /// Fits the metric on `runs`, with `prior` to make up for a short recording.
    pub fn fit(windows: &Windows, runs: &[Vec<usize>], prior: Option<&NoisePrior>) -> Result<Self> {
        Self::fit_leading(windows, runs, prior, usize::MAX)
    }

    /// Like [`Self::fit`], but faster if only the first `direction_count` directions are needed.
    pub fn fit_leading(
        windows: &Windows,
        runs: &[Vec<usize>],
        prior: Option<&NoisePrior>,
        direction_count: usize,
    ) -> Result<Self> {
        let standardised = StandardisedFeatures::fit(windows, runs);
        let mut noise = standardised.shrink_noise(windows.bands.len());
        if let Some(prior) = prior {
            noise = standardised.mix_prior(noise, prior, compute_prior_weight(runs));
        }
        Self::from_noise(windows, runs, &noise, standardised.scale, direction_count)
    }

    /// Fits the signal on `runs`, given the `noise` of the features after each is multiplied by its entry of `scale`.
    ///
    /// With fewer windows than features, it keeps only the directions that they span. Prototypes lie in that span, so
    /// the other directions change no logit.
    pub fn from_noise(
        windows: &Windows,
        runs: &[Vec<usize>],
        noise: &Mat<f64>,
        scale: Vec<f64>,
        direction_count: usize,
    ) -> Result<Self> {
        let (indices, feature_count) = (runs.concat(), windows.feature_count());
        let factor = linalg::factor_cholesky(noise.as_ref())?;
        let (centre, count) = (windows.compute_mean(&indices), indices.len() as f64);
        let standardise = |&window: &usize| {
            izip!(windows.row(window), &centre, &scale).map(|(&value, mean, scale)| (f64::from(value) - mean) * scale)
        };
        let (variances, mut directions) = if indices.len() < feature_count {
            let mut columns = Mat::zeros(feature_count, indices.len());
            linalg::fill_columns(&mut columns, indices.iter().map(standardise));
            factor.L().solve_lower_triangular_in_place(&mut columns);
            linalg::find_spanned_directions(&columns)?
        } else {
            let mut covariance =
                linalg::compute_scatter_blockwise(indices.iter().map(standardise), feature_count) / count;
            factor.L().solve_lower_triangular_in_place(&mut covariance);
            factor.L().solve_lower_triangular_in_place(covariance.transpose_mut());
            linalg::compute_leading_eigen(covariance.as_ref(), direction_count)?
        };
        factor.L().transpose().solve_upper_triangular_in_place(&mut directions);
        let map = linalg::to_row_major(linalg::scale_rows(directions, &scale).as_ref()).into();
        let signal = variances.iter().map(|variance| ((variance - 1.0).max(0.0) + SIGNAL_FLOOR) as f32).collect();
        Ok(Self { centre, scale: scale.iter().map(|&value| value as f32).collect(), map, signal })
    }
}
