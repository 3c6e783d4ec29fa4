//! EvoFA's source snapshots: class-balanced pools of the training windows' embeddings.

use evofa_core::{
    Result,
    random::{self, Purpose},
    session::Session,
};
use itertools::Itertools;
use rand::seq::SliceRandom;

use crate::{fewshot::network_runner::NetworkRunner, model::Array};

/// The number of windows in a snapshot.
pub const POOL_ROWS: usize = 60;
const TEMPORAL_SNAPSHOTS: usize = 12;

/// A snapshot's windows, grouped by class.
type Snapshot<'a> = Vec<Vec<&'a [f32]>>;

/// Embeds the snapshots of `sessions` with a G2G network.
///
/// # Shapes
/// - output: `[snapshot_count, POOL_ROWS, embedding_width]`
pub async fn embed_snapshots(sessions: &[Session], runner: &NetworkRunner, seed: u64) -> Result<Array> {
    let snapshots = sample_snapshots(sessions, seed);
    let values = runner.embed_windows(&snapshots.concat(), None).await?;
    let shape = vec![snapshots.len(), POOL_ROWS, values.len() / snapshots.len() / POOL_ROWS];
    Ok(Array { shape, values: values.into() })
}

/// Returns the `[POOL_ROWS, features]` windows of one snapshot per subject, or of `TEMPORAL_SNAPSHOTS` in time order if
/// there is only one subject.
pub fn sample_snapshots(sessions: &[Session], seed: u64) -> Vec<Vec<f32>> {
    let subjects = sessions.iter().map(Session::subject_or_name).unique().collect_vec();
    let subject_snapshot =
        |subject: &str| group_by_class(sessions.iter().filter(|session| session.subject_or_name() == subject));
    let snapshots = match subjects.as_slice() {
        [subject] => split_by_time(&subject_snapshot(subject)),
        _ => subjects.iter().map(|subject| subject_snapshot(subject)).collect(),
    };
    let sample_pool = |(index, mut classes): (usize, Snapshot)| {
        let rng = &mut random::create_rng(seed, Purpose::Snapshots, [index, 0]);
        classes.iter_mut().for_each(|windows| windows.shuffle(rng));
        // Rows cycle through the classes. A class with too few windows repeats them.
        let get_row = |row: usize| {
            let windows = &classes[row % classes.len()];
            windows[row / classes.len() % windows.len()]
        };
        (0..POOL_ROWS).flat_map(get_row).copied().collect()
    };
    snapshots.into_iter().enumerate().map(sample_pool).collect()
}

fn group_by_class<'a>(sessions: impl Iterator<Item = &'a Session>) -> Snapshot<'a> {
    let windows = sessions.flat_map(|session| {
        let trials = session.trials.iter();
        trials.flat_map(|trial| trial.windows.iter().map(|&w| (&session.classes[trial.class], session.windows.row(w))))
    });
    windows.into_group_map().into_iter().sorted_by_key(|(class, _)| *class).map(|(_, windows)| windows).collect()
}

/// Splits each class into `TEMPORAL_SNAPSHOTS` consecutive segments. Snapshot `n` has segment `n` of every class.
fn split_by_time<'a>(classes: &Snapshot<'a>) -> Vec<Snapshot<'a>> {
    let segment = |windows: &[&'a [f32]], index: usize| {
        let [start, end] = [index, index + 1].map(|edge| edge * windows.len() / TEMPORAL_SNAPSHOTS);
        windows[start..end.max(start + 1)].to_vec()
    };
    (0..TEMPORAL_SNAPSHOTS).map(|index| classes.iter().map(|windows| segment(windows, index)).collect()).collect()
}
