//! Tests on real EEG and full-size simulated SEED files, from the directory `EVOFA_DATA`.

use std::process::Command;

use evofa_core::{
    method::{Method, Split},
    report::Report,
    settings::Settings,
};
use evofa_engine::fewshot::Calibration;
use evofa_eval::{episode::ClassPools, split};
use itertools::{Itertools, iproduct};
use tempfile::TempDir;

use crate::support::*;

/// Subjects that were used neither to train a model in models/ nor for model selection.
const TEST_SUBJECTS: [&str; 6] = ["04", "10", "16", "22", "28", "34"];

fn test_subject_paths() -> String {
    TEST_SUBJECTS.map(|subject| format!("eegmat/sub-{subject}_ses-1.npz")).join(" ")
}

fn evaluate_shared(arguments: &str) -> Report {
    run_cli_json(shared_path("data"), &format!("evaluate {arguments} --device cpu"))
}

fn simulate_seed_files(arguments: &str) -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    let mut python = Command::new("python3");
    let output =
        python.arg(shared_path("tools/seedlike.py")).args(arguments.split(' ')).arg(directory.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    directory
}

#[test]
#[cfg_attr(not(shared_data), ignore = "needs EVOFA_DATA")]
fn nearest_mean_on_eegmat_matches_numpy_reference() {
    let report = evaluate_shared("eegmat --methods nearest-mean --shots 1,5,20");
    assert_eq!(report.sessions.iter().map(|session| session.headline).collect_vec(), [Some(Split::Time); 24]);
    for (shots, expected) in [(1, 0.673), (5, 0.770), (20, 0.802)] {
        let accuracy = mean_accuracy(&report, Split::Time, Method::NearestMean, shots);
        assert!((accuracy - expected).abs() < 0.01, "{shots} shots: {accuracy}");
    }
}

#[test]
#[cfg_attr(not(shared_data), ignore = "needs EVOFA_DATA")]
fn builtin_networks_match_or_beat_nearest_mean_on_held_out_subjects() {
    let report = evaluate_shared(&format!(
        "{} --methods nearest-mean,protonet,matchingnet,relationnet --split time",
        test_subject_paths()
    ));
    assert!(report.sessions.iter().all(|session| !has_warning(session, "used to train")));
    for (shots, method) in iproduct!([1, 2, 3, 5, 10, 20], [Method::Protonet, Method::Matchingnet, Method::Relationnet])
    {
        let [baseline, network] = [Method::NearestMean, method].map(|m| mean_accuracy(&report, Split::Time, m, shots));
        assert!(network >= baseline, "{method}, {shots} shots: {network} against {baseline}");
    }
}

#[test]
#[cfg_attr(not(shared_data), ignore = "needs EVOFA_DATA")]
fn default_methods_beat_chance_on_emotiv_montage() {
    let report = evaluate_shared("gameemo --shots 5 --episodes 40");
    for method in Settings::default().methods {
        let above_chance =
            report.sessions.iter().map(|s| get_score(s, Split::Time, method, 5).accuracy - s.chance_level());
        assert!(above_chance.sum::<f64>() / 4.0 > 0.05, "{method}");
    }
}

#[test]
#[cfg_attr(not(shared_data), ignore = "needs EVOFA_DATA")]
fn null_data_is_at_chance_in_trial_split_and_inflated_in_window_split() {
    let directory = simulate_seed_files("--effect 0 --subjects 16 --sessions 1 seed");
    let methods = "calibrated,nearest-mean,protonet,protonet+evofa,protonet+evofa-u";
    let flags = "--shots 1,5,20 --episodes 50 --permutations 0 --target 0 --device cpu";
    let report: Report = run_cli_json(&directory, &format!("evaluate . --methods {methods} {flags}"));
    let short: Report =
        run_cli_json(&directory, &format!("evaluate . --methods calibrated --calibration-seconds 5 {flags}"));
    assert!((mean_accuracy(&short, Split::Trial, Method::Calibrated, 5) - 1.0 / 3.0).abs() < 0.07);
    assert_eq!(report.sessions.iter().map(|session| session.headline).collect_vec(), [Some(Split::Trial); 16]);
    for score in &report.sessions[0].results {
        let excess = mean_accuracy(&report, score.split, score.method, score.shots) - score.chance;
        let is_expected = if score.split == Split::Trial { excess.abs() < 0.07 } else { excess > 0.07 };
        assert!(is_expected, "{} at {} shots, {} split: {excess} above chance", score.method, score.shots, score.split);
    }
}

