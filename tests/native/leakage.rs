//! Tests that no prediction depends on a query's label or on another query.

use burn::tensor::Device;
use evofa_core::{
    Head,
    method::{Method, Split},
    random::{self, Purpose},
    session::{ReadOptions, Session},
};
use evofa_engine::{
    fewshot::Calibration,
    model::{Model, encoder::FeatureLayout},
};
use evofa_eval::{
    episode::{ClassPools, Episode, list_class_windows},
    split::{self, Fold},
};
use itertools::Itertools;
use pollster::block_on;
use strum::IntoEnumIterator;

use crate::{common::EmbeddedWindows, support::*};

fn compute_network_logits(session: &Session, model: &Model, method: Method, fold: &Fold, episode: Episode) -> Vec<f32> {
    let EmbeddedWindows { runner, mut batch, sources } =
        block_on(EmbeddedWindows::new(model, &session.windows, &Device::flex()));
    batch.calibration_runs = Calibration::for_method(method, &fold.support, None).runs;
    batch.get_episodes(method.runs_evofa()).push(episode);
    block_on(runner.episodes.compute_logits(&batch, Some(&sources))).unwrap()
}

/// Returns every method's probabilities or logits for one episode, with both backbones. `calibrated` also runs with no
/// shots, and with a calibration that is short enough to use the prior.
fn estimate_all_methods(session: &Session, fold: &Fold, episode: &Episode) -> Vec<(String, Vec<f32>)> {
    let (builtin, windows) = (Model::load_builtin(Head::Protonet).unwrap(), &session.windows);
    let filters = builtin.select_filters(&["rest", "arithmetic"].map(String::from), windows).unwrap();
    let layout = FeatureLayout::new(windows, &[]).unwrap();
    let metric = builtin.load_encoder(&Device::flex()).unwrap().compute_metric(&layout).unwrap();
    let (prior, mut results) = (metric.compute_noise_prior().unwrap(), Vec::new());
    let mut add_direct = |method, fold: &Fold, episode: &Episode| {
        let calibration =
            Calibration::for_method(method, &fold.support, Some(&filters)).with_prior(method, Some(&prior));
        let name = format!("{method}, {:?} shots, prior {}", episode.shots, calibration.prior.is_some());
        results.push((name, estimate_probabilities(windows, method, calibration, episode.clone())));
    };
    // `representations` covers the methods on raw signals.
    let methods = Method::iter().filter(|method| !method.needs_study() && !method.needs_signals());
    methods.clone().filter(|method| method.head().is_none()).for_each(|method| add_direct(method, fold, episode));
    add_direct(Method::Calibrated, fold, &Episode::new(0, &[vec![], vec![]], episode.queries.clone()));
    let short_fold = fold.truncate_support(session, 8.0);
    let shots = list_class_windows(&short_fold.support, 2).iter().map(|windows| windows[..2].to_vec()).collect_vec();
    add_direct(Method::Calibrated, &short_fold, &Episode::new(0, &shots, episode.queries.clone()));
    for (method, head) in methods.filter_map(|method| Some((method, method.head()?))) {
        for model in [Model::load_builtin(head).unwrap(), load_eegmat_model(head)] {
            let logits = compute_network_logits(session, &model, method, fold, episode.clone());
            results.push((format!("{method}, {}", model.metadata.architecture), logits));
        }
    }
    results
}

fn create_fixture() -> (Session, Fold, Episode) {
    // A weak class signal keeps the probabilities from saturating, which could hide a leak.
    let session =
        Simulation { trial_classes: "abbaab", class_sd: 0.02, trial_sd: 0.01, noise_sd: 0.05, ..DEFAULT_SIMULATION }
            .to_session();
    let folds = split::split_by_trial(&session);
    let episode = ClassPools::new(&folds, 2).sample_episode(0, 3, 0);
    (session, folds[0].clone(), episode)
}

#[test]
fn predictions_are_independent_of_other_queries() {
    let (session, fold, episode) = create_fixture();
    // Held-out windows that are not in the episode are perturbed too.
    let held_out = fold.queries.iter().flat_map(|trial| &trial.windows);
    let perturbed = held_out.filter(|window| !episode.queries[1..].contains(window)).collect_vec();
    let mut other = session.clone();
    let values = session.windows.values.iter().enumerate();
    other.windows.values = values
        .map(|(i, &value)| if perturbed.contains(&&(i / 95)) { value + 0.1 * (i as f32).sin() } else { value })
        .collect();

    for ((name, before), (_, after)) in
        estimate_all_methods(&session, &fold, &episode).into_iter().zip(estimate_all_methods(&other, &fold, &episode))
    {
        assert_ne!(before[..2], after[..2], "{name} ignores the query itself");
        assert_eq!(before[2..], after[2..], "{name}");
    }
}

