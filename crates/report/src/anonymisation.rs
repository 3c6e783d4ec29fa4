//! Replaces subject names in reports with numbers, since file names can hold real names. Only structured fields are
//! replaced; message text is never edited.

use std::collections::BTreeMap;

use evofa_core::{
    diagnostic::Diagnostics,
    report::{Findings, Labelling, Report, StudyReport, find_session_indices},
    session::{SessionInfo, UNKNOWN_SUBJECT, paths::SAMPLE_NAME},
    sorting::CompactSort,
    text::SESSION_PAIR_SEPARATOR,
};
use itertools::{Itertools, chain};

/// A larger number in a subject ID could be a date or a patient number.
const MAX_SUBJECT_NUMBER: usize = 999;
/// The flags whose choices hold no name of an array, a column or a file. Anonymisation removes every other choice.
const PUBLIC_CHOICES: &str = "axes band-pass bands channels epoch-end epoch-start events feature interpolate notch \
pick-channels rating reference reject resample sample-rate smooth-features step-seconds threshold trial-seconds";

/// Maps session, subject and private class names to anonymous aliases.
pub struct Aliases<'a> {
    sessions: &'a [SessionInfo],
    /// The subject number of each of `sessions`.
    numbers: Vec<usize>,
    private_classes: Vec<&'a String>,
}

/// Parses the number in a subject ID such as `sub-04` or `S12`.
fn parse_subject_number(subject: &str) -> Option<usize> {
    let digits = subject.trim_start_matches(char::is_alphabetic).trim_start_matches(['-', '_', ' ']);
    digits.parse().ok().filter(|&number| number <= MAX_SUBJECT_NUMBER)
}

/// Numbers `subjects`, which are in natural order. Each keeps the number in its ID if that is unique and
/// `keeps_numbers` is set. The others get higher numbers, skipping any that occurs in another subject's ID.
fn number_subjects(subjects: &[&String], keeps_numbers: bool) -> Vec<usize> {
    let parsed_numbers = subjects.iter().map(|subject| parse_subject_number(subject)).collect_vec();
    let mut last_number = parsed_numbers.iter().flatten().copied().max().unwrap_or(0);
    let contains_number = |subject: &str, number: usize| {
        subject.split(|c: char| !c.is_ascii_digit()).any(|digits| digits.parse() == Ok(number))
    };
    let assign_number = |(subject, number): (&&String, &Option<usize>)| {
        let is_unique = parsed_numbers.iter().filter(|other| *other == number).count() == 1;
        number.filter(|_| keeps_numbers && is_unique).unwrap_or_else(|| {
            last_number += 1;
            while subjects.iter().any(|other| other != subject && contains_number(other, last_number)) {
                last_number += 1;
            }
            last_number
        })
    };
    subjects.iter().zip(&parsed_numbers).map(assign_number).collect()
}

/// Returns the key to an evaluation's exports, as [`Aliases::list_pairs`] does.
pub fn list_aliases(report: &Report) -> Vec<(String, String)> {
    Aliases::new(&report.data).list_pairs()
}

/// Returns the key to a study's exports, as [`Aliases::list_pairs`] does.
pub fn list_study_aliases(report: &StudyReport) -> Vec<(String, String)> {
    Aliases::for_study(&report.sessions).list_pairs()
}

impl<'a> Aliases<'a> {
    /// Numbers the subjects. A unique number in a subject ID is preserved; other subjects get higher numbers.
    pub fn new(sessions: &'a [SessionInfo]) -> Self {
        Self::assign_numbers(sessions, false)
    }

    /// Like [`Self::new`], but renumbers every subject if their order would change otherwise. A study is rerun from its
    /// report, and draws its training subjects by that order.
    pub fn for_study(sessions: &'a [SessionInfo]) -> Self {
        Self::assign_numbers(sessions, true)
    }