#[test]
#[cfg_attr(not(shared_data), ignore = "needs EVOFA_DATA")]
fn calibrated_beats_nearest_mean_by_margin_on_held_out_subjects() {
    let report = evaluate_shared(&format!(
        "{} --methods nearest-mean,calibrated --shots 0,1,5,20 --split time",
        test_subject_paths()
    ));
    let accuracy = |method, shots| mean_accuracy(&report, Split::Time, method, shots);
    for (shots, margin) in [(1, 0.17), (5, 0.14), (20, 0.11)] {
        let gain = accuracy(Method::Calibrated, shots) - accuracy(Method::NearestMean, shots);
        assert!(gain >= margin, "{shots} shots: {gain}");
    }
    assert!(accuracy(Method::Calibrated, 0) > accuracy(Method::NearestMean, 1));
}

#[test]
#[cfg_attr(not(shared_data), ignore = "needs EVOFA_DATA")]
fn calibrated_beats_nearest_mean_on_gameemo_and_simulated_seed() {
    let directories = ["seed", "seed-iv", "seed-v"]
        .map(|layout| simulate_seed_files(&format!("--subjects 3 --sessions 1 --seed 5 {layout}")));
    for directory in
        directories.iter().map(|directory| directory.path().to_owned()).chain([shared_path("data/gameemo")])
    {
        let report: Report = run_cli_json(
            &directory,
            "evaluate . --methods nearest-mean,calibrated --permutations 0 --target 0 --device cpu",
        );
        let split = report.sessions[0].headline.unwrap();
        for shots in [1, 2, 3, 5, 10, 20] {
            let [calibrated, baseline] =
                [Method::Calibrated, Method::NearestMean].map(|m| mean_accuracy(&report, split, m, shots));
            assert!(calibrated > baseline, "{directory:?}, {shots} shots: {calibrated} against {baseline}");
        }
    }
}

#[test]
#[cfg_attr(not(shared_data), ignore = "needs EVOFA_DATA")]
fn expected_calibration_error_is_low_on_held_out_subjects() {
    // Confidence minus correctness, summed in ten bins of confidence.
    let (mut bins, mut count) = ([0.0; 10], 0.0);
    for subject in TEST_SUBJECTS {
        let session =
            parse_session(std::fs::read(shared_path(&format!("data/eegmat/sub-{subject}_ses-1.npz"))).unwrap())
                .unwrap();
        let folds = split::split_by_time(&session);
        for index in 0..50 {
            let calibration = Calibration::for_method(Method::Calibrated, &folds[0].support, None);
            let episode = ClassPools::new(&folds, 2).sample_episode(index, 5, 0);
            let probabilities = estimate_probabilities(&session.windows, Method::Calibrated, calibration, episode);
            for (query, row) in probabilities.chunks(2).enumerate() {
                let (confidence, is_correct) = (f64::from(row[0].max(row[1])), row[query / 10] > 0.5);
                bins[((10.0 * confidence) as usize).min(9)] += confidence - f64::from(is_correct);
                count += 1.0;
            }
        }
    }
    let error = bins.iter().map(|excess: &f64| excess.abs()).sum::<f64>() / count;
    println!("expected calibration error: {error:.3}");
    assert!(error <= 0.08, "{error}");
}
