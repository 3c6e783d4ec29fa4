//! A covariance function over electrode positions and bands: closed-form loadings, scaled by learned gains.

use burn::{
    module::{Module, Param, RunningState},
    nn::Linear,
    tensor::{Device, Tensor},
};
use evofa_core::{random::Rng, session::BANDS};
use itertools::{Itertools, chain, iproduct};

use super::{FeatureLayout, KERNEL_COUNT, KERNEL_DEGREES};
use crate::model::{init_linear, tensors::upload_tensor};

/// The loadings of one band under one kernel: one on each factor that the bands share, then one on its own factor.
pub const LOADING_COUNT: usize = BANDS.len() + 1;
/// A band's weight on each standard band, and its log width.
const BAND_INPUTS: usize = BANDS.len() + 1;
const POSITION_INPUTS: usize = 3;
const HIDDEN_UNITS: usize = 32;
/// Widens the default initialisation to unit variance, so that the hidden units vary over the scalp.
const HIDDEN_GAIN: f64 = 5.0;
/// Slows the position-dependent gains, which at the full rate fit the training sets' headsets and transfer worse.
const POSITION_RATE: f64 = 0.025;
/// The fraction of each variance that is added to it, so that the matrix is positive definite in single precision.
const JITTER: f64 = 1e-3;

/// Σₖ Gₖ ∘ (AₖAₖᵀ + O ∘ aₖaₖᵀ), for spatial kernels G, band overlaps O, and shared and own loadings A and a.
#[derive(Module, Debug)]
pub struct CovarianceModel {
    /// `[standard bands, kernels * LOADING_COUNT]`, fitted in closed form and not trained.
    loadings: RunningState<Tensor<2>>,
    /// `[BAND_INPUTS, 2 * kernels]`. This and `position_gains` start at zero, so training starts from the closed form.
    band_gains: Param<Tensor<2>>,
    hidden: Linear,
    /// `[HIDDEN_UNITS, 2 * kernels]`
    position_gains: Param<Tensor<2>>,
}

impl CovarianceModel {
    /// Creates the model of `loadings`, with every gain at 1.
    pub fn new(loadings: &[f32], rng: &mut Rng, device: &Device) -> Self {
        let create_gains = |input_count| Param::from_tensor(Tensor::zeros([input_count, 2 * KERNEL_COUNT], device));
        Self {
            loadings: RunningState::new(upload_tensor(loadings, [BANDS.len(), KERNEL_COUNT * LOADING_COUNT], device)),
            band_gains: create_gains(BAND_INPUTS),
            hidden: init_linear(POSITION_INPUTS + BAND_INPUTS, HIDDEN_UNITS, rng, device),
            position_gains: create_gains(HIDDEN_UNITS),
        }
    }

    /// Returns the `[features, features]` covariance of `layout`. `rate` scales the log gains, and so their learning rate.
    pub fn forward(&self, layout: &FeatureLayout, rate: f64, device: &Device) -> Tensor<2> {
        let (channel_count, band_count, feature_count) =
            (layout.positions.len(), layout.edges.len(), layout.feature_count());
        let inputs = upload_tensor(&encode_features(layout), [feature_count, POSITION_INPUTS + BAND_INPUTS], device);
        let band_inputs = inputs.clone().narrow(1, POSITION_INPUTS, BAND_INPUTS);
        let position_gains = (self.hidden.forward(inputs) * HIDDEN_GAIN).tanh().matmul(self.position_gains.val());
        let gains = ((band_inputs.clone().matmul(self.band_gains.val()) + position_gains * POSITION_RATE) * rate).exp();
        let loadings = band_inputs.clone().narrow(1, 0, BANDS.len()).matmul(self.loadings.value());
        // A narrower band averages fewer frequencies, so its own variance is inversely proportional to its width.
        let width_gain = band_inputs.narrow(1, BANDS.len(), 1).neg().exp();

        let expand_matrix = |values: Vec<f64>, size: usize, get_index: &dyn Fn(usize) -> usize| {
            let indices = (0..feature_count).map(get_index).collect_vec();
            let entries = iproduct!(&indices, &indices).map(|(i, j)| values[i * size + j] as f32).collect_vec();
            upload_tensor(&entries, [feature_count; 2], device)
        };
        let overlaps = expand_matrix(layout.compute_overlaps(), band_count, &|feature| feature % band_count);
        let compute_term = |(index, degrees): (usize, f64)| {
            let get_gain = |column: usize| gains.clone().narrow(1, column, 1);
            let get_loadings = |start, count| loadings.clone().narrow(1, index * LOADING_COUNT + start, count);
            let shared = get_loadings(0, BANDS.len()) * get_gain(index);
            let own = get_loadings(BANDS.len(), 1) * get_gain(KERNEL_COUNT + index) * width_gain.clone();
            let [shared, own] = [shared, own].map(|factors| factors.clone().matmul(factors.transpose()));
            (shared + own * overlaps.clone())
                * expand_matrix(layout.compute_kernel(degrees), channel_count, &|feature| feature / band_count)
        };
        let terms = KERNEL_DEGREES.into_iter().enumerate().map(compute_term);
        let covariance = terms.reduce(|sum, term| sum + term).expect("there is a kernel");
        covariance * (Tensor::<2>::eye(feature_count, device) * JITTER + 1.0)
    }
}

/// Returns each feature's position, mirrored onto the right hemisphere, its band weights and half its log width.
fn encode_features(layout: &FeatureLayout) -> Vec<f32> {
    let bands = layout.describe_bands();
    let rows = iproduct!(&layout.positions, &bands).flat_map(|(position, &(weights, log_width))| {
        let [x, y, z] = position.unwrap_or_default();
        chain!([x.abs(), y, z], weights, [log_width / 2.0])
    });
    rows.map(|value| value as f32).collect()
}
