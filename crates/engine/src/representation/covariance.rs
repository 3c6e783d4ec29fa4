//! Filter-bank covariances, in the tangent space at the calibration's mean.

use evofa_core::{Result, session::Windows};
use faer::{Accum, Mat, MatMut, MatRef, Par, linalg::matmul::matmul};
use itertools::{Itertools, iproduct};

use super::{
    FeatureMap,
    bands::{BandCovariances, BandFilters, filter_windows, fit_principal_filters},
    get_spectra,
};
use crate::{kernels::compute_logarithms, linalg};

/// More principal components were no more accurate, and the feature count grows with their square.
const MAX_COMPONENTS: usize = 8;
/// Limits the component count when there are many bands.
const MAX_FEATURES: usize = 512;
/// The weight of the identity, which keeps the logarithm of a single window's covariance finite.
const SHRINKAGE: f32 = 0.3;

/// Maps a window to the upper triangle of the logarithm of its whitened covariance in each band.
pub struct TangentMap {
    bands: Vec<BandFilters>,
    component_count: usize,
}

impl TangentMap {
    /// Fits each band's whitening filters.
    pub fn fit(covariances: &BandCovariances) -> Result<Self> {
        let fits = |count: &usize| count * (count + 1) / 2 * covariances.bands.len() <= MAX_FEATURES;
        let channel_count = covariances.spectra.channel_count;
        let component_count = (1..=MAX_COMPONENTS.min(channel_count)).take_while(fits).count();
        let fit_band = |(bins, covariance): &(_, Mat<f64>)| {
            let mut filters = fit_principal_filters(covariance, component_count)?;
            // A band of lower rank gets constant features.
            filters.resize_with(component_count, channel_count, |_, _| 0.0);
            Ok(BandFilters::new(Clone::clone(bins), filters.as_ref()))
        };
        Ok(Self { bands: covariances.bands.iter().map(fit_band).collect::<Result<_>>()?, component_count })
    }
}

impl FeatureMap for TangentMap {
    fn map_windows(&self, windows: &Windows, indices: &[usize]) -> Result<Windows> {
        let (size, band_count) = (self.component_count, self.bands.len());
        // Shape: `[windows, bands, size, size]`.
        let mut matrices = vec![0.0; indices.len() * band_count * size * size];
        filter_windows(&self.bands, get_spectra(windows)?, indices, &mut |index, band, filtered| {
            let matrix = &mut matrices[(index * band_count + band) * size * size..][..size * size];
            let filtered = MatRef::from_column_major_slice(filtered, size, filtered.len() / size);
            let (output, weight) =
                (MatMut::from_column_major_slice_mut(matrix, size, size), (1.0 - SHRINKAGE) / filtered.ncols() as f32);
            matmul(output, Accum::Replace, filtered, filtered.transpose(), weight, Par::Seq);
            matrix.iter_mut().step_by(size + 1).for_each(|entry| *entry += SHRINKAGE);
        });
        compute_logarithms(&mut matrices, size);
        // The factor of a band gives stationary noise about unit variance.
        let factors = self.bands.iter().map(|band| (band.bins.len() as f32).sqrt()).collect_vec();
        let entries = iproduct!(linalg::list_upper_entries(size).collect_vec(), factors.iter().enumerate());
        let entries = entries
            .map(|((i, j, weight), (band, factor))| ((band * size + i) * size + j, weight as f32 * factor))
            .collect_vec();
        let rows = matrices.chunks(band_count * size * size);
        let values = rows.flat_map(|row| entries.iter().map(|&(index, weight)| row[index] * weight));
        Ok(Windows::from_rows(values.collect(), entries.len(), band_count))
    }
}
