//! The calibration's covariance in each band, and the operations on coefficients that the representations share.

use std::ops::Range;

use evofa_core::{Result, session::Spectra, statistics::compute_median};
use faer::{Accum, Mat, MatMut, MatRef, Par, linalg::matmul::matmul};
use itertools::Itertools;

use crate::linalg;

/// A run is divided into segments of at most this many windows, within which the signal is taken as stationary.
const SEGMENT_WINDOWS: usize = 8;
/// The segments of a longer calibration are subsampled evenly to about this many windows, or to half as many with
/// [`MANY_CHANNELS`] or more, since the cost grows with the square of the channel count.
const MAX_FITTED_WINDOWS: usize = 512;
const MANY_CHANNELS: usize = 48;
/// The number of windows that are filtered in one product, few enough to stay in cache.
const BLOCK_WINDOWS: usize = 32;

/// The calibration windows that spatial filters are fitted on, and their covariances.
pub struct BandCovariances<'a> {
    pub spectra: &'a Spectra,
    /// Each segment's window indices, with a weight that keeps a window's power from exceeding the median.
    pub segments: Vec<Vec<(usize, f32)>>,
    /// Each band's bins, and the mean outer product of their coefficients.
    pub bands: Vec<(Range<usize>, Mat<f64>)>,
}

impl<'a> BandCovariances<'a> {
    /// Computes the covariances on `runs`, each a list of consecutive window indices.
    pub fn new(spectra: &'a Spectra, runs: &[Vec<usize>]) -> Self {
        let segments = runs.iter().flat_map(|run| run.chunks(run.len().div_ceil(run.len().div_ceil(SEGMENT_WINDOWS))));
        let (segments, window_count) = (segments.collect_vec(), runs.iter().map(Vec::len).sum::<usize>());
        // A fixed stride would keep only one of two alternating classes, so the golden ratio selects the segments.
        let max_count = MAX_FITTED_WINDOWS / if spectra.channel_count < MANY_CHANNELS { 1 } else { 2 };
        let fraction = max_count as f64 / window_count as f64;
        let is_selected = |&(index, _): &(usize, _)| (index as f64 * std::f64::consts::GOLDEN_RATIO).fract() < fraction;
        let segments = segments.into_iter().enumerate().filter(is_selected).map(|(_, segment)| segment).collect_vec();
        let mut weights = compute_weights(spectra, &segments.concat()).into_iter();
        let segments =
            segments.iter().map(|segment| segment.iter().copied().zip(&mut weights).collect_vec()).collect_vec();
        let (windows, bands) = (segments.concat(), spectra.bands.iter().map(|band| spectra.find_bins(band.edges)));
        let compute_covariance = |bins: Range<usize>| {
            let blocks = windows.chunks(BLOCK_WINDOWS).map(|block| gather_coefficients(spectra, block, &bins));
            let sum = blocks.map(|block| compute_scatter(block.as_ref())).reduce(|sum, block| sum + block);
            (bins.clone(), sum.expect("a calibration has a window") / (2 * bins.len() * windows.len()) as f64)
        };
        let bands = bands.filter(|bins| !bins.is_empty()).map(compute_covariance).collect();
        Self { spectra, segments, bands }
    }
}

/// Returns each window's amplitude weight. Each bin has an equal share in the power, or the lowest would decide it.
fn compute_weights(spectra: &Spectra, windows: &[usize]) -> Vec<f32> {
    let mut powers = vec![0.0; windows.len()];
    for bin in 0..spectra.frequencies.len() {
        let compute_power = |&window: &usize| {
            f64::from(faer::ColRef::from_slice(spectra.get_coefficients(window, &(bin..bin + 1))).squared_norm_l2())
        };
        let bin_powers = windows.iter().map(compute_power).collect_vec();
        let median = compute_median(bin_powers.clone()).unwrap_or(0.0).max(f64::from(f32::MIN_POSITIVE));
        powers.iter_mut().zip(bin_powers).for_each(|(sum, power)| *sum += power / median);
    }
    let median = compute_median(powers.clone()).unwrap_or(0.0);
    powers.into_iter().map(|power| if power > median { (median / power).sqrt() as f32 } else { 1.0 }).collect()
}

