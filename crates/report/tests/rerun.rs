//! Tests that the verdict on a rerun is one claim.

use evofa_core::{
    method::Method,
    question::Choice,
    report::{MethodRevision, ModelUsed, Report, RerunResult, StoredReport},
};

/// The digest of models/protonet-eegmat.safetensors.
const EEGMAT_DIGEST: &str = "66a7a6e8811c5bf0ecde4cb4757b4f4f8a042e9ace3974a119c8233b6692f49e";
const CALIBRATED_CHANGED: &str = "This run does not reproduce the report. The method Calibrated prototypes has \
                                  changed: the report has revision 1, and this run has revision 2.";

fn parse_stored(text: &str) -> StoredReport {
    let document: serde_json::Value = serde_json::from_str(text).unwrap();
    StoredReport::parse(|| &document).unwrap().unwrap()
}

/// Compares a stored report that `prepare` changes with a copy that `edit` changes further.
fn compare_prepared(prepare: impl FnOnce(&mut Report), edit: impl FnOnce(&mut Report)) -> RerunResult {
    let stored = parse_stored(include_str!("../../../tests/fixtures/stored/0.2.0/report.json"));
    let StoredReport::Report(mut report) = stored else { panic!("expected a report") };
    prepare(&mut report);
    let mut rerun = report.clone();
    edit(&mut rerun);
    report.to_rerun_record().compare(&rerun.to_rerun_record())
}

/// Compares a stored report with a copy that `edit` changes.
fn compare_with(edit: impl FnOnce(&mut Report)) -> RerunResult {
    compare_prepared(|_| (), edit)
}

#[track_caller]
fn assert_not_reproduced(edit: impl FnOnce(&mut Report), expected: &str) {
    let RerunResult { is_reproduced, message } = compare_with(edit);
    assert!(!is_reproduced && message.contains(expected) && !message.contains("gave the report's"), "{message}");
}

#[track_caller]
fn assert_reproduced(edit: impl FnOnce(&mut Report)) {
    let RerunResult { is_reproduced, message } = compare_with(edit);
    assert_eq!((is_reproduced, message.as_str()), (true, "This run gave the report's accuracies exactly."));
}

/// Makes the first session look computed from raw signals, with `offset` added to one feature mean.
fn recompute_features(report: &mut Report, offset: f64) {
    report.data[0].digest = "other".into();
    let inspection = report.sessions[0].read.as_mut().unwrap();
    inspection.choices.push(Choice::new("bands", ""));
    inspection.class_means[0][0] += offset;
}

#[test]
fn equal_accuracies_from_other_inputs_are_not_a_reproduction() {
    assert_not_reproduced(|report| report.sessions.push(report.sessions[0].clone()), "sessions, and the report scores");
    assert_not_reproduced(|report| report.data[0].digest = "other".into(), "The data are not the report's");
    assert_not_reproduced(|report| drop(report.settings.insert("seed".into(), "7".into())), "differ in seed.");
    assert_not_reproduced(|report| report.models[0].digest = "other".into(), "The model is not the report's");
}

#[test]
fn other_accuracies_from_the_same_inputs_are_not_a_reproduction() {
    assert_not_reproduced(|report| report.sessions[0].results[0].accuracy -= 0.02, "by up to 2.0 points");
}

#[test]
fn read_flags_matter_only_if_the_data_differ() {
    assert_reproduced(|report| report.reading.clear());
    let edit = |report: &mut Report| {
        report.reading.clear();
        report.data[0].digest = "other".into();
    };
    assert_not_reproduced(edit, "differ in drop-channels.");
}

#[test]
fn rounding_of_computed_features_is_tolerated() {
    assert_reproduced(|report| recompute_features(report, 1e-4));
    assert_not_reproduced(|report| recompute_features(report, 1e-2), "The data are not the report's");
}

fn create_builtin_model(digest: &str) -> ModelUsed {
    let model = serde_json::json!({"head": "protonet", "is_built_in": true, "digest": digest});
    serde_json::from_value(model).unwrap()
}

fn shift_accuracies(report: &mut Report, method: Method) {
    let scores = report.sessions[0].results.iter_mut().filter(|score| score.method == method);
    scores.for_each(|score| score.accuracy -= 0.02);
}

/// Makes `report` look like the run of a later version that has revision 2 of `calibrated`.
fn revise_calibrated(report: &mut Report) {
    report.version = "99.0.0".into();
    report.revisions = vec![MethodRevision { method: Method::Calibrated, revision: 2 }];
    shift_accuracies(report, Method::Calibrated);
}

