//! The paper's supervised baselines. Each maps whitened windows to an embedding, which a linear layer classifies.

mod dbn;
mod encoder;
mod graph;

use burn::{
    module::Module,
    nn::{BatchNorm, BatchNormConfig},
    tensor::{Device, Tensor},
};
pub use dbn::Dbn;
pub use encoder::Encoder;
use evofa_core::{random::Rng, session::montage::Position};
pub use graph::{Dgcnn, Gcn};

use super::{
    INPUT_RMS,
    convnet::ConvNet,
    g2g::{G2g, PLANE_COUNT},
};

/// The few-shot networks' backbone, for supervised training.
#[derive(Module, Debug)]
pub struct G2gEncoder {
    g2g: G2g,
    convnet: ConvNet,
    norm: BatchNorm,
}

impl G2gEncoder {
    /// Creates the encoder with random weights, for electrodes at `positions`.
    pub fn new(positions: &[Position], band_count: usize, width: usize, rng: &mut Rng, device: &Device) -> Self {
        let (g2g, convnet) =
            (G2g::new(positions, band_count, rng, device), ConvNet::new(PLANE_COUNT, width, rng, device));
        Self { g2g, convnet, norm: BatchNormConfig::new(width).init(device) }
    }
}

impl Encoder for G2gEncoder {
    const NORM_UPDATE_BATCHES: usize = 30;

    fn encode(&self, windows: Tensor<3>) -> Tensor<2> {
        self.norm.forward(self.convnet.forward_portable(self.g2g.forward(windows * INPUT_RMS)))
    }

    fn width(&self) -> usize {
        self.norm.gamma.dims()[0]
    }
}
