//! Tests the evaluation rules that prevent inflated or overstated scores.

use evofa_core::{
    method::{Method, Split},
    report::{Claim, Findings, Report},
    session::ReadOptions,
    settings::Settings,
};
use evofa_engine::{
    job::{self, WorkerPool},
    model::ModelSet,
};
use evofa_report::{FigureOptions, chart, headline::format_headline, spreadsheet};
use itertools::Itertools;

use crate::support::*;

fn evaluate_nearest_mean(simulation: Simulation) -> Findings {
    evaluate(simulation.to_session(), &create_settings(&[Method::NearestMean], &[5], 100)).unwrap()
}

fn has_intervals(findings: &Findings, split: Split) -> bool {
    get_score(findings, split, Method::NearestMean, 5).low.is_some()
}

#[test]
fn trial_effects_inflate_only_window_split() {
    let sessions = (0..12).map(|seed| {
        Simulation { class_sd: 0.0, trial_sd: 0.3, noise_sd: 0.02, seed, ..DEFAULT_SIMULATION }.to_session()
    });
    let report = evaluate_all(&sessions.collect_vec(), &create_settings(&[Method::NearestMean], &[5, 20], 50)).unwrap();
    assert!((mean_accuracy(&report, Split::Trial, Method::NearestMean, 20) - 1.0 / 3.0).abs() < 0.07);
    assert!(mean_accuracy(&report, Split::Window, Method::NearestMean, 20) > 0.9);
    let session = &report.sessions[0];
    assert_eq!(session.headline, Some(Split::Trial));
    assert_eq!(session.panels.iter().map(|panel| panel.claim).collect_vec(), [Claim::Classes, Claim::Optimistic]);
    assert!(has_intervals(session, Split::Trial) && !has_intervals(session, Split::Window));
}

#[test]
fn one_recording_per_class_is_reported_as_recording_discrimination() {
    let findings = evaluate_nearest_mean(Simulation { trial_classes: "ab", trial_length: 60, ..DEFAULT_SIMULATION });
    assert_eq!(findings.headline, Some(Split::Time));
    let report = Report { sessions: vec![findings.clone()], ..Report::default() };
    assert!(chart::render_svg(&report, 0, &FigureOptions::default()).contains("Telling these recordings apart"));
    assert!(format_headline(&findings).unwrap().contains("telling these recordings apart"));
    assert!(!has_intervals(&findings, Split::Time));
}

#[test]
fn one_smoothed_recording_per_class_has_no_headline() {
    let findings = evaluate_nearest_mean(Simulation {
        trial_classes: "ab",
        trial_length: 60,
        autocorrelation: 0.9,
        ..DEFAULT_SIMULATION
    });
    assert_eq!(findings.headline, None);
    assert!(findings.results.iter().all(|score| score.split == Split::Window));
    assert!(has_warning(&findings, "Record three trials or more"));
}

#[test]
fn blocked_designs_and_two_trials_per_class_have_no_interval() {
    for (trial_classes, claim) in
        [("aaaaabbbbbccccc", Claim::Recordings), ("aaaababbbb", Claim::Recordings), ("abba", Claim::Classes)]
    {
        let findings = evaluate_nearest_mean(Simulation { trial_classes, ..DEFAULT_SIMULATION });
        assert_eq!((findings.headline, findings.panels[0].claim), (Some(Split::Trial), claim), "{trial_classes}");
        assert!(!has_intervals(&findings, Split::Trial), "{trial_classes}");
    }
}

#[test]
fn block_segments_numbered_as_trials_are_merged() {
    let blocks = Simulation { trial_classes: "abbaab", trial_length: 30, ..DEFAULT_SIMULATION };
    let csv = blocks.to_csv();
    let renumber = |(row, line): (usize, &str)| format!("{},{}{}", &line[..1], row / 5, &line[3..]);
    let segmented = parse_session(
        csv.lines().take(1).map(String::from).chain(csv.lines().skip(1).enumerate().map(renumber)).join("\n"),
    )
    .unwrap();
    assert_eq!(segmented.trials.iter().map(|trial| trial.windows.len()).collect_vec(), [30, 60, 60, 30]);
    assert!(segmented.diagnostics.format_notes().iter().any(|note| note.contains("36 trials come in 4 runs")));
    assert_eq!(blocks.to_session().trials.len(), 6);
}

