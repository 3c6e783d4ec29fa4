//! Tests that earlier releases' files still open, that any file that opens can be rendered, and that exports omit names.
//! The files in tests/fixtures/stored must never change.

#[path = "../../../tests/fuzz/runner.rs"]
mod runner;

use std::{collections::BTreeMap, fs};

use evofa_core::{
    report::{Report, StoredReport},
    session::SessionInfo,
};
use evofa_report::{
    Comparison, ExportOptions,
    anonymisation::{list_aliases, list_study_aliases},
    cell::Cell,
    exports::Exportable,
    scalp,
    serialization::format_flags,
    text_table::TextTable,
};
use proptest::{
    prelude::*,
    sample::{Index, select},
};
use runner::run_fuzz_test;
use serde_json::{Value, json};

const STORED_DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures/stored");
const DOCUMENTS: [&str; 5] =
    ["0.1.0/report.json", "0.1.0/labels.json", "0.1.0/study.json", "0.2.0/report.json", "0.2.0/unfinished-study.json"];

fn load_document(name: &str) -> Value {
    serde_json::from_slice(&fs::read(format!("{STORED_DIRECTORY}/{name}")).unwrap()).unwrap()
}

fn parse_report(document: &Value) -> Report {
    let Ok(Some(StoredReport::Report(report))) = StoredReport::parse(|| document) else { panic!("expected a report") };
    *report
}

/// Returns the content of every default export.
fn join_exports(result: &impl Exportable) -> String {
    result.export_files(&ExportOptions::default()).into_iter().map(|(_, content)| content).collect()
}

fn assert_rejected(document: &Value, expected: &str) {
    let message = StoredReport::parse(|| document).err().expect("expected an error").to_string();
    assert!(message.contains(expected), "\"{message}\" does not contain \"{expected}\"");
}

/// Runs every rendering and export that the web UI offers on `stored`, and returns it serialised again.
fn render_and_serialize(stored: StoredReport) -> Value {
    match stored {
        StoredReport::Report(report) => {
            let mut comparison = Comparison::default();
            comparison.add_results(&report, report.session_indices()).iter().for_each(|()| {
                drop(comparison.export_files(&ExportOptions { keeps_names: true, ..ExportOptions::default() }))
            });
            report
                .sessions
                .iter()
                .flat_map(|findings| &findings.read)
                .for_each(|inspection| drop((scalp::render_svg(inspection), inspection.list_properties())));
            drop((
                report.export_files(&ExportOptions::default()),
                report.to_rerun_record().compare(&report.to_rerun_record()),
            ));
            json!(report)
        }
        StoredReport::Labels(labels) => {
            drop((labels.export_files(&ExportOptions::default()), labels.format_headline()));
            json!(labels)
        }
        StoredReport::Study(study) => {
            drop(study.export_files(&ExportOptions::default()));
            json!(study)
        }
        StoredReport::UnfinishedStudy(study) => json!(study),
    }
}

fn collect_pointers(value: &Value, pointer: String, pointers: &mut Vec<String>) {
    value
        .as_object()
        .into_iter()
        .flatten()
        .for_each(|(key, child)| collect_pointers(child, format!("{pointer}/{key}"), pointers));
    let items = value.as_array().into_iter().flatten().take(3).enumerate();
    items.for_each(|(index, child)| collect_pointers(child, format!("{pointer}/{index}"), pointers));
    pointers.push(pointer);
}

fn contains_json(actual: &Value, expected: &Value) -> bool {
    match (actual, expected) {
        (_, Value::Object(fields)) => fields.iter().all(|(key, value)| contains_json(&actual[key], value)),
        (Value::Array(actual_items), Value::Array(items)) => {
            actual_items.len() == items.len() && actual_items.iter().zip(items).all(|(a, b)| contains_json(a, b))
        }
        _ => actual == expected,
    }
}

#[test]
fn documents_of_every_release_round_trip() {
    for name in DOCUMENTS {
        let document = load_document(name);
        assert!(
            contains_json(&render_and_serialize(StoredReport::parse(|| &document).unwrap().unwrap()), &document),
            "{name}"
        );
    }
}

#[test]
fn newer_format_and_unrelated_json_are_distinguished_from_corruption() {
    let mut report = load_document("0.1.0/report.json");
    report["sessions"][0]["shots"] = json!([]);
    assert_rejected(&report, "damaged");
    report["format"] = json!(2);
    assert_rejected(&report, "needs a newer evofa");
    let sidecar = json!({"SamplingFrequency": 500, "format": "BIDS"});
    assert!(StoredReport::parse(|| &sidecar).unwrap().is_none());
}

