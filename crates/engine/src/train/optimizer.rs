//! AdamW with a warm-up and a cosine decay, for both few-shot backbones.

use std::f64::consts::PI;

use burn::{
    module::Module,
    optim::{AdamWConfig, GradientsParams, ModuleOptimizer},
    tensor::Tensor,
};
use evofa_core::{Result, require};

use crate::model::tensors::download_tensor;

const PEAK_LEARNING_RATE: f64 = 3e-3;
const WARM_UP_FRACTION: f64 = 0.05;
const WEIGHT_DECAY: f32 = 0.01;

/// An optimiser whose learning rate follows the progress of a run.
pub struct ScheduledOptimizer {
    optimizer: ModuleOptimizer,
    episode_count: usize,
}

impl ScheduledOptimizer {
    /// Creates the optimiser of a run of `episode_count` episodes.
    pub fn new(episode_count: usize) -> Self {
        Self { optimizer: AdamWConfig::new().with_weight_decay(WEIGHT_DECAY).with_epsilon(1e-8).init(), episode_count }
    }

    /// Takes the step of the zero-based `episode` down `loss`. Returns the loss, or an error if it is not finite.
    pub async fn update_weights<M: Module>(&mut self, module: &mut M, loss: Tensor<1>, episode: usize) -> Result<f32> {
        let gradients = GradientsParams::from_grads(loss.backward(), module);
        let warm_up = ((episode + 1) as f64 / (WARM_UP_FRACTION * self.episode_count as f64)).min(1.0);
        let learning_rate =
            PEAK_LEARNING_RATE * warm_up * (1.0 + (PI * episode as f64 / self.episode_count as f64).cos()) / 2.0;
        *module = self.optimizer.step(learning_rate, module.clone(), gradients);
        let loss = download_tensor(loss).await?[0];
        let number = episode + 1;
        require!(loss.is_finite(), "training diverged in episode {number}; look for extreme values in the features");
        Ok(loss)
    }
}
