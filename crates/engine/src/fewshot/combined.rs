//! Calibrated prototypes on raw signals (docs/representations.md): in each episode, the shots decide which directions
//! of which representations separate the classes. Each query is classified independently.

use burn::tensor::{
    Device, Tensor,
    activation::{log_softmax, softmax},
};
use evofa_core::{
    Result,
    method::{Representation, ShotUnit},
    session::Windows,
    sorting::CompactSort,
};
use evofa_eval::episode::Episode;
use itertools::{Itertools, iproduct};

use super::{
    Calibration,
    batch::Batch,
    classifier::Classifier,
    clusters::{CLUSTER_STEPS, ClassSums, Clusters, MIN_RELATIVE_LOGIT},
    frequencies::FrequencyTemplates,
    projection::{average_groups, gather_centred, multiply_shared},
    temperature::apply_temperature,
};
use crate::{model::tensors::upload_tensor, representation::Direction};

/// The fraction of a direction's excess variance that is due to class, if it is irrelevant and if it is relevant.
const CLASS_FRACTIONS: [f32; 2] = [0.02, 0.8];
/// The probability that a direction is relevant, if none, a few or most of its representation's directions are.
const RELEVANT_FRACTIONS: [f32; 3] = [1e-4, 0.05, 0.8];
/// The candidate factors on the logits. Their logarithm has a standard normal prior.
const LOGIT_SCALES: [f32; 9] = [0.25, 0.5, 0.7, 1.0, 1.4, 2.0, 2.8, 4.0, 5.6];

/// Calibrated prototypes on the combined representations.
pub struct CombinedPrototypes {
    clusters: Clusters,
    /// The variances of a direction that is irrelevant, and of one that is relevant.
    states: [Variances; 2],
    /// `[directions, representations]`: 1 where the direction belongs to the representation.
    membership: Tensor<2>,
    representations: Vec<Representation>,
    run_count: usize,
    templates: Option<FrequencyTemplates>,
}

/// The variance of each direction between classes, and between the rows of one class. Each is `[1, 1, directions]`.
struct Variances {
    between: Tensor<3>,
    within: Tensor<3>,
}

/// Each class's posterior mean, and that mean divided by the variance within classes.
struct Prototypes {
    means: Tensor<3>,
    weights: Tensor<3>,
}

impl CombinedPrototypes {
    /// Creates the classifier for `rows`, whose features are `directions`.
    pub fn new(rows: &Windows, directions: &[Direction], calibration: &Calibration) -> Self {
        let Calibration { runs, unit, .. } = calibration;
        let (origin, device) = (vec![0.0; directions.len()], Device::flex());
        let groups = match unit {
            ShotUnit::Window => runs.iter().flat_map(|run| run.chunks(1)).collect_vec(),
            ShotUnit::Trial => runs.iter().map(Vec::as_slice).collect(),
        };
        let clusters =
            Clusters::new(&groups, |sample| average_groups(rows, sample.iter().map(|group| **group), &origin));
        let noise = groups.iter().map(|group| (group.len() as f32).recip()).sum::<f32>() / groups.len() as f32;
        let variances = directions.iter().map(|direction| direction.variance).collect_vec();
        let variances = upload_tensor(&variances, [1, 1, directions.len()], &device);
        let states = CLASS_FRACTIONS.map(|fraction| Variances {
            between: variances.clone() * fraction,
            within: variances.clone() * (1.0 - fraction) + noise,
        });
        let representations = directions.iter().map(|direction| direction.representation).dedup().collect_vec();
        let membership = iproduct!(directions, &representations).map(|(a, &b)| f32::from(a.representation == b));
        let membership = upload_tensor(&membership.collect_vec(), [directions.len(), representations.len()], &device);
        let templates = FrequencyTemplates::new(directions, calibration.frequencies.len(), noise);
        Self { clusters, states, membership, representations, run_count: runs.len(), templates }
    }

