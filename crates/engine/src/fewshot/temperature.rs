//! Temperature scaling of Gaussian log-odds, for well-calibrated probabilities. It changes no prediction.

use std::collections::HashMap;

use burn::tensor::{Device, Tensor};
use evofa_core::{session::Windows, sorting::CompactSort};
use evofa_eval::episode::Episode;
use itertools::Itertools;

use super::{nearest_mean::sum_squares, projection::Projection};
use crate::model::tensors::upload_tensor;

/// Returns the mean squared distance between two prototypes.
///
/// # Shapes
/// - prototypes: `[episodes, classes, width]`
/// - output: `[episodes, 1, 1]`
pub fn compute_separation(prototypes: Tensor<3>) -> Tensor<3> {
    let [_, class_count, _] = prototypes.dims();
    sum_squares(&(prototypes.clone() - prototypes.mean_dim(1))).sum_dim(1) * (2.0 / (class_count - 1) as f64)
}

/// Divides `log_odds` by a temperature that grows with `separation`. Classes drift by a fraction of the distance
/// between them, so a model of the noise alone is overconfident.
pub fn apply_temperature(log_odds: Tensor<3>, separation: Tensor<3>) -> Tensor<3> {
    log_odds / (separation / 12.0 + 2.0)
}

/// Returns how well a class's shots from different runs agree, from 0.1 to 1. A low value means that the prototypes
/// separate runs and not classes. Returns `None` if there are no shots, or only one run per class.
pub fn compute_agreement(
    projection: &Projection,
    windows: &Windows,
    episode: &Episode,
    runs: &[Vec<usize>],
    separation: impl FnOnce() -> Tensor<3>,
) -> Option<Tensor<3>> {
    if episode.support.is_empty() || runs.len() <= episode.shots.len() {
        return None;
    }
    let run_indices: HashMap<_, _> =
        runs.iter().enumerate().flat_map(|(run, windows)| windows.iter().map(move |window| (window, run))).collect();
    let labelled = episode.support_labels().into_iter().zip(&episode.support);
    // The inner products of all pairs within a group sum to the squared norm of the group's sum.
    let sum_pairs = |get_key: &dyn Fn(usize, &usize) -> (usize, usize)| {
        let groups = labelled.clone().map(|(class, window)| (get_key(class, window), *window)).into_group_map();
        let groups = groups.into_iter().sorted_compact().map(|(_, windows)| windows).collect_vec();
        let sizes = groups.iter().map(|windows| windows.len() as f32).collect_vec();
        let means = projection.project_means(windows, groups.iter().map(Vec::as_slice)).unsqueeze::<3>();
        let sums = means * upload_tensor(&sizes, [1, sizes.len(), 1], &Device::flex());
        (sum_squares(&sums).sum_dim(1), groups.iter().map(|windows| (windows.len() as f64).powi(2)).sum::<f64>())
    };
    let (all, by_class) = (sum_pairs(&|_, _| (0, 0)), sum_pairs(&|class, _| (class, 0)));
    // A trial's mean row is in no run, and counts as a run of its own.
    let by_run = sum_pairs(&|class, window| (class, run_indices.get(window).copied().unwrap_or(runs.len() + window)));
    if by_class.1 == by_run.1 {
        return Some(Tensor::full([1, 1, 1], 0.5, &Device::flex()));
    }
    let same_class = (by_class.0.clone() - by_run.0) / (by_class.1 - by_run.1);
    let other_class = (all.0 - by_class.0) / (all.1 - by_class.1);
    Some(((same_class - other_class) * 4.0 / separation().clamp_min(1e-12)).clamp(0.1, 1.0))
}
