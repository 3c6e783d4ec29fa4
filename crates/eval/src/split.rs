//! Splits a session's windows into support and query sets.

use evofa_core::{
    session::{Session, Trial},
    sorting::CompactSort,
};
use itertools::{Either, Itertools};

/// The maximum fold count. If a class has more trials, each fold holds out several.
pub const MAX_FOLDS: usize = 20;
/// The gap on each side of the time split's midpoint, in window lengths.
const GAP_WINDOWS: usize = 2;

/// The trials, or parts of trials, that shots and queries are sampled from.
#[derive(Clone, Debug, PartialEq)]
pub struct Fold {
    pub support: Vec<Trial>,
    pub queries: Vec<Trial>,
}

/// Returns each trial's index among the trials of its class.
fn rank_trials(session: &Session) -> Vec<usize> {
    let mut next_ranks = vec![0..; session.classes.len()];
    session.trials.iter().filter_map(|trial| next_ranks[trial.class].next()).collect()
}

/// Holds out one trial per class in each fold, until every trial has been held out. Each class needs two trials.
pub fn split_by_trial(session: &Session) -> Vec<Fold> {
    let (ranks, counts) = (rank_trials(session), session.trials.iter().counts_by(|trial| trial.class));
    let fold_count = counts.values().fold(0, |max, &count| count.max(max)).min(MAX_FOLDS);
    let hold_out = |fold_index: usize| {
        build_fold(session, |index| {
            let period = counts[&session.trials[index].class].min(fold_count);
            ranks[index] % period == fold_index % period
        })
    };
    (0..fold_count).map(hold_out).collect()
}

/// Returns folds that do not depend on the labels, so that one fit serves every permutation of a permutation test.
/// Groups of `group_size` consecutive trials are assigned round-robin to at most `max_fold_count` folds.
pub fn split_by_index(session: &Session, group_size: usize, max_fold_count: usize) -> Vec<Fold> {
    let fold_count = session.trials.len().div_ceil(group_size).min(max_fold_count);
    (0..fold_count).map(|fold| build_fold(session, |index| index / group_size % fold_count == fold)).collect()
}

/// Splits two concatenated sessions: the first is the support, and the second the queries.
pub fn split_by_session(session: &Session) -> Vec<Fold> {
    vec![build_fold(session, |index| index >= session.earlier_trial_count)]
}

/// Splits as the paper's online protocol does: each class's first trial is the support, and the later ones are the
/// queries. Each class needs two trials.
pub fn split_by_first_trial(session: &Session) -> Vec<Fold> {
    let ranks = rank_trials(session);
    vec![build_fold(session, |index| ranks[index] > 0)]
}

/// Uses each trial's first half as the support and its second half as the queries, with a gap between them.
pub fn split_by_time(session: &Session) -> Vec<Fold> {
    // Overlapping windows take more steps to cover the same gap.
    let gap = (GAP_WINDOWS as f64 * session.windows.seconds / session.step_seconds - 1e-6).ceil() as usize;
    let halves = session.trials.iter().map(|Trial { class, windows }| {
        let middle = windows.len() / 2;
        let to_trial = |windows: &[usize]| Trial { class: *class, windows: windows.to_vec() };
        let second_half = windows.get(middle.saturating_add(gap)..).unwrap_or_default();
        (to_trial(&windows[..middle.saturating_sub(gap)]), to_trial(second_half))
    });
    let (support, queries) = halves.unzip();
    vec![remove_leakage(session, Fold { support, queries })]
}

/// Uses every window for both support and queries. No episode uses the same window as both.
pub fn split_by_window(session: &Session) -> Vec<Fold> {
    vec![Fold { support: session.trials.clone(), queries: session.trials.clone() }]
}

/// Returns the fold whose queries are the trials at the indices that satisfy `is_query`.
fn build_fold(session: &Session, is_query: impl Fn(usize) -> bool) -> Fold {
    let trials = session.trials.iter().cloned().enumerate();
    let (queries, support) =
        trials.partition_map(|(index, trial)| if is_query(index) { Either::Left(trial) } else { Either::Right(trial) });
    remove_leakage(session, Fold { support, queries })
}

/// Removes the support windows that duplicate a query, or overlap one across a trial boundary.
fn remove_leakage(session: &Session, mut fold: Fold) -> Fold {
    let queries = || fold.queries.iter().flat_map(|trial| trial.windows.iter().copied());
    let mut is_query = vec![false; session.original_indices.len()];
    queries().for_each(|window| is_query[session.original_indices[window]] = true);
    let times = session.start_times.as_deref();
    let starts =
        times.map(|times| queries().map(|window| times[window]).sorted_compact_by(f64::total_cmp).collect_vec());
    let min_gap = session.windows.seconds * (1.0 - 1e-3) + session.history_seconds;
    let overlaps = |window: usize| {
        times.zip(starts.as_ref()).is_some_and(|(times, starts)| has_start_within(starts, times[window], min_gap))
    };
    for trial in &mut fold.support {
        trial.windows.retain(|&window| !is_query[session.original_indices[window]] && !overlaps(window));
    }
    fold.support.retain(|trial| !trial.windows.is_empty());
    fold.queries.retain(|trial| !trial.windows.is_empty());
    fold
}

/// Returns the number of windows that have the same values as an earlier one.
pub(crate) fn count_duplicates(session: &Session) -> usize {
    session.original_indices.iter().enumerate().filter(|&(window, &original)| window != original).count()
}

/// Returns whether any of `sorted_starts` is less than `max_offset` from `start`, so that their windows share samples.
pub fn has_start_within(sorted_starts: &[f64], start: f64, max_offset: f64) -> bool {
    let next = sorted_starts.partition_point(|&other| other <= start - max_offset);
    sorted_starts.get(next).is_some_and(|&other| other < start + max_offset)
}

impl Fold {
    /// Returns the fold with its support truncated to the first `seconds` of each class.
    pub fn truncate_support(&self, session: &Session, seconds: f64) -> Self {
        let mut remaining = vec![seconds + 1e-6; session.classes.len()];
        let truncate = |trial: &Trial| {
            let fits = |&length: &usize| session.compute_duration(length) <= remaining[trial.class];
            let length = (1..=trial.windows.len()).take_while(fits).count();
            remaining[trial.class] -= session.compute_duration(length);
            (length > 0).then(|| Trial { class: trial.class, windows: trial.windows[..length].into() })
        };
        Self { support: self.support.iter().filter_map(truncate).collect(), queries: self.queries.clone() }
    }

    /// Returns the duration of each class's support, in seconds.
    pub fn sum_support_seconds(&self, session: &Session) -> Vec<f64> {
        let mut seconds = vec![0.0; session.classes.len()];
        self.support.iter().for_each(|trial| seconds[trial.class] += session.compute_duration(trial.windows.len()));
        seconds
    }
}
