//! Recognises a model's training sessions by their class means, so that scores on them are flagged as optimistic.

use std::collections::HashMap;

use evofa_core::session::{Session, Windows, montage};
use evofa_eval::episode::list_class_windows;
use itertools::{Itertools, iproduct};
use statrs::statistics::Statistics;

use super::{InputSpace, Model};

/// The tolerance between means of the same windows, which allows for export to a table with rounded values.
const SAME_MEAN_TOLERANCE: f64 = 2e-3;
/// In EEGMAT, a recording was up to 0.044 from itself with other windowing, and at least 0.12 from other subjects.
const SAME_PATTERN_TOLERANCE: f64 = 0.06;
/// With fewer features in common, some training mean would match by chance.
const MIN_SHARED_FEATURES: usize = 4;
const MIN_PATTERN_CHANNELS: usize = 8;
const MIN_PATTERN_FEATURES: usize = 40;

impl Model {
    /// Returns whether a class of `session` was used to train or select the model. Only the channels and bands in
    /// common are compared, or dropping one would defeat the check.
    pub fn was_trained_on(&self, session: &Session) -> bool {
        // The two sessions of a joined pair are checked separately.
        let (windows, (earlier, later)) = (&session.windows, session.trials.split_at(session.earlier_trial_count));
        let classes = [earlier, later].map(|trials| list_class_windows(trials, session.classes.len())).concat();
        let means = classes.iter().filter(|class| !class.is_empty()).map(|class| windows.compute_mean(class));
        let means = means.collect_vec();
        self.iter_input_spaces().zip(&self.class_means).any(|(space, stored)| {
            let (features, band_count) = match_features(space, windows);
            // A pattern over a few features could match by chance.
            let compares_patterns = self.metadata.training_people >= 3
                && (band_count == space.bands.len() || features.len() >= MIN_PATTERN_FEATURES);
            let is_match = |mean: &Vec<f64>| {
                let subtract_mean =
                    |row: &[f32]| features.iter().map(|feature| feature.compute_difference(row, mean)).collect();
                let deltas: Vec<Vec<f64>> = stored.values.chunks(stored.shape[1]).map(subtract_mean).collect();
                deltas.iter().any(|deltas| deltas.iter().all(|delta| delta.abs() < SAME_MEAN_TOLERANCE))
                    || (compares_patterns && has_matching_pattern(&deltas, band_count))
            };
            features.len() >= MIN_SHARED_FEATURES.min(stored.shape[1]) && means.iter().any(is_match)
        })
    }
}

/// A feature's index in a model and in a session, and the factor and offset that convert it to the model's scale.
struct SharedFeature {
    model_index: usize,
    session_index: usize,
    conversion: (f64, f64),
}

impl SharedFeature {
    fn compute_difference(&self, model_row: &[f32], session_row: &[f64]) -> f64 {
        let (factor, offset) = self.conversion;
        f64::from(model_row[self.model_index]) - (factor * session_row[self.session_index] + offset)
    }
}

/// Returns the features that `space` and `windows` share, by channel and then by band, and the number of bands.
fn match_features(space: &InputSpace, windows: &Windows) -> (Vec<SharedFeature>, usize) {
    let indices: HashMap<_, _> =
        windows.channels.iter().map(|name| montage::canonicalize_name(name)).zip(0..).collect();
    let channels = space.channels.iter().enumerate();
    let channels = channels.filter_map(|(index, name)| Some((index, *indices.get(&montage::canonicalize_name(name))?)));
    let bands = space.bands.iter().enumerate();
    let bands = bands.filter_map(|(index, band)| Some((index, space.find_band(band, windows).ok()?))).collect_vec();
    let features = iproduct!(channels, &bands).map(|((channel, other), &(band, (other_band, factor, offset)))| {
        let (model_index, session_index) =
            (channel * space.bands.len() + band, other * windows.bands.len() + other_band);
        SharedFeature { model_index, session_index, conversion: (factor, offset) }
    });
    (features.collect(), bands.len())
}

/// Detects a training recording with other windowing. Its means differ, but its spatial pattern stays far nearer to
/// the original than to any other subject's.
fn has_matching_pattern(deltas: &[Vec<f64>], band_count: usize) -> bool {
    let compute_distance = |deltas: &Vec<f64>| {
        let variance = |band: usize| deltas.iter().skip(band).step_by(band_count).population_variance();
        ((0..band_count).map(variance).sum::<f64>() / band_count as f64).sqrt()
    };
    let nearest = deltas.iter().map(compute_distance).k_smallest_by(2, f64::total_cmp).collect_tuple();
    deltas[0].len() / band_count >= MIN_PATTERN_CHANNELS
        && nearest.is_some_and(|(first, second)| first < SAME_PATTERN_TOLERANCE.min(second / 2.0))
}
