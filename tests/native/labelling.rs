//! Tests `evofa predict`.

use std::fs;

use evofa_core::{
    Error,
    report::Labelling,
    session::{ReadOptions, UnvalidatedFeatures},
    settings::LabellingSettings,
};
use evofa_engine::job::{self, WorkerPool};
use evofa_io::{File, InputFile, SessionLoader};
use itertools::Itertools;
use tempfile::TempDir;

use crate::support::*;

const TRIAL_CLASSES: &str = "abcbcacab";

/// Writes whole.csv (nine trials), early.csv (the first six), late.csv (the last three, without label and trial
/// columns) and partly.csv (all nine, the last three unlabelled).
fn create_data_directory() -> TempDir {
    let (directory, csv) = (
        tempfile::tempdir().unwrap(),
        Simulation { trial_classes: TRIAL_CLASSES, trial_length: 20, class_sd: 0.15, ..DEFAULT_SIMULATION }.to_csv(),
    );
    let lines = csv.lines().collect_vec();
    let late = lines[..1].iter().chain(&lines[121..]).map(|line| line.splitn(3, ',').last().unwrap()).join("\n");
    let partly_labelled = lines.iter().enumerate().map(|(i, line)| if i > 120 { &line[1..] } else { line }).join("\n");
    for (name, text) in
        [("early", lines[..121].join("\n")), ("late", late), ("partly", partly_labelled), ("whole", csv.clone())]
    {
        fs::write(directory.path().join(format!("{name}.csv")), text).unwrap();
    }
    directory
}

fn compute_accuracy(labelling: &Labelling) -> f64 {
    let expected = TRIAL_CLASSES[6..].chars().flat_map(|class| vec![class.to_string(); 20]);
    let last = &labelling.windows[labelling.windows.len() - 60..];
    last.iter().zip(expected).filter(|(window, expected)| window.label == *expected).count() as f64 / 60.0
}

#[test]
fn predict_outputs_labels_and_probabilities() {
    let directory = create_data_directory();
    for options in ["--method calibrated", "--method lda", "--shots 5"] {
        let labelling: Labelling =
            run_cli_json(&directory, &format!("predict late.csv --calibration early.csv {options}"));
        assert!(
            compute_accuracy(&labelling) > 0.85 && labelling.warnings.is_empty(),
            "{options}: {}",
            compute_accuracy(&labelling)
        );
        assert!(labelling.windows.iter().all(|window| (window.probabilities.iter().sum::<f64>() - 1.0).abs() < 1e-5));
    }
    let csv =
        String::from_utf8(run_cli(&directory, "predict late.csv --calibration early.csv --out saved").stdout).unwrap();
    assert!(csv.starts_with("window,start,label,p_a,p_b,p_c,in_calibration\n1,0,") && csv.lines().count() == 61);
    assert_eq!(fs::read_to_string(directory.path().join("saved/labels.csv")).unwrap(), csv);
}

#[test]
fn first_trials_match_separate_calibration_file_and_are_marked() {
    let directory = create_data_directory();
    let separate: Labelling = run_cli_json(&directory, "predict late.csv --calibration early.csv");
    for arguments in ["whole.csv --calibration whole.csv --first-trials 6", "partly.csv --calibration partly.csv"] {
        let combined: Labelling = run_cli_json(&directory, &format!("predict {arguments}"));
        assert_eq!(
            combined.windows.iter().positions(|window| window.in_calibration).collect_vec(),
            (0..120).collect_vec()
        );
        for (actual, expected) in combined.windows[120..].iter().zip_eq(&separate.windows) {
            assert!((actual.probabilities[0] - expected.probabilities[0]).abs() < 1e-5, "{arguments}");
        }
    }
}

