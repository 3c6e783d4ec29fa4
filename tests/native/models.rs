//! Tests model input conversion, model files and training.

use std::fs;

use evofa_core::{
    Head, Progress, Result,
    method::{Method, Split},
    report::{Findings, Report},
    session::{BANDS, Scale, Session, Windows},
    settings::Settings,
};
use evofa_engine::{
    job::{self, WorkerPool},
    model::{Model, ModelSet, weights},
};
use itertools::{Itertools, chain, iproduct};

use crate::support::*;

const EMOTIV_CHANNELS: &str = "AF3 F7 F3 FC5 T7 P7 O1 O2 P8 T8 FC6 F4 F8 AF4";

fn two_method_settings() -> Settings {
    create_settings(&[Method::NearestMean, Method::Protonet], &[5], 40)
}

fn evaluate_g2g(session: Session, settings: &Settings) -> Result<Findings> {
    evaluate_with_model(session, Some(load_eegmat_model(Head::Protonet)), settings)
}

fn map_values(session: Session, scale: Scale, transform: impl Fn(usize, f32) -> f32) -> Session {
    let values = session.windows.values.iter().enumerate().map(|(index, &value)| transform(index, value)).collect();
    Session { windows: Windows { values, scale, ..session.windows }, ..session }
}

#[test]
fn curve_detail_reports_training_task_and_channel_coverage() {
    let get_detail = |session| {
        evaluate_g2g(session, &create_settings(&[Method::Protonet], &[1], 5)).unwrap().curves.remove(0).detail.unwrap()
    };
    assert_eq!(
        get_detail(
            parse_session(read_fixture("1_20131027.mat"))
                .map(|s| map_values(s, Scale::Seed, |_, v| 20.0 + v / 30.0))
                .unwrap()
        ),
        "trained on workload; 19 of 62 channels"
    );
    assert_eq!(
        get_detail(Simulation { channels: EMOTIV_CHANNELS, ..DEFAULT_SIMULATION }.to_session()),
        "trained on workload; 9 of its 19 channels interpolated"
    );
}

#[test]
fn incompatible_model_is_skipped_with_warning() {
    let muse = Simulation { channels: "TP9 AF7 AF8 TP10", ..DEFAULT_SIMULATION }.to_session();
    let undeclared = map_values(DEFAULT_SIMULATION.to_session(), Scale::Textbook, |_, value| value + 18.0);
    let standardised = map_values(DEFAULT_SIMULATION.to_session(), Scale::Textbook, |_, value| (value - 2.5) / 0.3);
    for (session, reason) in [(muse, "none at or near"), (undeclared, "the scale"), (standardised, "the scale")] {
        let findings = evaluate_g2g(session.clone(), &two_method_settings()).unwrap();
        assert!(
            findings.results.iter().all(|score| score.method == Method::NearestMean) && !findings.results.is_empty()
        );
        assert!(findings.warnings.iter().any(|warning| warning.contains(reason)), "{:?}", findings.warnings);
        assert_error_contains(evaluate_g2g(session, &create_settings(&[Method::Protonet], &[1], 5)), reason);
    }
}

#[test]
fn declared_scale_is_converted_to_model_scale() {
    let to_seed = |index: usize, value: f32| {
        let (factor, offset) = Scale::Seed.to_textbook(BANDS[index % 5].0, 1.0).unwrap();
        ((f64::from(value) - offset) / factor) as f32
    };
    let session = DEFAULT_SIMULATION.to_session();
    for model in [None, Some(load_eegmat_model(Head::Protonet))] {
        let [actual, expected] = [map_values(session.clone(), Scale::Seed, to_seed), session.clone()].map(|session| {
            let findings =
                evaluate_with_model(session, model.clone(), &create_settings(&[Method::ProtonetEvofa], &[5], 40));
            get_score(&findings.unwrap(), Split::Trial, Method::ProtonetEvofa, 5).accuracy
        });
        assert!((actual - expected).abs() < 0.002);
    }
}

#[test]
fn model_file_round_trips_and_corruption_is_reported() {
    for (model, name) in [
        (load_eegmat_model(Head::Protonet), "adapter.w1"),
        (Model::load_builtin(Head::Protonet).unwrap(), "noise.loadings"),
    ] {
        let bytes = model.to_bytes().unwrap();
        assert_eq!(Model::from_bytes(&bytes).unwrap(), model);
        assert_error_contains(Model::from_bytes(&bytes[..bytes.len() - 4]), "cut short");

        let mut newer = model.clone();
        newer.metadata.format = 3;
        assert_error_contains(Model::from_bytes(&newer.to_bytes().unwrap()), "needs a newer evofa");
        let mut partial = model;
        partial.weights.remove(name);
        assert_error_contains(Model::from_bytes(&partial.to_bytes().unwrap()), &format!("`{name}` is missing"));
    }
}

