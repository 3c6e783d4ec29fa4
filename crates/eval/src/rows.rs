//! Maps the rows that episodes index to windows and trials.

use evofa_core::{
    method::ShotUnit,
    session::{Session, Trial},
    sorting::CompactSort,
    text::format_count,
};
use itertools::Itertools;

use crate::{episode::ClassPools, split::Fold};

/// At most one trial in this many is too short to be a shot, so that one cut trial does not shorten all the others.
const SHORT_TRIAL_PERIOD: usize = 10;

/// A session's rows: its windows, and then under `--unit trial` one row for each trial.
pub struct RowLayout<'a> {
    session: &'a Session,
    unit: ShotUnit,
    trial_by_window: Vec<usize>,
    /// The number of windows in a shot. A covariance reveals its sample count, so shots of unequal length would let a
    /// method decode the duration of a class's trials.
    pub shot_length: usize,
}

impl<'a> RowLayout<'a> {
    /// Creates the layout of `session` for shots and queries of `unit`.
    pub fn new(session: &'a Session, unit: ShotUnit) -> Self {
        let lengths = session.trials.iter().map(|trial| trial.windows.len()).sorted_compact().collect_vec();
        let shot_length = if unit.is_window() { 1 } else { lengths[lengths.len() / SHORT_TRIAL_PERIOD] };
        Self { session, unit, trial_by_window: session.list_window_trials(), shot_length }
    }

    /// Returns the window indices of each row that follows the windows.
    pub fn list_groups(&self) -> Vec<Vec<usize>> {
        (0..self.session.trials.len())
            .filter(|_| self.unit == ShotUnit::Trial)
            .map(|trial| self.crop_trial(trial).into())
            .collect()
    }

    /// Returns the index of the trial that `row` belongs to.
    pub fn get_trial(&self, row: usize) -> usize {
        row.checked_sub(self.trial_by_window.len()).unwrap_or_else(|| self.trial_by_window[row])
    }

    /// Returns the window indices of `row`.
    pub fn list_windows(&self, row: usize) -> Vec<usize> {
        let trial = row.checked_sub(self.trial_by_window.len());
        trial.map_or_else(|| vec![row], |trial| self.crop_trial(trial).into())
    }

    /// Returns a warning if the trials differ in length, so that some are cropped or cannot be shots.
    pub fn describe_cropping(&self) -> Option<String> {
        let has_equal_lengths = self.session.trials.iter().map(|trial| trial.windows.len()).all_equal();
        let duration = format_count(self.shot_length, "window");
        (self.unit == ShotUnit::Trial && !has_equal_lengths).then(|| {
            format!(
                "The trials differ in length, which could reveal their class. Only the first {duration} of each are \
             classified, and a shorter trial is never a shot."
            )
        })
    }

    /// Returns the rows of `trials` that can be shots. A trial's row needs all of its windows to be in `trials`.
    pub fn list_shots(&self, trials: &[Trial]) -> Vec<Trial> {
        let is_complete = |trial: &&Trial| {
            let windows = trial.windows.first().map_or(&[][..], |&first| self.crop_trial(self.get_trial(first)));
            self.unit.is_window() || (windows.len() == self.shot_length && trial.windows.starts_with(windows))
        };
        trials.iter().filter(is_complete).map(|trial| self.convert_trial(trial)).collect()
    }

    /// Returns the rows that can be shots and queries in `fold`.
    pub fn convert_fold(&self, fold: &Fold) -> Fold {
        let queries = fold.queries.iter().map(|trial| self.convert_trial(trial)).collect();
        Fold { support: self.list_shots(&fold.support), queries }
    }

    /// Returns the rows that the episodes of `folds` are sampled from.
    pub fn build_pools(&self, folds: &[Fold]) -> ClassPools {
        let folds = folds.iter().map(|fold| self.convert_fold(fold)).collect_vec();
        let pools = ClassPools::new(&folds, self.session.classes.len());
        if self.unit.is_window() { pools } else { pools.limit_query_count() }
    }

    fn convert_trial(&self, trial: &Trial) -> Trial {
        match self.unit {
            ShotUnit::Window => trial.clone(),
            ShotUnit::Trial => Trial {
                class: trial.class,
                windows: vec![self.trial_by_window.len() + self.get_trial(trial.windows[0])],
            },
        }
    }

    fn crop_trial(&self, trial: usize) -> &[usize] {
        let windows = &self.session.trials[trial].windows;
        &windows[..windows.len().min(self.shot_length)]
    }
}
