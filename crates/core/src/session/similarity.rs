//! Tests of whether a session's trials behave as independent, from their mean features (docs/scoring.md).

use itertools::{Itertools, iproduct, izip};
use rand::seq::SliceRandom;
use statrs::statistics::Statistics;

use super::{Trial, Windows};
use crate::random::{self, Purpose};

/// Later trials are ignored, since the cost is quadratic.
const MAX_TRIALS: usize = 300;
const SHUFFLE_COUNT: usize = 99;
/// Trials have individual offsets if the variance of their means exceeds that of window noise by this factor.
const MIN_VARIANCE_RATIO: f64 = 1.3;

/// The deviations of trial means from their class means.
pub struct TrialResiduals {
    classes: Vec<usize>,
    /// Each trial's standardised residual, scaled to unit length. Shape: `[trial_count, feature_count]`.
    pub directions: Vec<Vec<f64>>,
    /// Each feature's variance of the trial means within classes.
    variances: Vec<f64>,
}

impl TrialResiduals {
    /// Computes the residuals of up to `MAX_TRIALS` trials.
    pub fn new(windows: &Windows, trials: &[Trial]) -> Self {
        let trials = &trials[..trials.len().min(MAX_TRIALS)];
        let classes = trials.iter().map(|trial| trial.class).collect_vec();
        let mut residuals = trials.iter().map(|trial| windows.compute_mean(&trial.windows)).collect_vec();
        let class_indices = group_by_class(&classes);
        let mut variances = vec![0.0; windows.feature_count()];
        for (indices, feature) in iproduct!(&class_indices, 0..windows.feature_count()) {
            let mean = indices.iter().map(|&index| residuals[index][feature]).mean();
            for &index in indices {
                residuals[index][feature] -= mean;
                variances[feature] +=
                    residuals[index][feature].powi(2) / (trials.len() - class_indices.len()).max(1) as f64;
            }
        }
        for residual in &mut residuals {
            izip!(&mut *residual, &variances).for_each(|(value, variance)| *value /= variance.sqrt().max(1e-30));
            let norm = compute_dot(residual, residual).sqrt().max(1e-30);
            residual.iter_mut().for_each(|value| *value /= norm);
        }
        Self { classes, directions: residuals, variances }
    }

    /// Tests at the 5% level whether consecutive trials are more similar than others.
    pub fn has_serial_dependence(&self) -> bool {
        let (cosines, class_indices) = (self.compute_cosines(), group_by_class(&self.classes));
        let sum_neighbours = |order: &[usize]| order.windows(2).map(|pair| cosines[pair[0]][pair[1]]).sum::<f64>();
        let (mut order, rng) =
            ((0..self.classes.len()).collect_vec(), &mut random::create_rng(0, Purpose::Design, [0, 0]));
        let observed = sum_neighbours(&order);
        let mut reaches_observed = || {
            for indices in &class_indices {
                izip!(indices, random::sample_distinct(indices, indices.len(), rng))
                    .for_each(|(&to, from)| order[to] = from);
            }
            sum_neighbours(&order) >= observed - 1e-9
        };
        20 * (1 + (0..SHUFFLE_COUNT).filter(|_| reaches_observed()).count()) <= SHUFFLE_COUNT + 1
    }

    /// Returns whether consecutive trials are similar only within runs of one class. Drift would cross run boundaries.
    pub fn has_run_offsets(&self) -> bool {
        let average_neighbours = |is_within_run: bool| {
            let indices =
                (1..self.classes.len()).filter(|&i| (self.classes[i - 1] == self.classes[i]) == is_within_run);
            indices.map(|index| compute_dot(&self.directions[index - 1], &self.directions[index])).mean()
        };
        average_neighbours(true) > 3.0 * average_neighbours(false) && self.has_serial_dependence()
    }

    /// Returns a z-score, against shuffled classes, of how concentrated near duplicates are within classes. Epochs of
    /// one trial are near duplicates and always share a class.
    pub fn score_near_duplicates(&self) -> f64 {
        let mut weights = self.compute_cosines();
        weights.iter_mut().flatten().for_each(|cosine| *cosine = cosine.max(0.0).powi(4));
        let sum_within_classes = |classes: &[usize]| {
            let class_indices = group_by_class(classes);
            let pairs = class_indices.iter().flat_map(|indices| indices.iter().tuple_combinations());
            pairs.map(|(&a, &b)| weights[a][b]).sum()
        };
        let observed: f64 = sum_within_classes(&self.classes);
        let (mut classes, rng) = (self.classes.clone(), &mut random::create_rng(0, Purpose::Design, [1, 0]));
        let shuffle = |_| {
            classes.shuffle(rng);
            sum_within_classes(&classes)
        };
        let shuffled: Vec<f64> = (0..SHUFFLE_COUNT).map(shuffle).collect();
        (observed - (&shuffled).mean()) / shuffled.std_dev().max(1e-9)
    }

    /// Returns whether trials differ by more than window noise. Epochs of one stationary recording do not.
    pub fn has_trial_offsets(&self, windows: &Windows, trials: &[Trial]) -> bool {
        let trials = &trials[..self.classes.len()];
        let squares = windows.sum_squares_within(trials.iter().map(|trial| &trial.windows[..]));
        let degrees_of_freedom = trials.iter().map(|trial| trial.windows.len() - 1).sum::<usize>() as f64;
        let noise_factor = trials.iter().map(|trial| 1.0 / trial.windows.len() as f64).mean() / degrees_of_freedom;
        let varying = izip!(&self.variances, squares).filter(|(_, square)| *square > 0.0);
        varying.map(|(variance, square)| variance / (square * noise_factor)).mean() > MIN_VARIANCE_RATIO
    }

    fn compute_cosines(&self) -> Vec<Vec<f64>> {
        self.directions.iter().map(|a| self.directions.iter().map(|b| compute_dot(a, b)).collect()).collect()
    }
}

/// Returns the dot product.
pub fn compute_dot(a: &[f64], b: &[f64]) -> f64 {
    izip!(a, b).map(|(a, b)| a * b).sum()
}

/// Returns the indices of each class that occurs in `classes`.
pub fn group_by_class(classes: &[usize]) -> Vec<Vec<usize>> {
    let mut class_indices = vec![Vec::new(); classes.iter().max().map_or(0, |last| last + 1)];
    classes.iter().enumerate().for_each(|(index, &class)| class_indices[class].push(index));
    class_indices.retain(|indices| !indices.is_empty());
    class_indices
}
