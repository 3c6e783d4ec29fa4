//! Tests the methods on raw signals: what their predictions depend on, and the trial unit.

use std::f64::consts::TAU;

use evofa_core::{
    method::{Method, Representation, ShotUnit, Split},
    random::{self, Purpose},
    session::{ReadOptions, Session, Trial},
    settings::Settings,
};
use evofa_engine::fewshot::Calibration;
use evofa_eval::{episode::Episode, rows::RowLayout, split};
use itertools::{Itertools, iproduct};
use strum::IntoEnumIterator;

use crate::support::*;

const RATE: usize = 128;
const TRIAL_CLASSES: &str = "abbaababbabaabba";
const FREQUENCIES: [f64; 2] = [12.0, 17.0];

/// Simulates trials of 3 s in white noise, each with a sinusoid of `amplitude` at its class's frequency.
fn simulate_session(amplitude: f64, options: &ReadOptions) -> Session {
    let rng = &mut random::create_rng(0, Purpose::Sample, [0, 0]);
    let mut table = "O1,O2,Oz,Pz,marker\n".to_owned();
    for (letter, sample) in iproduct!(TRIAL_CLASSES.bytes(), 0..3 * RATE) {
        let hertz = FREQUENCIES[usize::from(letter - b'a')];
        let response = amplitude * (TAU * hertz * sample as f64 / RATE as f64).sin();
        let values = [1.0, 0.5, -0.5, 0.0].map(|gain| gain * response + 5.0 * f64::from(random::sample_normal(rng)));
        table += &format!(
            "{},{}\n",
            values.iter().join(","),
            if sample == 0 { format!("{hertz} Hz") } else { String::new() }
        );
    }
    let options = ReadOptions { sample_rate: Some(RATE as f64), ..options.clone() };
    evofa_io::read_sessions("raw.csv", table.as_bytes(), &options).unwrap().remove(0)
}

/// Returns the probabilities of every method and representation for one episode of the first fold, in both units.
fn estimate_all_methods(
    session: &Session,
    support: &[Trial],
    shots: &[Trial],
    queries: &[Trial],
) -> Vec<(String, Vec<f32>)> {
    let single = Representation::iter().filter(|representation| representation.is_single_spatial());
    let cases = iproduct!([Method::Calibrated, Method::NearestMean], single)
        .chain([(Method::Calibrated, Representation::Auto)])
        .chain(Method::iter().filter(|method| method.needs_signals()).map(|method| (method, Representation::Entropy)));
    let estimate = |((method, representation), unit)| {
        let layout = RowLayout::new(session, unit);
        let [shots, queries] = [shots, queries].map(|trials| layout.list_shots(trials));
        let shots = evofa_eval::episode::list_class_windows(&shots, 2);
        let episode = Episode::new(0, &shots, queries.iter().map(|trial| trial.windows[0]).collect());
        let calibration = Calibration::for_method(method, support, None).with_representation(representation, support);
        let calibration = Calibration { unit, frequencies: FREQUENCIES.into(), ..calibration };
        let rows = session.windows.clone().append_means(&layout.list_groups());
        (format!("{method}, {representation}, {unit}"), estimate_probabilities(&rows, method, calibration, episode))
    };
    iproduct!(cases, ShotUnit::iter()).map(estimate).collect()
}

#[test]
fn permuting_every_label_but_the_shots_changes_no_prediction() {
    let session = simulate_session(1.0, &ReadOptions::default());
    let fold = split::split_by_trial(&session).remove(0);
    let (shots, mut other, mut other_fold) = (&fold.support[..4], session.clone(), fold.clone());
    let unlabelled = other.trials.iter_mut().chain(&mut other_fold.support).chain(&mut other_fold.queries);
    for (index, trial) in unlabelled.filter(|trial| !shots.contains(trial)).enumerate() {
        trial.class = usize::from(index % 3 == 0);
    }
    assert_ne!(fold, other_fold);
    assert_eq!(
        estimate_all_methods(&session, &fold.support, shots, &fold.queries),
        estimate_all_methods(&other, &other_fold.support, shots, &other_fold.queries)
    );
}

