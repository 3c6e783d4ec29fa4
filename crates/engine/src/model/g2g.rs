//! G2G (Jin and Li, 2023): converts a window to an image with one pixel per pair of electrodes.

use burn::{
    module::{Module, Param},
    nn::{BatchNorm, BatchNormConfig, Linear},
    tensor::{Device, Tensor, activation::relu},
};
use evofa_core::{random::Rng, session::montage::Position, sorting::CompactSort};
use itertools::Itertools;

use super::{
    init_linear,
    layers::init_weights,
    tensors::{upload_indices, upload_tensor},
};
#[cfg(feature = "gpu")]
use crate::kernels::gpu::G2gWeights;

/// The inputs' root mean square. Small inputs keep the network near linear, which transfers to new subjects.
pub const INPUT_RMS: f64 = 0.05;
const HEAD_COUNT: usize = 6;
const HEAD_WIDTH: usize = 10;
/// The width of an electrode's embedding.
pub const NODE_UNITS: usize = HEAD_COUNT * HEAD_WIDTH;
/// The number of image planes: one per head for each of two electrode orders.
pub const PLANE_COUNT: usize = 2 * HEAD_COUNT;

/// Scores each electrode per head, as a row and as a column of the image.
#[derive(Module, Debug)]
pub struct G2g {
    feature: Linear,
    position_encoder: Linear,
    /// `[heads, head width]`
    row: Param<Tensor<2>>,
    column: Param<Tensor<2>>,
    norm: BatchNorm,
    #[module(skip)]
    positions: Vec<Position>,
}

impl G2g {
    /// Creates the module with random weights, for electrodes at `positions`.
    pub fn new(positions: &[Position], band_count: usize, rng: &mut Rng, device: &Device) -> Self {
        Self {
            feature: init_linear(band_count, NODE_UNITS, rng, device),
            position_encoder: init_linear(3, NODE_UNITS, rng, device),
            row: init_weights([HEAD_COUNT, HEAD_WIDTH], HEAD_WIDTH, rng, device),
            column: init_weights([HEAD_COUNT, HEAD_WIDTH], HEAD_WIDTH, rng, device),
            norm: BatchNormConfig::new(PLANE_COUNT).init(device),
            positions: positions.to_vec(),
        }
    }

    /// Returns the image's sides. Pixel `(i, j)` of a plane is entry `i` of its first side plus entry `j` of its
    /// second, so the image is never built.
    ///
    /// # Shapes
    /// - windows: `[windows, channels, bands]`
    /// - output: `[windows, planes, 2, channels]`
    pub fn forward(&self, windows: Tensor<3>) -> Tensor<4> {
        let ([batch_size, channel_count, band_count], device) = (windows.dims(), windows.device());
        let encodings = self.encode_positions(&device);
        let features = self.feature.forward(windows.reshape([batch_size * channel_count, band_count]));
        let nodes = relu(features.reshape([batch_size, channel_count, NODE_UNITS]) + encodings);

        // Each head weights only its `HEAD_WIDTH` units, which is one product with a block-diagonal matrix.
        let mask = (0..HEAD_COUNT)
            .cartesian_product(0..HEAD_COUNT)
            .map(|(head, other)| f32::from(head == other))
            .collect_vec();
        let scorers = Tensor::stack::<3>(vec![self.row.val(), self.column.val()], 2).unsqueeze_dim::<4>(2);
        let scorers = (scorers * upload_tensor(&mask, [HEAD_COUNT, 1, HEAD_COUNT, 1], &device))
            .reshape([NODE_UNITS, HEAD_COUNT * 2]);
        let scores = nodes.flatten::<2>(0, 1).matmul(scorers).reshape([batch_size, channel_count, HEAD_COUNT * 2]);

        let orders = upload_indices(&self.list_orders(), &device);
        let ordered = scores.select(1, orders).reshape([batch_size, 2, channel_count, HEAD_COUNT * 2]);
        self.norm.forward(ordered.swap_dims(2, 3).reshape([batch_size, PLANE_COUNT, 2, channel_count]))
    }

    /// Returns the position encodings, `[1, channels, node units]`.
    fn encode_positions(&self, device: &Device) -> Tensor<3> {
        let positions = self.positions.as_flattened().iter().map(|&value| value as f32).collect_vec();
        self.position_encoder.forward(upload_tensor(&positions, [1, self.positions.len(), 3], device))
    }

    /// Returns the two electrode orders, `[2, channels]`.
    fn list_orders(&self) -> Vec<usize> {
        [self.sort_channels(1), self.sort_channels(0)].concat()
    }

    #[cfg(feature = "gpu")]
    pub(super) fn fold_weights(&self) -> G2gWeights {
        let (device, [scale, plane_shifts]) = (Device::flex(), super::layers::fold_batch_norm(&self.norm));
        let scorers = Tensor::stack::<3>(vec![self.row.val(), self.column.val()], 1).repeat_dim(0, 2);
        let feature_bias = self.feature.forward(Tensor::<2>::zeros([1, self.feature.weight.dims()[0]], &device));
        G2gWeights {
            node_weights: self.feature.weight.val(),
            node_biases: self.encode_positions(&device).squeeze_dim::<2>(0) + feature_bias,
            scorers: scorers * scale.reshape([PLANE_COUNT, 1, 1]),
            plane_shifts,
            orders: self.list_orders(),
        }
    }

    /// Returns the channel indices from front to back (axis 1) or from right to left (axis 0).
    fn sort_channels(&self, axis: usize) -> Vec<usize> {
        // Rounded, so that symmetric electrodes tie on every platform.
        let key = |position: Position| [axis, 1 - axis].map(|axis| (-1000.0 * position[axis]).round() as i32);
        (0..self.positions.len()).sorted_compact_by_key(|&channel| key(self.positions[channel])).collect()
    }
}
