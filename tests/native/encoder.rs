//! Tests the any-montage encoder: against NumPy, on many montages and bands, and its training.

use std::{fs, path::Path};

use burn::tensor::Device;
use evofa_core::{
    Head,
    method::{Adaptation, Method, Split},
    report::{Findings, Report},
    session::{Scale, Session, Windows, montage},
    settings::Settings,
};
use evofa_engine::{
    fewshot::{batch::NetworkBatch, metric::Metric},
    model::{Model, encoder::FeatureLayout},
};
use evofa_eval::episode::Episode;
use itertools::{Itertools, iproduct};
use serde_json::{Value, from_value};
use strum::IntoEnumIterator;

use crate::{
    common::{EmbeddedWindows, flatten_numbers},
    support::*,
};

const MUSE_CHANNELS: &str = "TP9 AF7 AF8 TP10";
const PROTONET_METHODS: [Method; 3] = [Method::Protonet, Method::ProtonetEvofa, Method::ProtonetEvofaU];

fn assert_all_close(name: &str, actual: &[f32], expected: &Value) {
    for (actual, expected) in actual.iter().zip_eq(flatten_numbers(expected)) {
        assert!((actual - expected).abs() < 1e-3 * expected.abs().max(1.0), "{name}: {actual}, expected {expected}");
    }
}

fn list_accuracies(findings: &Findings) -> Vec<f64> {
    findings.results.iter().map(|score| score.accuracy).collect()
}

#[test]
fn heads_calibration_layer_and_prior_match_numpy() {
    let case: Value = serde_json::from_slice(&read_fixture("encoder.json")).unwrap();
    let (channels, bands, run_length, shots): (_, _, usize, Vec<Vec<usize>>) =
        from_value(serde_json::json!([case["channels"], case["bands"], case["run"], case["shots"]])).unwrap();
    let values = flatten_numbers(&case["windows"]).into();
    let windows = Windows { values, channels, bands, scale: Scale::Textbook, seconds: 1.0, spectra: None };
    let runs = (0..shots.len()).map(|run| (run * run_length..(run + 1) * run_length).collect_vec()).collect_vec();
    let episode = Episode::new(0, &shots, (runs.len() * run_length..windows.window_count()).collect());
    let compute_logits = |head, calibration_runs| {
        let model = Model::load_builtin(head).unwrap();
        let EmbeddedWindows { runner, batch, .. } =
            pollster::block_on(EmbeddedWindows::new(&model, &windows, &Device::flex()));
        let batch = NetworkBatch { plain_episodes: vec![episode.clone()], calibration_runs, ..batch };
        pollster::block_on(runner.episodes.compute_logits(&batch, None)).unwrap()
    };
    for head in Head::iter() {
        assert_all_close(&head.to_string(), &compute_logits(head, Vec::new()), &case[head.to_string()]);
    }
    assert_all_close("calibration layer", &compute_logits(Head::Protonet, runs.clone()), &case["calibration_layer"]);

    let encoder = Model::load_builtin(Head::Protonet).unwrap().load_encoder(&Device::flex()).unwrap();
    let metric = encoder.compute_metric(&FeatureLayout::new(&windows, &[]).unwrap()).unwrap();
    let fitted = Metric::fit(&windows, &runs, Some(&metric.compute_noise_prior().unwrap())).unwrap();
    assert_all_close("prior", &fitted.signal, &case["prior_signals"]);
}

#[test]
fn every_feature_of_2_to_256_channels_moves_the_embedding() {
    let rows = "AFp AF AFF F FFC FC FCC C CCP CP CPP P PPO PO POO".split(' ');
    let names = iproduct!(rows, 1..=10, ["", "h"]).map(|(row, column, suffix)| format!("{row}{column}{suffix}"));
    let names = names.filter(|name| montage::locate_electrode(name).is_some()).collect_vec();
    let encoder = Model::load_builtin(Head::Protonet).unwrap().load_encoder(&Device::flex()).unwrap();
    for (channel_count, bands) in [(2, "alpha"), (8, "0-1 12-14hz 13-15 mu 70-150"), (256, "alpha beta")] {
        let (channels, bands) = (names[..channel_count].to_vec(), bands.split(' ').map(String::from).collect());
        let windows = Windows {
            values: Default::default(),
            channels,
            bands,
            scale: Scale::Textbook,
            seconds: 1.0,
            spectra: None,
        };
        let metric = encoder.compute_metric(&FeatureLayout::new(&windows, &[]).unwrap()).unwrap();
        let map = metric.compute_embedding().unwrap().map;
        let norms = map.matrix.chunks(map.output_width()).map(|row| row.iter().map(|x| x * x).sum::<f32>().sqrt());
        let (min, max) = norms.minmax().into_option().unwrap();
        assert!(max.is_finite() && min > max / 10.0, "{channel_count} channels: norms from {min} to {max}");
    }
}

