//! Fits the encoder's starting point by least squares. Noise and signal are each modelled as Σₖ Gₖ ⊗ Mₖ, for spatial
//! kernels Gₖ and matrices Mₖ over the standard bands.

use evofa_core::{
    Result,
    session::{BANDS, Session},
    statistics::compute_median,
};
use faer::{Mat, linalg::solvers::Solve};
use itertools::{Itertools, iproduct};

use super::corpus::{EncoderCorpus, MontageGroup};
use crate::{
    linalg,
    model::encoder::{EncoderConfig, KERNEL_COUNT, KERNEL_DEGREES, LOADING_COUNT},
};

const BAND_COUNT: usize = BANDS.len();
/// How fast a band's weight in the fit falls with its log width relative to the standard bands.
const WIDTH_PENALTY: f64 = 4.0;
/// The relative weight of the default variances, which decide the bands and kernels that the data do not.
const RIDGE: f64 = 1e-4;
/// The default variance under each kernel, as a fraction of the mean noise variance: `[noise, signal]`.
const DEFAULT_VARIANCES: [f64; 2] = [0.25, 0.025];
/// Eigenvalues of a band matrix are raised to this fraction of their mean magnitude, plus `MIN_EIGENVALUE`.
const EIGENVALUE_FLOOR: f64 = 0.02;
const MIN_EIGENVALUE: f64 = 1e-4;
/// The fraction of the largest possible diagonal part of a band matrix that counts as each band's own variance.
const OWN_FRACTION: f64 = 0.9;
/// Scales the signal to a class mean of several shots, whose noise is that much smaller.
const SIGNAL_GAIN: f64 = 2.5;
/// The kernel under which every band gets the mean signal variance in addition, for tasks unlike the training ones.
const BROAD_KERNEL: usize = 2;

/// The normal equations of the kernels' coefficients, for each pair of standard bands.
type Equations = Vec<(Mat<f64>, Mat<f64>)>;

/// Returns the closed-form encoder of the training sessions, in which every montage has the same weight.
pub fn fit_closed_form(corpus: &EncoderCorpus, seed: u64) -> Result<EncoderConfig> {
    let zeros = (Mat::zeros(KERNEL_COUNT, KERNEL_COUNT), Mat::zeros(KERNEL_COUNT, 1));
    let mut equations = [(); 2].map(|()| vec![zeros.clone(); BAND_COUNT * BAND_COUNT]);
    for group in corpus.iter_training_groups() {
        equations.iter_mut().zip(average_covariances(group)).for_each(|(sums, matrix)| add_group(sums, group, &matrix));
    }
    let noise = solve_band_matrices(&equations[0], DEFAULT_VARIANCES[0])?;
    let signal = solve_band_matrices(&equations[1], DEFAULT_VARIANCES[1])?;
    let signal = signal.into_iter().map(|matrix| matrix * SIGNAL_GAIN).collect_vec();
    let mean_signal =
        signal.iter().map(|matrix| linalg::compute_trace(matrix.as_ref())).sum::<f64>() / BAND_COUNT as f64;
    let loadings = [compute_loadings(&noise, 0.0)?, compute_loadings(&signal, mean_signal)?];
    Ok(EncoderConfig { levels: compute_levels(corpus), loadings, seed })
}

/// Returns the group's mean covariance within trials and between classes, each session's relative to its mean noise.
fn average_covariances(group: &MontageGroup) -> [Mat<f64>; 2] {
    let feature_count = group.layout.feature_count();
    let mut sums = [(); 2].map(|()| Mat::<f64>::zeros(feature_count, feature_count));
    for session @ Session { windows, trials, classes, .. } in &group.training {
        let residuals = trials.iter().flat_map(|trial| {
            let mean = windows.compute_mean(&trial.windows);
            let subtract = move |row: &[f32]| row.iter().zip(&mean).map(|(&a, b)| f64::from(a) - b).collect_vec();
            trial.windows.iter().map(|&window| windows.row(window)).map(subtract)
        });
        let dof = trials.iter().map(|trial| trial.windows.len() - 1).sum::<usize>().max(1);
        let noise = linalg::compute_scatter_blockwise(residuals, feature_count) / dof as f64;
        let means =
            (0..classes.len()).map(|class| windows.compute_mean(&session.list_class_windows(class))).collect_vec();
        let get_centre = |j: usize| means.iter().map(|mean| mean[j]).sum::<f64>() / means.len() as f64;
        let contrasts = Mat::from_fn(means.len(), feature_count, |i, j| means[i][j] - get_centre(j));
        let signal = linalg::compute_scatter(contrasts.as_ref()) / (means.len() - 1) as f64;
        // A session with one window per trial has no noise to measure.
        let variance = linalg::compute_trace(noise.as_ref()) / feature_count as f64;
        let weight = if variance > 0.0 { (variance * group.training.len() as f64).recip() } else { 0.0 };
        sums.iter_mut().zip([noise, signal]).for_each(|(sum, matrix)| *sum += matrix * weight);
    }
    sums
}

