//! Tests permutation tests, cross-subject summaries, the cross-session split and diagnostic checks.

use evofa_core::{
    method::{Method, Split},
    report::Findings,
    session::{ReadOptions, Session},
    settings::Settings,
};
use evofa_report::text_table::build_session_table;
use itertools::Itertools;

use crate::support::*;

const METHODS: [Method; 2] = [Method::Calibrated, Method::NearestMean];
const SMALL: Simulation =
    Simulation { channels: "Fp1 Fp2 O1 O2", trial_length: 10, class_sd: 0.25, ..DEFAULT_SIMULATION };

fn permutation_settings(permutations: usize) -> Settings {
    Settings { permutations, target: 0, split: Split::Trial, ..create_settings(&METHODS, &[5], 20) }
}

fn create_named_session(simulation: Simulation, name: &str) -> Session {
    evofa_io::read_sessions(name, simulation.to_csv().as_bytes(), &ReadOptions::default()).unwrap().remove(0)
}

fn p_values(findings: &Findings) -> Vec<f64> {
    findings.tests.iter().map(|test| test.p).collect()
}

#[test]
fn null_data_gives_nominal_coverage_and_type_1_error_rate() {
    let simulate_null = |seed| {
        Simulation { class_sd: 0.0, trial_sd: 0.3, noise_sd: 0.1, autocorrelation: 0.9, seed, ..SMALL }.to_session()
    };
    let report = evaluate_all(&(0..200).map(simulate_null).collect_vec(), &permutation_settings(39)).unwrap();
    let count_sessions =
        |predicate: &dyn Fn(&Findings) -> bool| report.sessions.iter().filter(|session| predicate(session)).count();
    for method in METHODS {
        let covers_chance = |s: &Findings| {
            s.find_score(Split::Trial, method, 5).is_some_and(|s| (s.low..=s.high).contains(&Some(s.chance)))
        };
        assert!(count_sessions(&covers_chance) >= 180, "{method}: {}", count_sessions(&covers_chance));
    }
    assert!(count_sessions(&|s| (s.differences[0].low..=s.differences[0].high).contains(&Some(0.0))) >= 180);
    for test in 0..3 {
        let rejections = count_sessions(&|session| session.tests[test].p <= 0.05);
        assert!(rejections <= 16, "test {test}: {rejections}");
    }
}

#[test]
fn signal_is_detected_in_large_small_and_unbalanced_designs() {
    for trial_classes in [DEFAULT_SIMULATION.trial_classes, "abbaabbaab", "abcbcacabaab"] {
        let findings =
            evaluate(Simulation { trial_classes, ..SMALL }.to_session(), &permutation_settings(199)).unwrap();
        assert_eq!(
            findings.tests.iter().map(|test| (test.method, test.baseline)).collect_vec(),
            [(METHODS[0], None), (METHODS[1], None), (METHODS[0], Some(METHODS[1]))]
        );
        assert!(p_values(&findings)[..2].iter().all(|&p| p <= 0.05), "{trial_classes}: {:?}", findings.tests);
    }
}

#[test]
fn design_without_interval_has_no_permutation_test() {
    for trial_classes in ["aaaabbbb", "abba"] {
        let findings = evaluate(Simulation { trial_classes, ..SMALL }.to_session(), &permutation_settings(19)).unwrap();
        assert!(
            findings.tests.is_empty()
                && findings.panels[0].describe_intervals(&findings).starts_with("No interval or test")
        );
    }
}

#[test]
fn summary_mean_and_sd_weight_subjects_equally() {
    let weak_signal = Simulation { class_sd: 0.05, ..SMALL };
    let files = [
        ("sub-1_ses-1", weak_signal),
        ("sub-1_ses-2", weak_signal),
        ("sub-2_ses-1", weak_signal),
        ("sub-3_ses-1", SMALL),
    ];
    let sessions = (0..)
        .zip(files)
        .map(|(seed, (name, simulation))| create_named_session(Simulation { seed, ..simulation }, name));
    let report = evaluate_all(&sessions.collect_vec(), &permutation_settings(19)).unwrap();
    let by_session =
        report.sessions.iter().map(|s| get_score(s, Split::Trial, Method::NearestMean, 5).accuracy).collect_vec();
    let by_subject = [(by_session[0] + by_session[1]) / 2.0, by_session[2], by_session[3]];
    let mean = by_subject.iter().sum::<f64>() / 3.0;
    let sd = (by_subject.iter().map(|accuracy| (accuracy - mean).powi(2)).sum::<f64>() / 2.0).sqrt();

    let summary = report.summary.as_ref().unwrap();
    let actual = get_score(summary, Split::Trial, Method::NearestMean, 5);
    assert!((actual.accuracy - mean).abs() < 1e-12 && (actual.sd.unwrap() - sd).abs() < 1e-12);
    assert!((actual.recall.iter().sum::<f64>() / 3.0 - mean).abs() < 1e-12);
    assert_eq!((summary.name.as_str(), summary.tests.len()), ("Mean of 3 people", 3));
    assert!(summary.panels[0].describe_intervals(summary).contains("people and stimuli"));
    assert_eq!(build_session_table(&report).unwrap().rows.len(), 5);
}

#[test]
fn duplicated_subjects_do_not_lower_p_values() {
    let null = Simulation { class_sd: 0.0, trial_sd: 0.3, ..SMALL };
    let shift_session = |shift: f32| {
        let mut session = create_named_session(null, &format!("sub-{}", 2.0 * shift));
        session.windows.values = session.windows.values.iter().map(|value| value + shift).collect();
        session
    };
    let report = evaluate_all(&[0.0, 0.5, 1.0].map(shift_session), &permutation_settings(99)).unwrap();
    assert_eq!(p_values(report.summary.as_ref().unwrap())[..2], p_values(&report.sessions[0])[..2]);
}

