//! Inputs that the CPU and GPU kernels share.

use burn::tensor::Tensor;

/// A convolution followed by a per-channel scale and shift.
pub struct Layer {
    /// `[3, 3, inputs, outputs]`
    pub kernel: Tensor<4>,
    pub scale: Tensor<1>,
    pub shift: Tensor<1>,
}

/// The ConvNet's inference weights, with its batch norms folded in.
pub struct FoldedBlocks {
    /// `[2, 3, planes, width]`: the first block's taps along each side of the image.
    pub side_taps: Tensor<4>,
    /// `[width]`
    pub side_shift: Tensor<1>,
    pub layers: Vec<Layer>,
}

/// The source samples of one EvoFA iteration, as row indices into a table.
#[derive(Clone)]
pub struct SourceSamples {
    /// `[stored rows, embedding width]`
    pub table: Tensor<2>,
    /// `[episodes, 2, snapshot_count, sample_size]`, where the second axis is support, then query.
    pub indices: Vec<usize>,
    pub snapshot_count: usize,
    pub sample_size: usize,
}
