//! The encoder's training loss on one batch.

use burn::tensor::{Device, Tensor, activation::sigmoid};
use evofa_core::Result;
use itertools::Itertools;

use super::sampler::{BATCH_EPISODES, TrainingBatch};
use crate::{
    fewshot::relationnet,
    model::{
        encoder::{Encoder, Inverted},
        tensors::{one_hot, upload_tensor},
    },
    train::trainer::{compute_cross_entropy, compute_mean_square},
};

/// The weight of ProtoNet's loss against the noise likelihood. A larger one fits the few training tasks.
const EPISODE_WEIGHT: f64 = 0.3;
const EPSILON: f64 = 1e-12;

/// Returns the sum of the three losses, and ProtoNet's part of it, which is the one that can be compared across batches.
pub fn compute_loss(encoder: &Encoder, batch: &TrainingBatch, device: &Device) -> Result<[Tensor<1>; 2]> {
    let &TrainingBatch { ref layout, class_count, shot_count, .. } = batch;
    let (output, feature_count) = (encoder.forward(layout, device)?, layout.feature_count());
    let row_count = batch.episodes.len() / (BATCH_EPISODES * class_count * feature_count);
    let split_rows = |values: &[f32]| {
        let width = values.len() / (BATCH_EPISODES * class_count * row_count);
        let rows = upload_tensor(values, [BATCH_EPISODES, class_count, row_count, width], device);
        let means = rows.clone().narrow(2, 0, shot_count).mean_dim(2).squeeze_dim::<3>(2);
        let (queries, origin) = (rows.narrow(2, shot_count, row_count - shot_count), means.clone().mean_dim(1));
        (means - origin.clone(), queries.flatten::<3>(1, 2) - origin)
    };
    let labels = (0..BATCH_EPISODES * class_count).flat_map(|index| vec![index % class_count; row_count - shot_count]);
    let targets = one_hot(&labels.collect_vec(), class_count, device);

    let (means, queries) = split_rows(&batch.episodes);
    let filters = means.clone().flatten::<2>(0, 1).matmul(output.metric.clone()).reshape(means.dims());
    let logits = queries.matmul(filters.clone().transpose()) - (filters * means).sum_dim(2).transpose() / 2.0;
    // Sessions differ in noise level, which changes no prediction, so each episode's logits get unit variance.
    let logits = logits.clone() - logits.mean_dim(2);
    let logits = logits.clone() / (logits.square().mean_dim(2).mean_dim(1) + EPSILON).sqrt();
    let episode_loss = compute_cross_entropy(logits.flatten(0, 1), targets.clone());

    // RelationNet's module learns on the embeddings as they are, so that all heads share one encoder.
    let embeddings = encoder.detach_metric(layout, &output).compute_embedding()?.embed_windows(&batch.episodes);
    let (means, queries) = split_rows(&embeddings.into_data().iter().collect_vec());
    let scores = relationnet::compute_logits(&encoder.relation, means, &vec![1; class_count], queries);
    let mut loss = episode_loss.clone() * EPISODE_WEIGHT + compute_mean_square(sigmoid(scores.flatten(0, 1)) - targets);
    if !batch.pairs.is_empty() {
        loss = loss + compute_noise_loss(&batch.pairs, output.noise, device);
    }
    Ok([loss, episode_loss])
}

/// Returns the Gaussian negative log likelihood per feature of the differences within `pairs`, at the best scale.
fn compute_noise_loss(pairs: &[f32], noise: Inverted, device: &Device) -> Tensor<1> {
    let [feature_count, _] = noise.matrix.dims();
    let pairs = upload_tensor(pairs, [pairs.len() / (2 * feature_count), 2 * feature_count], device);
    let differences = pairs.clone().narrow(1, 0, feature_count) - pairs.narrow(1, feature_count, feature_count);
    let mean_square = (differences.clone().matmul(noise.inverse) * differences).mean();
    (mean_square + EPSILON).log() + noise.log_determinant / feature_count as f64
}
