//! Compares the heads, graph layers, style transfer mapping and SVM with NumPy and scikit-learn.

use burn::tensor::Device;
use evofa_core::{
    Head,
    method::{Method, MethodKind},
    random::{self, Purpose},
    session::Session,
    settings::TrainConfig,
};
use evofa_engine::{
    fewshot::{
        episode_runner::forward_head,
        online::{OnlineBaseline, stm::StyleMap, svm::Svm},
    },
    model::{
        Array,
        baselines::{Dgcnn, Encoder, Gcn},
        get_positions,
        tensors::upload_tensor,
        weights,
    },
    train::{Corpus, train_supervised},
};
use evofa_eval::{episode::ClassPools, split};
use faer::Mat;
use itertools::Itertools;
use pollster::block_on;
use serde_json::Value;
use strum::IntoEnumIterator;

use crate::{
    common::{assert_close, flatten_numbers},
    support::*,
};

fn load_case(name: &str) -> Value {
    serde_json::from_slice::<Value>(&read_fixture("baselines.json")).unwrap()[name].take()
}

/// Returns a matrix with one column per JSON row.
fn parse_matrix(rows: &Value) -> Mat<f64> {
    Mat::from_fn(flatten_numbers(&rows[0]).len(), rows.as_array().unwrap().len(), |i, j| rows[j][i].as_f64().unwrap())
}

#[test]
fn head_logits_match_numpy() {
    let (case, device) = (load_case("heads"), Device::flex());
    for model in Head::iter().map(load_eegmat_model) {
        let (support, queries) = (
            upload_tensor(&flatten_numbers(&case["support"]), [1, 6, 32], &device),
            upload_tensor(&flatten_numbers(&case["queries"]), [1, 4, 32], &device),
        );
        let (name, relation) = (model.head.to_string(), model.load_network(&device).unwrap().relation);
        let logits = forward_head(model.head, relation.as_ref(), support, &[2; 3], queries);
        block_on(assert_close(&name, logits, &case[&name], 1e-4));
    }
}

fn assert_graph_layer(name: &str, case: &Value, encoder: impl Encoder) {
    let parse_array = |(name, values): (&String, &Value)| {
        let shape = [values, &values[0]].into_iter().filter_map(|axis| Some(axis.as_array()?.len())).collect();
        (name.clone(), Array { shape, values: flatten_numbers(values).into() })
    };
    let mut arrays = block_on(weights::save_weights(&encoder)).unwrap();
    // GCN keeps the adjacency matrix that it computed from the electrode positions.
    arrays.extend(
        case[name]["weights"]
            .as_object()
            .unwrap()
            .iter()
            .filter(|(key, _)| name != "gcn" || *key != "adjacency")
            .map(parse_array),
    );
    let embeddings = weights::load_weights(encoder, &arrays).unwrap().encode(upload_tensor(
        &flatten_numbers(&case["windows"]),
        [2, 5, 3],
        &Device::flex(),
    ));
    block_on(assert_close(name, embeddings, &case[name]["embeddings"], 1e-3));
}

#[test]
fn graph_layers_match_numpy() {
    let (case, rng) = (load_case("graphs"), &mut random::create_rng(0, Purpose::Weights, [0, 0]));
    let electrodes = get_positions(&serde_json::from_value::<Vec<String>>(case["channels"].clone()).unwrap());
    assert_graph_layer("gcn", &case, Gcn::new(&electrodes, 3, 2, rng, &Device::flex()));
    assert_graph_layer("dgcnn", &case, Dgcnn::new(&electrodes, 3, 2, rng, &Device::flex()));
}

#[test]
fn dual_style_map_matches_primal_least_squares() {
    let case = load_case("style_transfer");
    let weights = flatten_numbers(&case["weights"]).into_iter().map(f64::from).collect_vec();
    let map = StyleMap::fit(parse_matrix(&case["from"]), &parse_matrix(&case["to"]), &weights).unwrap();
    assert!((map.apply(parse_matrix(&case["others"]).as_ref()) - parse_matrix(&case["mapped"])).norm_max() < 1e-5);
}

#[test]
fn svm_matches_scikit_learn() {
    let case = load_case("svm");
    let (points, labels) = (parse_matrix(&case["points"]), (0..30).map(|window| window % 3).collect_vec());
    assert!(
        (Svm::fit(&points, &labels, 3).compute_scores(points.as_ref()) - parse_matrix(&case["scores"])).norm_max()
            < 5e-3
    );
}

#[test]
fn baseline_predictions_are_independent_of_other_queries() {
    let weak_signal =
        Simulation { channels: "Fp1 Fp2 O1 O2", trial_classes: "abbaab", class_sd: 0.05, ..DEFAULT_SIMULATION };
    let [source, other_source, session] = [1, 2, 3].map(|seed| Simulation { seed, ..weak_signal }.to_session());
    let folds = split::split_by_first_trial(&session);
    let (episode, calibration) = (
        ClassPools::new(&folds, 2).sample_episode(0, 3, 0),
        folds[0].support.iter().flat_map(|t| t.windows.clone()).collect_vec(),
    );
    let is_perturbed = |window: usize| !calibration.contains(&window) && !episode.queries[1..].contains(&window);
    let mut perturbed = session.clone();
    perturbed.windows.values = session
        .windows
        .values
        .iter()
        .enumerate()
        .map(|(i, &v)| if is_perturbed(i / 20) { v + (i as f32).sin() + 1.0 } else { v })
        .collect();

    let (corpus, config) = (
        Corpus::new(&[source, other_source], &[]).unwrap(),
        TrainConfig { train_episodes: 20, width: 4, ..TrainConfig::default() },
    );
    let predict = |method: Method, session: &Session| match method.kind() {
        MethodKind::Supervised(method) => {
            let output =
                block_on(train_supervised(method, &corpus, &session.windows, &config, 0, &Device::flex())).unwrap();
            let width = output.embeddings.len() / output.classes.len();
            episode.queries[1..]
                .iter()
                .flat_map(|&window| output.embeddings[window * width..][..width].to_vec())
                .collect_vec()
        }
        MethodKind::Online(method) => {
            let classes =
                OnlineBaseline::fit(method, &corpus.training).predict(&session.windows, &calibration, &episode);
            classes.unwrap()[1..].iter().map(|&class| class as f32).collect()
        }
        kind => unreachable!("{kind:?} is not a study baseline"),
    };
    for method in <Method as strum::IntoEnumIterator>::iter().filter(|method| method.needs_study()) {
        assert_eq!(predict(method, &session), predict(method, &perturbed), "{method}");
    }
}