#[track_caller]
fn assert_failure_message(RerunResult { is_reproduced, message }: RerunResult, expected: &str) {
    assert_eq!((is_reproduced, message.as_str()), (false, expected));
}

#[test]
fn changed_method_is_named_and_the_others_are_compared() {
    let prefix = format!("{CALIBRATED_CHANGED} Nearest mean, ProtoNet and ProtoNet + EvoFA");
    assert_failure_message(compare_with(revise_calibrated), &format!("{prefix} gave the report's accuracies exactly."));
    let RerunResult { message, .. } = compare_with(|report| {
        revise_calibrated(report);
        shift_accuracies(report, Method::Protonet);
    });
    assert!(message.starts_with(&format!("{prefix} differed from the report by up to 2.0 points.")), "{message}");
}

#[test]
fn unchanged_methods_are_not_compared_on_other_inputs() {
    let edit = |report: &mut Report| {
        revise_calibrated(report);
        report.data[0].digest = "other".into();
    };
    assert_not_reproduced(edit, "their hashes differ. The method Calibrated prototypes has changed");
}

#[test]
fn initial_revisions_and_revisions_of_unscored_methods_are_not_changes() {
    let revisions = [(Method::Calibrated, 1), (Method::Lda, 2)];
    assert_reproduced(|report| {
        report.revisions = revisions.map(|(method, revision)| MethodRevision { method, revision }).into()
    });
}

#[test]
fn model_that_only_a_changed_method_uses_is_not_reported() {
    let keep_calibrated = |report: &mut Report| {
        report.models.clear();
        for findings in report.summary.iter_mut().chain(&mut report.sessions) {
            findings.results.retain(|score| score.method == Method::Calibrated);
        }
    };
    let result = compare_prepared(keep_calibrated, |report| {
        revise_calibrated(report);
        report.models.push(create_builtin_model("new"));
    });
    assert_failure_message(result, CALIBRATED_CHANGED);
}

#[test]
fn changed_builtin_model_is_named_with_its_file_if_there_is_one() {
    let hint = " The earlier one is models/protonet-eegmat.safetensors in evofa's repository: pass it with --model, or \
                drop it on the page.";
    let replace_model = |report: &mut Report| {
        report.models = vec![create_builtin_model("new")];
        shift_accuracies(report, Method::ProtonetEvofa);
    };
    let format_message = |hint: &str| {
        format!(
            "This run does not reproduce the report. The built-in ProtoNet model has changed.{hint} Nearest mean gave \
             the report's accuracies exactly."
        )
    };
    for (digest, hint) in [(EEGMAT_DIGEST, hint), ("other", "")] {
        let result = compare_prepared(|report| report.models = vec![create_builtin_model(digest)], replace_model);
        assert_failure_message(result, &format_message(hint));
    }
    let remove_hashes = |report: &mut Report| (report.data, report.models) = Default::default();
    let RerunResult { is_reproduced, message } = compare_prepared(remove_hashes, replace_model);
    assert!(!is_reproduced && message.starts_with(&format_message(hint)), "{message}");
}

#[test]
fn earlier_builtin_model_reproduces_as_a_file_and_another_file_does_not() {
    let compare_with_file = |digest: &str| {
        let models =
            vec![ModelUsed { is_built_in: false, ..create_builtin_model(digest) }, create_builtin_model("new")];
        compare_prepared(
            |report| report.models = vec![create_builtin_model(EEGMAT_DIGEST)],
            |report| report.models = models,
        )
    };
    assert!(compare_with_file(EEGMAT_DIGEST).is_reproduced);
    let RerunResult { is_reproduced, message } = compare_with_file("other");
    assert!(!is_reproduced && message.contains("did not use this .safetensors file"), "{message}");
    assert_not_reproduced(|report| report.models = vec![create_builtin_model("new")], "give its .safetensors file too");
}

#[test]
fn changed_method_of_a_study_is_named() {
    let stored = parse_stored(include_str!("../../../tests/fixtures/stored/0.1.0/study.json"));
    let StoredReport::Study(mut study) = stored else { panic!("expected a study") };
    let (original, method) = (study.to_rerun_record(), study.groups[0].people[0].results[0].method);
    study.revisions = vec![MethodRevision { method, revision: 2 }];
    let RerunResult { is_reproduced, message } = original.compare(&study.to_rerun_record());
    assert!(!is_reproduced && message.contains(&format!("The method {} has changed", method.title())), "{message}");
}
