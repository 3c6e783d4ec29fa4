//! Upgrades reports from earlier releases by adding the fields that rendering and anonymisation depend on.
//! Those releases stored only message text, so this is the one module that parses it.

use super::{Findings, Labelling, Report, Score, StudyReport, find_session_indices};
use crate::{
    diagnostic::{Diagnostic, Diagnostics, Severity},
    session::{SessionInfo, paths},
};

/// In 0.2.0 this preceded the file's name in a message.
const FILE_SEPARATOR: &str = " The file is ";
/// Identifies the note about class names that were derived from file names.
const CLASSES_FROM_NAMES: &str = "from the files' names";
/// The prefixes of messages that quote an array or a label, either of which can be named after a file.
const QUOTING_PREFIXES: [&str; 3] = ["Read ", "The labels are `", "It has no label "];
/// The prefix of the note that lists the dropped classes, channels and bands.
const DROPPED_PREFIX: &str = "Left out as asked: ";

/// Adds the session list and structured diagnostics to a report that lacks them.
pub fn upgrade_report(mut report: Box<Report>) -> Box<Report> {
    // 0.1.0 did not list a report's sessions, so each one is treated as a separate subject.
    let build_session_info = |Findings { name, classes, .. }: &Findings| SessionInfo {
        name: name.clone(),
        person: name.clone(),
        session: 1,
        classes: classes.clone(),
        ..SessionInfo::default()
    };
    if report.data.is_empty() {
        report.data = report.sessions.iter().map(build_session_info).collect();
    }
    report.sessions.iter_mut().for_each(|findings| upgrade_findings(findings, &mut report.data));
    let find_subject =
        |findings: &Findings| Some(&report.data[*find_session_indices(&findings.name, &report.data)?.first()?].person);
    add_subject_sessions(
        &mut report.summary,
        &report.sessions,
        &report.sessions.iter().map(find_subject).collect::<Vec<_>>(),
    );
    add_diagnostics(&mut report.diagnostics, &[], &report.notes, &report.data);
    report
}

/// Adds structured diagnostics to a study report that lacks them.
pub fn upgrade_study(mut study: StudyReport) -> StudyReport {
    let all_findings = study.groups.iter_mut().flat_map(|group| &mut group.people);
    all_findings.for_each(|findings| upgrade_findings(findings, &mut study.sessions));
    for group in &mut study.groups {
        let subjects: Vec<_> = group.people.iter().map(|findings| Some(&findings.name)).collect();
        add_subject_sessions(&mut group.summary, &group.people, &subjects);
    }
    add_diagnostics(&mut study.diagnostics, &[], &study.notes, &study.sessions);
    study
}

/// Infers `has_private_classes` for labels that lack it, assuming that their classes came from file names.
pub fn upgrade_labelling(labelling: Labelling) -> Labelling {
    Labelling { has_private_classes: could_name_subjects(&labelling.classes), ..labelling }
}

/// Groups all `sessions` by their `subjects`, if `summary` lacks that grouping and it reproduces every mean.
fn add_subject_sessions(summary: &mut Option<Findings>, sessions: &[Findings], subjects: &[Option<&String>]) {
    let Some(summary) = summary.as_mut().filter(|summary| summary.subject_sessions.is_empty()) else { return };
    let mut groups: Vec<Vec<usize>> = Vec::new();
    for (index, subject) in subjects.iter().enumerate() {
        match groups.iter_mut().find(|group| subjects[group[0]] == *subject) {
            Some(group) => group.push(index),
            None => groups.push(vec![index]),
        }
    }
    let is_reproduced = |score: &Score| {
        let sum: Option<f64> = groups.iter().map(|group| score.compute_subject_accuracy(sessions, group)).sum();
        sum.is_some_and(|sum| (sum / groups.len() as f64 - score.accuracy).abs() < 1e-9)
    };
    if summary.results.iter().all(is_reproduced) {
        summary.subject_sessions = groups;
    }
}

fn could_name_subjects(classes: &[String]) -> bool {
    !classes.iter().all(|class| paths::is_condition(class))
}

fn upgrade_findings(findings: &mut Findings, sessions: &mut [SessionInfo]) {
    if findings.interpolation_warnings.is_empty() {
        let warnings = findings.warnings.iter().filter(|warning| warning.ends_with(Findings::INTERPOLATION_SUFFIX));
        findings.interpolation_warnings = warnings.cloned().collect();
    }
    let Some(inspection) = findings.read.as_mut().filter(|inspection| inspection.provenance.is_none()) else { return };
    add_diagnostics(&mut inspection.diagnostics, &inspection.flags, &inspection.notes, sessions);
    if inspection.notes.iter().any(|note| note.contains(CLASSES_FROM_NAMES)) {
        for index in find_session_indices(&inspection.name, sessions).unwrap_or_default() {
            sessions[index].has_private_classes = could_name_subjects(&sessions[index].classes);
        }
    }
}

/// Converts plain messages to diagnostics. A message with an embedded name is stored as a name, so exports omit it.
fn add_diagnostics(diagnostics: &mut Diagnostics, flags: &[String], notes: &[String], sessions: &[SessionInfo]) {
    if !diagnostics.0.is_empty() {
        return;
    }
    let has_classes_from_names = notes.iter().any(|note| note.contains(CLASSES_FROM_NAMES));
    let has_name = |text: &str| {
        let mut words = text.split(|c: char| !c.is_alphanumeric() && c != '.');
        words.any(|word| paths::rank_extension(word.trim_end_matches('.')).is_some())
            || text.contains(CLASSES_FROM_NAMES)
            || QUOTING_PREFIXES.iter().any(|prefix| text.starts_with(prefix))
            || (has_classes_from_names && text.starts_with(DROPPED_PREFIX))
            || sessions.iter().any(|session| text.contains(&session.name))
    };
    for (severity, messages) in [(Severity::Flag, flags), (Severity::Note, notes)] {
        for message in messages {
            let text = message.split(FILE_SEPARATOR).next().filter(|text| !has_name(text)).unwrap_or_default();
            diagnostics.0.push(Diagnostic::new(severity, text).with_names((text != message).then_some(message)));
        }
    }
}
