//! The few-shot network: a fixed whitening transform, the backbone (G2G and ConvNet) and the adapter.

use burn::{
    module::{Module, RunningState},
    tensor::{Device, Tensor},
};
use evofa_core::{
    Head,
    random::{self, Purpose},
    session::montage,
};

use super::{
    InputSpace, RelationModule,
    adapter::Adapter,
    convnet::ConvNet,
    g2g::{G2g, NODE_UNITS, PLANE_COUNT},
    tensors::upload_tensor,
};
#[cfg(feature = "gpu")]
use crate::kernels::gpu::BackboneWeights;

/// The size of a batch's largest tensor, small enough to stay in cache.
const MAX_BATCH_VALUES: usize = 1 << 19;

/// The configuration to create a [`Network`].
pub struct NetworkConfig<'a> {
    pub inputs: &'a InputSpace,
    pub head: Head,
    pub width: usize,
    pub seed: u64,
}

/// A backbone, an adapter and, for RelationNet, a relation module.
#[derive(Module, Debug)]
pub struct Network {
    /// `[features]`: the mean of the training windows.
    centre: RunningState<Tensor<1>>,
    /// `[features, features]`: whitens the noise of the training windows.
    whitener: RunningState<Tensor<2>>,
    g2g: G2g,
    convnet: ConvNet,
    pub adapter: Adapter,
    pub relation: Option<RelationModule>,
    #[module(skip)]
    pub head: Head,
    channel_count: usize,
}

/// Returns each channel's position. Unknown channels get distinct positions on a line inside the head, so that a
/// network can still distinguish them.
pub fn get_positions(channels: &[String]) -> Vec<montage::Position> {
    let fallback = |index: usize| [0.0, 1.0 - 2.0 * index as f64 / channels.len() as f64, 0.0];
    channels.iter().enumerate().map(|(index, name)| montage::find_position(name).unwrap_or(fallback(index))).collect()
}

impl NetworkConfig<'_> {
    /// Creates a network with random weights drawn from `seed`.
    pub fn init(&self, device: &Device) -> Network {
        let rng = &mut random::create_rng(self.seed, Purpose::Weights, [0, 0]);
        let (channel_count, band_count) = (self.inputs.channels.len(), self.inputs.bands.len());
        Network {
            centre: RunningState::new(Tensor::zeros([channel_count * band_count], device)),
            whitener: RunningState::new(Tensor::zeros([channel_count * band_count; 2], device)),
            g2g: G2g::new(&get_positions(&self.inputs.channels), band_count, rng, device),
            convnet: ConvNet::new(PLANE_COUNT, self.width, rng, device),
            adapter: Adapter::new(self.width, rng, device),
            relation: (self.head == Head::Relationnet).then(|| RelationModule::new(self.width, rng, device)),
            head: self.head,
            channel_count,
        }
    }
}

impl Network {
    /// Sets the mean and the whitening matrix applied to the inputs.
    pub fn with_whitening(self, centre: Tensor<1>, whitener: Tensor<2>) -> Self {
        Self { centre: RunningState::new(centre), whitener: RunningState::new(whitener), ..self }
    }

    /// Embeds one batch of windows.
    ///
    /// # Shapes
    /// - windows: `[batch_size, feature_count]`
    /// - output: `[batch_size, width]`
    pub fn forward_backbone(&self, windows: Tensor<2>) -> Tensor<2> {
        let [batch_size, feature_count] = windows.dims();
        let whitened = (windows - self.centre.value().unsqueeze()).matmul(self.whitener.value());
        let shape = [batch_size, self.channel_count, feature_count / self.channel_count];
        self.convnet.forward(self.g2g.forward(whitened.reshape(shape)))
    }

    /// Returns the backbone's weights for the GPU kernels.
    #[cfg(feature = "gpu")]
    pub fn fold_backbone(&self) -> BackboneWeights {
        let (centre, whitener, g2g) = (self.centre.value(), self.whitener.value(), self.g2g.fold_weights());
        BackboneWeights { centre, whitener, g2g, blocks: self.convnet.fold_blocks() }
    }

    /// Applies [`Self::forward_backbone`] to any number of windows, in batches.
    pub fn embed_windows(&self, values: &[f32], device: &Device) -> Tensor<2> {
        let [feature_count] = self.centre.value().dims();
        let batch_size = (MAX_BATCH_VALUES / (self.channel_count * NODE_UNITS)).max(1);
        let embed_batch = |values: &[f32]| {
            self.forward_backbone(upload_tensor(values, [values.len() / feature_count, feature_count], device))
        };
        Tensor::cat(values.chunks(batch_size * feature_count).map(embed_batch).collect(), 0)
    }
}
