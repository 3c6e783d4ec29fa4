//! Tests that the command line opens earlier releases' files. crates/report/tests checks their parsing and rendering.
//! The files in fixtures/stored must never change.

use std::fs;

use evofa_core::report::Report;

use crate::support::*;

const STORED_DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/stored");

#[test]
fn unchanged_methods_of_every_release_reproduce_with_first_release_model() {
    for (data, release) in [("data/sub-3.csv", "0.1.0"), ("data", "0.2.0")] {
        let output = run_cli(
            STORED_DIRECTORY,
            &format!("evaluate {data} --model 0.1.0/model.safetensors --rerun {release}/report.json"),
        );
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(1)
                && stderr.contains("The method Calibrated prototypes has changed: the report has revision 1")
                && stderr.contains("Nearest mean, ProtoNet and ProtoNet + EvoFA gave the report's accuracies")
                && !stderr.contains("not the report's"),
            "{stderr}"
        );
    }
}

#[test]
fn first_encoder_file_reproduces_its_report() {
    let flags = "--model model-format-2/model.safetensors --rerun model-format-2/report.json";
    let output = run_cli(STORED_DIRECTORY, &format!("evaluate data/sub-3.csv {flags}"));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn eegmat_model_files_have_the_digests_that_a_rerun_points_to() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("day.csv"), DEFAULT_SIMULATION.to_csv()).unwrap();
    for head in ["protonet", "matchingnet", "relationnet"] {
        let path = format!("models/{head}-eegmat.safetensors");
        fs::copy(format!("{}/{path}", env!("CARGO_MANIFEST_DIR")), directory.path().join("model.safetensors")).unwrap();
        let flags =
            format!("--model model.safetensors --methods {head} --shots 1 --episodes 2 --permutations 0 --json");
        let output = run_cli(&directory, &format!("evaluate day.csv {flags}"));
        let mut report: Report = serde_json::from_slice(&output.stdout).unwrap();
        report.models[0].is_built_in = true;
        let original = report.to_rerun_record();
        report.models[0].digest = "other".into();
        let message = original.compare(&report.to_rerun_record()).message;
        assert!(message.contains(&path), "{message}");
    }
}

#[test]
fn report_with_bom_and_crlf_opens() {
    let (directory, text) =
        (tempfile::tempdir().unwrap(), String::from_utf8(read_fixture("stored/0.1.0/report.json")).unwrap());
    fs::write(directory.path().join("report.json"), format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap();
    let accuracy = serde_json::from_str::<Report>(&text).unwrap().sessions[0].results[0].accuracy;
    assert!(
        String::from_utf8_lossy(&run_cli(&directory, "compare report.json").stdout)
            .contains(&format!("{:.1}", 100.0 * accuracy))
    );
}