#[test]
fn accuracy_is_independent_of_channel_order_and_amplitude_unit() {
    let (session, settings) = (DEFAULT_SIMULATION.to_session(), create_settings(&PROTONET_METHODS, &[2], 40));
    let Windows { channels, bands, values, .. } = &session.windows;
    let reversed = session.windows.select_features(&channels.iter().rev().cloned().collect_vec(), bands).unwrap();
    let in_volts =
        Windows { values: values.iter().map(|value| value + 1e-6_f32.ln()).collect(), ..session.windows.clone() };
    let expected = list_accuracies(&evaluate(session.clone(), &settings).unwrap());
    // EvoFA compares the shots with its sources, so only it depends on the unit.
    for (windows, tolerance) in [(reversed, 0.002), (in_volts, 0.02)] {
        let actual = list_accuracies(&evaluate(Session { windows, ..session.clone() }, &settings).unwrap());
        assert!((actual[0] - expected[0]).abs() < 0.002, "{actual:?}, expected {expected:?}");
        assert!(
            actual.iter().zip_eq(&expected).all(|(a, b)| (a - b).abs() < tolerance),
            "{actual:?}, expected {expected:?}"
        );
    }
}

#[test]
fn intermittent_electrode_costs_little_accuracy() {
    let clean = Simulation { class_sd: 0.1, ..DEFAULT_SIMULATION }.to_session();
    // One channel falls to a hundredth of its amplitude in every seventh window.
    let attenuate = |(index, value): (usize, &f32)| if index % (7 * 95) < 5 { value - 4.6 } else { *value };
    let values = clean.windows.values.iter().enumerate().map(attenuate).collect();
    let faulty = Session { windows: Windows { values, ..clean.windows.clone() }, ..clean.clone() };
    let settings = create_settings(&[Method::NearestMean, Method::Protonet], &[5], 100);
    let [clean, faulty] = [clean, faulty].map(|session| evaluate(session, &settings).unwrap());
    let [baseline_loss, loss] = [Method::NearestMean, Method::Protonet].map(|method| {
        get_score(&clean, Split::Trial, method, 5).accuracy - get_score(&faulty, Split::Trial, method, 5).accuracy
    });
    assert!(loss < baseline_loss / 2.0, "ProtoNet lost {loss}, and nearest mean {baseline_loss}");
}

#[test]
fn sessions_of_different_montages_score_together_as_they_do_alone() {
    let montages = [MUSE_CHANNELS, CHANNELS_10_20, "O1 O2 aux", "Fp1 Fp2 C3 C4"];
    let sessions = montages.map(|channels| Simulation { channels, class_sd: 0.3, ..DEFAULT_SIMULATION }.to_session());
    let settings = create_settings(&PROTONET_METHODS, &[5], 10);
    let together = evaluate_all(&sessions, &settings).unwrap().sessions;
    for (session, findings) in sessions.into_iter().zip_eq(&together) {
        assert_eq!(list_accuracies(findings), list_accuracies(&evaluate(session, &settings).unwrap()));
        assert!(findings.results.iter().all(|score| score.accuracy > 0.7), "{:?}", list_accuracies(findings));
    }
    assert!(together[2].curves[0].detail.as_ref().unwrap().ends_with("; all 3 channels, 1 without a position"));
}