    fn assign_numbers(sessions: &'a [SessionInfo], keeps_order: bool) -> Self {
        let subjects = sessions.iter().map(|session| &session.person).unique();
        let subjects = subjects.sorted_naturally_by(|&subject| subject).collect_vec();
        let mut subject_numbers = number_subjects(&subjects, true);
        if keeps_order && !subject_numbers.is_sorted() {
            subject_numbers = number_subjects(&subjects, false);
        }
        let find_subject = |session: &SessionInfo| subjects.iter().position(|&subject| *subject == session.person);
        let numbers = sessions.iter().map(|session| subject_numbers[find_subject(session).unwrap_or(0)]).collect();
        let private_sessions = sessions.iter().filter(|session| session.has_private_classes);
        let private_classes = private_sessions.flat_map(|session| &session.classes).unique().collect();
        Self { sessions, numbers, private_classes }
    }

    /// Returns `(alias, original)` for each subject and then each private class whose name changes.
    pub fn list_pairs(&self) -> Vec<(String, String)> {
        let mut pairs = Vec::new();
        for (index, SessionInfo { name, person, .. }) in self.sessions.iter().enumerate() {
            let number = self.numbers[index];
            if person == UNKNOWN_SUBJECT {
                pairs.push((self.format_session(index), name.clone()));
            } else if name != SAMPLE_NAME && *person != number.to_string() && !self.numbers[..index].contains(&number) {
                pairs.push((format!("Person {number}"), person.clone()));
            }
        }
        pairs.extend(self.iter_class_pairs());
        pairs.retain(|(alias, original)| alias != original);
        pairs
    }

    /// Returns one line per changed name, such as "Person 1, session 2 is ann_day2.csv". Returns none if the aliases
    /// are evident: every subject has one session and keeps its number, and no class is private.
    pub fn format_mapping(&self) -> Vec<String> {
        let keeps_number =
            |(session, &number): (&SessionInfo, _)| parse_subject_number(&session.person) == Some(number);
        let keeps_numbers = self.sessions.iter().zip(&self.numbers).all(keeps_number);
        if keeps_numbers && self.numbers.iter().all_unique() && self.private_classes.is_empty() {
            return Vec::new();
        }
        let sessions =
            self.sessions.iter().enumerate().map(|(index, session)| (self.format_session(index), session.name.clone()));
        let changed = chain(sessions, self.iter_class_pairs()).filter(|(alias, name)| alias != name);
        changed.map(|(alias, name)| format!("{alias} is {name}")).collect()
    }

    fn iter_class_pairs(&self) -> impl Iterator<Item = (String, String)> {
        self.private_classes.iter().map(|&class| (self.get_class_alias(class), class.clone()))
    }

    /// Returns the alias of a session name, or of two names that the session split joined with an arrow.
    pub fn find_session_alias(&self, name: &str) -> Option<String> {
        let indices = find_session_indices(name, self.sessions)?;
        Some(indices.into_iter().map(|index| self.format_session(index)).join(SESSION_PAIR_SEPARATOR))
    }

    fn format_session(&self, index: usize) -> String {
        let (SessionInfo { name, session, .. }, number) = (&self.sessions[index], self.numbers[index]);
        if name == SAMPLE_NAME { name.clone() } else { format!("Person {number}, session {session}") }
    }

    /// Returns the alias of a private class, and any other class name unchanged.
    pub fn get_class_alias(&self, class: &str) -> String {
        let index = self.private_classes.iter().position(|private| *private == class);
        index.map_or(class.into(), format_class)
    }

    fn find_subject_number(&self, subject: &str) -> Option<String> {
        Some(self.numbers[self.sessions.iter().position(|session| session.person == subject)?].to_string())
    }

    fn anonymise_sessions(&self) -> Vec<SessionInfo> {
        let anonymise = |(index, session): (usize, &SessionInfo)| SessionInfo {
            name: self.format_session(index),
            person: self.numbers[index].to_string(),
            was_unnamed: session.is_subject_unknown(),
            classes: session.classes.iter().map(|class| self.get_class_alias(class)).collect(),
            has_private_classes: false,
            ..session.clone()
        };
        self.sessions.iter().enumerate().map(anonymise).collect()
    }

