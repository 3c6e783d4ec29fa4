//! 95% confidence intervals over trials or subjects, never over episodes, which can be sampled without limit.

use evofa_core::sorting::CompactSort;
use itertools::Itertools;
use statrs::{
    distribution::{ContinuousCDF, StudentsT},
    statistics::Statistics,
};

/// The minimum number of trials per class for an interval.
pub const MIN_TRIALS: usize = 3;
/// The minimum number of subjects for an interval.
pub const MIN_SUBJECTS: usize = 3;
/// Variance factor for folds that share training trials. In simulation it restores the t interval's coverage.
const FOLD_INFLATION: f64 = 3.0;

/// Accuracies at or above this give little evidence of the variance between subjects.
const CEILING: f64 = 0.9;

/// Returns the fraction of a population that `count` samples could all have missed: the exact binomial bound.
fn bound_unobserved_fraction(count: usize) -> f64 {
    1.0 - 0.025_f64.powf(1.0 / count as f64)
}

/// Returns the interval of a session's `accuracy`, from each trial's `(class, accuracy)`. Near 0 or 1 the sample
/// variance is uninformative, so the interval also allows for unobserved trials with the opposite outcome.
pub fn bound_session_accuracy(accuracy: f64, values: &[(usize, f64)]) -> Option<(f64, f64)> {
    let (half_width, unobserved) = (compute_trial_half_width(values)?, bound_unobserved_fraction(values.len()));
    let (below, above) = (half_width.max(unobserved * accuracy), half_width.max(unobserved * (1.0 - accuracy)));
    Some(((accuracy - below).max(0.0), (accuracy + above).min(1.0)))
}

/// Returns how far the mean of `accuracies` could be overestimated because of unobserved subjects at `chance`,
/// weighted by the fraction of subjects at the ceiling.
pub fn bound_ceiling_error(accuracies: &[f64], chance: f64) -> f64 {
    let ceiling_fraction =
        accuracies.iter().filter(|&&accuracy| accuracy >= CEILING).count() as f64 / accuracies.len() as f64;
    ceiling_fraction * bound_unobserved_fraction(accuracies.len()) * (accuracies.mean() - chance)
}

/// Returns the half-width for a mean over stimuli, from the variance of their effects and of each effect's estimate.
/// The between-subject variance includes the latter too; counting it twice gives Clark's min F′ bound.
pub fn compute_stimulus_half_width(shared_variance: f64, residual_variance: f64, stimulus_count: usize) -> Option<f64> {
    let variance = FOLD_INFLATION * shared_variance + residual_variance;
    Some(compute_t_quantile(stimulus_count)? * (variance / stimulus_count as f64).sqrt())
}

/// Returns the one-sided p-value at which an interval over `count` subjects with `half_width` just excludes `excess`.
pub fn convert_to_p_value(excess: f64, half_width: f64, count: usize) -> Option<f64> {
    let statistic = excess / half_width.max(1e-12) * compute_t_quantile(count)?;
    Some(StudentsT::new(0.0, 1.0, count as f64 - 1.0).ok()?.cdf(-statistic))
}

/// Returns the half-width for the class-balanced mean of per-trial `(class, value)`: t·√(3s²/n) for equal classes.
pub fn compute_trial_half_width(values: &[(usize, f64)]) -> Option<f64> {
    let counts =
        values.iter().map(|(class, _)| class).sorted_compact().dedup_with_count().map(|(count, _)| count).collect_vec();
    if counts.iter().any(|&count| count < MIN_TRIALS) {
        return None;
    }
    let variance = values.iter().map(|(_, value)| value).variance();
    if variance < 1e-18 {
        // Identical scores have zero variance, but n trials cannot rule out this fraction of different scores.
        return Some(bound_unobserved_fraction(values.len()));
    }
    let squared_weights = counts.iter().map(|&count| 1.0 / count as f64).sum::<f64>() / counts.len().pow(2) as f64;
    Some(compute_t_quantile(values.len())? * (FOLD_INFLATION * variance * squared_weights).sqrt())
}

/// Returns the half-width of the t interval for the mean of one value per subject.
pub fn compute_subject_half_width(values: &[f64]) -> Option<f64> {
    let quantile = compute_t_quantile(values.len()).filter(|_| values.len() >= MIN_SUBJECTS)?;
    Some(quantile * (values.variance() / values.len() as f64).sqrt())
}

/// Returns the bounds of an interval, clamped to `min..=1`.
pub fn compute_bounds(centre: f64, half_width: Option<f64>, min: f64) -> (Option<f64>, Option<f64>) {
    half_width.map(|half| ((centre - half).max(min), (centre + half).min(1.0))).unzip()
}

fn compute_t_quantile(count: usize) -> Option<f64> {
    Some(StudentsT::new(0.0, 1.0, count as f64 - 1.0).ok()?.inverse_cdf(0.975))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn subject_half_width_is_a_plain_t_interval() {
        assert!((compute_subject_half_width(&[0.5, 0.6, 0.7]).unwrap() - 4.302653 * 0.1 / 3.0_f64.sqrt()).abs() < 1e-5);
        assert_eq!(compute_subject_half_width(&[0.5, 0.6]), None);
    }

    #[test]
    fn trial_half_width_matches_formula() {
        let values = [(0, 0.2), (0, 0.4), (0, 0.6), (1, 0.6), (1, 0.8), (1, 1.0)];
        let expected = 2.570582 * (3.0 * 0.08 / 6.0_f64).sqrt();
        assert!((compute_trial_half_width(&values).unwrap() - expected).abs() < 1e-5);
        assert_eq!(compute_trial_half_width(&values[1..]), None);
    }

    #[test]
    fn perfect_scores_use_the_binomial_bound() {
        let perfect = (0..15).map(|trial| (trial % 3, 1.0)).collect_vec();
        // The exact binomial bound for 15 of 15 is 0.782.
        assert!((compute_trial_half_width(&perfect).unwrap() - 0.218).abs() < 1e-3);
        let nearly_perfect = (0..15).map(|trial| (trial % 3, 1.0 - trial as f64 / 7000.0)).collect_vec();
        assert!((bound_session_accuracy(0.999, &nearly_perfect).unwrap().0 - 0.782).abs() < 2e-3);
        // For 3 of 3 it is 0.292.
        assert!((bound_ceiling_error(&[1.0; 3], 0.5) - 0.708 * 0.5).abs() < 1e-3);
    }
}
