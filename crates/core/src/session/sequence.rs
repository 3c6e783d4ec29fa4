//! Detects blocked designs from a session's class sequence, and chooses the valid shuffle for the permutation test.

use itertools::Itertools;
use rand::seq::SliceRandom;

use super::similarity::group_by_class;
use crate::random::{self, Purpose};

/// Under drift, a sequence is blocked if a smaller fraction of random orders is as clustered.
const BLOCKED_PROBABILITY: f64 = 0.001;
/// A class with consecutive trials is a block if a smaller fraction of random orders has such a class.
const CLASS_BLOCK_PROBABILITY: f64 = 0.02;
/// Under drift, a sequence with a smaller clustering p-value is compared only with equally clustered orders.
const CLUSTERED_PROBABILITY: f64 = 0.2;
/// With fewer distinct outcomes, shuffling within rounds could not give a small p.
const MIN_ARRANGEMENTS: f64 = 100.0;
/// Limits the sample count times the trial count when a clustering p-value is estimated.
const MAX_SHUFFLED_LABELS: usize = 10_000_000;

/// The set of trial orders that the permutation test samples.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shuffle {
    Unrestricted,
    /// Within each round, which holds every class once.
    WithinRounds,
    /// Orders that are at least as clustered as the observed one.
    Clustered(Clustering),
}

/// A measure that grows as the trials of each class lie closer in time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Clustering {
    /// The number of consecutive trials with the same class.
    Repeats,
    /// The negated sum of index distances between trials of the same class.
    Proximity,
}

impl Clustering {
    /// Returns the clustering statistic of `classes`, which are in time order.
    pub fn measure_sequence(self, classes: &[usize]) -> f64 {
        // The sum of the distances between all pairs of ascending indices, per index.
        let sum_distances = |indices: &Vec<usize>| {
            let count = indices.len() as f64;
            indices.iter().zip(0..).map(|(&index, rank)| index as f64 * (f64::from(2 * rank + 1) - count)).sum::<f64>()
                / count
        };
        match self {
            Self::Repeats => classes.windows(2).filter(|pair| pair[0] == pair[1]).count() as f64,
            Self::Proximity => -group_by_class(classes).iter().map(sum_distances).sum::<f64>(),
        }
    }

    /// Estimates the fraction of random orders that are at least as clustered as `classes`.
    fn estimate_probability(self, classes: &[usize]) -> f64 {
        let (observed, mut shuffled) = (self.measure_sequence(classes), classes.to_vec());
        let rng = &mut random::create_rng(0, Purpose::Design, [2, 0]);
        let sample_count = (MAX_SHUFFLED_LABELS / classes.len()).clamp(100, 2000);
        let reaches_observed = |_: &usize| {
            shuffled.shuffle(rng);
            self.measure_sequence(&shuffled) >= observed - 1e-9
        };
        (0..sample_count).filter(reaches_observed).count() as f64 / sample_count as f64
    }
}

/// Returns the valid shuffle for `classes` in time order, or `None` if they are blocked. Calls `has_drift` lazily.
pub fn choose_shuffle(classes: &[usize], has_drift: impl FnOnce() -> bool) -> Option<Shuffle> {
    if is_time_confounded(classes) || has_class_block(classes) {
        return None;
    }
    let rounds = classes.chunks(group_by_class(classes).len());
    if rounds.clone().all(|round| round.iter().all_unique()) {
        // Renaming the classes changes nothing, so one round's arrangements do not count.
        let arrangement_count: f64 =
            rounds.skip(1).flat_map(|round| 1..=round.len()).map(|factor| factor as f64).product();
        // Rounds are less clustered than random orders, so under drift the unrestricted shuffle is conservative.
        return Some(if arrangement_count < MIN_ARRANGEMENTS { Shuffle::Unrestricted } else { Shuffle::WithinRounds });
    }
    let estimates = [Clustering::Proximity, Clustering::Repeats].map(|kind| (kind, kind.estimate_probability(classes)));
    match estimates.into_iter().min_by(|a, b| a.1.total_cmp(&b.1))? {
        (_, 0.0) => None,
        (clustering, probability @ ..CLUSTERED_PROBABILITY) if has_drift() => {
            (probability >= BLOCKED_PROBABILITY).then_some(Shuffle::Clustered(clustering))
        }
        _ => Some(Shuffle::Unrestricted),
    }
}

/// Returns whether each class is one run, or class explains over half the variance of trial index beyond chance.
pub fn is_time_confounded(classes: &[usize]) -> bool {
    let (class_indices, count) = (group_by_class(classes), classes.len() as f64);
    let between = class_indices.iter().map(|indices| {
        let mean = indices.iter().sum::<usize>() as f64 / indices.len() as f64;
        indices.len() as f64 * (mean - (count - 1.0) / 2.0).powi(2)
    });
    let explained_fraction = between.sum::<f64>() / (count * (count * count - 1.0) / 12.0);
    let chance_fraction = (class_indices.len() - 1) as f64 / (count - 1.0);
    classes.iter().dedup().count() == class_indices.len()
        || explained_fraction - chance_fraction > 0.5 * (1.0 - chance_fraction)
}

/// Returns whether some class's trials are consecutive, and a random order would rarely have such a class.
pub fn has_class_block(classes: &[usize]) -> bool {
    let (class_indices, trial_count) = (group_by_class(classes), classes.len());
    let is_improbable_block = |indices: &Vec<usize>| {
        let count = indices.len();
        let order_count: f64 = (0..count).map(|k| (trial_count - k) as f64 / (count - k) as f64).product();
        indices[count - 1] - indices[0] < count
            && (class_indices.len() * (trial_count - count + 1)) as f64 / order_count < CLASS_BLOCK_PROBABILITY
    };
    class_indices.iter().any(is_improbable_block)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choose_from_letters(order: &str, has_drift: bool) -> Option<Shuffle> {
        choose_shuffle(&order.bytes().map(|letter| usize::from(letter - b'a')).collect_vec(), || has_drift)
    }

    #[test]
    fn shuffle_matches_design() {
        assert_eq!(choose_from_letters("abcbcacabacbbac", true), Some(Shuffle::WithinRounds));
        assert_eq!(choose_from_letters("abbaabbaab", true), Some(Shuffle::Unrestricted));
        assert_eq!(choose_from_letters("abbbaabaabba", true), Some(Shuffle::Unrestricted));
        assert_eq!(choose_from_letters("aaabbbaaabbb", false), Some(Shuffle::Unrestricted));
        assert!(matches!(choose_from_letters("aaabbbaaabbb", true), Some(Shuffle::Clustered(_))));
    }

    #[test]
    fn blocks_have_no_valid_shuffle() {
        for order in ["aaaabbbb", "aaaababbbb", "aaaaadbcdcbdbccdbbdc", "bcdbdcbdaaaaacbdcdbc"] {
            assert_eq!(choose_from_letters(order, false), None, "{order}");
        }
    }

    #[test]
    fn proximity_sums_pairwise_distances_per_trial() {
        // Class 0 at 0, 1 and 4 has distances 1, 4 and 3; class 1 at 2 and 3 has 1.
        assert!((Clustering::Proximity.measure_sequence(&[0, 0, 1, 1, 0]) + 8.0 / 3.0 + 0.5).abs() < 1e-12);
    }
}
