//! The stimulus frequencies that class names state, and the evidence that they give `calibrated`.

use burn::tensor::{Device, Tensor, activation::softmax};
use evofa_core::{
    session::{Spectra, Windows},
    text::parse_decimal,
};
use itertools::{Itertools, iproduct};

use super::{
    batch::Batch,
    clusters::MIN_RELATIVE_LOGIT,
    projection::{gather_centred, multiply_shared},
};
use crate::{model::tensors::upload_tensor, representation::Direction};

/// The multiples of a stimulus frequency at which a response is expected.
pub const HARMONICS: [f64; 2] = [1.0, 2.0];
/// The prior odds that each class responds at the frequency in its name.
const PRIOR_ODDS: f32 = 9.0;
/// The fraction of shots that show no response, so that one such shot does not refute the names.
const LAPSE_RATE: f64 = 0.2;

/// Returns the frequency that a class name states, as in `13 Hz` or `flicker_8.57Hz`.
pub fn parse_frequency(name: &str) -> Option<f64> {
    let name = name.to_lowercase().replace(',', ".");
    let prefix = name[..name.rfind("hz")?].trim_end_matches([' ', '_', '-', '\u{a0}']);
    let number = &prefix[prefix.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.').len()..];
    parse_decimal(number.trim_start_matches('.'))
}

/// Returns each class's frequency, or none unless every name states one that `spectra` contains.
pub fn list_frequencies(classes: &[String], spectra: Option<&Spectra>) -> Vec<f64> {
    let parse = |name: &String| {
        parse_frequency(name).filter(|&hertz| spectra.is_some_and(|spectra| spectra.contains_frequency(hertz)))
    };
    classes.iter().map(parse).collect::<Option<_>>().unwrap_or_default()
}

/// Scores a row by its amplitude at each class's frequencies.
pub struct FrequencyTemplates {
    /// `[directions, classes]`
    weights: Tensor<2>,
}

impl FrequencyTemplates {
    /// Creates the templates for rows whose noise has `noise_variance`. Returns `None` if no direction has a class.
    pub fn new(directions: &[Direction], class_count: usize, noise_variance: f32) -> Option<Self> {
        let get_weight = |(direction, class): (&Direction, usize)| {
            f32::from(direction.class_mask >> class & 1 == 1) * (direction.variance / noise_variance).sqrt()
        };
        let weights = iproduct!(directions, 0..class_count).map(get_weight).collect_vec();
        let upload = || upload_tensor(&weights, [directions.len(), class_count], &Device::flex());
        weights.iter().any(|&weight| weight > 0.0).then(|| Self { weights: upload() })
    }

    /// Returns the logits of `queries`, times the probability that the names are right, given each episode's shots.
    ///
    /// # Shapes
    /// - queries: `[episodes, queries, directions]`
    /// - output: `[episodes, queries, classes]`
    pub fn compute_logits(&self, batch: Batch, support: &Windows, queries: Tensor<3>) -> Tensor<3> {
        let ([width, class_count], labels) = (self.weights.dims(), batch.0[0].support_labels());
        let shots = gather_centred(support, batch.0.iter().flat_map(|episode| &episode.support), &vec![0.0; width]);
        let logits = shots.matmul(self.weights.clone()).reshape([batch.0.len(), labels.len(), class_count]);
        let targets = iproduct!(&labels, 0..class_count).map(|(&label, class)| f32::from(label == class)).collect_vec();
        let targets = upload_tensor(&targets, [1, labels.len(), class_count], &Device::flex());
        let ratios = (softmax(logits, 2) * targets).sum_dim(2) * ((1.0 - LAPSE_RATE) * class_count as f64) + LAPSE_RATE;
        multiply_shared(queries, self.weights.clone())
            / ((-ratios.log().sum_dim(1)).clamp_max(-MIN_RELATIVE_LOGIT).exp() / PRIOR_ODDS + 1.0)
    }
}
