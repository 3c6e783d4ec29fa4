//! Tests `evofa study`.

use std::{
    collections::BTreeMap,
    fs,
    path::Path,
    process::{Command, Stdio},
    time::Duration,
};

use evofa_core::{
    method::{Method, Split},
    report::StudyReport,
    settings::Protocol,
};
use evofa_report::study::build_summary_tables;
use itertools::{Itertools, iproduct};
use tempfile::TempDir;

use crate::support::*;

const FAST_FLAGS: &str = "--width 4 --train-episodes 10 --episodes 4 --shots 1,5 --device cpu";

/// Writes sessions that share their class effects but have independent trial and window noise.
fn create_study_directory(subject_count: usize, session_count: usize, class_sd: f32) -> TempDir {
    let (directory, classes) = (tempfile::tempdir().unwrap(), "abcbcacabacb".repeat(subject_count * session_count));
    let csv = Simulation {
        trial_classes: classes.leak(),
        channels: "Fp1 Fp2 C3 C4 O1 O2",
        trial_length: 8,
        class_sd,
        trial_sd: 0.15,
        ..DEFAULT_SIMULATION
    }
    .to_csv();
    let lines = csv.lines().collect_vec();
    fs::create_dir(directory.path().join("data")).unwrap();
    for ((subject, session), rows) in iproduct!(1..=subject_count, 1..=session_count).zip(lines[1..].chunks(96)) {
        fs::write(
            directory.path().join(format!("data/sub-{subject}_ses-{session}.csv")),
            [&lines[..1], rows].concat().join("\n"),
        )
        .unwrap();
    }
    directory
}

fn read_outputs(directory: &Path) -> BTreeMap<String, String> {
    let files = fs::read_dir(directory).unwrap().flatten().filter(|entry| entry.path().is_file());
    files.map(|entry| (entry.file_name().into_string().unwrap(), fs::read_to_string(entry.path()).unwrap())).collect()
}

fn capture_stderr(directory: &TempDir, arguments: &str) -> String {
    String::from_utf8(run_cli(directory, arguments).stderr).unwrap()
}

#[test]
fn all_protocols_and_methods_detect_signal_and_stay_at_chance_without_it() {
    for (protocol, class_sd) in iproduct!([Protocol::Intra, Protocol::Inter, Protocol::Online], [0.4, 0.0]) {
        let directory = create_study_directory(6, if protocol == Protocol::Intra { 3 } else { 1 }, class_sd);
        let options = "--width 16 --train-episodes 100 --episodes 12 --shots 5 --device cpu";
        let report: StudyReport =
            run_cli_json(&directory, &format!("study data --protocol {protocol} --out out {options}"));
        let summary = report.groups[0].summary.as_ref().unwrap();
        for method in protocol.default_methods() {
            let accuracy = get_score(summary, summary.headline.unwrap(), method, 5).accuracy;
            let is_expected = if class_sd > 0.0 { accuracy > 0.6 } else { (accuracy - 1.0 / 3.0).abs() < 0.1 };
            assert!(is_expected, "{protocol}, {method}, signal {class_sd}: {accuracy}");
        }
        assert_eq!(summary.headline, Some(if protocol == Protocol::Online { Split::Online } else { Split::Trial }));
    }
}

#[test]
fn sharded_and_resumed_studies_match_uninterrupted_output() {
    let directory = create_study_directory(4, 2, 0.2);
    let study_command = |out: &str| format!("study data --protocol inter {FAST_FLAGS} --out {out}");
    assert!(run_cli(&directory, &study_command("plain")).status.success());

    for shard in ["1/3", "2/3", "0/3"] {
        assert!(run_cli(&directory, &format!("{} --shard {shard}", study_command("sharded"))).status.success());
    }
    assert!(!directory.path().join("sharded/report.json").exists());
    assert!(capture_stderr(&directory, &study_command("sharded")).contains("0 units to run; 8 already done"));

    let mut command = Command::new(env!("CARGO_BIN_EXE_evofa"));
    command
        .current_dir(&directory)
        .args(study_command("killed --threads 1").split(' '))
        .stderr(Stdio::null())
        .stdout(Stdio::null());
    let (mut child, units) = (command.spawn().unwrap(), directory.path().join("killed/units"));
    let count_completed =
        || fs::read_dir(&units).into_iter().flatten().flatten().filter(|e| e.path().extension().is_some()).count();
    while count_completed() < 2 && child.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(5));
    }
    child.kill().and_then(|()| child.wait()).unwrap();
    let completed_count = count_completed();
    assert!(
        completed_count >= 2
            && capture_stderr(&directory, &study_command("killed"))
                .contains(&format!("to run; {completed_count} already done"))
    );

    let outputs = read_outputs(&directory.path().join("plain"));
    let expected = "accuracy-session-1.svg accuracy-session-2.svg mmd.svg report.html report.json results.csv sessions.csv tables.md tables.tex \
                    tsne-class.svg tsne-trial.svg";
    assert_eq!(outputs.keys().join(" "), expected);
    assert!(
        outputs == read_outputs(&directory.path().join("sharded"))
            && outputs == read_outputs(&directory.path().join("killed"))
    );
}

