//! Runs the network-based methods: embeds windows with a backbone, and classifies episodes of those embeddings.

use burn::tensor::Device;
use evofa_core::{Head, Result};
use evofa_eval::episode::Episode;
use itertools::Itertools;

use super::{batch::NetworkBatch, episode_runner::EpisodeRunner, evofa::SourceSnapshots};
#[cfg(feature = "gpu")]
use crate::kernels::{self, gpu};
use crate::model::{
    BatchedAdapter, Model, Network,
    encoder::{ADAPTER_WIDTH, Embedding, Encoder},
    tensors::download_tensor,
};

/// Runs a trained network on the CPU or on the GPU.
pub struct NetworkRunner {
    /// On the CPU. The encoder has none, since its backbone is an [`Embedding`] that depends on the session.
    g2g: Option<Network>,
    #[cfg(feature = "gpu")]
    gpu_g2g: Option<gpu::Backbone>,
    #[cfg(feature = "gpu")]
    gpu: Option<Device>,
    pub episodes: EpisodeRunner,
}

impl NetworkRunner {
    /// Prepares a G2G `network`, which is on the CPU, to run on `device`.
    pub fn new(network: Network, device: &Device) -> Result<Self> {
        let episodes =
            EpisodeRunner::new(network.adapter.to_batched(), network.head, network.relation.clone(), device)?;
        Self::from_parts(Some(network), episodes, device)
    }

    /// Prepares `encoder`, which is on the CPU, to run `head` on `device`.
    pub fn from_encoder(encoder: &Encoder, head: Head, device: &Device) -> Result<Self> {
        let (adapter, relation) = (BatchedAdapter::identity(ADAPTER_WIDTH), Some(encoder.relation.clone()));
        Self::from_parts(None, EpisodeRunner::new(adapter, head, relation, device)?, device)
    }

    /// Prepares the network of `model` to run on `device`.
    pub fn from_model(model: &Model, device: &Device) -> Result<Self> {
        match model.metadata.is_encoder() {
            true => Self::from_encoder(&model.load_encoder(&Device::flex())?, model.head, device),
            false => Self::new(model.load_network(&Device::flex())?, device),
        }
    }

    fn from_parts(
        g2g: Option<Network>,
        episodes: EpisodeRunner,
        #[cfg_attr(not(feature = "gpu"), expect(unused))] device: &Device,
    ) -> Result<Self> {
        #[cfg(feature = "gpu")]
        let gpu = (!kernels::is_cpu(device)).then(|| device.clone());
        Ok(Self {
            #[cfg(feature = "gpu")]
            gpu_g2g: (g2g.as_ref().zip(gpu.as_ref()))
                .map(|(network, device)| gpu::Backbone::new(network.fold_backbone(), device))
                .transpose()?,
            #[cfg(feature = "gpu")]
            gpu,
            g2g,
            episodes,
        })
    }

    /// Embeds `windows` with `embedding`, which the encoder needs, or else with the G2G backbone.
    ///
    /// # Shapes
    /// - windows: `[windows, features]`
    /// - output: `[windows, adapter width + bypass width]`
    pub async fn embed_windows(&self, windows: &[f32], embedding: Option<&Embedding>) -> Result<Vec<f32>> {
        #[cfg(feature = "gpu")]
        if let (Some(embedding @ Embedding { map, .. }), Some(device)) = (embedding, &self.gpu) {
            return gpu::map_rows(&embedding.compress_outliers(windows), &map.centre, &map.matrix, device).await;
        } else if let Some(backbone) = &self.gpu_g2g {
            return backbone.embed_windows(windows).await;
        }
        let embeddings = match embedding {
            Some(embedding) => embedding.embed_windows(windows),
            None => self.g2g.as_ref().expect("the encoder has an embedding").embed_windows(windows, &Device::flex()),
        };
        download_tensor(embeddings).await
    }

    /// Returns each query's predicted class, in the order of [`EpisodeRunner::compute_logits`].
    pub async fn classify_queries(&self, batch: &NetworkBatch, sources: Option<&SourceSnapshots>) -> Result<Vec<u8>> {
        let episodes = batch.plain_episodes.iter().chain(&batch.adapted_episodes);
        Ok(predict_classes(&self.episodes.compute_logits(batch, sources).await?, episodes))
    }
}

/// Returns the class of each query's largest logit. A tie goes to the lower class index.
pub fn predict_classes<'a>(mut logits: &[f32], episodes: impl IntoIterator<Item = &'a Episode>) -> Vec<u8> {
    let mut classes = Vec::new();
    for Episode { shots, queries, .. } in episodes {
        let rows = logits.split_off(..queries.len() * shots.len()).expect("each query has a logit for each class");
        let argmax = |row: &[f32]| row.iter().position_min_by(|a, b| b.total_cmp(a)).unwrap_or(0) as u8;
        classes.extend(rows.chunks(shots.len()).map(argmax));
    }
    classes
}
