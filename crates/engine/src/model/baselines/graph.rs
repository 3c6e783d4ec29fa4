//! Two graph networks over the electrodes: GCN (Kipf and Welling, 2017) and DGCNN (Song et al., 2018).

use burn::{
    module::{Module, Param, RunningState},
    nn::Linear,
    tensor::{Device, Tensor, activation::relu},
};
use evofa_core::{
    random::Rng,
    session::montage::{Position, compute_angle},
};
use itertools::{Itertools, iproduct};

use super::Encoder;
use crate::model::{init_linear, tensors::upload_tensor};

/// The angle between two electrodes at which their edge weight is 1/e.
const LENGTH_SCALE_DEGREES: f64 = 30.0;

/// One graph convolution on a fixed graph of distances, then a dense layer.
#[derive(Module, Debug)]
pub struct Gcn {
    /// `[channels, channels]`, with self-loops.
    adjacency: RunningState<Tensor<2>>,
    filter: Linear,
    dense: Linear,
}

/// Chebyshev filters of order 2 on a learned graph, then a dense layer.
#[derive(Module, Debug)]
pub struct Dgcnn {
    /// `[channels, channels]`. Negative weights are clamped to zero.
    adjacency: Param<Tensor<2>>,
    /// Applied to the three Chebyshev terms, concatenated.
    filter: Linear,
    dense: Linear,
}

fn build_adjacency(positions: &[Position], device: &Device) -> Tensor<2> {
    let weights = iproduct!(positions, positions).map(|(&a, &b)| {
        if a == b { 1.0 } else { (-(compute_angle(a, b) / LENGTH_SCALE_DEGREES).powi(2)).exp() as f32 }
    });
    upload_tensor(&weights.collect_vec(), [positions.len(); 2], device)
}

/// Returns D^-½ A D^-½, where D is the degree matrix.
fn normalise_adjacency(adjacency: Tensor<2>) -> Tensor<2> {
    let scale = (adjacency.clone().sum_dim(1) + 1e-6).sqrt().recip();
    adjacency * scale.clone() * scale.transpose()
}

/// Multiplies `graph` with `[windows, channels, bands]` along the channels, as one product for all windows.
fn propagate_nodes(graph: &Tensor<2>, nodes: Tensor<3>) -> Tensor<3> {
    let [batch_size, channel_count, band_count] = nodes.dims();
    graph
        .clone()
        .matmul(nodes.swap_dims(0, 1).flatten(1, 2))
        .reshape([channel_count, batch_size, band_count])
        .swap_dims(0, 1)
}

fn apply_readout(filter: &Linear, dense: &Linear, nodes: Tensor<3>) -> Tensor<2> {
    let [batch_size, ..] = nodes.dims();
    relu(dense.forward(relu(filter.forward(nodes.flatten::<2>(0, 1))).reshape([batch_size as i32, -1])))
}

impl Gcn {
    /// Creates the network with random weights, for electrodes at `positions`.
    pub fn new(positions: &[Position], band_count: usize, width: usize, rng: &mut Rng, device: &Device) -> Self {
        let (filter, dense) =
            (init_linear(band_count, width, rng, device), init_linear(positions.len() * width, 4 * width, rng, device));
        Self { adjacency: RunningState::new(build_adjacency(positions, device)), filter, dense }
    }
}

impl Encoder for Gcn {
    fn encode(&self, windows: Tensor<3>) -> Tensor<2> {
        apply_readout(&self.filter, &self.dense, propagate_nodes(&normalise_adjacency(self.adjacency.value()), windows))
    }

    fn width(&self) -> usize {
        self.dense.weight.dims()[1]
    }
}

impl Dgcnn {
    /// Creates the network with random weights, and initialises its graph from `positions`.
    pub fn new(positions: &[Position], band_count: usize, width: usize, rng: &mut Rng, device: &Device) -> Self {
        let (filter, dense) = (
            init_linear(3 * band_count, width, rng, device),
            init_linear(positions.len() * width, 4 * width, rng, device),
        );
        Self { adjacency: Param::from_tensor(build_adjacency(positions, device)), filter, dense }
    }
}

impl Encoder for Dgcnn {
    fn encode(&self, windows: Tensor<3>) -> Tensor<2> {
        // The normalised Laplacian I − Â, with its spectrum shifted from [0, 2] to [−1, 1].
        let laplacian = -normalise_adjacency(relu(self.adjacency.val()));
        let first = propagate_nodes(&laplacian, windows.clone());
        let second = propagate_nodes(&laplacian, first.clone()) * 2.0 - windows.clone();
        apply_readout(&self.filter, &self.dense, Tensor::cat(vec![windows, first, second], 2))
    }

    fn width(&self) -> usize {
        self.dense.weight.dims()[1]
    }
}
