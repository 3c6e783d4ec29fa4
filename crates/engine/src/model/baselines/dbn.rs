//! A deep belief network (Zheng and Lu, 2015): two sigmoid layers, pretrained as restricted Boltzmann machines.

use burn::{
    module::{Module, Param},
    nn::Linear,
    tensor::{Device, Tensor, activation::sigmoid},
};
use evofa_core::random::Rng;
use itertools::Itertools;
use rand::RngExt;

use super::Encoder;
use crate::model::{init_linear, tensors::upload_tensor};

const WIDTHS: [usize; 2] = [300, 400];
/// Each layer's learning rate. Gaussian visible units need the smaller one to stay stable.
const LEARNING_RATES: [f64; 2] = [0.002, 0.05];

/// A stack of sigmoid layers.
#[derive(Module, Debug)]
pub struct Dbn {
    layers: Vec<Linear>,
}

impl Dbn {
    /// Pretrains each layer in turn by contrastive divergence, on batches of `[windows, feature_count]`.
    pub fn pretrain(
        feature_count: usize,
        step_count: usize,
        rng: &mut Rng,
        device: &Device,
        mut sample_batch: impl FnMut(&mut Rng) -> Tensor<2>,
    ) -> Self {
        let mut network = Self { layers: Vec::new() };
        for (depth, (inputs, outputs)) in [feature_count, WIDTHS[0], WIDTHS[1]].into_iter().tuple_windows().enumerate()
        {
            let mut weight = init_linear(inputs, outputs, rng, device).weight.val();
            let [mut visible_bias, mut hidden_bias] =
                [inputs, outputs].map(|width| Tensor::<2>::zeros([1, width], device));
            for _ in 0..step_count {
                let data = network.forward(sample_batch(rng));
                let [batch_size, _] = data.dims();
                let activate =
                    |visible: &Tensor<2>| sigmoid(visible.clone().matmul(weight.clone()) + hidden_bias.clone());
                let (positive, noise) =
                    (activate(&data), (0..batch_size * outputs).map(|_| rng.random()).collect_vec());
                let states = positive.clone().greater(upload_tensor(&noise, [batch_size, outputs], device)).float();
                let reconstruction = states.matmul(weight.clone().transpose()) + visible_bias.clone();
                // The features are real-valued, and the hidden layers are binary.
                let reconstruction = if depth == 0 { reconstruction } else { sigmoid(reconstruction) };
                let (negative, rate) = (activate(&reconstruction), LEARNING_RATES[depth] / batch_size as f64);
                weight = weight
                    + (data.clone().transpose().matmul(positive.clone())
                        - reconstruction.clone().transpose().matmul(negative.clone()))
                        * rate;
                visible_bias = visible_bias + (data - reconstruction).sum_dim(0) * rate;
                hidden_bias = hidden_bias + (positive - negative).sum_dim(0) * rate;
            }
            network.layers.push(Linear {
                weight: Param::from_tensor(weight),
                bias: Some(Param::from_tensor(hidden_bias.squeeze_dim(0))),
            });
        }
        network
    }

    fn forward(&self, rows: Tensor<2>) -> Tensor<2> {
        self.layers.iter().fold(rows, |rows, layer| sigmoid(layer.forward(rows)))
    }
}

impl Encoder for Dbn {
    fn encode(&self, windows: Tensor<3>) -> Tensor<2> {
        self.forward(windows.flatten(1, 2))
    }

    fn width(&self) -> usize {
        WIDTHS[1]
    }
}
