//! Estimates the uncertainty due to stimuli that all subjects share, which adding subjects does not reduce.

use std::collections::BTreeMap;

use evofa_core::{
    session::{Session, TrialResiduals, compute_dot},
    text::normalize_name,
};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use statrs::statistics::Statistics;

use crate::interval;

/// With more trials, they are matched across subjects by name alone.
const MAX_MATCHED_TRIALS: usize = 120;
/// The z-score above which trials match across subjects better than by chance.
const MIN_MATCH_SCORE: f64 = 3.0;

/// The per-trial scores of one session.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct TrialScores {
    names: Vec<String>,
    classes: Vec<String>,
    /// As in [`TrialResiduals`]. Empty if there are too many trials.
    directions: Vec<Vec<f64>>,
    /// For each estimate, the index and value of each trial that had a query.
    pub values: BTreeMap<String, Vec<(usize, f64)>>,
}

/// For each subject, session and trial, a key that is equal for trials taken to have the same stimulus.
type Alignment = Vec<Vec<Vec<String>>>;

/// The subjects' trials, aligned by stimulus.
pub struct AlignedTrials<'a> {
    /// For each subject, their sessions.
    subjects: Vec<Vec<&'a TrialScores>>,
    alignments: Vec<Alignment>,
}

impl TrialScores {
    /// Describes the test trials of `session`, with no scores yet.
    pub fn new(session: &Session) -> Self {
        let trials = &session.trials[session.earlier_trial_count..];
        let residuals = (trials.len() <= MAX_MATCHED_TRIALS).then(|| TrialResiduals::new(&session.windows, trials));
        let classes = trials.iter().map(|trial| normalize_name(&session.classes[trial.class])).collect();
        let directions = residuals.map(|residuals| residuals.directions).unwrap_or_default();
        Self { names: session.trial_names.clone(), classes, directions, values: BTreeMap::new() }
    }

    /// Returns each trial's most similar same-class trial in `reference`, and the margin: the sum of the highest and
    /// lowest cosine similarity. Without shared stimuli the expected margin is 0.
    fn match_trials(&self, reference: &Self) -> Option<Vec<(usize, f64)>> {
        let match_trial = |(class, direction): (&String, &Vec<f64>)| {
            let candidates = reference.classes.iter().zip(&reference.directions).enumerate();
            let candidates =
                candidates.filter(|(_, (other, values))| *other == class && values.len() == direction.len());
            let cosines = candidates.map(|(index, (_, other))| (index, compute_dot(direction, other)));
            let (worst, best) = cosines.minmax_by(|a, b| a.1.total_cmp(&b.1)).into_option()?;
            Some((best.0, best.1 + worst.1))
        };
        let matches: Vec<_> = self.classes.iter().zip(&self.directions).map(match_trial).collect::<Option<_>>()?;
        (matches.len() == self.names.len()).then_some(matches)
    }
}

impl<'a> AlignedTrials<'a> {
    /// Aligns trials by name and, where subjects saw the stimuli in different orders, by their features.
    pub fn new(subjects: Vec<Vec<&'a TrialScores>>) -> Self {
        let by_name = subjects.iter().map(|sessions| sessions.iter().map(|scores| scores.names.clone()).collect());
        let alignments = [Some(by_name.collect()), align_by_features(&subjects)].into_iter().flatten().collect();
        Self { subjects, alignments }
    }

    /// Returns the stimulus component of the half-width for the mean of `estimate` over subjects.
    pub fn compute_half_width(&self, estimate: &str) -> f64 {
        let half_widths = self.alignments.iter().filter_map(|alignment| {
            let mut deviations_by_stimulus = BTreeMap::<&String, Vec<f64>>::new();
            for (sessions, keys) in self.subjects.iter().zip(alignment) {
                let mut values_by_stimulus = BTreeMap::<&String, Vec<f64>>::new();
                for (scores, keys) in sessions.iter().zip(keys) {
                    for &(trial, value) in scores.values.get(estimate)? {
                        values_by_stimulus.entry(keys.get(trial)?).or_default().push(value);
                    }
                }
                let subject_mean = values_by_stimulus.values().map(Statistics::mean).mean();
                for (key, values) in values_by_stimulus {
                    deviations_by_stimulus.entry(key).or_default().push(values.mean() - subject_mean);
                }
            }
            // The mean product of two subjects' deviations on one stimulus estimates the variance of its effect.
            let shared = deviations_by_stimulus.values().filter(|deviations| deviations.len() > 1).collect_vec();
            let products =
                shared.iter().flat_map(|deviations| deviations.iter().tuple_combinations()).map(|(a, b)| a * b);
            let stimulus_count = shared.len() as f64;
            let shared_variance = (products.mean() * stimulus_count / (stimulus_count - 1.0)).max(0.0);
            let residual_variance =
                shared.iter().map(|deviations| deviations.variance() / deviations.len() as f64).mean();
            interval::compute_stimulus_half_width(shared_variance, residual_variance, shared.len())
        });
        half_widths.fold(0.0, f64::max)
    }
}

/// Aligns trials with those of the first session, or returns `None` if they match no better than chance.
fn align_by_features(subjects: &[Vec<&TrialScores>]) -> Option<Alignment> {
    let match_sessions = |sessions: &Vec<&TrialScores>| {
        sessions.iter().map(|scores| scores.match_trials(subjects[0][0])).collect::<Option<Vec<_>>>()
    };
    let matches: Vec<_> = subjects.iter().map(match_sessions).collect::<Option<_>>()?;
    let margins = matches[1..].iter().flatten().flatten().map(|(_, margin)| *margin).collect_vec();
    let z_score = (&margins).mean() / ((&margins).variance() / margins.len() as f64).sqrt();
    let list_keys = |trials: &Vec<(usize, f64)>| trials.iter().map(|(index, _)| index.to_string()).collect();
    (z_score > MIN_MATCH_SCORE)
        .then(|| matches.iter().map(|sessions| sessions.iter().map(list_keys).collect()).collect())
}
