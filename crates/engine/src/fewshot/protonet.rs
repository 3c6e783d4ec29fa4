//! ProtoNet's head (Snell, Swersky and Zemel, 2017). It uses only the support set.

use burn::tensor::Tensor;

use super::{batch::compute_class_means, nearest_mean::score_by_distance};

/// Returns the negative squared distance from each query to each class mean.
///
/// # Shapes
/// - support, queries: `[episodes, rows, width]`
/// - output: `[episodes, queries, classes]`
pub fn compute_logits(support: Tensor<3>, shots: &[usize], queries: Tensor<3>) -> Tensor<3> {
    score_by_distance(queries, compute_class_means(support, shots))
}
