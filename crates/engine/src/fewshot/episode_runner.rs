//! Scores episodes of embeddings: the adapter (optionally updated by EvoFA), then the head.

use burn::tensor::{Device, Tensor};
use evofa_core::{Head, Result};
use evofa_eval::episode::Episode;

use super::{
    batch::{Batch, NetworkBatch},
    evofa::SourceSnapshots,
    matchingnet, protonet, relationnet,
    unlabelled::fit_calibration_layer,
};
use crate::model::{
    BatchedAdapter, RelationModule,
    tensors::{download_tensor, upload_tensor},
};
#[cfg(feature = "gpu")]
use crate::{fewshot::gpu::GpuEpisodes, kernels};

/// The rows in a CPU batch, few enough to stay in cache.
const CPU_BATCH_ROWS: usize = 2000;

/// An adapter and a head, on the CPU or on the GPU.
pub struct EpisodeRunner {
    /// On the CPU, as is `relation`.
    adapter: BatchedAdapter,
    head: Head,
    relation: Option<RelationModule>,
    device: Device,
    #[cfg(feature = "gpu")]
    gpu: Option<GpuEpisodes>,
}

impl EpisodeRunner {
    /// Prepares the weights, which are on the CPU, to run on `device`.
    pub fn new(adapter: BatchedAdapter, head: Head, relation: Option<RelationModule>, device: &Device) -> Result<Self> {
        Ok(Self {
            #[cfg(feature = "gpu")]
            gpu: (!kernels::is_cpu(device))
                .then(|| GpuEpisodes::new(&adapter, head, relation.as_ref(), device))
                .transpose()?,
            adapter,
            head,
            relation,
            device: device.clone(),
        })
    }

    /// Returns the number of embedding coordinates that pass through the adapter.
    pub fn adapter_width(&self) -> usize {
        self.adapter.width()
    }

    /// Returns the `[queries, classes]` logits of each plain episode, then of each adapted one, which needs `sources`.
    pub async fn compute_logits(&self, batch: &NetworkBatch, sources: Option<&SourceSnapshots>) -> Result<Vec<f32>> {
        if batch.calibration_runs.is_empty() {
            return self.score_episodes(batch, sources).await;
        }
        // The calibration layer follows the trained adapter, so EvoFA updates a new identity adapter after it.
        let (adapter_width, width) = (self.adapter_width(), self.adapter_width() + batch.bypass_width);
        let apply_adapter = |rows: Tensor<2>| self.adapter.forward_with_bypass(rows.unsqueeze()).squeeze_dim(0);
        let outputs = download_tensor(apply_adapter(self.upload_embeddings(batch))).await?;
        let layer = fit_calibration_layer(outputs.clone().into(), width, &batch.calibration_runs, adapter_width)?;
        let embeddings = download_tensor(layer.map_rows(&outputs)).await?.into();
        let batch = NetworkBatch { embeddings, bypass_width: layer.output_width() - adapter_width, ..batch.clone() };
        let runner =
            Self::new(BatchedAdapter::identity(adapter_width), self.head, self.relation.clone(), &self.device)?;
        runner.score_episodes(&batch, sources.map(|sources| sources.map_rows(apply_adapter)).as_ref()).await
    }

    async fn score_episodes(&self, batch: &NetworkBatch, sources: Option<&SourceSnapshots>) -> Result<Vec<f32>> {
        #[cfg(feature = "gpu")]
        if let Some(gpu) = &self.gpu {
            return gpu.compute_logits(batch, sources).await;
        }
        let (width, embeddings, mut logits) = (self.adapter_width(), self.upload_embeddings(batch), Vec::new());
        for (episodes, sources) in [(&batch.plain_episodes, None), (&batch.adapted_episodes, sources)] {
            // A per-episode adapter takes as much memory as this many rows.
            let adapter_rows = if sources.is_some() { (2 * width).max(width * width / 32) } else { 0 };
            let batch_size = |episode: &Episode| {
                let row_count = (episode.support.len() + episode.queries.len()) * (1 + batch.bypass_width / width);
                CPU_BATCH_ROWS / (row_count + adapter_rows)
            };
            for chunk in Batch::split_episodes(episodes, batch_size) {
                let (support, mut adapter) = (chunk.gather_support(&embeddings), self.adapter.clone());
                if let Some(sources) = sources {
                    let samples = sources.draw_samples(chunk, batch.adaptation, batch.seed);
                    adapter = sources.rates.run_evofa(adapter, samples, &support.clone().narrow(2, 0, width));
                }
                let [support, queries] =
                    [support, chunk.gather_queries(&embeddings)].map(|rows| adapter.forward_with_bypass(rows));
                let scores = forward_head(self.head, self.relation.as_ref(), support, chunk.shots(), queries);
                logits.extend(download_tensor(scores).await?);
            }
        }
        Ok(logits)
    }

    fn upload_embeddings(&self, batch: &NetworkBatch) -> Tensor<2> {
        let width = self.adapter_width() + batch.bypass_width;
        upload_tensor(&batch.embeddings, [batch.embeddings.len() / width, width], &Device::flex())
    }
}

/// Applies `head` to the adapter's outputs. RelationNet needs `relation`.
///
/// # Shapes
/// - support, queries: `[episodes, rows, width]`
/// - output: `[episodes, queries, classes]`
pub fn forward_head(
    head: Head,
    relation: Option<&RelationModule>,
    support: Tensor<3>,
    shots: &[usize],
    queries: Tensor<3>,
) -> Tensor<3> {
    match head {
        Head::Protonet => protonet::compute_logits(support, shots, queries),
        Head::Matchingnet => matchingnet::compute_logits(support, shots, queries),
        Head::Relationnet => {
            relationnet::compute_logits(relation.expect("RelationNet has a relation module"), support, shots, queries)
        }
    }
}
