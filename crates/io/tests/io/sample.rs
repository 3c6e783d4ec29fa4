//! Tests that the simulated sample has the descriptive statistics of real EEG. No test here classifies it.
//! The ranges span the medians of EEGMAT and SAM 40 subjects, with a margin.

use std::ops::Range;

use evofa_core::session::montage::{compute_angle, find_position};
use evofa_io::generate_sample;
use itertools::{Itertools, iproduct, izip};

const BAND_COUNT: usize = 5;
const FEATURE_COUNT: usize = 19 * BAND_COUNT;
const TRIAL_WINDOWS: usize = 40;

/// Returns the values as `[feature_count, window_count]`.
fn load_features() -> Vec<Vec<f64>> {
    let values = generate_sample().values;
    let select_feature =
        |feature| values.iter().skip(feature).step_by(FEATURE_COUNT).map(|&value| f64::from(value)).collect();
    (0..FEATURE_COUNT).map(select_feature).collect()
}

/// Returns [`load_features`] minus each trial's mean.
fn load_residuals() -> Vec<Vec<f64>> {
    load_features().iter().map(|values| values.chunks(TRIAL_WINDOWS).flat_map(subtract_mean).collect()).collect()
}

fn compute_mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let values = values.into_iter().collect_vec();
    values.iter().sum::<f64>() / values.len() as f64
}

fn subtract_mean(values: &[f64]) -> Vec<f64> {
    let mean = compute_mean(values.to_vec());
    values.iter().map(|value| value - mean).collect()
}

fn compute_variance(values: &[f64]) -> f64 {
    subtract_mean(values).iter().map(|value| value * value).sum::<f64>() / (values.len() - 1) as f64
}

fn compute_correlation(a: &[f64], b: &[f64]) -> f64 {
    let products = izip!(subtract_mean(a), subtract_mean(b)).map(|(a, b)| a * b);
    compute_mean(products) / (compute_variance(a) * compute_variance(b)).sqrt()
}

#[track_caller]
fn assert_in_range(name: &str, value: f64, expected: Range<f64>) {
    assert!(expected.contains(&value), "{name} is {value}, expected {expected:?}");
}

#[test]
fn sample_is_deterministic_and_has_fifteen_trials() {
    let sample = generate_sample();
    assert_eq!(sample.values, generate_sample().values);
    assert_eq!(sample.values.len(), 15 * TRIAL_WINDOWS * FEATURE_COUNT);
}

#[test]
fn band_levels_and_window_noise_are_realistic() {
    let (features, residuals) = (load_features(), load_residuals());
    let levels = [2.9..3.7, 2.5..3.0, 2.6..3.0, 2.4..3.0, 1.4..2.7];
    let deviations = [0.4..0.65, 0.35..0.5, 0.3..0.45, 0.17..0.27, 0.18..0.27];
    for (band, level, deviation) in izip!(0.., levels, deviations) {
        assert_in_range("level", compute_mean(features[band..].iter().step_by(BAND_COUNT).flatten().copied()), level);
        let deviations = residuals[band..].iter().step_by(BAND_COUNT).map(|values| compute_variance(values).sqrt());
        assert_in_range("window SD", compute_mean(deviations), deviation);
    }
    let compute_alpha = |channel: usize| compute_mean(features[channel * BAND_COUNT + 2].clone());
    assert_in_range("alpha at O1 minus alpha at Fp1", compute_alpha(17) - compute_alpha(0), 0.2..0.6);
}

#[test]
fn noise_is_correlated_across_electrodes_bands_and_time() {
    let residuals = load_residuals();
    let positions = generate_sample().channels.iter().map(|name| find_position(name).unwrap()).collect_vec();
    for (degrees, expected) in [(1.0..45.0, 0.58..0.77), (45.0..90.0, 0.4..0.58), (90.0..180.0, 0.24..0.42)] {
        let pairs = iproduct!(0..FEATURE_COUNT, 0..FEATURE_COUNT).filter(|(a, b)| {
            a % BAND_COUNT == b % BAND_COUNT
                && degrees.contains(&compute_angle(positions[a / BAND_COUNT], positions[b / BAND_COUNT]))
        });
        let correlation = compute_mean(pairs.map(|(a, b)| compute_correlation(&residuals[a], &residuals[b])));
        assert_in_range("electrode correlation", correlation, expected);
    }
    let adjacent_bands = residuals.chunks(BAND_COUNT).flat_map(|bands| bands.iter().tuple_windows());
    assert_in_range(
        "band correlation",
        compute_mean(adjacent_bands.map(|(a, b)| compute_correlation(a, b))),
        0.15..0.3,
    );
    let lagged = residuals.iter().map(|values| compute_correlation(&values[1..], &values[..values.len() - 1]));
    assert_in_range("lag-1 autocorrelation", compute_mean(lagged), 0.02..0.13);
}

#[test]
fn trial_variation_and_class_effect_are_realistic() {
    let labels = generate_sample().labels.unwrap();
    let (mut trial_variances, mut squared_effects) = (Vec::new(), Vec::new());
    for (values, residuals) in izip!(load_features(), load_residuals()) {
        let trial_means = values.chunks(TRIAL_WINDOWS).map(|trial| compute_mean(trial.to_vec()));
        let by_class = izip!(labels.iter().step_by(TRIAL_WINDOWS), trial_means).into_group_map();
        trial_variances.extend(by_class.values().map(|means| compute_variance(means)));
        let class_means = by_class.into_values().map(compute_mean).collect_vec();
        // Twice the variance is the mean squared difference between two classes.
        squared_effects.push(2.0 * compute_variance(&class_means) / compute_variance(&residuals));
    }
    assert_in_range("trial SD", compute_mean(trial_variances).sqrt(), 0.09..0.14);
    assert_in_range("class effect", compute_mean(squared_effects).sqrt(), 0.42..0.7);
}