fn add_group(equations: &mut Equations, MontageGroup { layout, .. }: &MontageGroup, covariance: &Mat<f64>) {
    let (channel_count, bands) = (layout.positions.len(), layout.describe_bands());
    let kernels = KERNEL_DEGREES.map(|degrees| layout.compute_kernel(degrees));
    let design = Mat::from_fn(channel_count * channel_count, KERNEL_COUNT, |pair, kernel| kernels[kernel][pair]);
    let gram = design.transpose() * &design;
    for ((u, (u_weights, u_width)), (v, (v_weights, v_width))) in
        iproduct!(bands.iter().enumerate(), bands.iter().enumerate())
    {
        let get_entry = |pair: usize, _| {
            covariance[(pair / channel_count * bands.len() + u, pair % channel_count * bands.len() + v)]
        };
        let moments = design.transpose() * Mat::from_fn(design.nrows(), 1, get_entry);
        let pair_weight = (-WIDTH_PENALTY * (u_width.abs() + v_width.abs())).exp() / channel_count as f64;
        for ((left, right), (a, b)) in equations.iter_mut().zip(iproduct!(u_weights, v_weights)) {
            *left += &gram * (pair_weight * a * b);
            *right += &moments * (pair_weight * a * b);
        }
    }
}

/// Returns each kernel's positive-definite matrix over the standard bands.
fn solve_band_matrices(equations: &Equations, default_variance: f64) -> Result<Vec<Mat<f64>>> {
    let ridge = RIDGE * equations.iter().map(|(left, _)| left[(0, 0)]).fold(0.0, f64::max);
    let solve_pair = |(index, (left, right)): (usize, &(Mat<f64>, Mat<f64>))| {
        let default = if index / BAND_COUNT == index % BAND_COUNT { default_variance } else { 0.0 };
        let factor =
            linalg::factor_cholesky((left + Mat::<f64>::identity(KERNEL_COUNT, KERNEL_COUNT) * ridge).as_ref())?;
        Ok(factor.solve(right + Mat::full(KERNEL_COUNT, 1, ridge * default)))
    };
    let coefficients = equations.iter().enumerate().map(solve_pair).collect::<Result<Vec<_>>>()?;
    let build_matrix = |kernel: usize| {
        let matrix = Mat::from_fn(BAND_COUNT, BAND_COUNT, |a, b| coefficients[a * BAND_COUNT + b][(kernel, 0)]);
        let (values, vectors) = linalg::compute_eigen(matrix.as_ref())?;
        let floor = EIGENVALUE_FLOOR * values.iter().map(|value| value.abs()).sum::<f64>() / BAND_COUNT as f64;
        Ok(transform_eigenvalues(&vectors, &values, |value| value.max(floor + MIN_EIGENVALUE)))
    };
    (0..KERNEL_COUNT).map(build_matrix).collect()
}

/// Splits each band matrix into shared factors and each band's own variance, to which `BROAD_KERNEL` adds
/// `broad_variance`. Returns the loadings, `[standard bands, kernels, LOADING_COUNT]`.
fn compute_loadings(matrices: &[Mat<f64>], broad_variance: f64) -> Result<Vec<f32>> {
    let mut loadings = Mat::zeros(BAND_COUNT, KERNEL_COUNT * LOADING_COUNT);
    for (kernel, matrix) in matrices.iter().enumerate() {
        // Own variances are proportional to what the other bands leave unexplained.
        let (inverse, _) = linalg::invert_covariance(matrix.as_ref())?;
        let scale = (0..BAND_COUNT).map(|band| inverse[(band, band)].sqrt()).collect_vec();
        let (values, _) = linalg::compute_eigen(linalg::scale_symmetric(matrix.clone(), &scale).as_ref())?;
        let mut shared = matrix.clone();
        for band in 0..BAND_COUNT {
            let own = OWN_FRACTION * values[BAND_COUNT - 1] / inverse[(band, band)];
            let extra = if kernel == BROAD_KERNEL { broad_variance } else { 0.0 };
            shared[(band, band)] -= own;
            loadings[(band, kernel * LOADING_COUNT + BAND_COUNT)] = (own + extra).sqrt();
        }
        let (values, vectors) = linalg::compute_eigen(shared.as_ref())?;
        loadings.subcols_mut(kernel * LOADING_COUNT, BAND_COUNT).copy_from(transform_eigenvalues(
            &vectors,
            &values,
            f64::sqrt,
        ));
    }
    Ok(linalg::to_row_major(loadings.as_ref()))
}

/// Returns the symmetric matrix with these eigenvectors, and `transform` applied to these eigenvalues.
fn transform_eigenvalues(vectors: &Mat<f64>, values: &[f64], transform: impl Fn(f64) -> f64) -> Mat<f64> {
    let values = values.iter().copied().map(transform).collect_vec();
    vectors * linalg::scale_rows(vectors.transpose().to_owned(), &values)
}

/// Returns each standard band's median over sessions, which ignores a data set whose amplitudes are not calibrated.
fn compute_levels(corpus: &EncoderCorpus) -> Vec<f32> {
    let mut levels = Vec::new();
    for MontageGroup { layout, training, .. } in corpus.iter_training_groups() {
        for (Session { windows, .. }, (band, (weights, log_width))) in
            iproduct!(training, layout.describe_bands().into_iter().enumerate())
        {
            let values = windows.values.iter().skip(band).step_by(windows.bands.len());
            let mean = values.clone().map(|&value| f64::from(value)).sum::<f64>() / values.len() as f64;
            levels.push((weights, mean - log_width / 2.0));
        }
    }
    let find_median = |band: usize, min_weight: f64| {
        compute_median(levels.iter().filter(|(weights, _)| weights[band] >= min_weight).map(|entry| entry.1).collect())
    };
    (0..BAND_COUNT)
        .map(|band| find_median(band, 0.5).or_else(|| find_median(band, 0.0)).unwrap_or(0.0) as f32)
        .collect()
}
