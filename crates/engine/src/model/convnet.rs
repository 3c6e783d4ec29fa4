//! Four blocks of convolution, batch norm, ReLU and max pooling, followed by global average pooling.

use burn::{
    module::Module,
    nn::{BatchNorm, BatchNormConfig, conv::Conv2d, pool::MaxPool2dConfig},
    tensor::{Device, Tensor, activation::relu},
};
use evofa_core::random::Rng;

use super::layers::{fold_batch_norm, init_conv};
use crate::kernels::{self, FoldedBlocks, Layer, MIN_POOLED_SIDE};

const BLOCK_COUNT: usize = 4;

/// Maps a G2G image to an embedding.
#[derive(Module, Debug)]
pub struct ConvNet {
    blocks: Vec<Block>,
}

#[derive(Module, Debug)]
struct Block {
    convolution: Conv2d,
    norm: BatchNorm,
}

impl ConvNet {
    /// Creates the network with random weights.
    pub fn new(plane_count: usize, width: usize, rng: &mut Rng, device: &Device) -> Self {
        let create_block = |index| Block {
            convolution: init_conv(if index == 0 { plane_count } else { width }, width, rng, device),
            norm: BatchNormConfig::new(width).init(device),
        };
        Self { blocks: (0..BLOCK_COUNT).map(create_block).collect() }
    }

    /// Embeds a batch of G2G images, with fused kernels on the CPU.
    ///
    /// # Shapes
    /// - sides: `[windows, planes, 2, side]`
    /// - output: `[windows, width]`
    pub fn forward(&self, sides: Tensor<4>) -> Tensor<2> {
        let device = sides.device();
        match &self.blocks[..] {
            _ if kernels::is_cpu(&device) && !device.is_autodiff() => {
                kernels::forward_convnet(sides, self.fold_blocks())
            }
            [first, a, b, c] if kernels::is_cpu(&device) => {
                let layers = [a, b, c].map(|block| block.to_layer(block.norm.gamma.val(), block.norm.beta.val()));
                let (embeddings, moments) =
                    kernels::forward_convnet_training(first.forward_sides(sides), layers, a.norm.epsilon as f32);
                [a, b, c].iter().zip(moments).for_each(|(block, moments)| block.update_running_stats(moments));
                embeddings
            }
            _ => self.forward_reference(sides),
        }
    }

    /// Like [`Self::forward`], but trains without the fused kernels, whose rounding depends more on the processor.
    pub fn forward_portable(&self, sides: Tensor<4>) -> Tensor<2> {
        if sides.device().is_autodiff() { self.forward_reference(sides) } else { self.forward(sides) }
    }

    pub(super) fn fold_blocks(&self) -> FoldedBlocks {
        let Layer { kernel, scale, shift } = self.blocks[0].fold_norm();
        let taps = [1, 0].map(|axis| kernel.clone().sum_dim(axis).flatten::<3>(0, 1));
        let layers = self.blocks[1..].iter().map(Block::fold_norm).collect();
        FoldedBlocks { side_taps: Tensor::stack::<4>(taps.into(), 0) * scale.unsqueeze(), side_shift: shift, layers }
    }

    /// The reference implementation of the fused kernels, also used for training on a GPU.
    fn forward_reference(&self, sides: Tensor<4>) -> Tensor<2> {
        let sides = max_pool(self.blocks[0].forward_sides(sides), [1, 2]);
        let images = relu(sides.clone().narrow(2, 0, 1).swap_dims(2, 3) + sides.narrow(2, 1, 1));
        let images = self.blocks[1..].iter().fold(images, |images, block| block.forward(images));
        images.flatten::<3>(2, 3).mean_dim(2).squeeze_dim(2)
    }
}

impl Block {
    /// Pooling and ReLU commute, and pooling first leaves ReLU a quarter of the pixels.
    fn forward(&self, images: Tensor<4>) -> Tensor<4> {
        relu(max_pool(self.norm.forward(self.convolution.forward(images)), [2, 2]))
    }

    /// Applies the block to the sides, without pooling and ReLU. A row vector plus a column vector keeps that form
    /// under convolution, batch norm and max pooling if the vectors are zero-padded, so the first block needs no image.
    fn forward_sides(&self, sides: Tensor<4>) -> Tensor<4> {
        let ([batch_size, plane_count, _, side], kernel) = (sides.dims(), self.convolution.weight.val());
        let [width, ..] = kernel.dims();
        let zeros = Tensor::zeros([batch_size, plane_count, 2, 1], &sides.device());
        let padded = Tensor::cat(vec![zeros.clone(), sides, zeros], 3);
        let convolved = [0, 1].map(|axis| {
            let taps =
                Tensor::cat((0..3).map(|tap| padded.clone().narrow(2, axis, 1).narrow(3, tap, side)).collect(), 2);
            let weights = kernel.clone().sum_dim(3 - axis).reshape([1, width, plane_count * 3]);
            weights.matmul(taps.reshape([batch_size, plane_count * 3, side]))
        });
        self.norm.forward(Tensor::stack::<4>(convolved.into(), 2))
    }

