//! The any-montage encoder (docs/methods.md). From electrode positions and band edges it predicts the covariances of a
//! session's noise and of its class means, and embeds windows in the metric that those imply.

mod covariance;
mod embedding;
mod layout;
mod metric;

use burn::{
    module::{Module, RunningState},
    tensor::{Device, Tensor},
};
use evofa_core::{
    Result,
    random::{self, Purpose},
    session::BANDS,
};

use self::covariance::CovarianceModel;
pub use self::{
    covariance::LOADING_COUNT,
    embedding::Embedding,
    layout::{FeatureLayout, KERNEL_COUNT, KERNEL_DEGREES, compute_squared_distance},
    metric::PretrainedMetric,
};
use super::{
    RelationModule,
    tensors::{read_matrix, upload_matrix, upload_tensor},
};
use crate::linalg;

/// The number of leading embedding coordinates that pass through the adapter. The others bypass it.
pub const ADAPTER_WIDTH: usize = 32;
/// Slows the signal's gains. At the noise's rate they learn the few training tasks, and lose on any other.
const SIGNAL_RATE: f64 = 0.1;
/// The weight of the Euclidean metric, which hedges against a session whose noise is unlike the prediction.
const EUCLIDEAN_WEIGHT: f64 = 0.4;

/// The closed-form estimates that an [`Encoder`] starts from.
pub struct EncoderConfig {
    /// The typical value of each standard band, on the textbook scale.
    pub levels: Vec<f32>,
    /// The loadings of the noise and of the signal, each `[standard bands, kernels, LOADING_COUNT]`.
    pub loadings: [Vec<f32>; 2],
    pub seed: u64,
}

/// The weights of the encoder, which serves all three heads.
#[derive(Module, Debug)]
pub struct Encoder {
    levels: RunningState<Tensor<1>>,
    noise: CovarianceModel,
    signal: CovarianceModel,
    pub relation: RelationModule,
}

/// The encoder's output for one layout. Each matrix is `[features, features]`.
pub struct EncoderOutput {
    pub noise: Inverted,
    /// M, in the squared distance (x − y)ᵀ M (x − y).
    pub metric: Tensor<2>,
}

/// A positive-definite matrix, with its inverse and log determinant.
pub struct Inverted {
    pub matrix: Tensor<2>,
    pub inverse: Tensor<2>,
    pub log_determinant: Tensor<1>,
}

impl EncoderConfig {
    /// Returns a configuration of the right shapes, for weights that are loaded afterwards.
    pub fn zeros() -> Self {
        let loadings = vec![0.0; BANDS.len() * KERNEL_COUNT * LOADING_COUNT];
        Self { levels: vec![0.0; BANDS.len()], loadings: [loadings.clone(), loadings], seed: 0 }
    }

    /// Creates an encoder whose metric is the closed-form one. `device` must be the CPU.
    pub fn init(&self, device: &Device) -> Encoder {
        let rng = &mut random::create_rng(self.seed, Purpose::Weights, [0, 0]);
        Encoder {
            levels: RunningState::new(upload_tensor(&self.levels, [BANDS.len()], device)),
            noise: CovarianceModel::new(&self.loadings[0], rng, device),
            signal: CovarianceModel::new(&self.loadings[1], rng, device),
            relation: RelationModule::new(ADAPTER_WIDTH, rng, device).with_bypass(),
        }
    }
}

impl Encoder {
    /// Predicts the noise covariance N of `layout`, and the metric N⁻¹ − (N + S)⁻¹ + λI for the signal covariance S.
    pub fn forward(&self, layout: &FeatureLayout, device: &Device) -> Result<EncoderOutput> {
        let noise = Inverted::new(self.noise.forward(layout, 1.0, device))?;
        let total = Inverted::new(noise.matrix.clone() + self.signal.forward(layout, SIGNAL_RATE, device))?;
        let metric = noise.inverse.clone() - total.inverse;
        // At this scale, noise moves a logit equally in both metrics.
        let product = metric.clone().matmul(noise.matrix.clone());
        let scale = ((product.clone() * product.transpose()).sum() / noise.matrix.clone().square().sum()).sqrt();
        let metric = metric + Tensor::<2>::eye(layout.feature_count(), device) * (scale * EUCLIDEAN_WEIGHT).unsqueeze();
        Ok(EncoderOutput { noise, metric })
    }

    /// Returns the metric of `layout` without gradients, from which windows are embedded.
    pub fn compute_metric(&self, layout: &FeatureLayout) -> Result<PretrainedMetric> {
        Ok(self.detach_metric(layout, &self.forward(layout, &Device::flex())?))
    }

    /// Copies `output`, which is that of `layout`, out of the autodiff graph.
    pub fn detach_metric(&self, layout: &FeatureLayout, output: &EncoderOutput) -> PretrainedMetric {
        let levels = self.levels.value().into_data().iter::<f32>().collect::<Vec<_>>();
        PretrainedMetric::new(layout, &levels, [&output.noise.matrix, &output.metric].map(read_matrix))
    }
}

impl Inverted {
    /// Inverts `matrix` in double precision. Burn has no differentiable inverse, so under autodiff the results are
    /// first-order expansions around `matrix`, which have the exact values and gradients.
    fn new(matrix: Tensor<2>) -> Result<Self> {
        let (inverse, log_determinant) = linalg::invert_covariance(read_matrix(&matrix).as_ref())?;
        let device = matrix.device();
        let mut inverse = upload_matrix(inverse.as_ref(), &device);
        let mut log_determinant = Tensor::full([1], log_determinant, &device);
        if device.is_autodiff() {
            let zero = matrix.clone() - matrix.clone().detach();
            log_determinant = log_determinant + (inverse.clone() * zero.clone()).sum();
            inverse = inverse.clone() - inverse.clone().matmul(zero).matmul(inverse);
        }
        Ok(Self { matrix, inverse, log_determinant })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inverse_and_log_determinant_have_analytic_gradients() {
        let device = Device::flex().autodiff();
        let matrix = upload_tensor(&[2.0, 1.0, 1.0, 1.0], [2, 2], &device).require_grad();
        // The inverse is [[1, -1], [-1, 2]], so the gradients are that and minus the outer product of its first column.
        for (uses_inverse, value, expected) in
            [(false, 0.0, [1.0, -1.0, -1.0, 2.0]), (true, 1.0, [-1.0, 1.0, 1.0, -1.0])]
        {
            let Inverted { inverse, log_determinant, .. } = Inverted::new(matrix.clone()).unwrap();
            let output = if uses_inverse { inverse.narrow(0, 0, 1).narrow(1, 0, 1).sum() } else { log_determinant };
            let gradient = matrix.grad(&output.clone().backward()).unwrap().into_data();
            assert!(output.into_data().iter::<f32>().all(|actual| (actual - value).abs() < 1e-6));
            assert!(gradient.iter::<f32>().zip(expected).all(|(actual, expected)| (actual - expected).abs() < 1e-6));
        }
    }
}
