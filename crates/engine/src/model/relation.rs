//! RelationNet's learned comparison of a query with a class.

use burn::{
    module::{Module, Param},
    nn::Linear,
    tensor::{Device, Tensor, activation::leaky_relu},
};
use evofa_core::random::Rng;

use super::init_linear;
#[cfg(feature = "gpu")]
use crate::kernels::gpu::HeadWeights;

const HIDDEN_UNITS: usize = 16;
/// Scales squared differences, whose mean is about 2, to the range where the sigmoid is not saturated.
const INPUT_SCALE: f64 = 0.2;
/// Weights are stored multiplied by this factor, so they learn this much slower than the backbone's. At the backbone's
/// rate they soon keep only the directions that separate the training subjects.
const WEIGHT_SCALE: f64 = 30.0;
/// With a plain ReLU, classes that are all near the query would score exactly alike.
const NEGATIVE_SLOPE: f64 = 0.2;

/// A two-layer network that scores the difference between a query and a class mean.
#[derive(Module, Debug)]
pub struct RelationModule {
    hidden: Linear,
    score: Linear,
    /// `[1, hidden units]`: the one row of weights that the coordinates beyond the adapter's share.
    bypass: Option<Param<Tensor<2>>>,
}

impl RelationModule {
    /// Initialises the module to prefer the nearer class, so that a short training run cannot leave it at chance.
    pub fn new(width: usize, rng: &mut Rng, device: &Device) -> Self {
        let with_sign = |layer: Linear, sign: f64| Linear {
            weight: Param::from_tensor((layer.weight.val().abs() * (sign * WEIGHT_SCALE)).detach()),
            ..layer
        };
        Self {
            hidden: with_sign(init_linear(width, HIDDEN_UNITS, rng, device), 1.0),
            score: with_sign(init_linear(HIDDEN_UNITS, 1, rng, device), -1.0),
            bypass: None,
        }
    }

    /// Adds weights for the coordinates that bypass the adapter, which start as the mean of the others'.
    pub fn with_bypass(self) -> Self {
        Self { bypass: Some(Param::from_tensor(self.hidden.weight.val().mean_dim(0).detach())), ..self }
    }

    /// Returns the scores before the sigmoid.
    ///
    /// # Shapes
    /// - differences: `[pairs, adapter width + bypass width]`
    /// - output: `[pairs, 1]`
    pub fn forward(&self, differences: Tensor<2>) -> Tensor<2> {
        let ([width, _], [_, column_count]) = (self.hidden.weight.dims(), differences.dims());
        let squares = differences.clone() * differences * (INPUT_SCALE / WEIGHT_SCALE);
        let mut hidden = self.hidden.forward(squares.clone().narrow(1, 0, width));
        if let Some(weights) = self.bypass.as_ref().filter(|_| column_count > width) {
            hidden = hidden + squares.narrow(1, width, column_count - width).sum_dim(1).matmul(weights.val());
        }
        self.score.forward(leaky_relu(hidden, NEGATIVE_SLOPE) / WEIGHT_SCALE)
    }

    /// Returns the weights for the GPU kernels, with the constant scales folded in.
    #[cfg(feature = "gpu")]
    pub fn fold_weights(&self) -> HeadWeights {
        let get_bias = |layer: &Linear| layer.bias.as_ref().expect("`init_linear` adds a bias").val();
        let score_weights = self.score.weight.val().reshape([HIDDEN_UNITS]) / WEIGHT_SCALE;
        let score_bias = get_bias(&self.score).expand([HIDDEN_UNITS]) / HIDDEN_UNITS as f64;
        let bypass = self.bypass.as_ref().map_or(score_bias.zeros_like(), |weights| weights.val().squeeze_dim(0));
        let bypass_weights = bypass * (INPUT_SCALE / WEIGHT_SCALE);
        HeadWeights::for_relationnet(
            self.hidden.weight.val() * (INPUT_SCALE / WEIGHT_SCALE),
            Tensor::stack(vec![get_bias(&self.hidden), score_weights, score_bias, bypass_weights], 0),
            NEGATIVE_SLOPE as f32,
        )
    }
}