#[test]
fn unreadable_session_skips_the_encoder_and_names_the_cause() {
    let session = Simulation { channels: MUSE_CHANNELS, ..DEFAULT_SIMULATION }.to_session();
    let list_names = |names: &str| names.split(' ').map(String::from).collect_vec();
    for (windows, cause) in [
        (Windows { channels: list_names("A1 A2 A3 A4"), ..session.windows.clone() }, "needs 2 channels or more"),
        (Windows { bands: list_names("a b c d e"), ..session.windows.clone() }, "needs band edges"),
        (Windows { scale: Scale::Other, ..session.windows.clone() }, "the scale `other`"),
    ] {
        let settings = create_settings(&[Method::Calibrated, Method::Protonet], &[1], 5);
        let report = evaluate_all(&[Session { windows, ..session.clone() }], &settings).unwrap();
        assert!(has_warning(&report.sessions[0], cause), "{:?}", report.sessions[0].warnings);
        assert!(report.models.is_empty() && report.sessions[0].curves.len() == 1);
    }
}

#[test]
fn prior_changes_calibrated_only_on_a_short_calibration() {
    let session = DEFAULT_SIMULATION.to_session();
    let without_prior =
        Session { windows: Windows { scale: Scale::Other, ..session.windows.clone() }, ..session.clone() };
    for (calibration_seconds, is_same) in [(Some(1), false), (Some(5), false), (Some(24), true), (None, true)] {
        let settings = Settings { calibration_seconds, target: 0, ..create_settings(&[Method::Calibrated], &[1], 20) };
        let [with, without] =
            [&session, &without_prior].map(|session| list_accuracies(&evaluate(session.clone(), &settings).unwrap()));
        assert_eq!(with[0] == without[0], is_same, "{calibration_seconds:?}");
    }
}

/// Noise along one direction is far larger than the encoder expects, and only the calibration can show it.
#[test]
fn evofa_u_learns_a_sessions_own_noise_with_either_backbone() {
    let mut session = Simulation { class_sd: 0.15, ..DEFAULT_SIMULATION }.to_session();
    let artefacts = Simulation { noise_sd: 1.0, seed: 1, ..DEFAULT_SIMULATION }.to_session().windows.values;
    let add_artefact =
        |(index, value): (usize, &f32)| value + (artefacts[index / 95] - 2.5) * (artefacts[index % 95] - 2.5) / 2.0;
    session.windows.values = session.windows.values.iter().enumerate().map(add_artefact).collect();
    for model in [None, Some(load_eegmat_model(Head::Protonet))] {
        let findings =
            evaluate_with_model(session.clone(), model, &create_settings(&PROTONET_METHODS, &[5], 40)).unwrap();
        let [plain, _, adapted] = PROTONET_METHODS.map(|method| get_score(&findings, Split::Trial, method, 5).accuracy);
        assert!(adapted > plain + 0.1, "{plain} became {adapted}");
        assert!(findings.find_score(Split::Window, Method::ProtonetEvofaU, 5).is_none());
    }
}

#[test]
fn evofa_changes_the_encoders_logits_only_with_iterations() {
    let (windows, model) = (DEFAULT_SIMULATION.to_session().windows, Model::load_builtin(Head::Protonet).unwrap());
    let EmbeddedWindows { runner, batch, sources } =
        pollster::block_on(EmbeddedWindows::new(&model, &windows, &Device::flex()));
    let episodes = vec![Episode::new(0, &[vec![0, 1], vec![24, 25]], vec![50, 80])];
    for iterations in [0, 3] {
        let adaptation = Adaptation { iterations, ..Adaptation::DEFAULT };
        let batch = NetworkBatch {
            plain_episodes: episodes.clone(),
            adapted_episodes: episodes.clone(),
            adaptation,
            ..batch.clone()
        };
        let logits = pollster::block_on(runner.episodes.compute_logits(&batch, Some(&sources))).unwrap();
        assert_eq!(logits[..4] == logits[4..], iterations == 0, "{logits:?}");
    }
}

/// Writes two sets with different montages and classes, which number their subjects alike.
fn write_data_sets(directory: &Path) {
    for ((set, channels, trial_classes), subject) in
        iproduct!([("a", MUSE_CHANNELS, "abbaab"), ("b", "Fp1 Fp2 C3 C4 O1 O2 Pz", "cdedcecde")], 1..=3)
    {
        let simulation = Simulation { channels, trial_classes, class_sd: 0.15, seed: subject, ..DEFAULT_SIMULATION };
        fs::create_dir_all(directory.join(set)).unwrap();
        fs::write(directory.join(format!("{set}/sub-{subject}.csv")), simulation.to_csv()).unwrap();
    }
}

