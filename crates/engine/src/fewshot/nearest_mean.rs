//! Nearest class mean on the untransformed features. It uses only the support set.

use burn::tensor::Tensor;
use evofa_core::{Result, session::Windows};
use evofa_eval::episode::Episode;

use super::{
    batch::Batch,
    classifier::Classifier,
    projection::{average_groups, gather_centred},
};

/// The nearest class mean classifier.
pub struct NearestMean;

impl Classifier for NearestMean {
    fn compute_logits(&self, Batch(episodes): Batch, support: &Windows, queries: &Windows) -> Result<Tensor<3>> {
        let origin = vec![0.0; support.feature_count()];
        let split_rows = |rows: Tensor<2>| rows.reshape([episodes.len() as i64, -1, origin.len() as i64]);
        let queries = gather_centred(queries, episodes.iter().flat_map(|episode| &episode.queries), &origin);
        let means = average_groups(support, episodes.iter().flat_map(Episode::group_support), &origin);
        Ok(score_by_distance(split_rows(queries), split_rows(means)))
    }
}

/// Returns the negative squared distance from each query to each prototype.
///
/// # Shapes
/// - queries: `[episodes, queries, width]`
/// - prototypes: `[episodes, classes, width]`
/// - output: `[episodes, queries, classes]`
pub fn score_by_distance(queries: Tensor<3>, prototypes: Tensor<3>) -> Tensor<3> {
    // Centring avoids catastrophic cancellation in single precision when the features are far from zero.
    let origin = prototypes.clone().mean_dim(1);
    let (queries, prototypes) = (queries - origin.clone(), prototypes - origin);
    let (query_norms, prototype_norms) = (sum_squares(&queries), sum_squares(&prototypes).transpose());
    queries.matmul(prototypes.transpose()) * 2.0 - query_norms - prototype_norms
}

/// Returns the squared norm of each row.
///
/// # Shapes
/// - rows: `[episodes, rows, width]`
/// - output: `[episodes, rows, 1]`
pub fn sum_squares(rows: &Tensor<3>) -> Tensor<3> {
    (rows.clone() * rows.clone()).sum_dim(2)
}
