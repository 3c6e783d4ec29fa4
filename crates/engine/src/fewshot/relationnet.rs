//! RelationNet's head (Sung et al., 2018): a learned score for each query and class. It uses only the support set.

use burn::tensor::Tensor;

use super::batch::compute_class_means;
use crate::model::RelationModule;

/// Returns the scores before the sigmoid.
///
/// # Shapes
/// - support, queries: `[episodes, rows, width]`
/// - output: `[episodes, queries, classes]`
pub fn compute_logits(relation: &RelationModule, support: Tensor<3>, shots: &[usize], queries: Tensor<3>) -> Tensor<3> {
    let [episode_count, query_count, _] = queries.dims();
    let differences = queries.unsqueeze_dim::<4>(2) - compute_class_means(support, shots).unsqueeze_dim(1);
    relation.forward(differences.flatten(0, 2)).reshape([episode_count, query_count, shots.len()])
}
