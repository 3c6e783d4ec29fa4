//! Creates Burn layers with weights from a seeded generator, since Burn's initialisers share a global one.

use burn::{
    module::Param,
    nn::{
        BatchNorm, Linear, PaddingConfig2d,
        conv::{Conv2d, Conv2dConfig},
    },
    tensor::{Device, Tensor},
};
use evofa_core::random::Rng;
use rand::RngExt;

use super::tensors::upload_tensor;

/// Returns weights drawn uniformly from ±1/√`fan_in`.
pub fn init_weights<const D: usize>(
    shape: [usize; D],
    fan_in: usize,
    rng: &mut Rng,
    device: &Device,
) -> Param<Tensor<D>> {
    let bound = (fan_in as f32).sqrt().recip();
    let values: Vec<f32> = (0..shape.iter().product()).map(|_: usize| rng.random_range(-bound..bound)).collect();
    Param::from_tensor(upload_tensor(&values, shape, device))
}

/// Returns a linear layer with a bias.
pub fn init_linear(fan_in: usize, fan_out: usize, rng: &mut Rng, device: &Device) -> Linear {
    Linear {
        weight: init_weights([fan_in, fan_out], fan_in, rng, device),
        bias: Some(init_weights([fan_out], fan_in, rng, device)),
    }
}

/// Returns the scale and shift that a batch norm applies at inference.
pub fn fold_batch_norm(norm: &BatchNorm) -> [Tensor<1>; 2] {
    let scale = norm.gamma.val() / (norm.running_var.value() + norm.epsilon).sqrt();
    [scale.clone(), norm.beta.val() - norm.running_mean.value() * scale]
}

/// Returns a 3×3 convolution with padding 1. It has no bias, because batch norm follows.
pub fn init_conv(in_channels: usize, out_channels: usize, rng: &mut Rng, device: &Device) -> Conv2d {
    let config =
        Conv2dConfig::new([in_channels, out_channels], [3, 3]).with_padding(PaddingConfig2d::Same).with_bias(false);
    Conv2d {
        weight: init_weights([out_channels, in_channels, 3, 3], 9 * in_channels, rng, device),
        ..config.init(device)
    }
}