#[test]
fn changed_settings_or_data_invalidate_cached_units() {
    let directory = create_study_directory(3, 3, 0.2);
    let study = format!("study data --protocol intra --out data/out --methods nearest-mean,gcn {FAST_FLAGS}");
    assert!(capture_stderr(&directory, &study).contains("3 units to run; 0 already done"));
    assert!(capture_stderr(&directory, &format!("{study} --seed 1")).contains("3 units to run; 0 already done"));
    let path = directory.path().join("data/sub-2_ses-1.csv");
    fs::write(&path, fs::read_to_string(&path).unwrap().replacen(",2.", ",3.", 1)).unwrap();
    assert!(capture_stderr(&directory, &study).contains("1 unit to run; 2 already done"));
}

#[test]
fn session_table_overrides_subjects_and_inapplicable_protocols_fail() {
    let directory = create_study_directory(3, 1, 0.2);
    let study_command =
        |protocol: &str| format!("study data --protocol {protocol} --out out --methods nearest-mean {FAST_FLAGS}");
    assert!(
        capture_stderr(&directory, &study_command("intra"))
            .contains("needs three sessions of a person, and nobody has more than 1")
    );

    let corrected =
        "\u{feff}Name;Person;Session\r\nsub-1_ses-1.csv;Ann;3\r\nsub-2_ses-1.csv;Ann;1\r\nsub-3_ses-1.csv;Ann;2\r\n";
    fs::write(directory.path().join("out/sessions.csv"), corrected).unwrap();
    assert!(capture_stderr(&directory, &study_command("intra")).contains("pass it with --sessions"));
    let report: StudyReport = run_cli_json(&directory, &study_command("intra --sessions out/sessions.csv"));
    let subject = &report.groups[0].people[0];
    assert_eq!((subject.name.as_str(), subject.read.as_ref().unwrap().name.as_str()), ("Ann", "sub-1_ses-1.csv"));
    fs::remove_file(directory.path().join("out/report.json")).unwrap();
    assert!(capture_stderr(&directory, &study_command("inter --sessions out/sessions.csv")).contains("needs 3 people"));

    fs::remove_dir_all(directory.path().join("out")).unwrap();
    fs::copy(directory.path().join("data/sub-1_ses-1.csv"), directory.path().join("data/sub-4_ses-1.csv")).unwrap();
    assert!(capture_stderr(&directory, &study_command("inter")).contains("hold the same data"));
}

#[test]
fn published_results_are_shown_and_attributed_for_recognised_dataset() {
    let seed_v = tempfile::tempdir().unwrap();
    fs::write(seed_v.path().join("1_123.npz"), read_fixture("seed-v-protocol-3.npz")).unwrap();
    let options = "--protocol intra --out out --methods protonet --width 2 --train-episodes 1 --episodes 3 --shots 1 --device cpu";
    let report: StudyReport = run_cli_json(&seed_v, &format!("study 1_123.npz {options}"));
    let rows = build_summary_tables(&report).remove(0).rows;
    assert_eq!([&rows[0][4], &rows[1][4]], ["Reported in the EvoFA paper, on SEED-V", "95.69 ± 2.52"]);
    assert!(
        evofa_report::study::list_study_cautions(&report)
            .iter()
            .any(|caution| caution.contains("were not measured here"))
    );

    let csv_directory = create_study_directory(1, 3, 0.2);
    let other: StudyReport = run_cli_json(&csv_directory, &format!("study data {options}"));
    assert!(other.data_set.is_none() && build_summary_tables(&other)[0].rows[0].len() == 4);
}

#[test]
fn study_only_baseline_is_rejected_by_evaluate() {
    assert_error_contains(
        evaluate(DEFAULT_SIMULATION.to_session(), &create_settings(&[Method::Dgcnn], &[1], 1)),
        "needs a study",
    );
}
