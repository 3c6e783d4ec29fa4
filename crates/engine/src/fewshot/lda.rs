//! Shrinkage LDA (Ledoit and Wolf, 2004) with equal priors. It is fitted on every calibration window with its label and
//! ignores the shots, so it is a reference baseline and not a few-shot method.

use burn::tensor::Tensor;
use evofa_core::{
    Result,
    session::{Trial, Windows},
};
use evofa_eval::episode::{Episode, list_class_windows};
use faer::Mat;
use itertools::Itertools;

use super::{
    Calibration,
    batch::Batch,
    classifier::Classifier,
    nearest_mean::sum_squares,
    projection::Projection,
    temperature::{apply_temperature, compute_agreement, compute_separation},
};
use crate::linalg;

/// Keeps the covariance invertible when the estimated shrinkage is zero.
const MIN_SHRINKAGE: f64 = 1e-4;

/// The shrinkage LDA classifier.
pub struct Lda {
    /// Whitens the features.
    projection: Projection,
    /// `[1, classes, features]`
    means: Tensor<3>,
    /// All calibration windows, as the support set of one episode.
    labelled: Episode,
    /// The calibration's runs, as in [`Calibration::runs`].
    runs: Vec<Vec<usize>>,
}

impl Lda {
    /// Fits the class means and the shrunk covariance on `calibration`.
    pub fn fit(windows: &Windows, calibration: &Calibration) -> Result<Self> {
        let trials = calibration.runs.iter().zip(&calibration.classes);
        let trials = trials.map(|(run, &class)| Trial { class, windows: run.clone() }).collect_vec();
        let class_windows = list_class_windows(&trials, calibration.classes.iter().unique().count());
        let labelled = Episode::new(0, &class_windows, Vec::new());

        let matrix = compute_lda_whitener(windows, &class_windows)?;
        let projection =
            Projection::new(windows.compute_mean(&labelled.support), &linalg::to_row_major(matrix.as_ref()));
        let means = projection.project_class_means(windows, Batch(std::slice::from_ref(&labelled)));
        Ok(Self { projection, means, labelled, runs: calibration.runs.clone() })
    }
}

/// Returns a matrix M such that rows × M has an identity covariance within the classes, after shrinkage.
pub fn compute_lda_whitener(windows: &Windows, class_windows: &[Vec<usize>]) -> Result<Mat<f64>> {
    let (width, labelled) = (windows.feature_count(), Episode::new(0, class_windows, Vec::new()));
    let means = class_windows.iter().map(|class| windows.compute_mean(class)).collect_vec();
    let (labels, count) = (labelled.support_labels(), labelled.support.len() as f64);
    let compute_residual = |index: usize| {
        let row = windows.row(labelled.support[index]).iter();
        row.zip(&means[labels[index]]).map(|(&value, mean)| f64::from(value) - mean)
    };
    let covariance = linalg::compute_scatter_blockwise((0..labels.len()).map(compute_residual), width) / count;
    let std_devs = (0..width).map(|feature| covariance[(feature, feature)].sqrt()).collect_vec();
    let max_std = std_devs.iter().copied().fold(0.0, f64::max);
    let scale = std_devs.iter().map(|&std_dev| match std_dev {
        _ if max_std < 1e-10 => 1.0,
        std_dev if std_dev > 1e-6 * max_std => std_dev.recip(),
        _ => 0.0,
    });
    let scale = scale.collect_vec();
    let square_norm = |index| compute_residual(index).zip(&scale).map(|(value, scale)| (value * scale).powi(2)).sum();
    let fourth_moment = (0..labels.len()).map(square_norm).map(|norm: f64| norm * norm).sum::<f64>() / count;
    let shrunk = shrink_covariance(linalg::scale_symmetric(covariance, &scale), fourth_moment, count);
    Ok(linalg::scale_rows(linalg::compute_whitener(shrunk.as_ref())?, &scale))
}

/// Shrinks the covariance of `count` rows towards a scaled identity, by the Ledoit-Wolf estimate.
fn shrink_covariance(covariance: Mat<f64>, fourth_moment: f64, count: f64) -> Mat<f64> {
    let identity = Mat::<f64>::identity(covariance.nrows(), covariance.nrows());
    let mean_variance = linalg::compute_trace(covariance.as_ref()) / covariance.nrows() as f64;
    if mean_variance < 1e-10 {
        return identity;
    }
    let error = (fourth_moment - covariance.squared_norm_l2()) / count;
    let distance = (&covariance - mean_variance * &identity).squared_norm_l2().max(1e-300);
    let shrinkage = (error / distance).clamp(MIN_SHRINKAGE, 1.0);
    (1.0 - shrinkage) * covariance + shrinkage * mean_variance * identity
}

impl Classifier for Lda {
    fn compute_logits(&self, batch: Batch, _: &Windows, queries: &Windows) -> Result<Tensor<3>> {
        let products = self.projection.multiply_queries(queries, batch, self.means.clone());
        let log_odds = products - sum_squares(&self.means).transpose() / 2.0;
        Ok(apply_temperature(log_odds, compute_separation(self.means.clone())))
    }

    fn compute_logit_scale(&self, _: &Episode, calibration: &Windows) -> Option<Tensor<3>> {
        let separation = || compute_separation(self.means.clone());
        compute_agreement(&self.projection, calibration, &self.labelled, &self.runs, separation)
    }
}
