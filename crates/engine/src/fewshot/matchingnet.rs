//! MatchingNet's head (Vinyals et al., 2016): cosine attention over the shots, summed by class. It uses only the
//! support set.

use burn::tensor::{Tensor, activation::softmax};

use super::{batch::compute_class_means, nearest_mean::sum_squares};

/// Scales the cosines, whose range of -1 to 1 would leave the attention nearly uniform.
pub const LOGIT_SCALE: f64 = 5.0;

/// Returns the log of each class's mean attention.
///
/// # Shapes
/// - support, queries: `[episodes, rows, width]`
/// - output: `[episodes, queries, classes]`
pub fn compute_logits(support: Tensor<3>, shots: &[usize], queries: Tensor<3>) -> Tensor<3> {
    // Angles are measured from the support mean. From a fixed origin, a subject's offset would make them all similar.
    let origin = support.clone().mean_dim(1);
    let normalise = |rows: Tensor<3>| {
        let rows = rows - origin.clone();
        rows.clone() / (sum_squares(&rows) + 1e-12).sqrt()
    };
    let attention = softmax(normalise(support).matmul(normalise(queries).transpose()) * LOGIT_SCALE, 1);
    compute_class_means(attention, shots).log().transpose()
}