    /// Returns the log prior of each of [`RELEVANT_FRACTIONS`], `[1, 3, representations]`.
    fn compute_log_priors(&self, class_count: usize) -> Tensor<3> {
        // With one run per class, every difference between runs is one between classes.
        let class_share = ((class_count - 1) as f32 / (self.run_count - 1).max(1) as f32).min(1.0);
        let get_prior = |(index, representation): (usize, &Representation)| match representation {
            // A task changes the power of a few sources.
            Representation::Sources => [0.3, 0.7, 1e-6][index],
            // A spectral peak that varies between trials is usually a response to a stimulus.
            Representation::Spectrum => [0.2, 1e-6, 0.8][index],
            _ => [0.8, 0.15, 0.05][index] * (1.0 - class_share) + [1e-6, 1e-6, class_share][index],
        };
        let priors = iproduct!(0..RELEVANT_FRACTIONS.len(), &self.representations).map(get_prior).collect_vec();
        upload_tensor(&priors, [1, RELEVANT_FRACTIONS.len(), self.representations.len()], &Device::flex()).log()
    }

    /// Returns each direction's log Bayes factor for being relevant, `[episodes, 1, directions]`, from the differences
    /// between the class means.
    fn score_means(&self, ClassSums { sums, counts }: &ClassSums) -> Tensor<3> {
        let means = sums.clone() / counts.clone();
        let (offsets, class_count) = (means.clone() - means.mean_dim(1), sums.dims()[1] as f64);
        let [irrelevant, relevant] = self
            .states
            .each_ref()
            .map(|Variances { between, within }| between.clone() + within.clone() / counts.clone());
        let log_ratios = (irrelevant.clone() / relevant.clone()).log() * (1.0 - 1.0 / class_count);
        (offsets.clone() * offsets * (irrelevant.recip() - relevant.recip()) + log_ratios).sum_dim(1) / 2.0
    }

    /// Like [`Self::score_means`], from the scatter of the shots around their class means.
    fn score_scatter(&self, batch: Batch, rows: &Windows) -> Tensor<3> {
        let squares = batch.0.iter().flat_map(|episode| rows.sum_squares_within(episode.group_support()));
        let squares = squares.map(|value| value as f32).collect_vec();
        let squares = upload_tensor(&squares, [batch.0.len(), 1, rows.feature_count()], &Device::flex());
        let dof = (batch.0[0].support.len() - batch.shots().len()) as f64;
        let [irrelevant, relevant] = self.states.each_ref().map(|state| state.within.clone());
        (squares * (irrelevant.clone().recip() - relevant.clone().recip()) + (irrelevant / relevant).log() * dof) / 2.0
    }

    /// Returns the prototypes, given each direction's probability of being relevant, `[episodes, 1, directions]`.
    fn estimate_prototypes(&self, ClassSums { sums, counts }: &ClassSums, relevance: Tensor<3>) -> Prototypes {
        let estimate = |Variances { between, within }: &Variances, probability: Tensor<3>| {
            let means =
                sums.clone() * probability * between.clone() / (counts.clone() * between.clone() + within.clone());
            Prototypes { weights: means.clone() / within.clone(), means }
        };
        let (a, b) = (estimate(&self.states[0], -relevance.clone() + 1.0), estimate(&self.states[1], relevance));
        Prototypes { means: a.means + b.means, weights: a.weights + b.weights }
    }

