//! Tests calibrated prototypes and LDA against reference values and on degenerate data.

use evofa_core::{
    method::{Method, Split},
    report::Findings,
    session::{BANDS, Origin, Scale, Session, Trial, Windows},
    settings::Settings,
};
use evofa_engine::{
    fewshot::{Calibration, batch::Batch, fit_classifier},
    model::tensors::download_tensor,
};
use evofa_eval::episode::{Episode, list_class_windows};
use evofa_report::lengths::format_length_advice;
use itertools::Itertools;
use serde_json::{Value, from_value};

use crate::{common::flatten_numbers, support::*};

const FITTED_METHODS: [Method; 2] = [Method::Calibrated, Method::Lda];

#[test]
fn probabilities_match_numpy_and_scikit_learn() {
    let case: Value = serde_json::from_slice(&read_fixture("calibrated.json")).unwrap();
    let windows = Windows {
        values: flatten_numbers(&case["windows"]).into(),
        channels: ["a", "b", "c", "d"].map(String::from).into(),
        bands: BANDS.map(|(name, _)| name.to_owned()).into(),
        scale: Scale::Other,
        seconds: 1.0,
        spectra: None,
    };
    let (trial_length, classes, shots): (usize, Vec<usize>, Vec<Vec<usize>>) =
        from_value(serde_json::json!([case["run"], case["classes"], case["shots"]])).unwrap();
    let trials = (0..)
        .zip(classes)
        .map(|(n, class)| Trial { class, windows: (n * trial_length..(n + 1) * trial_length).collect() })
        .collect_vec();
    let episode = Episode::new(0, &shots, (trials.len() * trial_length..windows.window_count()).collect());

    for method in FITTED_METHODS {
        let (calibration, episode) = (Calibration::for_method(method, &trials, None), episode.clone());
        let actual = estimate_probabilities(&windows, method, calibration, episode);
        for (actual, expected) in actual.iter().zip_eq(flatten_numbers(&case[method.to_string()])) {
            assert!((actual - expected).abs() < 1e-4, "{method}: {actual} where {expected} was expected");
        }
    }
}

#[test]
fn fitted_classifier_outlives_its_session_and_classifies_unseen_windows() {
    let session = DEFAULT_SIMULATION.to_session();
    let trials = &session.trials[..12];
    let (seen, unseen) = ((0..288).collect_vec(), (288..360).collect_vec());
    let shots = list_class_windows(trials, 3).iter().map(|windows| windows[..5].to_vec()).collect_vec();
    for method in [Method::Calibrated, Method::NearestMean, Method::Lda] {
        let calibration = &mut Calibration::for_method(method, trials, None);
        let classifier = fit_classifier(method, &session.windows.select(&seen), calibration).unwrap();
        let compute_logits = |queries: &Windows, indices: Vec<usize>| {
            let logits =
                classifier.compute_logits(Batch(&[Episode::new(0, &shots, indices)]), &session.windows, queries);
            pollster::block_on(download_tensor(logits.unwrap())).unwrap()
        };
        let expected = compute_logits(&session.windows, unseen.clone());
        assert_eq!(compute_logits(&session.windows.select(&unseen), (0..72).collect()), expected, "{method}");
    }
}

fn evaluate_methods(session: Session) -> Findings {
    evaluate(session, &create_settings(&[Method::Calibrated, Method::Lda, Method::NearestMean], &[3], 60)).unwrap()
}

#[test]
fn degenerate_data_is_classified_accurately() {
    let strong_signal = Simulation { class_sd: 0.25, ..DEFAULT_SIMULATION };
    let mut flat = strong_signal.to_session();
    flat.windows.values =
        flat.windows.values.iter().enumerate().map(|(i, &v)| if i % 95 < 10 { 0.0 } else { v }).collect();
    for (name, session) in [
        (
            "more features than windows",
            Simulation { trial_classes: "abcbca", trial_length: 4, ..strong_signal }.to_session(),
        ),
        ("smoothed", Simulation { autocorrelation: 0.98, ..strong_signal }.to_session()),
        ("flat channels", flat),
        ("unbalanced", Simulation { trial_classes: "aabaaaacaaabaaaacaa", ..strong_signal }.to_session()),
        ("one channel", Simulation { channels: "Cz", class_sd: 1.0, ..strong_signal }.to_session()),
    ] {
        let findings = evaluate_methods(session);
        for method in FITTED_METHODS {
            let accuracy = get_score(&findings, Split::Trial, method, 3).accuracy;
            assert!(accuracy > 0.9, "{name}, {method}: {accuracy}");
        }
    }
}