    fn to_layer(&self, scale: Tensor<1>, shift: Tensor<1>) -> Layer {
        Layer { kernel: self.convolution.weight.val().permute([2, 3, 1, 0]), scale, shift }
    }

    /// Returns the layer with the batch norm's running statistics folded in.
    fn fold_norm(&self) -> Layer {
        let [scale, shift] = fold_batch_norm(&self.norm);
        self.to_layer(scale, shift)
    }

    /// Updates the running mean and variance with a batch's, as `BatchNorm::forward` would.
    fn update_running_stats(&self, moments: [Tensor<1>; 2]) {
        for (running, batch) in [&self.norm.running_mean, &self.norm.running_var].into_iter().zip(moments) {
            running.update((running.value_sync() * (1.0 - self.norm.momentum) + batch * self.norm.momentum).detach());
        }
    }
}

fn max_pool(images: Tensor<4>, kernel: [usize; 2]) -> Tensor<4> {
    let pool = MaxPool2dConfig::new(kernel).with_strides(kernel).init();
    if images.dims()[3] >= MIN_POOLED_SIDE { pool.forward(images) } else { images }
}

#[cfg(test)]
mod tests {
    use evofa_core::random::{self, Purpose};
    use itertools::Itertools;

    use super::*;
    use crate::model::{layers::init_weights, tensors::download_tensor};

    fn assert_close<const D: usize>(name: &str, actual: Tensor<D>, expected: Tensor<D>) {
        let [actual, expected] = [actual, expected].map(|tensor| pollster::block_on(download_tensor(tensor)).unwrap());
        let scale = expected.iter().fold(1e-3_f32, |scale, value| scale.max(value.abs()));
        let error = actual.iter().zip_eq(&expected).map(|(a, b)| (a - b).abs()).max_by(f32::total_cmp).unwrap();
        assert!(error < 1e-4 * scale, "{name} differs by {error} at magnitude {scale}");
        let keeps_zeros = actual.iter().zip(&expected).all(|(&actual, &expected)| expected != 0.0 || actual == 0.0);
        assert!(name != "kernel" || keeps_zeros, "a tap with all-zero inputs has a nonzero gradient");
    }

    #[test]
    fn fused_kernels_match_reference_outputs_gradients_and_running_stats() {
        let device = Device::flex().autodiff();
        for (side, width) in [(1, 3), (3, 8), (6, 5), (19, 32), (30, 40), (62, 7)] {
            let rng = || random::create_rng(0, Purpose::Weights, [side, width]);
            let [fused, reference] = [(); 2].map(|()| {
                let (mut net, rng) = (ConvNet::new(2, width, &mut rng(), &device), &mut rng());
                // Some scales are negative, which turns a pooling window's minimum into its maximum.
                net.blocks.iter_mut().for_each(|block| block.norm.gamma = init_weights([width], 1, rng, &device));
                net.blocks.iter_mut().for_each(|block| block.norm.beta = init_weights([width], 4, rng, &device));
                net
            });
            let (sides, loss_weights) = (
                init_weights([5, 2, 2, side], 1, &mut rng(), &device).val(),
                init_weights([5, width], 1, &mut rng(), &device).val(),
            );
            let outputs = [fused.forward(sides.clone()), reference.forward_reference(sides.clone())];
            assert_close("training", outputs[0].clone(), outputs[1].clone());
            let [actual, expected] = outputs.map(|output| (output * loss_weights.clone().detach()).sum().backward());
            for (a, b) in fused.blocks.iter().zip(&reference.blocks) {
                assert_close(
                    "kernel",
                    a.convolution.weight.grad(&actual).unwrap(),
                    b.convolution.weight.grad(&expected).unwrap(),
                );
                assert_close("gamma", a.norm.gamma.grad(&actual).unwrap(), b.norm.gamma.grad(&expected).unwrap());
                assert_close("beta", a.norm.beta.grad(&actual).unwrap(), b.norm.beta.grad(&expected).unwrap());
            }
            let (fused, reference, sides) = (fused.valid(), reference.valid(), sides.without_autodiff());
            assert_close("inference", fused.forward(sides.clone()), reference.forward_reference(sides));
        }
    }
}
