//! Tests which event labels are classes, bad intervals and discontinuities.

use evofa_core::session::{Event, EventRole, Session};
use itertools::Itertools;

use crate::support::*;

/// Returns a recording at 128 Hz whose marker column holds each label of `events` for its number of seconds.
fn format_recording(events: &[(&str, usize)]) -> String {
    let mut noise = create_noise(0);
    let markers = events.iter().flat_map(|&(label, seconds)| vec![label; 128 * seconds]);
    "Fp1,O2,marker\n".to_owned() + &markers.map(|marker| format!("{},{marker}\n", noise(2))).join("")
}

fn load_session(files: &[(&str, String)], events: &str) -> Session {
    open_directory(files, &[("sample-rate", "128"), ("events", events)]).unwrap().load_sessions().unwrap().remove(0)
}

#[test]
fn markers_of_other_tools_keep_their_roles() {
    for label in ["bad", "BAD", "BAD_blink", "BAD_cough", "bad blink", "bad_ET", "bad 2", "Bad Interval/Userdefined"] {
        assert!(Event::new(0.0, 1.0, label).is_artifact_marker(), "{label}");
    }
    for label in ["boundary", "edge", "BAD boundary", "EDGE boundary", "New Segment/"] {
        assert_eq!(Event::new(0.0, 0.0, label).role, EventRole::Boundary, "{label}");
    }
}

#[test]
fn classes_that_start_like_markers_are_kept() {
    for (events, expected) in [
        ([("calm", 2), ("bad mood", 2), ("edge case", 2)], "calm, bad mood, edge case"),
        ([("calm", 2), ("BAD_MOOD", 3), ("GOOD_MOOD", 4)], "calm, BAD_MOOD, GOOD_MOOD"),
        ([("calm", 2), ("BADMINTON", 2), ("BAD_blink", 2)], "calm, BADMINTON"),
    ] {
        let session = load_session(&[("raw.csv", format_recording(&events))], "");
        assert_eq!(session.classes.join(", "), expected);
        assert_eq!(session.diagnostics.format_flags(), [""; 0]);
    }
}

#[test]
fn ambiguous_bad_interval_is_flagged_and_can_be_listed_as_class() {
    let files = [("raw.csv", format_recording(&[("calm", 2), ("bad mood", 3), ("busy", 2)]))];
    let session = load_session(&files, "");
    assert_eq!(session.classes, ["calm", "busy"]);
    assert!(session.diagnostics.format_flags()[0].contains("bad intervals: bad mood"));
    assert_eq!(load_session(&files, "calm,bad mood").classes, ["calm", "bad mood"]);
}

#[test]
fn embedded_class_does_not_mask_its_trial_in_events_file() {
    let recording = format_recording(&[("calm", 2), ("bad mood", 2), ("busy", 2)]);
    let events = "onset\tduration\ttrial_type\n0\t2\tcalm\n2\t2\tsad\n4\t2\tbusy\n";
    let session = load_session(&[("sub-1_eeg.csv", recording), ("sub-1_events.tsv", events.into())], "");
    assert_eq!(session.classes, ["calm", "sad", "busy"]);
}