    fn compute_prototypes(&self, batch: Batch, rows: &Windows) -> Prototypes {
        let origin = vec![0.0; rows.feature_count()];
        let means = average_groups(rows, batch.0.iter().flat_map(|episode| episode.group_support()), &origin);
        let shots = ClassSums::from_means(means.reshape([batch.0.len(), batch.shots().len(), origin.len()]), batch);
        let (scatter, fractions) =
            (self.score_scatter(batch, rows), upload_tensor(&RELEVANT_FRACTIONS, [1, 3, 1], &Device::flex()));
        // The joint likelihood of relevance and the marginal one, under each fraction, relative to irrelevance.
        let compute_likelihoods = |sums: &ClassSums| {
            let log_factors = (self.score_means(sums) + scatter.clone()).clamp(MIN_RELATIVE_LOGIT, -MIN_RELATIVE_LOGIT);
            let joint = log_factors.exp() * fractions.clone();
            (joint.clone(), joint + (-fractions.clone() + 1.0))
        };
        // Only the shots weight the representations. Clusters would favour any direction that varies between trials.
        let (joint, marginal) = compute_likelihoods(&shots);
        let evidence = multiply_shared(marginal.clone().log(), self.membership.clone())
            + self.compute_log_priors(batch.shots().len());
        let posterior = multiply_shared(softmax(evidence, 1), self.membership.clone().transpose());
        let estimate = |sums: &ClassSums, (joint, marginal): (Tensor<3>, Tensor<3>)| {
            self.estimate_prototypes(sums, (posterior.clone() * joint / marginal).sum_dim(1))
        };
        (0..CLUSTER_STEPS).fold(estimate(&shots, (joint, marginal)), |Prototypes { means, weights }, _| {
            let sums = self.clusters.add_to_shots(self.clusters.score_rows(means, weights), &shots);
            estimate(&sums, compute_likelihoods(&sums))
        })
    }
}

impl Classifier for CombinedPrototypes {
    fn compute_logits(&self, batch: Batch, support: &Windows, queries: &Windows) -> Result<Tensor<3>> {
        let Prototypes { means, weights } = self.compute_prototypes(batch, support);
        let (centroid, weights) = (means.clone().mean_dim(1), weights.clone() - weights.mean_dim(1));
        // As on feature files, the prototypes are scaled to their mean distance from the centroid.
        let squares = ((means - centroid.clone()) * weights.clone()).sum_dim(2).clamp_min(1e-24);
        let lengths = squares.clone().sqrt();
        let rescaled = weights * (lengths.clone().mean_dim(1) / lengths);
        let origin = vec![0.0; queries.feature_count()];
        let rows = gather_centred(queries, batch.0.iter().flat_map(|episode| &episode.queries), &origin);
        let rows = rows.reshape([batch.0.len(), batch.0[0].queries.len(), origin.len()]);
        let mut log_odds =
            rows.clone().matmul(rescaled.clone().transpose()) - (rescaled * centroid).sum_dim(2).transpose();
        if let Some(templates) = &self.templates {
            log_odds = log_odds + templates.compute_logits(batch, support, rows);
        }
        Ok(apply_temperature(log_odds, squares.sum_dim(1) * (2.0 / (batch.shots().len() - 1) as f64)))
    }

    /// Returns the posterior mean of the factor, when the earlier and later halves of the shots classify each other.
    fn compute_logit_scale(&self, episode: &Episode, calibration: &Windows) -> Option<Tensor<3>> {
        if episode.shots.iter().any(|&count| count < 2) {
            return None;
        }
        let split_shots = |shots: &[usize]| {
            let mut earlier = shots.iter().copied().sorted_compact().collect_vec();
            let later = earlier.split_off(shots.len() / 2);
            (earlier, later)
        };
        let (earlier, later): (Vec<_>, Vec<_>) = episode.group_support().map(split_shots).unzip();
        let scales = upload_tensor(&LOGIT_SCALES, [LOGIT_SCALES.len(), 1, 1], &Device::flex());
        let mut log_posterior = scales.clone().log() * scales.clone().log() / -2.0;
        for (shots, queries) in [(&earlier, &later), (&later, &earlier)] {
            let logits = self
                .compute_logits(Batch(&[Episode::new(0, shots, queries.concat())]), calibration, calibration)
                .ok()?;
            let targets = iproduct!(Episode::new(0, queries, Vec::new()).support_labels(), 0..shots.len());
            let targets = upload_tensor(
                &targets.map(|(label, class)| f32::from(label == class)).collect_vec(),
                logits.dims(),
                &Device::flex(),
            );
            log_posterior = log_posterior + (log_softmax(logits * scales.clone(), 2) * targets).sum_dim(2).sum_dim(1);
        }
        Some((softmax(log_posterior, 0) * scales).sum_dim(0))
    }
}