    /// Replaces session names with aliases and removes all other names.
    fn anonymise_diagnostics(&self, diagnostics: &mut Diagnostics) {
        diagnostics.0.retain(|diagnostic| !diagnostic.text.is_empty());
        for diagnostic in &mut diagnostics.0 {
            diagnostic.names = diagnostic.names.iter().filter_map(|name| self.find_session_alias(name)).collect();
        }
    }

    /// Anonymises everything except `findings.name`, which the caller replaces.
    fn anonymise_findings(&self, findings: &mut Findings) {
        let rename_class = |class: &mut String| *class = self.get_class_alias(class);
        findings.classes.iter_mut().chain(&mut findings.lone_class).for_each(rename_class);
        let Some(inspection) = &mut findings.read else { return };
        inspection.name = self.find_session_alias(&inspection.name).unwrap_or_default();
        let trial_classes = inspection.trials.iter_mut().map(|trial| &mut trial.class);
        inspection.classes.iter_mut().chain(trial_classes).for_each(rename_class);
        inspection.choices.retain(|choice| match choice.flag.as_str() {
            "labels" => self.private_classes.is_empty(),
            flag => PUBLIC_CHOICES.split(' ').contains(&flag),
        });
        // An array can be named after its file or its subject.
        let columns = inspection.provenance.iter_mut().flat_map(|provenance| &mut provenance.columns);
        columns.for_each(|column| column.names.clear());
        self.anonymise_diagnostics(&mut inspection.diagnostics);
        (inspection.notes, inspection.flags) =
            (inspection.diagnostics.format_notes(), inspection.diagnostics.format_flags());
    }

    fn anonymise_read_options(&self, options: &mut BTreeMap<String, String>) {
        options.retain(|flag, _| {
            self.private_classes.is_empty() || !["drop-classes", "merge-classes"].contains(&flag.as_str())
        });
    }
}

fn format_class(index: usize) -> String {
    format!("Class {}", index + 1)
}

pub(crate) fn anonymise_report(original: &Report) -> Report {
    let (aliases, mut report) = (Aliases::new(&original.data), original.clone());
    for session in &mut report.sessions {
        session.name = aliases.find_session_alias(&session.name).unwrap_or_default();
    }
    report.summary.iter_mut().chain(&mut report.sessions).for_each(|findings| aliases.anonymise_findings(findings));
    aliases.anonymise_diagnostics(&mut report.diagnostics);
    aliases.anonymise_read_options(&mut report.reading);
    Report { data: aliases.anonymise_sessions(), notes: report.diagnostics.format_all(), ..report }
}

pub(crate) fn anonymise_study(original: &StudyReport) -> StudyReport {
    let (aliases, mut report) = (Aliases::for_study(&original.sessions), original.clone());
    for group in &mut report.groups {
        for subject in &mut group.people {
            subject.name = aliases.find_subject_number(&subject.name).unwrap_or_default();
        }
        group.summary.iter_mut().chain(&mut group.people).for_each(|findings| aliases.anonymise_findings(findings));
    }
    report.maps.iter_mut().flat_map(|map| &mut map.classes).for_each(|class| *class = aliases.get_class_alias(class));
    aliases.anonymise_diagnostics(&mut report.diagnostics);
    aliases.anonymise_read_options(&mut report.reading);
    StudyReport { sessions: aliases.anonymise_sessions(), notes: report.diagnostics.format_all(), ..report }
}

pub(crate) fn anonymise_labelling(original: &Labelling) -> Labelling {
    let choose_alias = |name: &str, alias: &str| if name == SAMPLE_NAME { SAMPLE_NAME } else { alias }.to_owned();
    let calibration_alias = if original.calibration == original.name { "Recording 1" } else { "Recording 2" };
    let mut labelling = Labelling {
        name: choose_alias(&original.name, "Recording 1"),
        calibration: choose_alias(&original.calibration, calibration_alias),
        has_private_classes: false,
        ..original.clone()
    };
    let labels = labelling.classes.iter_mut().chain(labelling.windows.iter_mut().map(|window| &mut window.label));
    for label in labels.filter(|_| original.has_private_classes) {
        *label = format_class(original.classes.iter().position(|class| class == label).unwrap_or(0));
    }
    labelling
}
