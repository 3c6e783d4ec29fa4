//! Softly assigns the unlabelled calibration to an episode's classes, for the calibrated classifiers.

use burn::tensor::{Device, Tensor};
use itertools::Itertools;

use super::{batch::Batch, projection::multiply_shared};
use crate::model::tensors::upload_tensor;

/// The number of times that an episode's prototypes are updated from the clusters.
pub const CLUSTER_STEPS: usize = 2;
/// A cluster's weight, in shots, is at most this value divided by the shot count, so labels soon outweigh it.
const CLUSTER_WEIGHT: f64 = 10.0;
/// A lower logit has no effect in single precision, and would take the slow path of an underflow.
pub const MIN_RELATIVE_LOGIT: f64 = -30.0;
/// A longer recording is subsampled evenly for clustering.
const MAX_CLUSTERED_ROWS: usize = 1024;

/// The calibration rows that are clustered.
pub struct Clusters {
    /// `[rows, directions]`
    rows: Tensor<2>,
    /// The number of calibration rows that each of `rows` represents.
    sample_weight: f64,
}

/// The sum of each class's rows, `[episodes, classes, directions]`, and their count, `[episodes or 1, classes, 1]`.
#[derive(Clone)]
pub struct ClassSums {
    pub sums: Tensor<3>,
    pub counts: Tensor<3>,
}

impl ClassSums {
    /// Creates the sums of a batch's shots from their class `means`.
    pub fn from_means(means: Tensor<3>, batch: Batch) -> Self {
        let counts = batch.shots().iter().map(|&count| count as f32).collect_vec();
        let counts = upload_tensor(&counts, [1, counts.len(), 1], &Device::flex());
        Self { sums: means * counts.clone(), counts }
    }
}

impl Clusters {
    /// Subsamples `items` evenly, and clusters the `[rows, directions]` that `project` returns for the subsample.
    pub fn new<T>(items: &[T], project: impl FnOnce(&[&T]) -> Tensor<2>) -> Self {
        let subsample = items.iter().step_by(items.len().div_ceil(MAX_CLUSTERED_ROWS)).collect_vec();
        Self { rows: project(&subsample), sample_weight: items.len() as f64 / subsample.len() as f64 }
    }

    /// Returns the assignment logits, `[episodes, classes, rows]`, given each class's mean, and that mean divided by
    /// the noise variance.
    pub fn score_rows(&self, means: Tensor<3>, weights: Tensor<3>) -> Tensor<3> {
        multiply_shared(weights.clone(), self.rows.clone().transpose()) - (means * weights).sum_dim(2) / 2.0
    }

    /// Returns each class's sum and count of calibration rows under soft assignment by `logits`.
    pub fn sum_rows(&self, logits: Tensor<3>) -> ClassSums {
        // Burn's softmax transposes the few classes to the last axis, which takes longer than the products.
        let odds = (logits.clone() - logits.max_dim(1)).clamp_min(MIN_RELATIVE_LOGIT).exp();
        let weights = odds.clone() * (odds.sum_dim(1).recip() * self.sample_weight);
        ClassSums { sums: multiply_shared(weights.clone(), self.rows.clone()), counts: weights.sum_dim(2) }
    }

    /// Returns `shots` with the rows that `logits` assigns to each class added at a reduced weight.
    pub fn add_to_shots(&self, logits: Tensor<3>, shots: &ClassSums) -> ClassSums {
        let ClassSums { sums, counts } = self.sum_rows(logits);
        let weight = (counts.clone() * shots.counts.clone() + CLUSTER_WEIGHT).recip() * CLUSTER_WEIGHT;
        ClassSums { sums: sums * weight.clone() + shots.sums.clone(), counts: counts * weight + shots.counts.clone() }
    }
}