#[test]
fn mutated_documents_are_rejected_or_render_without_panic() {
    let edge_values = json!([null, 0, 1, -1, 0.5, 1e300, u64::MAX, u32::MAX, "", "é<", [], [[]], [0], {}, true]);
    let documents = DOCUMENTS.map(load_document).map(|document| {
        let mut pointers = Vec::new();
        collect_pointers(&document, String::new(), &mut pointers);
        (document, pointers)
    });
    let mutations =
        prop::collection::vec((any::<Index>(), select(edge_values.as_array().unwrap().clone()), any::<bool>()), 1..3);
    run_fuzz_test((0..DOCUMENTS.len(), mutations), |(document_index, mutations)| {
        let (mut document, pointers) = (documents[document_index].0.clone(), &documents[document_index].1);
        for (index, value, should_pop) in mutations {
            match document.pointer_mut(index.get::<String>(pointers)) {
                Some(Value::Array(items)) if should_pop => drop(items.pop()),
                Some(target) => *target = value,
                None => {}
            }
        }
        StoredReport::parse(|| &document).ok().flatten().map(render_and_serialize);
    });
}

#[test]
fn invalid_field_is_named_with_its_value() {
    let cases = [
        (
            "0.2.0/report.json",
            "/sessions/1/results/2/low",
            json!(1.5),
            "`sessions[1].results[2].low` is 1.5, expected 0 to 1",
        ),
        ("0.2.0/report.json", "/summary/curves", json!([]), "`summary.curves` is empty, expected at least 1 item"),
        (
            "0.1.0/labels.json",
            "/windows/3/probabilities",
            json!([1]),
            "`windows[3].probabilities.length` is 1, expected 2",
        ),
        ("0.1.0/study.json", "/groups/0/people", json!([]), "`groups[0].people` is empty"),
        ("0.2.0/unfinished-study.json", "/units/0/findings/shots", json!([]), "`units[0].findings.shots` is empty"),
    ];
    for (name, pointer, value, expected) in cases {
        let mut document = load_document(name);
        *document.pointer_mut(pointer).unwrap() = value;
        assert_rejected(&document, &format!("invalid report: {expected}"));
    }
}

#[test]
fn exports_omit_array_names() {
    let mut document = load_document("0.2.0/report.json");
    let inspection = &mut document["sessions"][0]["read"];
    inspection["provenance"] = json!({"columns": [{"role": "data", "names": ["annsmith"], "origin": "inferred"}]});
    let flags = ["variable", "label-column", "trial-column"];
    inspection["choices"] =
        json!(flags.map(|flag| json!({"flag": flag, "value": "annsmith", "options": ["annsmith"]})));
    let report = parse_report(&document);
    assert!(json!(report).to_string().contains("annsmith") && !join_exports(&report).contains("annsmith"));
}

#[test]
fn exports_omit_names_that_earlier_releases_quoted_in_notes() {
    let mut document = load_document("0.2.0/report.json");
    let inspection = &mut document["sessions"][0]["read"];
    inspection["flags"] = json!(["It has no label annsmith to merge."]);
    inspection["notes"] = json!([
        "Read `annsmith`, (48, 4, 5) as windows, channels, bands.",
        "The labels are `annsmith`.",
        "Each file is one trial, with its class from the files' names: a and b.",
        "Left out as asked: annsmith.",
    ]);
    assert!(!join_exports(&parse_report(&document)).contains("annsmith"));
}

#[test]
fn labels_of_earlier_releases_number_classes_that_could_name_subjects() {
    let exports_class = |class: &str, has_private_classes: Option<bool>| {
        let mut document = load_document("0.1.0/labels.json");
        document["classes"][0] = json!(class);
        if let Some(flag) = has_private_classes {
            document["has_private_classes"] = json!(flag);
        }
        let Ok(Some(StoredReport::Labels(labels))) = StoredReport::parse(|| &document) else {
            panic!("expected labels")
        };
        join_exports(&labels).contains(class)
    };
    assert!(!exports_class("annsmith", None));
    assert!(exports_class("annsmith", Some(false)) && exports_class("resting", None));
}

/// Loads the 0.2.0 report with its sessions renamed, so that the first name is a suffix of the second.
fn load_with_nested_names() -> Value {
    let mut text = load_document("0.2.0/report.json").to_string();
    for (number, name) in (1..).zip(["1.csv", "11.csv", "2.csv"]) {
        text = text.replace(&format!("Person {number}, session 1"), name);
    }
    serde_json::from_str(&text).unwrap()
}

#[test]
fn migration_matches_whole_session_names() {
    let mut document = load_with_nested_names();
    document["sessions"][1]["read"]["notes"] = json!(["Each file is one trial, with its class from the files' names."]);
    (0..2).for_each(|index| document["data"][index]["classes"] = json!(["annsmith", "bobjones"]));
    let report = parse_report(&document);
    assert_eq!([0, 1].map(|index| report.data[index].has_private_classes), [false, true]);
}

