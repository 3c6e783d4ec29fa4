//! Tests which sessions train and validate, and the warnings about that.

use evofa_core::session::{SessionInfo, SessionRole};
use evofa_engine::job::roles::{assign_roles, describe_class_mismatch, list_training_warnings};
use itertools::Itertools;

/// Returns a session for each letter of `subjects`. `?` is a session without a subject.
fn create_sessions(subjects: &str) -> Vec<SessionInfo> {
    let create_session = |(index, subject): (usize, char)| SessionInfo {
        name: format!("file {index}"),
        person: if subject == '?' { format!("file {index}") } else { subject.into() },
        classes: vec!["x".into(), "y".into()],
        ..SessionInfo::default()
    };
    subjects.chars().enumerate().map(create_session).collect()
}

/// Parses `t` as train, `v` as validate, and any other letter as unstated.
fn parse_roles(letters: &str) -> Vec<Option<SessionRole>> {
    let roles = [('t', SessionRole::Train), ('v', SessionRole::Validate)];
    letters.chars().map(|letter| Some(roles.iter().find(|role| role.0 == letter)?.1)).collect()
}

#[test]
fn unstated_sessions_follow_their_subject_or_the_default() {
    for (subjects, stated, has_other_validation, expected) in [
        ("abcde", "-----", false, "vtttv"),
        ("aaa", "---", false, "ttv"),
        ("a", "-", false, "t"),
        ("aabbcc", "v-----", false, "vvtttt"),
        ("aabbcc", "-----t", false, "ttvvtt"),
        ("aabb", "t---", false, "ttvv"),
        ("aaabb", "tv---", false, "tvttt"),
        ("aaa", "v--", false, "vtt"),
        ("ab", "tt", false, "tt"),
        ("abcd", "----", true, "tttt"),
        ("aabb", "v---", true, "vvtt"),
    ] {
        let roles = assign_roles(&create_sessions(subjects), &parse_roles(stated), has_other_validation);
        assert_eq!(roles.into_iter().map(Some).collect_vec(), parse_roles(expected), "{subjects} {stated}");
    }
}

#[test]
fn training_warns_unless_validation_subjects_are_new() {
    let list_warnings = |sessions: &[SessionInfo], roles| {
        list_training_warnings(sessions, &parse_roles(roles).into_iter().flatten().collect_vec())
    };
    assert_eq!(list_warnings(&create_sessions("ab"), "tv"), [""; 0]);
    let mut mixed = create_sessions("ab");
    assert_eq!(describe_class_mismatch(&mixed), None);
    mixed[1].classes[1] = "z".into();
    assert!(describe_class_mismatch(&mixed).unwrap().contains("file 0 has x and y, and file 1 has x and z"));
    for (sessions, roles, expected) in [
        (create_sessions("abbb"), "ttvv", "Subject b both trains and validates"),
        (create_sessions("aA"), "tv", "Subject A both trains and validates"),
        (create_sessions("a?"), "tv", "validation files name no subject"),
        (create_sessions("?a"), "tv", "training files name no subject"),
        (create_sessions("ab"), "tt", "no session to validate on"),
        (create_sessions("ab"), "vv", "none is left to train on"),
    ] {
        let warnings = list_warnings(&sessions, roles);
        assert!(matches!(&warnings[..], [text] if text.contains(expected) && !text.contains("--")), "{warnings:?}");
    }
}