#[test]
fn tensor_names_are_those_of_format_1() {
    let norm = "beta gamma running_mean running_var".split(' ').map(|name| format!("norm.{name}"));
    let block = chain(norm.clone(), ["convolution.weight".into()]);
    let others = "adapter.b1 adapter.b2 adapter.w1 adapter.w2 centre whitener g2g.column g2g.row g2g.feature.bias \
                  g2g.feature.weight g2g.place.bias g2g.place.weight relation.hidden.bias relation.hidden.weight \
                  relation.score.bias relation.score.weight";
    let expected = chain!(
        others.split(' ').map(String::from),
        norm.map(|name| format!("g2g.{name}")),
        iproduct!(0..4, block).map(|(index, name)| format!("convnet.blocks.{index}.{name}"))
    );
    let network = load_eegmat_model(Head::Relationnet).load_network(&job::device::open_cpu().device).unwrap();
    let saved = pollster::block_on(weights::save_weights(&network)).unwrap();
    assert_eq!(saved.into_keys().collect_vec(), expected.sorted().collect_vec());
}

#[test]
fn training_is_deterministic_improves_accuracy_and_flags_its_sessions() {
    let directory = tempfile::tempdir().unwrap();
    for seed in 0..4 {
        let simulation = Simulation { channels: "Fp1 Fp2 C3 C4 O1", class_sd: 0.25, seed, ..DEFAULT_SIMULATION };
        let name = if seed < 3 { format!("people/sub-{seed}_ses-1.csv") } else { "new.csv".into() };
        fs::create_dir_all(directory.path().join("people")).unwrap();
        fs::write(directory.path().join(name), simulation.to_csv()).unwrap();
    }
    let train = |name: &str, episodes: usize| {
        let output = run_cli(
            &directory,
            &format!("train people --method protonet --width 32 --train-episodes {episodes} --out {name}"),
        );
        assert!(String::from_utf8_lossy(&output.stderr).contains("Validating on sub-2_ses-1.csv."), "{output:?}");
        fs::read(directory.path().join(name)).unwrap()
    };
    assert!(train("untrained", 1) == train("again", 1));
    let metadata = Model::from_bytes(&train("trained", 800)).unwrap().metadata;
    assert_eq!((metadata.training_people, metadata.validation_people, metadata.inputs.channels.len()), (2, 1, 5));

    let run = |file: &str, model: &str| -> Report {
        run_cli_json(&directory, &format!("evaluate {file} --model {model} --methods protonet --shots 5 --device cpu"))
    };
    let accuracy = |model| mean_accuracy(&run("new.csv", model), Split::Trial, Method::Protonet, 5);
    let (before, after) = (accuracy("untrained"), accuracy("trained"));
    assert!(after > 0.85 && after > before + 0.05, "{before} became {after}");
    let is_flagged = |file| run(file, "trained").sessions[0].iter_cautions().any(|w| w.contains("used to train"));
    assert!(is_flagged("people/sub-0_ses-1.csv") && !is_flagged("new.csv"));
}

#[test]
fn single_subject_model_has_temporal_snapshots_and_selects_its_head() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(
        directory.path().join("day.csv"),
        Simulation { channels: "TP9 AF7 AF8 TP10", ..DEFAULT_SIMULATION }.to_csv(),
    )
    .unwrap();
    assert!(
        run_cli(&directory, "train day.csv --method relationnet --width 4 --train-episodes 3 --out own")
            .status
            .success()
    );
    let model = Model::from_bytes(&fs::read(directory.path().join("own")).unwrap()).unwrap();
    assert_eq!(model.sources.shape, [12, 60, 4]);
    let report: Report = run_cli_json(&directory, "evaluate day.csv --model own --shots 1 --episodes 2 --device cpu");
    let methods: Vec<_> = report.sessions[0].curves.iter().map(|curve| curve.method).collect();
    assert_eq!(methods[2..], Method::for_head(Head::Relationnet));
}

#[test]
fn embedding_cache_is_reused_only_for_identical_windows() {
    let (models, mut pool) = (ModelSet::new(None).unwrap(), WorkerPool::on_threads(2));
    let runs = [(0, 1, true), (0, 2, false), (1, 2, true)];
    for (seed, shots, should_embed) in runs {
        let (sessions, mut has_embedded) = ([Simulation { seed, ..DEFAULT_SIMULATION }.to_session()], false);
        let settings = create_settings(&[Method::Protonet], &[shots], 10);
        let mut on_progress = |progress| {
            has_embedded |= matches!(progress, Progress::Step { activity, .. } if activity.starts_with("Embedding"))
        };
        let report =
            pollster::block_on(job::evaluate(&sessions, &models, &settings, &mut pool, &mut on_progress)).unwrap();
        assert_eq!((report, has_embedded), (evaluate_all(&sessions, &settings).unwrap(), should_embed));
    }
}
