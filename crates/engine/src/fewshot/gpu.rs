//! Converts an adapter, a head and their episodes to inputs for the GPU kernels.

use burn::tensor::Device;
use evofa_core::{Head, Result};
use itertools::Itertools;

use super::{
    batch::NetworkBatch,
    evofa::{SourceSnapshots, count_sample_rows, draw_source_rows},
    matchingnet::LOGIT_SCALE,
};
use crate::{
    kernels::gpu::{EpisodeKernels, HeadWeights, SourceInput},
    model::{BatchedAdapter, RelationModule},
};

/// An adapter and a head whose weights are on the GPU.
pub struct GpuEpisodes(EpisodeKernels);

impl GpuEpisodes {
    /// Uploads the weights from the CPU to `device`.
    pub fn new(
        adapter: &BatchedAdapter,
        head: Head,
        relation: Option<&RelationModule>,
        device: &Device,
    ) -> Result<Self> {
        let head = match head {
            Head::Protonet => HeadWeights::for_protonet(),
            Head::Matchingnet => HeadWeights::for_matchingnet(LOGIT_SCALE as f32),
            Head::Relationnet => relation.expect("RelationNet has a relation module").fold_weights(),
        };
        let adapter = [&adapter.w1, &adapter.b1, &adapter.w2].map(|weights| weights.clone().squeeze_dim(0));
        EpisodeKernels::new(adapter, head, device).map(Self)
    }

    /// Returns the `[queries, classes]` logits of each plain episode, then of each adapted one.
    pub async fn compute_logits(&self, batch: &NetworkBatch, sources: Option<&SourceSnapshots>) -> Result<Vec<f32>> {
        let sources = sources.map_or_else(SourceInput::default, |sources| {
            let shape @ [snapshot_count, pool_size] = sources.shape;
            let indices = batch.adapted_episodes.iter().map(|episode| episode.number).unique();
            let draw_samples = |index| (index, draw_source_rows(shape, index, batch.adaptation, batch.seed).concat());
            SourceInput {
                table: Some(sources.table.clone()),
                samples: indices.map(draw_samples).collect(),
                iteration_count: batch.adaptation.iterations,
                snapshot_count: batch.adaptation.snapshots.min(snapshot_count),
                sample_size: count_sample_rows(pool_size),
                rates: [sources.rates.inner as f32, sources.rates.outer as f32],
            }
        });
        let plain = batch.plain_episodes.iter().map(|episode| (episode, false));
        let episodes = plain.chain(batch.adapted_episodes.iter().map(|episode| (episode, true))).collect_vec();
        self.0.compute_logits(&batch.embeddings, batch.bypass_width, &episodes, &sources).await
    }
}
