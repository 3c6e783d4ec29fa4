//! The two fully connected layers between backbone and head: the only weights that EvoFA updates.

use burn::{
    module::{Module, Param},
    tensor::{Device, Tensor, activation::relu},
};
use evofa_core::random::Rng;

use super::layers::init_weights;

/// Makes every ReLU active at initialisation, so that no direction of the embedding is lost before training.
const INITIAL_BIAS: f32 = 3.0;

/// Keeps every ReLU of the identity adapter active, even for amplitudes in volts or a flat channel.
const IDENTITY_BIAS: f32 = 1024.0;

/// The adapter's trained weights.
#[derive(Module, Debug)]
pub struct Adapter {
    w1: Param<Tensor<2>>,
    b1: Param<Tensor<1>>,
    w2: Param<Tensor<2>>,
    b2: Param<Tensor<1>>,
}

/// One adapter per episode of a batch. A leading axis of size 1 is broadcast to all episodes.
#[derive(Clone, Debug)]
pub struct BatchedAdapter {
    /// `[episodes, inputs, hidden]`
    pub w1: Tensor<3>,
    /// `[episodes, 1, hidden]`
    pub b1: Tensor<3>,
    /// `[episodes, hidden, outputs]`
    pub w2: Tensor<3>,
    /// `[episodes, 1, outputs]`
    pub b2: Tensor<3>,
}

impl Adapter {
    /// Creates an adapter with random weights.
    pub fn new(width: usize, rng: &mut Rng, device: &Device) -> Self {
        Self {
            w1: init_weights([width, width], width, rng, device),
            b1: Param::from_tensor(Tensor::full([width], INITIAL_BIAS, device)),
            w2: init_weights([width, width], width, rng, device),
            b2: init_weights([width], width, rng, device),
        }
    }

    /// Multiplies the outputs by `gain`, and shifts them so that `origin`, `[1, inputs]`, maps to zero.
    pub fn rescale_outputs(self, origin: Tensor<2>, gain: f64) -> Self {
        let offset = self.to_batched().forward(origin.unsqueeze()).flatten::<1>(0, 2);
        Self { w2: self.w2.map(|w2| w2 * gain), b2: self.b2.map(|b2| (b2 - offset) * gain), ..self }
    }

    /// Returns the embedding width.
    pub fn width(&self) -> usize {
        self.b1.dims()[0]
    }

    /// Returns the weights with a leading axis of size 1.
    pub fn to_batched(&self) -> BatchedAdapter {
        BatchedAdapter {
            w1: self.w1.val().unsqueeze(),
            b1: self.b1.val().unsqueeze(),
            w2: self.w2.val().unsqueeze(),
            b2: self.b2.val().unsqueeze(),
        }
    }
}

impl BatchedAdapter {
    /// Creates the adapter that changes nothing, on the CPU.
    pub fn identity(width: usize) -> Self {
        let device = &Device::flex();
        let (weights, bias) = (Tensor::<2>::eye(width, device), Tensor::full([1, 1, width], IDENTITY_BIAS, device));
        Self { w1: weights.clone().unsqueeze(), b1: bias.clone(), w2: weights.unsqueeze(), b2: -bias }
    }

    /// Returns the number of inputs, which is also that of hidden units and of outputs.
    pub fn width(&self) -> usize {
        self.b1.dims()[2]
    }

    /// Applies both layers to the first [`Self::width`] columns of `rows`, and keeps any others unchanged.
    pub fn forward_with_bypass(&self, rows: Tensor<3>) -> Tensor<3> {
        let (width, [_, _, column_count]) = (self.width(), rows.dims());
        if column_count == width {
            return self.forward(rows);
        }
        let outputs = self.forward(rows.clone().narrow(2, 0, width));
        Tensor::cat(vec![outputs, rows.narrow(2, width, column_count - width)], 2)
    }

    /// Applies both layers.
    ///
    /// # Shapes
    /// - rows: `[episodes, rows, inputs]`
    /// - output: `[episodes, rows, outputs]`
    pub fn forward(&self, rows: Tensor<3>) -> Tensor<3> {
        self.forward_hidden(rows).matmul(self.w2.clone()) + self.b2.clone()
    }

    /// Returns the hidden activations, `[episodes, rows, hidden]`.
    pub fn forward_hidden(&self, rows: Tensor<3>) -> Tensor<3> {
        relu(rows.matmul(self.w1.clone()) + self.b1.clone())
    }

    /// Takes one step of gradient descent.
    pub fn apply_gradient(self, gradient: Self, rate: f64) -> Self {
        let step = |weight: Tensor<3>, grad: Tensor<3>| grad * -rate + weight;
        Self {
            w1: step(self.w1, gradient.w1),
            b1: step(self.b1, gradient.b1),
            w2: step(self.w2, gradient.w2),
            b2: step(self.b2, gradient.b2),
        }
    }
}
