//! Tests the invariants of splits and episodes on arbitrary trial designs.

use evofa_core::session::{ReadOptions, Session, Trial, UnvalidatedFeatures};
use evofa_eval::{episode::ClassPools, split};
use itertools::{Itertools, iproduct};
use proptest::prelude::*;

/// Returns a continuous recording of `trials`, each (class, window count), with a 2 s window every `step` seconds.
fn create_session(trials: &[(usize, usize)], step: f64) -> Session {
    let assignments =
        trials.iter().enumerate().flat_map(|(trial, &(class, length))| vec![(trial, class); length]).collect_vec();
    let features = UnvalidatedFeatures {
        values: (0..assignments.len()).map(|window| window as f32).collect(),
        channels: vec!["Cz".into()],
        bands: vec!["alpha".into()],
        labels: Some(assignments.iter().map(|pair| pair.1.to_string()).collect()),
        trials: Some(assignments.iter().map(|pair| pair.0.to_string()).collect()),
        start_times: Some((0..assignments.len()).map(|window| window as f64 * step).collect()),
        window_seconds: Some(2.0),
        ..UnvalidatedFeatures::default()
    };
    features.into_sessions(&ReadOptions::default()).unwrap().remove(0)
}

fn window_indices(trials: &[Trial]) -> Vec<usize> {
    trials.iter().flat_map(|trial| trial.windows.clone()).collect()
}

#[test]
fn time_split_excludes_two_windows_on_each_side_of_boundary() {
    let fold = split::split_by_time(&create_session(&[(0, 11), (1, 10)], 2.0)).remove(0);
    assert_eq!(window_indices(&fold.support), [0, 1, 2, 11, 12, 13]);
    assert_eq!(window_indices(&fold.queries), [7, 8, 9, 10, 18, 19, 20]);
}

#[test]
fn overlapping_support_and_query_windows_share_no_samples() {
    let session = create_session(&[(0, 200), (1, 200), (0, 200), (1, 200)], 0.125);
    for fold in [split::split_by_time(&session), split::split_by_trial(&session)].concat() {
        let min_gap =
            iproduct!(window_indices(&fold.support), window_indices(&fold.queries)).map(|(a, b)| a.abs_diff(b)).min();
        assert_eq!(min_gap, Some(16), "16 steps are one window's length");
    }
}

fn arbitrary_session() -> impl Strategy<Value = Session> {
    prop::collection::vec((0..3_usize, 8..30_usize), 0..70)
        .prop_map(|extra| create_session(&[vec![(0, 9), (1, 9), (2, 9), (0, 9), (1, 9), (2, 9)], extra].concat(), 2.0))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 60,
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn trial_split_holds_out_every_trial_intact(session in arbitrary_session()) {
        let folds = split::split_by_trial(&session);
        prop_assert!(session.trials.iter().all(|trial| folds.iter().any(|fold| fold.queries.contains(trial))));
        for fold in folds {
            prop_assert!(session.trials.iter().all(|trial| fold.support.contains(trial) != fold.queries.contains(trial)));
            prop_assert_eq!([&fold.support, &fold.queries].map(|side| side.iter().unique_by(|t| t.class).count()), [3, 3]);
        }
    }

    #[test]
    fn episodes_are_deterministic_with_distinct_shots_of_each_class(session in arbitrary_session(), seed: u64) {
        let trial_indices = session.list_window_trials();
        for split in [split::split_by_trial, split::split_by_time, split::split_by_window] {
            let pools = ClassPools::new(&split(&session), 3);
            let shots = pools.find_max_shots().0;
            let episode = pools.sample_episode(7, shots, seed);
            prop_assert_eq!(&episode, &ClassPools::new(&split(&session), 3).sample_episode(7, shots, seed));
            prop_assert!(episode.support.iter().all_unique() && episode.support.iter().all(|shot| !episode.queries.contains(shot)));
            let classes = episode.support.iter().map(|&window| session.trials[trial_indices[window]].class).collect_vec();
            prop_assert_eq!(classes, (0..3).flat_map(|class| vec![class; shots]).collect_vec());
        }
    }
}