/// Returns the coefficients in `bins` of each window index, times its weight.
///
/// # Shapes
/// - output: `[channel_count, windows.len() * 2 * bins.len()]`
pub fn gather_coefficients(spectra: &Spectra, windows: &[(usize, f32)], bins: &Range<usize>) -> Coefficients {
    let mut values = Vec::with_capacity(windows.len() * 2 * bins.len() * spectra.channel_count);
    for &(window, weight) in windows {
        let start = values.len();
        values.extend_from_slice(spectra.get_coefficients(window, bins));
        if weight != 1.0 {
            let mut column = faer::ColMut::from_slice_mut(&mut values[start..]);
            column *= faer::Scale(weight);
        }
    }
    Coefficients { values, channel_count: spectra.channel_count }
}

/// A column-major matrix with one row per channel.
pub struct Coefficients {
    values: Vec<f32>,
    channel_count: usize,
}

impl Coefficients {
    /// Returns a view of the matrix.
    pub fn as_ref(&self) -> MatRef<'_, f32> {
        MatRef::from_column_major_slice(&self.values, self.channel_count, self.values.len() / self.channel_count)
    }
}

/// Returns the sum of the outer products of `columns`.
pub fn compute_scatter(columns: MatRef<f32>) -> Mat<f64> {
    let sum = columns * columns.transpose();
    Mat::from_fn(sum.nrows(), sum.ncols(), |i, j| f64::from(sum[(i, j)]))
}

/// Spatial filters for one range of bins.
pub struct BandFilters {
    pub bins: Range<usize>,
    /// `[components, channels]`
    pub filters: Mat<f32>,
}

impl BandFilters {
    /// Creates the filters from `filters`, `[components, channels]`.
    pub fn new(bins: Range<usize>, filters: MatRef<f64>) -> Self {
        Self { bins, filters: Mat::from_fn(filters.nrows(), filters.ncols(), |i, j| filters[(i, j)] as f32) }
    }
}

/// Calls `visit` with each position in `windows`, each index into `bands`, and the filtered coefficients, which are
/// `[components, 2 * bins.len()]` in column-major order.
pub fn filter_windows(
    bands: &[BandFilters],
    spectra: &Spectra,
    windows: &[usize],
    visit: &mut dyn FnMut(usize, usize, &[f32]),
) {
    let mut filtered = Vec::new();
    for (block_index, block) in windows.chunks(BLOCK_WINDOWS).enumerate() {
        let block = block.iter().map(|&window| (window, 1.0)).collect_vec();
        for (band, BandFilters { bins, filters }) in bands.iter().enumerate() {
            let coefficients = gather_coefficients(spectra, &block, bins);
            let shape = (filters.nrows(), coefficients.as_ref().ncols());
            filtered.resize(shape.0 * shape.1, 0.0);
            let output = MatMut::from_column_major_slice_mut(&mut filtered, shape.0, shape.1);
            matmul(output, Accum::Replace, filters, coefficients.as_ref(), 1.0, Par::Seq);
            for (index, values) in filtered.chunks(filtered.len() / block.len()).enumerate() {
                visit(block_index * BLOCK_WINDOWS + index, band, values);
            }
        }
    }
}

/// Returns the sum of squares of each of `count` components, from the coefficients that [`filter_windows`] gives.
pub fn sum_powers(filtered: &[f32], count: usize) -> impl Iterator<Item = f32> {
    (0..count).map(move |component| filtered[component..].iter().step_by(count).map(|value| value * value).sum())
}

/// Returns whitening filters, `[components, channels]`, for at most `max_count` principal components.
pub fn fit_principal_filters(covariance: &Mat<f64>, max_count: usize) -> Result<Mat<f64>> {
    let whitener = linalg::compute_reduced_whitener(covariance)?;
    Ok(whitener.subcols(0, whitener.ncols().min(max_count)).transpose().to_owned())
}