#[test]
fn predictions_on_raw_signals_are_independent_of_other_queries() {
    let session = simulate_session(0.5, &ReadOptions::default());
    let (fold, mut other) = (split::split_by_trial(&session).remove(0), session.clone());
    let perturb = |values: &[f32]| {
        let rows = values.chunks(values.len() / session.windows.window_count()).enumerate();
        let gain = |window, index: usize| {
            if fold.queries[0].windows.contains(&window) { 1.0 + (index as f32).sin() } else { 1.0 }
        };
        rows.flat_map(|(window, row)| row.iter().enumerate().map(move |(index, value)| value * gain(window, index)))
            .collect()
    };
    other.windows.values = perturb(&session.windows.values);
    other.windows.spectra.iter_mut().for_each(|spectra| spectra.values = perturb(&spectra.values));
    let [before, after] = [&session, &other]
        .map(|session| estimate_all_methods(session, &fold.support, &fold.support[..4], &fold.queries));
    for ((name, before), (_, after)) in before.into_iter().zip(after) {
        assert_ne!(before[..2], after[..2], "{name} ignores the query itself");
        assert_eq!(before[2..], after[2..], "{name}");
    }
}

#[test]
fn combined_representations_find_a_response_that_entropy_misses() {
    let settings = create_settings(&[Method::Calibrated], &[5], 32);
    let [combined, entropy] = [Representation::Auto, Representation::Entropy].map(|representation| {
        let session =
            simulate_session(2.0, &ReadOptions { representation: Some(representation), ..ReadOptions::default() });
        let findings = evaluate(session, &settings).unwrap();
        assert_eq!(findings.curves[0].representation.unwrap_or_default(), representation);
        get_score(&findings, Split::Trial, Method::Calibrated, 5).accuracy
    });
    assert!(combined > 0.85 && combined > entropy + 0.15, "{combined} against {entropy}");
}

#[test]
fn dropped_bands_and_stop_bands_leave_the_spectra() {
    let list_frequencies = |options| simulate_session(0.0, &options).windows.spectra.unwrap().frequencies;
    let drop_bands = ["theta", "beta", "gamma"].map(String::from).into();
    let expected = [1, 2, 3, 8, 9, 10, 11, 12, 13].map(f64::from);
    assert_eq!(list_frequencies(ReadOptions { drop_bands, ..ReadOptions::default() }), expected);
    assert_eq!(
        list_frequencies(ReadOptions { band_pass: Some("8-13".into()), ..ReadOptions::default() }),
        expected[3..]
    );
}

#[test]
fn trial_unit_makes_one_decision_per_trial() {
    let methods = [Method::Calibrated, Method::NearestMean, Method::Protonet, Method::ProtonetEvofaU, Method::Lda];
    // With one episode per fold, each of the 16 trials is decided once.
    let settings = Settings { unit: ShotUnit::Trial, permutations: 19, ..create_settings(&methods, &[2, 8], 8) };
    let findings = evaluate(simulate_session(1.0, &ReadOptions::default()), &settings).unwrap();
    assert_eq!(
        findings.panels.iter().map(|panel| (panel.split, panel.unit)).collect_vec(),
        [(Split::Trial, ShotUnit::Trial)]
    );
    assert!(has_warning(&findings, "too few trials for 8 shots") && has_warning(&findings, "allows 7 shots"));
    assert!(!findings.tests.is_empty());
    for method in methods {
        let correct_count = 16.0 * get_score(&findings, Split::Trial, method, 2).accuracy;
        assert!((correct_count - correct_count.round()).abs() < 1e-9, "{method}: {correct_count}");
    }
}

#[test]
fn splits_that_would_leak_are_refused() {
    let get_error = |options: ReadOptions, unit, split| {
        let settings = Settings { unit, split, ..create_settings(&[Method::NearestMean], &[1], 4) };
        evaluate(simulate_session(0.0, &options), &settings).unwrap_err().to_string()
    };
    for split in [Split::Time, Split::Window] {
        assert!(get_error(ReadOptions::default(), ShotUnit::Trial, split).contains("divides a trial"));
    }
    let options = ReadOptions { representation: Some(Representation::Spectrum), ..ReadOptions::default() };
    assert!(get_error(options, ShotUnit::Window, Split::Window).contains("would be fitted on the queries"));
}