#[test]
fn single_trial_class_is_suggested_for_exclusion() {
    let simulation = Simulation { trial_classes: "abcbaab", ..DEFAULT_SIMULATION };
    assert_eq!(evaluate_nearest_mean(simulation).lone_class.as_deref(), Some("c"));
    let options = ReadOptions { drop_classes: vec!["c".into()], ..ReadOptions::default() };
    let session = evofa_io::read_sessions("file", simulation.to_csv().as_bytes(), &options).unwrap().remove(0);
    let findings = evaluate(session, &create_settings(&[Method::NearestMean], &[5], 20)).unwrap();
    assert_eq!((findings.headline, findings.chance_level()), (Some(Split::Trial), 0.5));
}

#[test]
fn shuffled_rows_use_only_window_split() {
    let csv = Simulation { trial_classes: "ab", ..DEFAULT_SIMULATION }.to_csv();
    let lines = csv.lines().collect_vec();
    let shuffled = lines[..1].iter().chain(lines[1..25].iter().interleave(&lines[25..])).join("\n");
    let findings =
        evaluate(parse_session(shuffled).unwrap(), &create_settings(&[Method::NearestMean], &[1], 20)).unwrap();
    assert_eq!(findings.headline, None);
    assert!(has_warning(&findings, "No held-out score can be had"));
}

#[test]
fn only_infeasible_shot_counts_are_skipped() {
    let small = Simulation { trial_classes: "abab", trial_length: 6, ..DEFAULT_SIMULATION };
    let findings = evaluate(small.to_session(), &create_settings(&[Method::NearestMean], &[1, 6, 7, 20], 10)).unwrap();
    let evaluated = findings.results.iter().map(|score| (score.split, score.shots)).collect_vec();
    assert_eq!(
        evaluated,
        [(Split::Trial, 1), (Split::Trial, 6), (Split::Window, 1), (Split::Window, 6), (Split::Window, 7)]
    );
    assert!(has_warning(&findings, "too few windows for 7 and 20 shots in the trial split"));
    assert_error_contains(
        evaluate(small.to_session(), &create_settings(&[Method::NearestMean], &[20], 10)),
        "too few windows for 20 shots",
    );
}

#[test]
fn report_depends_on_seed_but_not_worker_pool() {
    let (sessions, settings) =
        ([DEFAULT_SIMULATION.to_session()], Settings { shots: vec![1, 5], episodes: 30, ..Settings::default() });
    let multithreaded = evaluate_all(&sessions, &settings).unwrap();
    let (models, mut pool) = (ModelSet::new(None).unwrap(), WorkerPool::on_current_thread());
    assert_eq!(
        pollster::block_on(job::evaluate(&sessions, &models, &settings, &mut pool, &mut drop)).unwrap(),
        multithreaded
    );
    assert_ne!(evaluate_all(&sessions, &Settings { seed: 1, ..settings }).unwrap().sessions, multithreaded.sessions);
}

#[test]
fn user_text_is_escaped_in_svg_and_csv() {
    let mut session = DEFAULT_SIMULATION.to_session();
    session.name = "=1+1<img src=x>".into();
    let report = evaluate_all(&[session], &create_settings(&[Method::NearestMean], &[1], 5)).unwrap();
    assert!(chart::render_svg(&report, 0, &FigureOptions::default()).contains("=1+1&lt;img src=x&gt;"));
    assert!(spreadsheet::format_results(report.findings()).lines().nth(1).unwrap().starts_with("'=1+1"));
}
