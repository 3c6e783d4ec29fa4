//! Tests the CLI's output formats and exit codes, which scripts depend on.

use std::fs;

use evofa_core::report::Report;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

fn create_data_directory() -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("day.csv"), DEFAULT_SIMULATION.to_csv()).unwrap();
    directory
}

#[test]
fn inspect_lists_seed_directory_in_numeric_order() {
    let directory = tempfile::tempdir().unwrap();
    for name in ["10_20131027.mat", "1_20131027.mat", "2_20131027.mat", "label.mat", "readme.txt"] {
        fs::write(
            directory.path().join(name),
            read_fixture(if name.contains('_') { "1_20131027.mat" } else { "label.mat" }),
        )
        .unwrap();
    }
    let inspection: Value = run_cli_json(&directory, "inspect .");
    let names: Vec<_> = inspection["sessions"].as_array().unwrap().iter().map(|session| &session["name"]).collect();
    assert_eq!(json!(names), json!(["1_20131027.mat", "2_20131027.mat", "10_20131027.mat"]));
    assert_eq!(inspection["sessions"][0]["trials"][9], json!({"class": "positive", "windows": 2}));
    assert_eq!((&inspection["sessions"][0]["windows"], &inspection["recordings"]), (&json!(30), &json!([])));
}

#[test]
fn evaluate_prints_and_saves_documented_report() {
    let directory = create_data_directory();
    let arguments = "evaluate day.csv --methods nearest-mean,protonet+evofa --shots 1,5 --episodes 10 --device cpu --out saved --keep-names";
    let report: Value = run_cli_json(&directory, arguments);
    let results = report["sessions"][0]["results"].as_array().unwrap();
    assert_eq!((&report["format"], results.len()), (&json!(1), 8));
    let (first, last) = (&results[0], &results[7]);
    assert_eq!(json!([first["method"], first["split"], first["shots"]]), json!(["nearest-mean", "trial", 1]));
    assert!(first["low"].as_f64() < first["accuracy"].as_f64() && first["accuracy"].as_f64() < first["high"].as_f64());
    assert_eq!(
        json!([last["method"], last["split"], last["low"], last["chance"]]),
        json!(["protonet+evofa", "window", null, 1.0 / 3.0])
    );

    let read_output = |name: &str| fs::read_to_string(directory.path().join("saved").join(name)).unwrap();
    assert_eq!(serde_json::from_str::<Value>(&read_output("report.json")).unwrap(), report);
    assert_eq!(read_output("results.csv").lines().count(), 9);
    assert!(read_output("accuracy.svg").contains("Held-out trials"));
    assert_eq!(run_cli(&directory, arguments).stdout, run_cli(&directory, arguments).stdout);
}

#[test]
fn exported_episodes_reproduce_reported_accuracy() {
    let directory = create_data_directory();
    let flags = "--methods nearest-mean --shots 1 --episodes 30 --split window --episodes-out episodes.json";
    let report: Value = run_cli_json(&directory, &format!("evaluate day.csv {flags}"));
    let exported: Value = serde_json::from_slice(&fs::read(directory.path().join("episodes.json")).unwrap()).unwrap();
    let (session, windows) = (&exported["sessions"][0], DEFAULT_SIMULATION.to_session().windows);
    let parse_indices = |list: &Value| serde_json::from_value::<Vec<usize>>(list.clone()).unwrap();
    let distance = |a, b| windows.row(a).iter().zip(windows.row(b)).map(|(a, b)| (a - b).powi(2)).sum::<f32>();
    let (labels, mut outcomes) = (parse_indices(&session["labels"]), Vec::new());
    for episode in session["points"][0]["episodes"].as_array().unwrap() {
        for query in parse_indices(&episode["queries"]) {
            let shots = parse_indices(&episode["support"]).into_iter();
            let nearest = shots.min_by(|&a, &b| distance(a, query).total_cmp(&distance(b, query))).unwrap();
            outcomes.push(f64::from(labels[nearest] == labels[query]));
        }
    }
    let reported = report["sessions"][0]["results"][0]["accuracy"].as_f64().unwrap();
    assert!((outcomes.iter().sum::<f64>() / outcomes.len() as f64 - reported).abs() < 1e-9);
}

#[test]
fn invalid_input_exits_1_and_invalid_flag_exits_2() {
    let directory = create_data_directory();
    fs::write(directory.path().join("empty.npz"), "").unwrap();
    for (arguments, code, expected) in [
        ("evaluate empty.npz", 1, "empty.npz: the file is empty"),
        ("evaluate day.csv --episodes-out day.csv", 2, "must end in .json"),
        ("inspect absent.npz", 1, "absent.npz"),
        ("evaluate day.csv --shots 500 --device cpu", 1, "too few windows"),
        ("evaluate day.csv --model day.csv", 1, "not a usable model"),
        ("train day.csv --method protonet --out day.csv", 1, "not replaced"),
        ("evaluate day.csv --episodes 0", 2, "episodes must be"),
        ("evaluate day.csv --methods guess", 2, "guess"),
    ] {
        let output = run_cli(&directory, arguments);
        let message = String::from_utf8_lossy(&output.stderr);
        assert_eq!((output.status.code(), output.stdout.len()), (Some(code), 0), "{arguments}: {message}");
        assert!(message.contains(expected), "{arguments}: {message}");
    }
}

#[test]
fn gpu_scores_match_cpu_or_missing_adapter_is_reported() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(
        directory.path().join("day.csv"),
        Simulation { trial_classes: "abcbca", trial_length: 8, ..DEFAULT_SIMULATION }.to_csv(),
    )
    .unwrap();
    let arguments = "evaluate day.csv --shots 2 --episodes 20 --split trial --device";
    let output = run_cli(&directory, &format!("{arguments} gpu --json"));
    if !output.status.success() {
        assert!(String::from_utf8_lossy(&output.stderr).contains("no WebGPU adapter"), "{output:?}");
        return;
    }
    let (gpu, cpu): (Report, Report) =
        (serde_json::from_slice(&output.stdout).unwrap(), run_cli_json(&directory, &format!("{arguments} cpu")));
    assert_eq!(gpu.device.kind.to_string(), "webgpu");
    for (gpu, cpu) in itertools::zip_eq(&gpu.sessions[0].results, &cpu.sessions[0].results) {
        assert!((gpu.accuracy - cpu.accuracy).abs() <= 0.005, "{gpu:?} against {cpu:?}");
    }
}
