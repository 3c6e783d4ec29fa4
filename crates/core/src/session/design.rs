//! Analyses a session's experimental design for confounds, smoothing and label leakage.

use itertools::{Itertools, izip};

use super::{Order, Session, Shuffle, Trial, TrialOrder, TrialResiduals, sequence::choose_shuffle};
use crate::statistics::compute_median;

/// Unsmoothed one-second EEG features correlate with their neighbours at 0.1 to 0.4; a mean of three gives 0.67.
const SMOOTHED_CORRELATION: f64 = 0.6;
/// A feature with a smaller fraction of its variance within classes leaks the label.
const LEAK_VARIANCE_FRACTION: f64 = 0.01;

/// The properties of a session that limit what its score shows.
#[derive(Clone, Debug)]
pub struct Design {
    /// The indices of the classes with a single trial.
    pub single_trial_classes: Vec<usize>,
    /// The minimum over classes of the scored trial count.
    pub min_trial_count: usize,
    /// The shuffles that are valid for the scored trials. `None` if they ran in blocks or in an unknown order.
    pub shuffle: Option<Shuffle>,
    /// Whether class is confounded with slow drift.
    pub is_confounded: bool,
    /// Whether neighbouring windows are highly correlated even where they share no samples.
    pub is_smoothed: bool,
    /// The indices of the features that encode the label.
    pub leaking_features: Vec<usize>,
}

impl Design {
    /// Analyses `session`.
    pub fn from_session(session: &Session) -> Self {
        let (earlier, scored) = session.trials.split_at(session.earlier_trial_count);
        let class_count = session.classes.len();
        let choose_trial_shuffle = |trials: &[Trial]| match session.trial_order {
            TrialOrder::Chronological => choose_shuffle(&trials.iter().map(|trial| trial.class).collect_vec(), || {
                TrialResiduals::new(&session.windows, trials).has_serial_dependence()
            }),
            TrialOrder::Randomised => Some(Shuffle::Unrestricted),
            TrialOrder::Unknown => None,
        };
        let shuffle = choose_trial_shuffle(scored);
        Self {
            single_trial_classes: (0..class_count).filter(|&class| session.class_trials(class).count() < 2).collect(),
            min_trial_count: scored.iter().counts_by(|trial| trial.class).into_values().min().unwrap_or(0),
            shuffle,
            is_confounded: shuffle.is_none() && (earlier.is_empty() || choose_trial_shuffle(earlier).is_none()),
            is_smoothed: session.order == Order::InTime && compute_autocorrelation(session) > SMOOTHED_CORRELATION,
            leaking_features: find_leaking_features(session),
        }
    }
}

fn find_leaking_features(session: &Session) -> Vec<usize> {
    let windows = &session.windows;
    let by_class = (0..session.classes.len()).map(|class| session.list_class_windows(class)).collect_vec();
    let within = windows.sum_squares_within(by_class.iter().map(Vec::as_slice));
    let total = windows.sum_squares_within([&by_class.concat()[..]]);
    izip!(within, total).positions(|(within, total)| total > 1e-12 && within < LEAK_VARIANCE_FRACTION * total).collect()
}

/// Returns the median over features of the within-trial correlation between consecutive non-overlapping windows.
fn compute_autocorrelation(session: &Session) -> f64 {
    let windows = &session.windows;
    let lag = (windows.seconds / session.step_seconds).round().max(1.0) as usize;
    if session.trials.iter().all(|trial| trial.windows.len() <= lag) {
        return 0.0;
    }
    let (mut products, mut squares) = (vec![0.0; windows.feature_count()], vec![0.0; windows.feature_count()]);
    for trial in &session.trials {
        let mean = windows.compute_mean(&trial.windows);
        for (&earlier, &later) in trial.windows.iter().zip(trial.windows.iter().skip(lag)) {
            let (earlier, later) = (windows.row(earlier), windows.row(later));
            for (feature, mean) in mean.iter().enumerate() {
                let (a, b) = (f64::from(earlier[feature]) - mean, f64::from(later[feature]) - mean);
                products[feature] += a * b;
                squares[feature] += (a * a + b * b) / 2.0;
            }
        }
    }
    let varying = products.iter().zip(&squares).filter(|(_, square)| **square > 0.0);
    // Features that are constant within every trial count as fully correlated.
    compute_median(varying.map(|(product, square)| product / square).collect()).unwrap_or(1.0)
}