/// Compares the result at `index` of `original` and of a copy that `edit` changes, and describes each entry.
fn describe_comparison(original: &Report, index: usize, edit: impl Fn(&mut Report)) -> Vec<String> {
    let (mut comparison, mut edited) = (Comparison::default(), original.clone());
    edit(&mut edited);
    comparison.add_results(original, [index]).unwrap();
    comparison.add_results(&edited, [index]).unwrap();
    comparison.0.iter().map(|entry| comparison.describe_entry(entry)).collect()
}

#[test]
fn comparison_matches_whole_session_names() {
    let mut report = parse_report(&load_with_nested_names());
    let edit_first_digest = |report: &mut Report| report.data[0].digest = "abcdef".into();
    assert_eq!(describe_comparison(&report, 2, edit_first_digest), ["11.csv"]);
    report.sessions[1].name = "1.csv → 11.csv".into();
    assert_eq!(describe_comparison(&report, 2, edit_first_digest).len(), 2);
}

#[test]
fn comparison_distinguishes_every_custom_model() {
    let mut report = parse_report(&load_with_nested_names());
    report.models.push(report.models[0].clone());
    (report.models[0].digest, report.models[1].digest) = ("aa".into(), "bb".into());
    let descriptions = describe_comparison(&report, 1, |report| report.models[0].digest = "cc".into());
    assert_eq!(descriptions, ["1.csv; Own model 1", "1.csv; Own model 2"]);
}

#[test]
fn methods_paragraph_of_an_earlier_release_omits_only_unknown_counts() {
    let exports = join_exports(&parse_report(&load_document("0.2.0/report.json")));
    let paragraph = exports.split("<h2>Methods</h2>").nth(1).unwrap().split("</p>").next().unwrap();
    for expected in ["3 EEG sessions from 3 subjects", "72 windows", "within a session: each", "needed channels that"] {
        assert!(paragraph.contains(expected), "\"{paragraph}\" does not contain \"{expected}\"");
    }
    assert!(exports.contains("intervals over people, for these stimuli") && !paragraph.contains("clips"));
}

fn create_sessions(subjects: &str) -> Vec<SessionInfo> {
    let create_session = |subject: &str| SessionInfo {
        name: format!("{subject}.npz"),
        person: subject.into(),
        session: 1,
        ..SessionInfo::default()
    };
    subjects.split(' ').map(create_session).collect()
}

fn format_key(pairs: Vec<(String, String)>) -> String {
    pairs.iter().map(|(alias, original)| format!("{alias}={original}")).collect::<Vec<_>>().join(", ")
}

#[test]
fn no_alias_is_a_number_in_another_subjects_id() {
    let cases = [
        ("02 03 7 pilot", "Person 2=02, Person 3=03, Person 8=pilot"),
        ("02a 03a 07a", "Person 1=02a, Person 3=03a, Person 4=07a"),
        ("ctl-1 pat-1 pat-2b", "Person 3=ctl-1, Person 4=pat-1, Person 5=pat-2b"),
    ];
    for (subjects, expected) in cases {
        let report = Report { data: create_sessions(subjects), ..Report::default() };
        assert_eq!(format_key(list_aliases(&report)), expected);
        assert_eq!(list_aliases(&report.anonymise()), []);
    }
}

#[test]
fn study_aliases_keep_the_order_of_subjects() {
    let document = load_document("0.1.0/study.json");
    let Ok(Some(StoredReport::Study(mut study))) = StoredReport::parse(|| &document) else {
        panic!("expected a study")
    };
    study.sessions = create_sessions("01 01b 02");
    (study.sessions[0].has_private_classes, study.sessions[0].classes) = (true, vec!["ann".into()]);
    assert_eq!(format_key(list_study_aliases(&study)), "Person 3=01, Person 4=01b, Person 5=02, Class 1=ann");
    assert!(study.anonymise().sessions.iter().map(|session| &session.person).eq(["3", "4", "5"]));
}

#[test]
fn text_that_resembles_an_interval_is_not_split() {
    let rows = vec![vec![Cell::from("Session"), Cell::from("a (b to c)")]];
    assert!(TextTable { title: String::new(), rows }.to_latex().contains("Session & a (b to c)"));
}

#[test]
fn flags_omit_switch_values_and_unset_limits() {
    let settings = [("calibration-seconds", "all"), ("drop-missing", "true"), ("events", "all"), ("labels", "true")];
    let settings = BTreeMap::from(settings.map(|(name, value)| (name.to_owned(), value.to_owned())));
    assert_eq!(format_flags(&settings), "--drop-missing --events all --labels true");
}