#[test]
fn predictions_are_independent_of_query_labels() {
    let (session, fold, episode) = create_fixture();
    let (mut other, mut other_fold) = (session.clone(), fold.clone());
    let held_out = other.trials.iter_mut().filter(|trial| fold.queries.contains(trial));
    held_out.chain(&mut other_fold.queries).for_each(|trial| trial.class = 1 - trial.class);
    assert_eq!(estimate_all_methods(&session, &fold, &episode), estimate_all_methods(&other, &other_fold, &episode));
}

#[test]
fn predictions_are_independent_of_query_order() {
    let (session, fold, episode) = create_fixture();
    let reversed = Episode { queries: episode.queries.iter().rev().copied().collect(), ..episode.clone() };
    for ((name, forward), (_, backward)) in estimate_all_methods(&session, &fold, &episode)
        .into_iter()
        .zip(estimate_all_methods(&session, &fold, &reversed))
    {
        assert!(forward.chunks(2).zip(backward.chunks(2).rev()).all(|(a, b)| (a[0] - b[0]).abs() < 1e-5), "{name}");
    }
}

/// The scheduler must give each episode of EvoFA-U its own fold's calibration, which holds none of its queries.
#[test]
fn scheduled_evofa_u_matches_a_fit_on_each_folds_support() {
    let session = Simulation { trial_classes: "abbaab", class_sd: 0.04, ..DEFAULT_SIMULATION }.to_session();
    let (method, model) = (Method::ProtonetEvofaU, Model::load_builtin(Head::Protonet).unwrap());
    let folds = split::split_by_trial(&session);
    let count_correct = |index: usize| {
        let episode = ClassPools::new(&folds, 2).sample_episode(index, 3, 0);
        let logits = compute_network_logits(&session, &model, method, &folds[index % folds.len()], episode);
        logits.chunks(2).enumerate().filter(|(query, row)| usize::from(row[1] > row[0]) == query / 10).count()
    };
    let expected = (0..9).map(count_correct).sum::<usize>() as f64 / 180.0;
    let findings = evaluate(session.clone(), &create_settings(&[Method::Protonet, method], &[3], 9)).unwrap();
    let actual = get_score(&findings, Split::Trial, method, 3).accuracy;
    assert!((actual - expected).abs() < 1e-9 && expected < 0.95, "{actual}, expected {expected}");
}

#[test]
fn duplicate_of_query_is_excluded_from_support_set() {
    let csv = Simulation { trial_classes: "abab", ..DEFAULT_SIMULATION }.to_csv();
    let duplicate = csv.lines().nth(1).unwrap().replacen("a,0", "b,3", 1);
    let session = parse_session(format!("{csv}{duplicate}\n")).unwrap();
    for fold in split::split_by_trial(&session) {
        let support = fold.support.iter().flat_map(|trial| &trial.windows).collect_vec();
        assert!(support.len() >= 47 && !support.contains(&&0) && !support.contains(&&96));
    }
    assert!(has_warning(&evaluate(session, &create_settings(&[Method::NearestMean], &[1], 4)).unwrap(), "1 duplicate"));
}

#[test]
fn raw_support_and_query_windows_share_no_samples_even_if_smoothed() {
    let rng = &mut random::create_rng(0, Purpose::Sample, [0, 0]);
    let rows = (0..128 * 160).map(|sample| format!("{},{}\n", random::sample_normal(rng), sample / (128 * 40) % 2));
    let table = format!("Cz,label\n{}", rows.collect::<String>());
    for (smooth_features, min_gap) in [(None, 2.0), (Some(41), 7.0)] {
        let (sample_rate, window_seconds, step_seconds) = (Some(128.0), Some(2.0), Some(0.125));
        let options =
            ReadOptions { sample_rate, window_seconds, step_seconds, smooth_features, ..ReadOptions::default() };
        let session = evofa_io::read_sessions("raw.csv", table.as_bytes(), &options).unwrap().remove(0);
        let starts = session.start_times.as_ref().unwrap();
        for fold in [split::split_by_time(&session), split::split_by_trial(&session)].concat() {
            let [support, queries] =
                [fold.support, fold.queries].map(|trials| trials.into_iter().flat_map(|trial| trial.windows));
            let pairs = support.cartesian_product(queries);
            assert!(
                pairs.map(|(shot, query)| (starts[shot] - starts[query]).abs()).reduce(f64::min).unwrap() >= min_gap
            );
        }
    }
}
