//! Tests how the loader identifies subjects, applies the manifest and joins files.

use evofa_core::{
    Result,
    session::{Session, TrialOrder, UnvalidatedFeatures},
};
use itertools::Itertools;

use crate::support::*;

/// Returns a feature table with the trials `trial_classes` for each of `names`.
fn create_tables<'a>(names: &[&'a str], trial_classes: &str) -> Vec<(&'a str, String)> {
    names.iter().zip(0..).map(|(&name, seed)| (name, format_feature_table(trial_classes, seed))).collect()
}

/// Loads the only session of `x.csv`, `y.csv` and `z.csv`, which have the trials in `trial_classes`.
fn load_with_manifest(trial_classes: &[&str], manifest: &str, flags: &[(&str, &str)]) -> Result<Session> {
    let tables = trial_classes.iter().zip(0..).map(|(classes, seed)| format_feature_table(classes, seed));
    let mut files = ["x.csv", "y.csv", "z.csv"].into_iter().zip(tables).collect_vec();
    files.push(("manifest.csv", manifest.into()));
    Ok(open_directory(&files, flags)?.load_sessions()?.into_iter().exactly_one().unwrap())
}

#[test]
fn unnamed_file_of_another_type_needs_subject_unless_skipped() {
    let mut files = create_tables(&["sub-1.csv", "sub-2.csv", "extra.txt"], "abab");
    let loader = open_directory(&files, &[]).unwrap();
    assert_eq!(loader.load_sessions().unwrap().len(), 3);
    assert_error_contains(loader.require_subjects(), "--person");

    files[2] = ("extra.pkl", "not a pickle".into());
    let loader = open_directory(&files, &[]).unwrap();
    assert_eq!((loader.load_sessions().unwrap().len(), loader.require_subjects()), (2, Ok(())));
}

#[test]
fn ambiguous_file_of_another_type_is_not_another_subject() {
    let files = create_tables(&["sub-01pre.csv", "sub-02pre.csv", "sub-01post.txt"], "abab");
    let sessions = open_directory(&files, &[]).unwrap().load_sessions().unwrap();
    assert_eq!(sessions.iter().map(Session::subject_or_name).collect_vec(), ["01pre", "02pre"]);
    let flags = sessions[0].diagnostics.format_flags().concat();
    assert!(flags.contains("sub-01post.txt") && flags.contains("--person"), "{flags}");
}

#[test]
fn trial_column_of_matrix_without_labels_is_not_a_feature() {
    let header = "{'descr': '<f8', 'fortran_order': False, 'shape': (8, 3)}\n";
    let values = (0..8).flat_map(|row| [f64::from(100 + row / 2), 1.0, f64::from(row)]).flat_map(f64::to_le_bytes);
    let npy = [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes(), &values.collect_vec()].concat();
    let flags = [("axes", "windows,features"), ("label-column", "none"), ("trial-column", ":1")];
    let features = open_directory(&[("matrix.npy", npy)], &flags).unwrap().load_all_features().unwrap().remove(0);
    assert_eq!(features.values[..4], [1.0, 0.0, 1.0, 1.0]);
    assert_eq!(features.trials.unwrap()[..3], ["100", "100", "101"]);
}

#[test]
fn manifest_merges_classes_for_each_file() {
    let session = load_with_manifest(&["abc"], "path,merge-classes\nx.csv,d=a+b\n", &[]).unwrap();
    assert_eq!(session.classes, ["d", "c"]);

    let manifest = "path,subject,run,merge-classes\nx.csv,1,1,a=c\ny.csv,1,2,\n";
    let session = load_with_manifest(&["bc", "ac"], manifest, &[("merge-classes", "b=c")]).unwrap();
    assert_eq!(session.trials.iter().map(|trial| &session.classes[trial.class]).join(""), "baab");
}

#[test]
fn joined_files_must_agree_on_session_flags() {
    let manifest = "path,subject,run,drop-classes\nx.csv,1,1,\ny.csv,1,2,c\n";
    assert_error_contains(load_with_manifest(&["abc", "abc"], manifest, &[]), "the same `drop-classes`");
}

#[test]
fn saved_features_omit_classes_that_manifest_drops() {
    let files = [("x.csv", format_feature_table("abc", 0)), ("manifest.csv", "path,drop-classes\nx.csv,c\n".into())];
    let features = open_directory(&files, &[]).unwrap().load_all_features().unwrap();
    let (_, saved) = evofa_io::encode_npz(features, &parse_options(&[])).unwrap();
    assert_eq!(saved.labels.unwrap().iter().dedup().join(""), "ab");
}

#[test]
fn order_is_unknown_unless_stated_or_each_class_has_one_file() {
    let get_order = |trial_classes: &[&str], manifest, merges| {
        load_with_manifest(trial_classes, manifest, &[("merge-classes", merges)]).unwrap().trial_order
    };
    let one_run = "path,subject,run\nx.csv,1,1\ny.csv,1,1\nz.csv,1,1\n";
    assert_eq!(get_order(&["abc", "bca", "cab"], one_run, ""), TrialOrder::Unknown);
    let numbered_runs = "path,subject,run\nx.csv,1,1\ny.csv,1,2\nz.csv,1,3\n";
    assert_eq!(get_order(&["abc", "bca", "cab"], numbered_runs, ""), TrialOrder::Chronological);
    let classes = "path,class\nx.csv,a\ny.csv,b\nz.csv,c\n";
    assert_eq!(get_order(&["a", "b", "c"], classes, ""), TrialOrder::Chronological);
    assert_eq!(get_order(&["a", "b", "c"], classes, "a=c"), TrialOrder::Unknown);
}

#[test]
fn appended_features_keep_unknown_order_and_longest_history() {
    let mut features = evofa_io::generate_sample();
    let later = UnvalidatedFeatures { trial_order: TrialOrder::Unknown, history_seconds: 4.0, ..features.clone() };
    features.append(later).unwrap();
    assert_eq!((features.trial_order, features.history_seconds), (TrialOrder::Unknown, 4.0));
}

#[test]
fn manifest_rows_match_by_resolved_path_or_suffix() {
    let load_subjects = |rows: &str| {
        let mut files = create_tables(&["a/eeg.csv", "b/eeg.csv", "c/eeg.csv"], "ab");
        files.push(("manifest.csv", format!("path,subject\n{rows}")));
        let sessions = open_directory(&files, &[])?.load_sessions()?;
        Ok(sessions.iter().map(Session::subject_or_name).join(" "))
    };
    assert_eq!(load_subjects("a/eeg.csv,1\n/home/data/b/eeg.csv,2\ndata\\C\\eeg.csv,3\n"), Ok("1 2 3".into()));
    assert_error_contains(load_subjects("x/data/a/eeg.csv,1\ny/data/a/eeg.csv,2\n"), "several rows");
    assert_error_contains(load_subjects("eeg.csv,1\n"), "matches several files");
}

#[test]
fn manifest_lookup_is_linear_in_files_with_one_name() {
    let names = (0..5000).map(|index| format!("{index}/eeg.npz")).collect_vec();
    let rows = names.iter().zip(0..).map(|(name, subject)| format!("{name},{subject}\n")).join("");
    let mut files = names.iter().map(|name| (name.as_str(), String::new())).collect_vec();
    files.push(("manifest.csv", format!("path,subject\n{rows}")));
    let start = cpu_time::ThreadTime::now();
    assert_eq!(open_directory(&files, &[]).unwrap().item_count(), 5000);
    assert!(start.elapsed().as_secs() < 10, "a quadratic lookup takes minutes");
}
