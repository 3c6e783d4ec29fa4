//! Divides a study into independent units, each with one test session and its training and validation sessions.

use alphanumeric_sort::compare_str;
use evofa_core::{
    Result,
    diagnostic::{Diagnostic, Diagnostics, Severity},
    random::{self, Purpose},
    require,
    session::{SessionInfo, match_classes},
    settings::Protocol,
    sorting::CompactSort,
    text::{format_count, format_list},
};
use itertools::Itertools;
use rand::seq::SliceRandom;

/// The paper trains on 12 of the 14 other subjects.
const TRAINING_SUBJECTS: usize = 12;
const OTHER_SUBJECTS: usize = 14;

/// One test session with its training and validation sessions.
#[derive(Clone, Debug, PartialEq)]
pub struct StudyUnit {
    pub test: SessionInfo,
    pub training: Vec<SessionInfo>,
    pub validation: Vec<SessionInfo>,
}

/// Returns the units and diagnostics for unused sessions, or an error if `protocol` cannot be applied.
pub fn plan_units(sessions: &[SessionInfo], protocol: Protocol, seed: u64) -> Result<(Vec<StudyUnit>, Diagnostics)> {
    validate_sessions(sessions, protocol)?;
    let sorted =
        sessions.iter().sorted_compact_by(|a, b| compare_str(&a.person, &b.person).then(a.session.cmp(&b.session)));
    let (sessions, mut units, mut unused) = (sorted.cloned().collect_vec(), Vec::new(), Vec::new());
    if protocol == Protocol::Intra {
        for group in sessions.chunk_by(|a, b| a.person == b.person) {
            if let [first, second, third, ..] = group {
                let (training, validation) = (vec![first.clone()], vec![second.clone()]);
                units.push(StudyUnit { test: third.clone(), training, validation });
            }
            unused.extend(group.get(3..).unwrap_or(group));
        }
        let max_count = sessions.iter().counts_by(|info| &info.person).into_values().max().unwrap_or(0);
        require!(
            !units.is_empty(),
            "the intra protocol needs three sessions of a person, and nobody has more than {max_count}"
        );
    } else {
        let min_subjects = if protocol == Protocol::Inter { 3 } else { 2 };
        let by_number = sessions.iter().into_group_map_by(|info| info.session);
        let max_subjects = by_number.values().map(Vec::len).max().unwrap_or(0);
        for (number, subjects) in by_number.into_iter().sorted_compact_by_key(|group| group.0) {
            if subjects.len() < min_subjects {
                unused.extend(subjects);
                continue;
            }
            for (index, &test) in subjects.iter().enumerate() {
                let mut others = subjects.iter().copied().filter(|&other| other != test).cloned().collect_vec();
                let mut validation = Vec::new();
                if protocol == Protocol::Inter {
                    others.shuffle(&mut random::create_rng(seed, Purpose::SubjectSplit, [number, index]));
                    let training_count = (others.len() * TRAINING_SUBJECTS + OTHER_SUBJECTS / 2) / OTHER_SUBJECTS;
                    validation = others.split_off(training_count.min(TRAINING_SUBJECTS).min(others.len() - 1));
                }
                units.push(StudyUnit { test: test.clone(), training: others, validation });
            }
        }

        require!(
            !units.is_empty(),
            "the {protocol} protocol needs {min_subjects} people with the same session number, and at most \
             {max_subjects} have one"
        );
    }
    let text = format!("The {protocol} protocol has no use for {}.", format_count(unused.len(), "session"));
    let skipped = Diagnostic::new(Severity::Skipped, text).with_names(unused.iter().map(|info| &info.name));
    Ok((units, Diagnostics(Vec::from_iter((!unused.is_empty()).then_some(skipped)))))
}

fn validate_sessions(sessions: &[SessionInfo], protocol: Protocol) -> Result<()> {
    for (a, b) in sessions.iter().tuple_combinations() {
        let (first, second) = (&a.name, &b.name);
        let is_distinct = (&a.person, a.session) != (&b.person, b.session);
        require!(is_distinct, "{first} and {second} are both session {} of person {}", a.session, a.person);
        require!(a.digest != b.digest, "{first} and {second} hold the same data, so one would train for the other");
        let has_same_classes = match_classes(&a.classes, &b.classes).is_some();
        let describe = |info: &SessionInfo| format!("{} has {}", info.name, format_list(&info.classes));
        require!(has_same_classes, "a study needs the same classes throughout: {}, and {}", describe(a), describe(b));
    }
    for session in sessions.iter().filter(|_| protocol == Protocol::Online) {
        let name = &session.name;
        require!(
            session.repeats_classes,
            "the online protocol scores trials after each class's first, and in {name} a class has only one"
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_sessions(subject_count: usize, session_count: usize) -> Vec<SessionInfo> {
        let create_session = |(subject, session): (usize, usize)| SessionInfo {
            representation: None,
            name: format!("{subject}_{session}"),
            person: subject.to_string(),
            was_unnamed: false,
            session,
            layout: String::new(),
            windows: 0,
            trial_count: None,
            classes: vec!["a".into(), "b".into()],
            has_private_classes: false,
            repeats_classes: true,
            digest: format!("{subject}_{session}"),
            place: [0, 0],
        };
        (1..=subject_count).rev().cartesian_product(1..=session_count).map(create_session).collect()
    }

    #[test]
    fn inter_protocol_splits_subjects_disjointly_in_the_paper_ratio() {
        for (subject_count, training_count) in [(3, 1), (8, 6), (15, 12), (16, 12), (24, 12)] {
            let (units, _) = plan_units(&create_sessions(subject_count, 2), Protocol::Inter, 0).unwrap();
            assert_eq!(units.len(), 2 * subject_count);
            for unit in units {
                let sessions = [vec![unit.test.clone()], unit.training.clone(), unit.validation].concat();
                assert_eq!(unit.training.len(), training_count);
                assert_eq!(sessions.iter().unique_by(|info| &info.person).count(), subject_count);
                assert!(sessions.iter().all(|info| info.session == unit.test.session));
            }
        }
    }

    #[test]
    fn intra_protocol_assigns_sessions_in_order() {
        let (units, diagnostics) = plan_units(&create_sessions(10, 4), Protocol::Intra, 0).unwrap();
        let names = [&units[9].training[0], &units[9].validation[0], &units[9].test].map(|info| info.name.as_str());
        assert_eq!(names, ["10_1", "10_2", "10_3"]);
        assert!(diagnostics.format_all()[0].contains("10_4"));
    }
}
