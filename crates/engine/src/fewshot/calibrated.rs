//! Calibrated prototypes (this project's method; docs/methods.md): class means in a metric learned from the unlabelled
//! calibration recording, shrunk towards that recording's clusters. Each query is classified independently.

use burn::tensor::{Device, Tensor};
use evofa_core::{Result, session::Windows};
use evofa_eval::episode::Episode;

use super::{
    CachedFit, Calibration,
    batch::Batch,
    classifier::Classifier,
    clusters::{CLUSTER_STEPS, ClassSums, Clusters},
    metric::Metric,
    nearest_mean::sum_squares,
    projection::{Projection, gather_centred},
    temperature::{apply_temperature, compute_agreement, compute_separation},
};
use crate::model::tensors::upload_tensor;

const UNLABELLED_STEPS: usize = 5;

/// The calibrated prototypes classifier.
pub struct CalibratedPrototypes {
    projection: Projection,
    /// `[1, 1, directions]`: the signal variance of each direction.
    signal: Tensor<3>,
    clusters: Clusters,
    /// `[1, classes, clustered windows]`: the logits of a model's filters, if it has these classes.
    prior_logits: Option<Tensor<3>>,
    /// The calibration's runs, as in [`Calibration::runs`].
    runs: Vec<Vec<usize>>,
}

impl CalibratedPrototypes {
    /// Fits the classifier, reusing the metric cached in `calibration` or storing a new one there.
    pub fn fit(windows: &Windows, calibration: &mut Calibration) -> Result<Self> {
        let Calibration { runs, filters, prior, cached_fit, .. } = calibration;
        let metric = match cached_fit.take() {
            Some(CachedFit::Metric(metric)) => metric,
            _ => Metric::fit(windows, runs, prior.as_ref())?,
        };
        let Metric { centre, scale, map, signal } = &metric;
        let (projection, width, device) = (Projection::new(centre.clone(), map), scale.len(), Device::flex());
        let mut prior_logits = None;
        let clusters = Clusters::new(&runs.concat(), |subsample| {
            let centred = gather_centred(windows, subsample.iter().copied(), centre);
            prior_logits = filters.as_ref().map(|filters| {
                let filters = upload_tensor(filters, [filters.len() / width, width], &device)
                    * upload_tensor(scale, [1, width], &device);
                filters.matmul(centred.clone().transpose()).unsqueeze()
            });
            centred.matmul(projection.matrix.clone())
        });
        let signal = upload_tensor(signal, [1, 1, signal.len()], &device);
        *cached_fit = Some(CachedFit::Metric(metric));
        Ok(Self { projection, signal, clusters, prior_logits, runs: runs.clone() })
    }

    /// Returns the prototypes, `[episodes, classes, directions]`.
    fn compute_prototypes(&self, batch: Batch, support: &Windows) -> Tensor<3> {
        let score_rows = |means: Tensor<3>| self.clusters.score_rows(means.clone(), means);
        if let Some(prior) = self.prior_logits.clone().filter(|_| batch.0[0].support.is_empty()) {
            let estimate = |logits| self.shrink_means(self.clusters.sum_rows(logits));
            return (1..UNLABELLED_STEPS).fold(estimate(prior), |means, _| estimate(score_rows(means)));
        }
        let shots = ClassSums::from_means(self.projection.project_class_means(support, batch), batch);
        (0..CLUSTER_STEPS).fold(self.shrink_means(shots.clone()), |means, _| {
            self.shrink_means(self.clusters.add_to_shots(score_rows(means), &shots))
        })
    }

    /// Returns the posterior mean of each class, given the sum of its noisy windows and each direction's signal.
    fn shrink_means(&self, ClassSums { sums, counts }: ClassSums) -> Tensor<3> {
        sums * self.signal.clone() / (counts * self.signal.clone() + 1.0)
    }
}

impl Classifier for CalibratedPrototypes {
    fn compute_logits(&self, batch: Batch, support: &Windows, queries: &Windows) -> Result<Tensor<3>> {
        let prototypes = self.compute_prototypes(batch, support);
        let centroid = prototypes.clone().mean_dim(1);
        let offsets = prototypes - centroid.clone();
        // A noisy prototype has a larger norm and would lose queries to the others, so all are scaled to the mean norm.
        let lengths = sum_squares(&offsets).sqrt();
        let rescaled = offsets.clone() * (lengths.clone().mean_dim(1) / lengths.clamp_min(1e-12));
        let products = self.projection.multiply_queries(queries, batch, rescaled.clone());
        Ok(apply_temperature(products - (rescaled * centroid).sum_dim(2).transpose(), compute_separation(offsets)))
    }

    fn compute_logit_scale(&self, episode: &Episode, calibration: &Windows) -> Option<Tensor<3>> {
        let separation =
            || compute_separation(self.compute_prototypes(Batch(std::slice::from_ref(episode)), calibration));
        compute_agreement(&self.projection, calibration, episode, &self.runs, separation)
    }
}
