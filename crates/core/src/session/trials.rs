//! Groups windows into trials, and determines how much of their temporal order the file preserves.

use std::collections::HashMap;

use itertools::Itertools;

use super::{Order, Trial, TrialResiduals, Windows, sequence};
use crate::{Result, require, sorting::CompactSort};

/// The z-score of the deficit of class changes above which a sequence is not random.
const CLUSTERING_Z_THRESHOLD: f64 = 3.1;

/// The evidence on which the grouping of windows into trials is based.
#[derive(Clone, Copy, PartialEq)]
pub enum OrderEvidence {
    /// The file assigns each window to a trial.
    Explicit,
    /// Every window has a distinct trial name, which could also be a row number.
    SingleWindowTrials,
    /// Each run of one label is inferred to be a trial.
    LabelRuns,
}

/// The per-window columns from which trials are derived.
pub struct WindowColumns<'a> {
    pub classes: &'a [String],
    pub labels: &'a [usize],
    pub trials: Option<&'a [String]>,
    pub start_times: Option<&'a [f64]>,
    /// Whether the trials come from a recording's events or files, whatever their length.
    pub has_event_trials: bool,
    pub window_seconds: f64,
}

/// Groups the windows by trial name, or else by runs of one label, and sorts them by start time.
pub fn group_windows(columns: &WindowColumns) -> Result<(Vec<Trial>, Order, OrderEvidence)> {
    let (mut trials, order, evidence) = match columns.trials {
        Some(names) => group_by_name(columns, names)?,
        None => group_by_runs(columns),
    };
    let Some(starts) = columns.start_times.filter(|_| order != Order::Shuffled) else {
        return Ok((trials, order, evidence));
    };
    for trial in &mut trials {
        trial.windows = trial.windows.drain(..).sorted_compact_by(|&a, &b| starts[a].total_cmp(&starts[b])).collect();
        for (&a, &b) in trial.windows.iter().tuple_windows() {
            let start = starts[a];
            require!(start != starts[b], "windows {} and {} of one trial both start at {start} s", a + 1, b + 1);
        }
    }
    if has_shared_time_axis(starts) {
        let get_start = |trial: &Trial| starts[trial.windows[0]];
        trials = trials.into_iter().sorted_compact_by(|a, b| get_start(a).total_cmp(&get_start(b))).collect();
    }
    Ok((trials, Order::InTime, evidence))
}

/// Merges each run of one class into one trial, if chance cannot explain the runs or their features share offsets.
/// An epoched export numbers each epoch of a block as a trial, and holding out one would leak through its neighbours.
pub fn merge_into_blocks(trials: &[Trial], windows: &Windows) -> Option<Vec<Trial>> {
    let classes = trials.iter().map(|trial| trial.class).collect_vec();
    let blocks = trials.chunk_by(|a, b| a.class == b.class).collect_vec();
    let (change_count, expected) = ((blocks.len() - 1) as f64, compute_expected_changes(classes.iter().copied()));
    let z_score = (expected - change_count) / (expected * (1.0 - expected / trials.len() as f64)).sqrt();
    let is_clustered = z_score >= 2.0
        && !sequence::is_time_confounded(&classes)
        && !sequence::has_class_block(&classes)
        && (z_score >= CLUSTERING_Z_THRESHOLD || TrialResiduals::new(windows, trials).has_run_offsets());
    let merge = |block: &&[Trial]| Trial {
        windows: block.iter().flat_map(|trial| trial.windows.clone()).collect(),
        ..block[0]
    };
    is_clustered.then(|| blocks.iter().map(merge).collect())
}

/// Returns the expected number of class changes between neighbours in a random order.
fn compute_expected_changes(classes: impl ExactSizeIterator<Item = usize>) -> f64 {
    let total = classes.len() as f64;
    total - classes.counts().values().map(|&count| (count as f64).powi(2)).sum::<f64>() / total
}

/// Returns whether all trials share one time axis, rather than each starting from zero.
pub(super) fn has_shared_time_axis(starts: &[f64]) -> bool {
    starts.iter().map(|start| start.to_bits()).all_unique()
}

fn group_by_name(columns: &WindowColumns, names: &[String]) -> Result<(Vec<Trial>, Order, OrderEvidence)> {
    let mut indices_by_name = HashMap::new();
    let mut trials: Vec<Trial> = Vec::new();
    for (window, (name, &class)) in names.iter().zip(columns.labels).enumerate() {
        let index = *indices_by_name.entry(name).or_insert_with(|| {
            trials.push(Trial { class, windows: Vec::new() });
            trials.len() - 1
        });
        let [first, second] = [trials[index].class, class].map(|class| &columns.classes[class]);
        require!(
            first == second,
            "trial {name} has windows of both \"{first}\" and \"{second}\"; a trial has one label, so give each its own number"
        );
        trials[index].windows.push(window);
    }
    let run_count = names.iter().dedup().count();
    let has_gaps = |starts: &[f64]| starts.windows(2).all(|pair| pair[1] - pair[0] > 1.01 * columns.window_seconds);
    let has_single_window_trials =
        trials.len() == names.len() && !columns.has_event_trials && !columns.start_times.is_some_and(has_gaps);
    Ok(if has_single_window_trials {
        // If labels form runs, the names are row numbers, and neighbouring windows would leak across the split.
        match group_by_runs(columns) {
            (_, Order::Shuffled, _) => (trials, Order::InTime, OrderEvidence::SingleWindowTrials),
            runs => runs,
        }
    } else if run_count > trials.len() {
        trials = trials.into_iter().sorted_naturally_by(|trial| &names[trial.windows[0]]).collect();
        (trials, Order::ShuffledInTrials, OrderEvidence::Explicit)
    } else {
        (trials, Order::InTime, OrderEvidence::Explicit)
    })
}

fn group_by_runs(columns: &WindowColumns) -> (Vec<Trial>, Order, OrderEvidence) {
    let labels = columns.labels;
    let mut time_order = (0..labels.len()).collect_vec();
    if let Some(starts) = columns.start_times.filter(|starts| has_shared_time_axis(starts)) {
        time_order = time_order.into_iter().sorted_compact_by(|&a, &b| starts[a].total_cmp(&starts[b])).collect();
    }
    let to_trial = |run: &[usize]| Trial { class: labels[run[0]], windows: run.to_vec() };
    let runs = time_order.chunk_by(|&a, &b| labels[a] == labels[b]).map(to_trial).collect_vec();
    let expected_changes = compute_expected_changes(labels.iter().copied());
    if runs.len() > columns.classes.len() && (runs.len() - 1) as f64 >= expected_changes / 2.0 {
        return (merge_by_class(labels, columns.classes.len()), Order::Shuffled, OrderEvidence::LabelRuns);
    }
    (runs, Order::InTime, OrderEvidence::LabelRuns)
}

/// Returns one trial per class, for windows whose trials are unknown.
pub fn merge_by_class(labels: &[usize], class_count: usize) -> Vec<Trial> {
    let merge = |class| Trial { class, windows: labels.iter().positions(|&label| label == class).collect() };
    (0..class_count).map(merge).collect()
}