#[test]
fn ambiguous_subjects_give_no_cross_subject_interval() {
    let create_sessions = |names: [&str; 3]| {
        (0..).zip(names).map(|(seed, name)| create_named_session(Simulation { seed, ..SMALL }, name)).collect_vec()
    };
    let summary =
        evaluate_all(&create_sessions(["pre", "mid", "post"]), &permutation_settings(19)).unwrap().summary.unwrap();
    assert!(summary.name == "Mean of 3 files" && summary.results[0].low.is_none() && summary.tests.is_empty());

    let pairs = evaluate_all(
        &create_sessions(["pre", "mid", "post"]),
        &Settings { split: Split::Session, ..permutation_settings(0) },
    )
    .unwrap();
    assert_eq!(
        (pairs.sessions.iter().map(|pair| &pair.name).join(", ").as_str(), pairs.summary),
        ("pre → mid, mid → post", None)
    );

    let duplicates = evaluate_all(
        &["sub-1", "sub-2", "sub-3"].map(|name| create_named_session(SMALL, name)),
        &permutation_settings(0),
    )
    .unwrap();
    assert!(duplicates.summary.is_none() && duplicates.notes[0].contains("hold the same data"));
}

#[test]
fn sessions_with_different_classes_are_not_averaged() {
    let sessions = [
        create_named_session(SMALL, "sub-1"),
        create_named_session(Simulation { trial_classes: "ababab", ..SMALL }, "sub-2"),
    ];
    let report = evaluate_all(&sessions, &permutation_settings(0)).unwrap();
    assert!(report.summary.is_none() && report.notes[0].contains("their classes differ"));
}

#[test]
fn session_split_calibrates_on_one_session_and_scores_next() {
    let cross_session = Settings { split: Split::Session, ..permutation_settings(99) };
    let csv = Simulation { trial_classes: "abcbcacabcbaacbbac", ..SMALL }.to_csv();
    let lines = csv.lines().collect_vec();
    let parse_rows = |name: &str, rows: &[&str]| {
        evofa_io::read_sessions(name, [&lines[..1], rows].concat().join("\n").as_bytes(), &ReadOptions::default())
            .unwrap()
            .remove(0)
    };
    let (first, second) = (parse_rows("sub-1_ses-2", &lines[1..91]), parse_rows("sub-1_ses-10", &lines[91..]));
    let findings = evaluate_all(&[second.clone(), first.clone()], &cross_session).unwrap().sessions.remove(0);
    assert_eq!((findings.name.as_str(), findings.headline), ("sub-1_ses-2 → sub-1_ses-10", Some(Split::Session)));
    let actual = get_score(&findings, Split::Session, Method::Calibrated, 5);
    assert!(
        actual.accuracy > 0.9 && actual.low.is_some() && findings.tests[0].p <= 0.05,
        "{actual:?} {:?}",
        findings.tests
    );

    // With the second session's class names rotated, a score above chance could only come from leaked labels.
    let mut renamed = second;
    renamed.classes.rotate_left(1);
    let report = evaluate_all(&[first.clone(), renamed], &cross_session).unwrap();
    assert!(mean_accuracy(&report, Split::Session, Method::Calibrated, 5) < 0.1);
    assert_error_contains(evaluate(first, &cross_session), "two sessions of each person");
}

#[test]
fn label_leaking_feature_is_reported_and_can_be_excluded() {
    let csv = Simulation { class_sd: 0.0, ..SMALL }.to_csv();
    let leak_label = |line: &str| format!("{},{}", line.rsplit_once(',').unwrap().0, 9 * line.as_bytes()[0] as usize);
    let csv = csv.lines().take(1).map(String::from).chain(csv.lines().skip(1).map(leak_label)).join("\n");
    let run = |options| {
        evaluate(evofa_io::read_sessions("file", csv.as_bytes(), &options).unwrap().remove(0), &permutation_settings(0))
            .unwrap()
    };
    let with_leak = run(ReadOptions::default());
    assert!(
        has_warning(&with_leak, "given away by O2_gamma")
            && get_score(&with_leak, Split::Trial, Method::NearestMean, 5).accuracy == 1.0
    );

    for options in [
        ReadOptions { drop_bands: vec!["Gamma".into()], ..ReadOptions::default() },
        ReadOptions { drop_channels: vec!["o2".into()], ..ReadOptions::default() },
    ] {
        let without_leak = run(options);
        assert!(
            !has_warning(&without_leak, "given away")
                && get_score(&without_leak, Split::Trial, Method::NearestMean, 5).accuracy < 0.5
        );
    }
    let typo = ReadOptions { drop_bands: vec!["gama".into()], ..ReadOptions::default() };
    assert_error_contains(evofa_io::read_sessions("file", csv.as_bytes(), &typo), "no band gama");
}

#[test]
fn smoothing_and_split_gap_are_flagged_only_if_present() {
    let flagged_checks = |simulation: Simulation| {
        let findings = evaluate(simulation.to_session(), &create_settings(&METHODS, &[5], 50)).unwrap();
        findings.checks.into_iter().filter(|check| check.flagged).map(|check| check.name.to_string()).collect_vec()
    };
    assert_eq!(flagged_checks(Simulation { trial_sd: 0.0, class_sd: 0.15, ..DEFAULT_SIMULATION }), [""; 0]);
    assert_eq!(
        flagged_checks(Simulation { class_sd: 0.0, autocorrelation: 0.95, ..DEFAULT_SIMULATION }),
        ["gap", "smoothing"]
    );
}