fn train_model(directory: &Path, arguments: &str) -> Model {
    let output = run_cli(directory, &format!("train {arguments} --out model.safetensors"));
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && !stderr.contains("classes differ"), "{stderr}");
    Model::from_bytes(&fs::read(directory.join("model.safetensors")).unwrap()).unwrap()
}

#[test]
fn pretraining_spans_montages_is_deterministic_and_serves_every_head() {
    let directory = tempfile::tempdir().unwrap();
    write_data_sets(directory.path());
    let model = train_model(directory.path(), "a b --backbone encoder --train-episodes 40");
    assert!(model == train_model(directory.path(), "a b --backbone encoder --train-episodes 40"));
    let metadata = &model.metadata;
    assert_eq!((metadata.format, metadata.training_people, metadata.validation_people), (2, 4, 2));
    assert_eq!((model.other_inputs.len(), model.filters.is_some()), (1, true));

    fs::write(directory.path().join("new.csv"), Simulation { class_sd: 0.2, seed: 9, ..DEFAULT_SIMULATION }.to_csv())
        .unwrap();
    let flags =
        "--model model.safetensors --methods calibrated,protonet,matchingnet,relationnet --shots 5 --episodes 20";
    let evaluate_file =
        |file: &str| -> Report { run_cli_json(&directory, &format!("evaluate {file} {flags} --device cpu")) };
    let report = evaluate_file("new.csv");
    assert!(report.models.iter().all(|model| model.is_encoder && !model.is_built_in) && report.models.len() == 3);
    assert!(report.sessions[0].results.iter().all(|score| score.accuracy > 0.8));
    for (file, is_flagged) in
        [("new.csv", false), ("a/sub-1.csv", true), ("b/sub-3.csv --drop-channels O1,O2,Pz", true)]
    {
        assert_eq!(has_warning(&evaluate_file(file).sessions[0], "used to train"), is_flagged, "{file}");
    }
}

/// The simulated noise is independent between channels, unlike that of the EEG that the built-in encoder learned.
#[test]
fn fine_tuning_improves_on_the_builtin_encoder_and_keeps_its_provenance() {
    let directory = tempfile::tempdir().unwrap();
    write_data_sets(directory.path());
    let builtin = Model::load_builtin(Head::Protonet).unwrap();
    let tuned = train_model(directory.path(), "b --backbone pretrained --train-episodes 300 --task mine --credit us");
    assert_eq!(tuned.metadata.credit, Some(format!("us; {}", builtin.metadata.credit.unwrap())));
    assert_eq!(tuned.metadata.task, format!("mine, after {}", builtin.metadata.task));
    assert_eq!(tuned.class_means[1..], builtin.class_means);

    let sum_accuracies = |model: Option<Model>| {
        let score_subject = |seed| {
            let session = Simulation { channels: "Fp1 Fp2 C3 C4 O1 O2 Pz", class_sd: 0.1, seed, ..DEFAULT_SIMULATION }
                .to_session();
            let findings = evaluate_with_model(session, model.clone(), &create_settings(&[Method::Protonet], &[5], 50));
            get_score(&findings.unwrap(), Split::Trial, Method::Protonet, 5).accuracy
        };
        (10..15).map(score_subject).sum::<f64>()
    };
    let (before, after) = (sum_accuracies(None), sum_accuracies(Some(tuned)));
    assert!(after > before + 0.05, "{before} became {after}");
}

#[test]
fn encoder_training_refuses_a_width_and_an_unreadable_session() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("day.csv"), Simulation { channels: "x y", ..DEFAULT_SIMULATION }.to_csv()).unwrap();
    for (flags, cause) in
        [("--width 8", "--width applies only to"), ("--seed 0", "day.csv: the encoder needs 2 channels")]
    {
        let output = run_cli(&directory, &format!("train day.csv --backbone encoder {flags} --out model.safetensors"));
        assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains(cause), "{output:?}");
    }
}
