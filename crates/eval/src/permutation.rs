//! Permutation tests. Labels are permuted between trials, never between windows.

use std::collections::BTreeMap;

use evofa_core::{
    method::Method,
    random::{self, Purpose},
    report::PermutationTest,
    session::Shuffle,
};
use itertools::Itertools;
use rand::{RngExt, seq::SliceRandom};

/// Each method's accuracy under each label permutation, starting with the true labels.
pub type PermutationStatistics = BTreeMap<Method, Vec<f64>>;

/// Returns `classes` for `index` 0, and otherwise a permutation of them. It depends only on the arguments, so
/// subjects who saw the same stimuli in the same order get the same permutation.
pub fn permute_labels(classes: &[usize], shuffle: Shuffle, seed: u64, index: usize) -> Vec<usize> {
    let (mut labels, rng) = (classes.to_vec(), &mut random::create_rng(seed, Purpose::Relabelling, [index, 0]));
    match shuffle {
        _ if index == 0 => {}
        Shuffle::Unrestricted => labels.shuffle(rng),
        Shuffle::WithinRounds => {
            labels.chunks_mut(classes.iter().unique().count()).for_each(|round| round.shuffle(rng));
        }
        Shuffle::Clustered(clustering) => {
            let observed = clustering.measure_sequence(classes);
            labels.shuffle(rng);
            while clustering.measure_sequence(&labels) < observed - 1e-9 {
                labels.shuffle(rng);
            }
        }
    }
    labels
}

/// Returns the fraction of `statistics` that are at least as large as the first, which is the observed one.
pub fn compute_p_value(statistics: &[f64]) -> f64 {
    statistics.iter().filter(|&&statistic| statistic >= statistics[0] - 1e-9).count() as f64 / statistics.len() as f64
}

/// Returns the two-sided p-value for a zero mean of the paired `differences`, by flipping their signs at random.
pub fn compute_sign_flip_p(differences: &[f64], seed: u64, permutation_count: usize) -> f64 {
    let rng = &mut random::create_rng(seed, Purpose::Relabelling, [0, 1]);
    let compute_statistic =
        |index| differences.iter().map(|&d| if index > 0 && rng.random() { -d } else { d }).sum::<f64>().abs();
    compute_p_value(&(0..=permutation_count).map(compute_statistic).collect_vec())
}

/// Tests each method against chance (one-sided), and then against its baseline (two-sided).
///
/// `get_differences` returns a method's paired difference for each trial or subject.
pub(crate) fn compute_tests(
    statistics: &PermutationStatistics,
    shots: usize,
    seed: u32,
    get_differences: impl Fn(Method) -> Option<Vec<f64>>,
) -> Vec<PermutationTest> {
    let permutations = statistics.values().next().map_or(0, |values| values.len().saturating_sub(1));
    let build_test = |method, baseline, p| PermutationTest { method, baseline, shots, p, permutations };
    let against_chance = statistics.iter().map(|(&method, values)| build_test(method, None, compute_p_value(values)));
    let paired = statistics.iter().filter_map(|(&method, values)| {
        let gaps = values.iter().zip(statistics.get(&method.baseline()?)?).map(|(a, b)| (a - b).abs()).collect_vec();
        // Permutation alone shows only that labels matter, and sign flips alone ignore that folds share trials.
        let sign_flip_p = compute_sign_flip_p(&get_differences(method)?, seed.into(), permutations);
        Some(build_test(method, method.baseline(), compute_p_value(&gaps).max(sign_flip_p)))
    });
    against_chance.chain(paired).collect()
}

#[cfg(test)]
mod tests {
    use evofa_core::session::Clustering;

    use super::*;

    #[test]
    fn each_shuffle_preserves_its_design_constraints() {
        let permute = |classes: &[usize], shuffle| {
            let permutations = (1..40).map(|index| permute_labels(classes, shuffle, 0, index)).collect_vec();
            assert!(permutations.iter().all(|labels| labels.iter().counts() == classes.iter().counts()));
            assert!(permutations.iter().unique().count() > 20);
            permutations
        };
        let rounds = [2, 1, 0, 0, 1, 2, 0, 1, 2, 2, 1, 0, 1, 2, 0];
        let are_rounds = |labels: &Vec<usize>| labels.chunks(3).all(|round| round.iter().all_unique());
        assert!(permute(&rounds, Shuffle::WithinRounds).iter().all(are_rounds));
        assert!(!permute(&rounds, Shuffle::Unrestricted).iter().all(are_rounds));
        let clustered = permute(&[0, 0, 0, 1, 1, 1, 0, 0, 0, 1, 1, 1], Shuffle::Clustered(Clustering::Repeats));
        assert!(clustered.iter().all(|labels| labels.iter().dedup().count() <= 4));
    }

    #[test]
    fn sign_flips_approach_the_exact_p() {
        // Of the 32 ways to sign these, two reach the observed size; with one difference reversed, four do.
        assert!((compute_sign_flip_p(&[1.0, 2.0, 3.0, 4.0, 5.0], 0, 9999) - 2.0 / 32.0).abs() < 0.01);
        assert!((compute_sign_flip_p(&[-1.0, 2.0, 3.0, 4.0, 5.0], 0, 9999) - 4.0 / 32.0).abs() < 0.01);
    }

    #[test]
    fn p_value_counts_observed_statistic_and_ties() {
        assert_eq!(compute_p_value(&[0.8, 0.5, 0.8, 0.9, 0.1]), 0.6);
    }
}