#[test]
fn fitted_methods_skip_window_split_and_report_calibration_data() {
    let findings = evaluate_methods(DEFAULT_SIMULATION.to_session());
    assert!(findings.results.iter().all(|score| score.split == Split::Trial || score.method == Method::NearestMean));
    // Each fold's support set has twelve trials of 24 windows. The table gives no window length.
    assert!(findings.curves[0].saw.contains("288 windows of unlabelled calibration"), "{}", findings.curves[0].saw);
    let window_split = Settings { split: Split::Window, ..create_settings(&FITTED_METHODS, &[1], 5) };
    assert_error_contains(evaluate(DEFAULT_SIMULATION.to_session(), &window_split), "fitted on the queries");
}

#[test]
fn calibrated_is_skipped_for_shuffled_rows() {
    let csv = DEFAULT_SIMULATION.to_csv();
    let lines = csv.lines().collect_vec();
    let shuffled = lines[..1].iter().chain(lines[1..181].iter().interleave(&lines[181..])).join("\n");
    let findings = evaluate_methods(parse_session(shuffled).unwrap());
    assert_eq!(findings.curves.iter().map(|curve| curve.method).collect_vec(), [Method::NearestMean, Method::Lda]);
    assert!(has_warning(&findings, "calibrated: it needs the rows in time order"));
}

#[test]
fn zero_shot_requires_model_classes() {
    let settings = create_settings(&[Method::Calibrated, Method::NearestMean], &[0, 1], 5);
    let mut session = Simulation { trial_classes: "abab", ..DEFAULT_SIMULATION }.to_session();
    let findings = evaluate(session.clone(), &settings).unwrap();
    assert!(findings.shots == [1] && has_warning(&findings, "the model's classes are rest and arithmetic"));

    session.classes = vec!["Arithmetic".into(), "Rest".into()];
    let findings = evaluate(session, &settings).unwrap();
    let zero_shot_scores =
        findings.results.iter().filter(|score| score.shots == 0).map(|score| (score.method, score.split));
    assert_eq!(zero_shot_scores.collect_vec(), [(Method::Calibrated, Split::Trial)]);
}

#[test]
fn recording_length_is_measured_in_seconds_from_start() {
    // The first five windows of each class have no class signal.
    let mut session =
        Simulation { class_sd: 0.3, trial_sd: 0.0, trial_classes: "ab", trial_length: 64, ..DEFAULT_SIMULATION }
            .to_session();
    let no_signal = Simulation {
        class_sd: 0.0,
        trial_sd: 0.0,
        trial_classes: "ab",
        trial_length: 64,
        seed: 1,
        ..DEFAULT_SIMULATION
    }
    .to_session();
    let values =
        (0..128).flat_map(|window| if window % 64 < 5 { &no_signal } else { &session }.windows.row(window).to_vec());
    session.windows = Windows { values: values.collect(), seconds: 2.0, ..no_signal.windows.clone() };
    session.step_seconds = 2.0;
    session.provenance.window_seconds = Some(Origin::Format);

    let findings = evaluate_methods(session);
    let lengths = findings.lengths.as_ref().unwrap();
    assert_eq!(lengths.tried.iter().map(|length| length.seconds).collect_vec(), [2.0, 5.0, 10.0, 20.0, 60.0]);
    // One recording per class gives no confidence interval, so no length is known to suffice.
    assert_eq!(lengths.enough_seconds, None, "{lengths:?}");
    assert!(format_length_advice(&findings).unwrap().contains("The estimate stays above it from 20 s of each class"));
    assert!(format_length_advice(&evaluate_methods(no_signal)).unwrap().starts_with("No length tried reached 80%"));
}
