//! EvoFA-U (this project's method; docs/methods.md): a linear layer after the adapter, fitted in closed form to the
//! unlabelled calibration recording. It whitens that session's noise, and weights the directions by their signal.

use evofa_core::{FloatBuffer, Result, session::Windows};
use faer::Mat;
use itertools::Itertools;

use super::metric::{Metric, estimate_noise};
use crate::{linalg, model::LinearMap};

/// The weight of the network's own metric, in windows per embedding coordinate.
const PRIOR_WINDOWS_PER_COORDINATE: f64 = 0.5;
/// Added to each direction's signal variance, so that a class difference that the calibration hides is still used.
const SIGNAL_FLOOR: f64 = 0.08;
/// The shot count that the directions are weighted for. One layer serves every episode of a fold.
const SHOT_COUNT: f64 = 5.0;

/// Fits the layer on the rows of `outputs` that `runs` index, each run a list of consecutive windows.
///
/// # Shapes
/// - outputs: `[rows, width]`, from the trained adapter
pub fn fit_calibration_layer(
    outputs: FloatBuffer,
    width: usize,
    runs: &[Vec<usize>],
    adapter_width: usize,
) -> Result<LinearMap> {
    let windows = Windows::from_rows(outputs, width, 1);
    let (noise, dof) = estimate_noise(&windows, runs);
    let variances = noise.diagonal().column_vector();
    // Padding is constant, and must not count as a coordinate without noise.
    let coordinate_count = variances.iter().filter(|&&variance| variance > 0.0).count() as f64;
    let prior_weight = PRIOR_WINDOWS_PER_COORDINATE * coordinate_count;
    let identity = Mat::<f64>::identity(width, width);
    let shrunk = match coordinate_count > 0.0 {
        true => (&noise * dof + identity * (prior_weight * variances.sum() / coordinate_count)) / (dof + prior_weight),
        // With one window per run there is no noise to measure.
        false => identity,
    };
    let Metric { centre, map, signal, .. } = Metric::from_noise(&windows, runs, &shrunk, vec![1.0; width], width)?;
    let signals = signal.iter().map(|&signal| SHOT_COUNT * (f64::from(signal) + SIGNAL_FLOOR));
    let weights = signals.map(|signal| signal / (signal + 1.0)).collect_vec();
    let directions = linalg::from_row_major(&map, [width, weights.len()]);
    Ok(LinearMap::from_whitened(&centre, directions.as_ref(), &weights, adapter_width))
}