#[test]
fn smoothing_is_causal_moving_average() {
    let directory = create_data_directory();
    let [raw, smoothed] = [1, 3].map(|span| -> Vec<f64> {
        let labelling: Labelling =
            run_cli_json(&directory, &format!("predict late.csv --calibration early.csv --smooth {span}"));
        labelling.windows.iter().map(|window| window.probabilities[0]).collect()
    });
    assert_eq!(smoothed[0], raw[0]);
    assert!(
        raw.windows(3).zip(&smoothed[2..]).all(|(past, mean)| (past.iter().sum::<f64>() / 3.0 - mean).abs() < 1e-9)
    );
}

#[test]
fn recording_with_fewer_channels_is_labelled_once_the_others_are_dropped() {
    let directory = create_data_directory();
    fs::write(directory.path().join("other.csv"), Simulation { channels: "Fp1 Fp2", ..DEFAULT_SIMULATION }.to_csv())
        .unwrap();
    let error = String::from_utf8(run_cli(&directory, "predict other.csv --calibration early.csv").stderr).unwrap();
    let missing = error.split_once("add ").unwrap().1.split(' ').next().unwrap();
    let output = run_cli(&directory, &format!("predict other.csv --calibration early.csv --drop-channels {missing}"));
    assert!(output.status.success(), "{output:?}");
}

#[test]
fn invalid_predict_inputs_fail_with_specific_errors() {
    let directory = create_data_directory();
    fs::write(directory.path().join("other.csv"), Simulation { channels: "Fp1 Fp2", ..DEFAULT_SIMULATION }.to_csv())
        .unwrap();
    for (arguments, expected) in [
        ("late.csv --calibration late.csv", "no labels"),
        ("other.csv --calibration early.csv", "no channel F3, which the calibration has"),
        ("late.csv --calibration early.csv --first-trials 2", "0 windows of \"c\""),
        ("other.csv --calibration other.csv --shots 0", "0 shots cannot be used"),
    ] {
        let output = run_cli(&directory, &format!("predict {arguments}"));
        assert!(
            output.status.code() == Some(1) && String::from_utf8_lossy(&output.stderr).contains(expected),
            "{output:?}"
        );
    }
}

#[test]
fn recording_takes_its_own_file_flags_and_its_errors_are_marked() {
    let options = ReadOptions { sample_rate: Some(128.0), drop_bands: vec!["gamma".into()], ..ReadOptions::default() };
    let recording_options = ReadOptions { sample_rate: Some(256.0), ..ReadOptions::default() };
    let loader = SessionLoader::from_features(evofa_io::generate_sample(), &options);
    let open_recording = async |actual: &ReadOptions| {
        assert_eq!((actual.sample_rate, &actual.drop_bands), (Some(256.0), &options.drop_bands));
        Err(Error::Empty)
    };
    let (settings, pool) = (LabellingSettings::default(), WorkerPool::on_current_thread());
    let result = job::predict(&loader, open_recording, &options, &recording_options, None, &settings, &pool);
    assert_eq!(pollster::block_on(result), Err(Error::InRecording(Error::Empty.into())));
}

#[test]
fn zero_shot_filters_exclude_the_recordings_bad_channels() {
    let options = ReadOptions::default();
    // The built-in model does not read Oz.
    let channels = format!("Oz {CHANNELS_10_20}").leak();
    let file = File::new("day.csv", bytes::Bytes::from(Simulation { channels, ..DEFAULT_SIMULATION }.to_csv()));
    let loader = SessionLoader::new(vec![InputFile::File(file)], Vec::new(), &options).unwrap();
    let predict = |bad_channel: &str| {
        let recording = UnvalidatedFeatures {
            bad_channels: vec![bad_channel.into()],
            ..loader.load_all_features().unwrap().remove(0)
        };
        let open_recording = async |options: &_| Ok(SessionLoader::from_features(recording, options));
        let settings = LabellingSettings { shots: Some(0), ..LabellingSettings::default() };
        pollster::block_on(job::predict(
            &loader,
            open_recording,
            &options,
            &options,
            None,
            &settings,
            &WorkerPool::on_current_thread(),
        ))
    };
    assert_eq!(predict("Oz").unwrap().windows.len(), 360);
    assert_error_contains(predict("Cz"), "0 shots cannot be used");
}
