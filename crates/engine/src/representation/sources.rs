//! The log power of sources that are separated blindly, by how their power changes between segments.

use std::ops::Range;

use evofa_core::{
    Result,
    session::{Spectra, Windows},
};
use faer::Mat;
use itertools::{Itertools, iproduct};

use super::{
    FeatureMap,
    bands::{
        BandCovariances, BandFilters, compute_scatter, filter_windows, fit_principal_filters, gather_coefficients,
        sum_powers,
    },
    get_spectra,
};
use crate::linalg;

/// The edges in Hz of the alpha and beta bands, whose rhythms a task modulates.
const EDGES: [f64; 3] = [8.0, 14.0, 31.0];
const MAX_SOURCES: usize = 24;
const ITERATION_COUNT: usize = 15;
/// Added to the determinant of each pair's Hessian, which is zero for two sources whose powers do not change.
const DAMPING: f64 = 0.02;
/// The largest spectral norm of an update, which keeps the unmixing matrix invertible.
const MAX_STEP: f64 = 2.0 / 3.0;
/// Keeps the logarithm finite. The sources have unit mean power.
const MIN_POWER: f32 = 1e-4;

/// Maps a window to the log power of each source in the alpha and beta bands.
pub struct SourceMap(Vec<BandFilters>);

/// Returns the bins of each band that has any.
pub fn list_bins(spectra: &Spectra) -> Vec<Range<usize>> {
    EDGES.windows(2).map(|edges| spectra.find_bins([edges[0], edges[1]])).filter(|bins| !bins.is_empty()).collect()
}

impl SourceMap {
    /// Fits the unmixing matrix.
    pub fn fit(BandCovariances { spectra, segments, .. }: &BandCovariances) -> Result<Self> {
        let bins = spectra.find_bins([EDGES[0], EDGES[2]]);
        let compute_covariance = |segment: &Vec<_>| {
            let coefficients = gather_coefficients(spectra, segment, &bins);
            compute_scatter(coefficients.as_ref()) / coefficients.as_ref().ncols() as f64
        };
        let covariances = segments.iter().map(compute_covariance).collect_vec();
        let mean = linalg::average_matrices(&covariances);
        // With fewer than four samples per component, the whitening would fit the calibration's noise.
        let sample_count = 2 * bins.len() * segments.iter().map(Vec::len).sum::<usize>();
        let mut filters = fit_principal_filters(&mean, sample_count.div_ceil(4))?;
        if filters.nrows() > MAX_SOURCES {
            // Keep the directions that vary most between segments, since a source may have little power at the scalp.
            let mut variation = Mat::zeros(mean.nrows(), mean.nrows());
            covariances
                .iter()
                .for_each(|matrix| linalg::add_lower_scatter(&mut variation, (&filters * matrix).as_ref()));
            let variation = linalg::transform_symmetric(filters.as_ref(), linalg::mirror_lower(variation).as_ref());
            filters = linalg::compute_eigen(variation.as_ref())?.1.subcols(0, MAX_SOURCES).transpose() * filters;
        }
        let whiten = |matrix: &Mat<f64>| linalg::transform_symmetric(filters.as_ref(), matrix.as_ref());
        let filters = diagonalise_jointly(covariances.iter().map(whiten).collect())? * &filters;
        Ok(Self(list_bins(spectra).into_iter().map(|bins| BandFilters::new(bins, filters.as_ref())).collect()))
    }
}

/// Returns a matrix with unit rows that makes all `covariances` nearly diagonal. Their mean must be the identity.
///
/// It takes quasi-Newton steps on Pham's criterion (Ablin, Cardoso and Gramfort, 2019).
fn diagonalise_jointly(mut covariances: Vec<Mat<f64>>) -> Result<Mat<f64>> {
    let (size, count) = (covariances[0].nrows(), covariances.len() as f64);
    let identity = Mat::<f64>::identity(size, size);
    let mut unmixing = identity.clone();
    for _ in 0..ITERATION_COUNT {
        let (mut gradient, mut hessian) = (Mat::<f64>::zeros(size, size), Mat::<f64>::zeros(size, size));
        for matrix in &covariances {
            let weights = (0..size).map(|i| (count * (matrix[(i, i)] + f64::from(MIN_POWER))).recip()).collect_vec();
            for j in 0..size {
                let (column, power) = (matrix.col_as_slice(j), matrix[(j, j)]);
                let sums = gradient.col_as_slice_mut(j).iter_mut().zip(hessian.col_as_slice_mut(j));
                for ((gradient, hessian), (entry, weight)) in sums.zip(column.iter().zip(&weights)) {
                    (*gradient, *hessian) = (*gradient + entry * weight, *hessian + power * weight);
                }
            }
        }
        let mut step = Mat::zeros(size, size);
        for (i, j) in iproduct!(0..size, 0..size).filter(|(i, j)| i != j) {
            let determinant = (hessian[(i, j)] * hessian[(j, i)] - 1.0).max(0.0) + DAMPING;
            step[(i, j)] = (gradient[(j, i)] - gradient[(i, j)] * hessian[(j, i)]) / determinant;
        }
        let norm = linalg::compute_eigen(linalg::compute_scatter(step.as_ref()).as_ref())?.0[0].sqrt();
        let update = &identity + step * (MAX_STEP / norm.max(MAX_STEP));
        for matrix in &mut covariances {
            *matrix = linalg::transform_symmetric(update.as_ref(), matrix.as_ref());
        }
        unmixing = update * unmixing;
    }
    let scale = unmixing.row_iter().map(|row| row.norm_l2().recip()).collect_vec();
    Ok(linalg::scale_rows(unmixing, &scale))
}

impl FeatureMap for SourceMap {
    fn map_windows(&self, windows: &Windows, indices: &[usize]) -> Result<Windows> {
        let (band_count, source_count) = (self.0.len(), self.0[0].filters.nrows());
        let width = source_count * band_count;
        let mut values = vec![0.0; indices.len() * width];
        filter_windows(&self.0, get_spectra(windows)?, indices, &mut |index, band, filtered| {
            let sample_count = (filtered.len() / source_count) as f32;
            for (source, sum) in sum_powers(filtered, source_count).enumerate() {
                // The factor gives stationary noise about unit variance.
                values[index * width + source * band_count + band] =
                    (sum / sample_count + MIN_POWER).ln() * (sample_count / 2.0).sqrt();
            }
        });
        Ok(Windows::from_rows(values.into(), width, band_count))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn joint_diagonalisation_inverts_an_orthogonal_mixing() {
        let symmetric = Mat::from_fn(4, 4, |i, j| ((i * j + i + j) as f64).sin());
        let mixing = linalg::compute_eigen(symmetric.as_ref()).unwrap().1;
        // In each segment one source has more power, and the mean is the identity.
        let mix = |segment: usize| {
            let powers = Mat::from_fn(4, 4, |i, j| f64::from(i == j) * if i == segment { 2.5 } else { 0.5 });
            linalg::transform_symmetric(mixing.as_ref(), powers.as_ref())
        };
        let product = diagonalise_jointly((0..4).map(mix).collect()).unwrap() * mixing;
        assert!(product.row_iter().all(|row| row.norm_max() > 0.9999), "{product:?}");
        assert!(product.col_iter().all(|column| column.norm_max() > 0.9999), "{product:?}");
    }
}
