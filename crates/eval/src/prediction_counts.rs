//! Counts predictions per trial and computes classification metrics from them.

use std::{collections::BTreeMap, rc::Rc};

use evofa_core::session::Session;
use itertools::Itertools;

/// Prediction counts per trial. Only queried trials are stored, since a permutation test holds hundreds of these.
#[derive(Clone, Debug)]
pub struct PredictionCounts {
    true_classes: Rc<[usize]>,
    class_count: usize,
    /// For each trial, its query count per predicted class.
    counts: BTreeMap<usize, Vec<u32>>,
}

/// The unit that has equal weight within a class.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Weighting {
    Trials,
    Queries,
}

impl PredictionCounts {
    /// Creates empty counts for the trials of `session`.
    pub fn from_session(session: &Session) -> Self {
        let true_classes = session.list_trial_classes().into();
        Self { true_classes, class_count: session.classes.len(), counts: BTreeMap::new() }
    }

    /// Returns a copy in which the last `classes.len()` trials have `classes` as their true classes.
    pub fn with_labels(&self, classes: &[u8]) -> Self {
        let unchanged = self.true_classes[..self.true_classes.len() - classes.len()].iter().copied();
        Self { true_classes: unchanged.chain(classes.iter().map(|&class| class.into())).collect(), ..self.clone() }
    }

    /// Counts one query of `trial` that was classified as `predicted`.
    pub fn record_prediction(&mut self, trial: usize, predicted: usize) {
        self.counts.entry(trial).or_insert_with(|| vec![0; self.class_count])[predicted] += 1;
    }

    /// Returns the class and accuracy of each trial that had a query.
    pub fn compute_trial_accuracies(&self) -> Vec<(usize, f64)> {
        self.iter_queried().map(|(class, counts, total)| (class, f64::from(counts[class]) / total)).collect()
    }

    /// Returns the index of each trial that had a query.
    pub fn list_queried_trials(&self) -> impl Iterator<Item = usize> {
        self.counts.keys().copied()
    }

    /// Returns the trial-weighted balanced accuracy. A class that a permutation left unqueried has recall 0.
    pub fn compute_test_statistic(&self) -> f64 {
        let recalls = list_recalls(&self.compute_confusion(Weighting::Trials));
        recalls.iter().map(|recall| recall.max(0.0)).sum::<f64>() / self.class_count as f64
    }

    /// Returns the confusion matrix, `[true_class][predicted_class]`, with each row normalised to sum to 1.
    pub fn compute_confusion(&self, weighting: Weighting) -> Vec<Vec<f64>> {
        let class_count = self.class_count;
        let mut rows = vec![vec![0.0; class_count]; class_count];
        for (class, counts, total) in self.iter_queried() {
            let divisor = if weighting == Weighting::Trials { total } else { 1.0 };
            rows[class].iter_mut().zip(counts).for_each(|(cell, &count)| *cell += f64::from(count) / divisor);
        }
        let normalise = |row: Vec<f64>| row.iter().map(|cell| cell / row.iter().sum::<f64>()).collect_vec();
        rows.into_iter().map(normalise).collect()
    }

    /// Returns the mean recall over classes.
    pub fn compute_balanced_accuracy(&self, weighting: Weighting) -> f64 {
        list_recalls(&self.compute_confusion(weighting)).iter().sum::<f64>() / self.class_count as f64
    }

    fn iter_queried(&self) -> impl Iterator<Item = (usize, &[u32], f64)> {
        self.counts
            .iter()
            .map(|(&trial, counts)| (self.true_classes[trial], counts.as_slice(), counts.iter().sum::<u32>().into()))
    }
}

/// Returns each class's recall: the diagonal of a row-normalised confusion matrix.
pub fn list_recalls(confusion: &[Vec<f64>]) -> Vec<f64> {
    confusion.iter().enumerate().map(|(class, row)| row[class]).collect()
}

/// Returns the mean F1 over classes from a row-normalised confusion matrix, so as if classes were equally frequent.
pub fn compute_macro_f1(confusion: &[Vec<f64>]) -> f64 {
    let compute_f1 =
        |class: usize| 2.0 * confusion[class][class] / (1.0 + confusion.iter().map(|row| row[class]).sum::<f64>());
    (0..confusion.len()).map(compute_f1).sum::<f64>() / confusion.len() as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn macro_f1_is_the_mean_harmonic_mean_of_precision_and_recall() {
        let harmonic_mean = |a: f64, b: f64| 2.0 * a * b / (a + b);
        let expected = (harmonic_mean(0.9 / 1.3, 0.9) + harmonic_mean(0.6 / 0.7, 0.6)) / 2.0;
        assert!((compute_macro_f1(&[vec![0.9, 0.1], vec![0.4, 0.6]]) - expected).abs() < 1e-12);
    }

    #[test]
    fn balanced_accuracy_weights_trials_or_queries_equally() {
        let mut counts = PredictionCounts { true_classes: [0, 0, 1].into(), class_count: 2, counts: BTreeMap::new() };
        [(0, 0), (0, 0), (0, 0), (1, 1), (2, 1)]
            .into_iter()
            .for_each(|(trial, class)| counts.record_prediction(trial, class));
        assert_eq!(counts.compute_balanced_accuracy(Weighting::Trials), (0.5 + 1.0) / 2.0);
        assert_eq!(counts.compute_balanced_accuracy(Weighting::Queries), (0.75 + 1.0) / 2.0);
    }
}
