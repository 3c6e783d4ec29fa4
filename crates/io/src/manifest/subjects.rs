//! Determines which path component identifies the subject. A wrong inference leaks subjects between the training and
//! test sets, so ambiguous paths produce a question.

use std::collections::HashMap;

use evofa_core::{
    Error, Result,
    question::Question,
    session::paths::{self, matches_keyword, normalize_subject},
};
use itertools::{Itertools, chain};

const DIRECTORY_PARTS: [&str; 3] = ["folder", "folder-2", "folder-3"];

const GROUP_WORDS: &str = "patient patients pat healthy hc group";
/// More distinct codes than this cannot be one subject's sessions.
const MAX_SESSIONS: usize = 9;

/// The reason that paths do not identify their subjects.
#[derive(Clone, Copy, PartialEq)]
pub enum AmbiguityKind {
    /// `P01/S1.npz`, or `patients/sub-01.npz` beside `controls/sub-01.npz`.
    ConflictingCodes,
    /// `S1/ann.npz`, unless the words turn out to be classes.
    CodeAndWords,
    /// `ann/day1.npz`, which has no subject code. Each file then counts as a subject.
    NoCode,
}

/// The values of one component across all paths.
struct PathColumn<'a> {
    part: String,
    values: Vec<&'a str>,
    /// For each path, the index of its value among the distinct values.
    groups: Vec<usize>,
}

fn extract_part<'a>(path: &'a str, selector: &str) -> Option<&'a str> {
    let stem = paths::file_stem(path);
    let value = match selector {
        "name" => Some(stem),
        "letters" => stem.split(|c: char| !c.is_alphabetic()).next(),
        "number" => stem.split(|c: char| !c.is_ascii_digit()).find(|digits| !digits.is_empty()),
        "path" => Some(&path[..paths::parent_directory(path).len() + stem.len()]),
        _ if let Some(depth) = DIRECTORY_PARTS.iter().position(|&part| part == selector) => {
            path.rsplit(['/', '\\']).nth(depth + 1)
        }
        _ => {
            // A date keeps its hyphens.
            let words = stem.split(['_', ' ', '.']).flat_map(|word| {
                let has_letters = word.contains(char::is_alphabetic);
                word.split(move |c| c == '-' && has_letters)
            });
            let index = selector.strip_prefix("word-")?.parse::<usize>().ok()?.checked_sub(1)?;
            words.filter(|word| !word.is_empty()).nth(index)
        }
    };
    value.filter(|value| !matches!(*value, "" | "." | ".."))
}

/// Returns the subject that the `--person` selectors `parts` extract from `path`, or `None` if there are none.
pub fn extract_subject(path: &str, parts: &[String]) -> Result<Option<String>> {
    let mut values = Vec::new();
    for selector in parts {
        let choices = "folder, folder-2, folder-3, name, word-1, word-2 and so on, letters, number and path";
        let to_error = || {
            Error::InvalidSetting(format!("{path} has no \"{selector}\" to give its person; the parts are {choices}"))
        };
        values.push(extract_part(path, selector).ok_or_else(to_error)?);
    }
    Ok((!values.is_empty()).then(|| values.join(" ")))
}

/// Returns the ambiguity, if any, in how `paths` identify subjects, with the question that resolves it.
pub fn find_ambiguity(paths: &[&str]) -> Option<(AmbiguityKind, Question)> {
    let (kind, combined_parts) = match paths.iter().map(|path| paths::infer_subject(path)).collect::<Option<Vec<_>>>() {
        Some(subjects) if have_session_suffixes(&subjects, paths) => (AmbiguityKind::CodeAndWords, None),
        Some(subjects) if paths.iter().any(|path| paths::parse_explicit_subject(path).is_none()) => {
            let is_ambiguous = has_subject_directories(&subjects, &list_candidate_columns(paths));
            is_ambiguous.then_some((AmbiguityKind::CodeAndWords, None))?
        }
        Some(subjects) => find_conflict(&subjects, paths)?,
        None => (AmbiguityKind::NoCode, None),
    };
    Some((kind, build_subject_question(paths, combined_parts)))
}

/// Returns whether `subjects` differ only in a possible session suffix, like `01pre`/`01post` or `ann1`/`ann2`.
fn have_session_suffixes(subjects: &[String], paths: &[&str]) -> bool {
    let are_explicit = paths.iter().all(|path| paths::parse_explicit_subject(path).is_some());
    let remove_suffix = |subject: &String| {
        let stem = match subject.starts_with(|c: char| c.is_ascii_digit()) {
            true => subject.trim_end_matches(char::is_alphabetic),
            // In `sub-ctl01` and `S01` the number is explicitly a subject's.
            false if are_explicit => subject,
            false => subject.trim_end_matches(|c: char| c.is_ascii_digit()),
        };
        normalize_subject(stem)
    };
    subjects.iter().map(|subject| normalize_subject(subject)).all_unique()
        && !subjects.iter().map(remove_suffix).all_unique()
}

/// Returns whether one of `subjects`, parsed from dated names, recurs in directories not named as sessions.
fn has_subject_directories(subjects: &[String], columns: &[PathColumn]) -> bool {
    let is_session = |value: &&str| paths::is_number(value) || paths::is_session_word(value);
    let mut directories = columns.iter().filter(|column| DIRECTORY_PARTS.contains(&column.part.as_str()));
    directories.any(|column| {
        !column.values.iter().all(is_session)
            && subjects.iter().zip(&column.groups).unique().count() > subjects.iter().unique().count()
    })
}

/// Builds the `--person` question. `combined_parts` names two components that may jointly identify the subject.
pub fn build_subject_question(paths: &[&str], combined_parts: Option<String>) -> Question {
    let mut columns = list_candidate_columns(paths);
    // A component that is unique per file is equivalent to `path`.
    columns.retain(|column| count_groups(&column.groups) < paths.len() || column.are_codes());
    let mut question = Question::new("person", "It is not clear which part of the files' paths names the person: ");
    for column in columns {
        question.text += &format!("`{}` is {}; ", column.part, column.format_examples());
        question.options.push(column.part);
    }
    if let Some(parts) = combined_parts {
        question.text += &format!("`{parts}` is for groups that use the same codes; ");
        question.options.push(parts);
    }
    question.text += "`path` makes each file a person. A manifest can also state it";
    question.options.push("path".into());
    question
}

/// Returns the components that all paths have and that could be the subject, omitting equivalents of earlier ones.
fn list_candidate_columns<'a>(paths: &[&'a str]) -> Vec<PathColumn<'a>> {
    let name_parts = "name word-1 word-2 word-3 word-4 word-5 word-6 letters number".split(' ');
    let mut columns: Vec<PathColumn> = Vec::new();
    for selector in chain(DIRECTORY_PARTS, name_parts) {
        let Some(values) = paths.iter().map(|path| extract_part(path, selector)).collect::<Option<Vec<_>>>() else {
            continue;
        };
        let groups = assign_groups(values.iter().map(|value| normalize_subject(value)));
        let column = PathColumn { part: selector.into(), groups, values };
        let is_subject_code =
            |first: &&str| column.are_codes() && !selector.starts_with("folder-") && !paths::is_paradigm(first);
        let is_equivalent =
            |other: &PathColumn| other.groups == column.groups && other.are_codes() >= column.are_codes();
        let could_be_subject = count_groups(&column.groups) > 1 || column.values.first().is_some_and(is_subject_code);
        if could_be_subject && !columns.iter().any(is_equivalent) {
            columns.push(column);
        }
    }
    columns
}

/// Detects a component that contradicts `subjects`, and returns any two that may jointly identify the subject.
fn find_conflict(subjects: &[String], paths: &[&str]) -> Option<(AmbiguityKind, Option<String>)> {
    let columns = &list_candidate_columns(paths);
    // `sub-01` and `subject1` can only be subjects. `S1` can be a session, and `P1` a phase.
    let is_short = |subject: &String| paths::parse_subject_code(subject).is_some_and(|(letters, _)| letters.len() == 1);
    let are_short =
        subjects.iter().all(is_short) && paths.iter().all(|path| paths::parse_entity(path, "sub").is_none());
    let subjects = assign_groups(subjects.iter().map(|subject| normalize_subject(subject)));
    let (subject_column, mut conflict) = (columns.iter().find(|column| column.groups == subjects), None);
    for column in columns {
        let pairs = assign_groups(subjects.iter().zip(&column.groups));
        let [subject_count, value_count, pair_count] =
            [&subjects, &column.groups, &pairs].map(|groups| count_groups(groups));
        let is_crossed = pair_count > subject_count.max(value_count);
        let combined_parts = subject_column.map(|other| format!("{},{}", column.part, other.part));
        if are_short && column.are_codes() && pair_count > subject_count.min(value_count) {
            return Some((AmbiguityKind::ConflictingCodes, None));
        }
        if is_crossed && column.values.iter().any(|value| matches_keyword(GROUP_WORDS, value)) {
            return Some((AmbiguityKind::ConflictingCodes, combined_parts));
        }
        // Bare numbers are sessions if they are dates, or do not outnumber the subjects.
        let is_session = |value: &&str| match value.contains(char::is_alphabetic) {
            true => paths::is_session_word(value),
            false => value_count <= subject_count || value.len() >= 6,
        };
        if are_short && is_crossed && subject_count <= MAX_SESSIONS && !column.values.iter().all(is_session) {
            conflict = conflict.or(Some((AmbiguityKind::CodeAndWords, combined_parts)));
        }
    }
    conflict
}

/// Maps each key to a group index, in order of first occurrence.
fn assign_groups<K: Eq + std::hash::Hash>(keys: impl Iterator<Item = K>) -> Vec<usize> {
    let mut indices = HashMap::new();
    let get_index = |key| {
        let next = indices.len();
        *indices.entry(key).or_insert(next)
    };
    keys.map(get_index).collect()
}

fn count_groups(groups: &[usize]) -> usize {
    groups.iter().max().map_or(0, |last| last + 1)
}

impl PathColumn<'_> {
    fn are_codes(&self) -> bool {
        self.values.iter().all(|value| paths::parse_subject_code(value).is_some())
    }

    fn format_examples(&self) -> String {
        let first_indices = (0..4).filter_map(|group| self.groups.iter().position(|&other| other == group));
        first_indices.map(|index| if self.groups[index] < 3 { self.values[index] } else { "…" }).join(", ")
    }
}

#[cfg(test)]
mod tests {
    use itertools::iproduct;

    use super::*;

    /// Returns the options of the question, if any, for three days of four subjects.
    fn get_question_options(pattern: &str) -> Option<String> {
        let format_path = |(day, (number, name)): (usize, (usize, &str))| {
            let path = pattern.replace("{d}", &day.to_string()).replace("{p}", &format!("{number:02}"));
            format!("lab/{}.npz", path.replace("{n}", name))
        };
        let paths = iproduct!(1..=3, (1..=4).zip(["ann", "bo", "cy", "di"])).map(format_path).collect_vec();
        find_ambiguity(&paths.iter().map(String::as_str).collect_vec()).map(|(_, question)| question.options.join(" "))
    }

    #[test]
    fn ambiguous_paths_produce_question() {
        for (pattern, parts) in [
            ("P{p}/S{d}", "folder name"),
            ("S{p}/S{d}", "folder name"),
            ("S{d}/{n}", "folder name name,folder"),
            ("{n}/S{d}", "folder name folder,name"),
            ("S{d}/{p}", "folder name name,folder"),
            ("{n}/day{d}", "folder name"),
            ("day{d}/{n}", "folder name"),
            ("S{d}_P{p}", "word-1 word-2"),
            ("S{d}-{n}", "word-1 word-2 word-2,word-1"),
            ("Exp{d}_S{p}", "word-1 word-2"),
            ("P300_S{p}_day{d}", "word-2 word-3"),
            ("group{d}/sub-{p}", "folder name folder,name"),
            ("{n}{d}", "letters number"),
            ("A{p}T{d}", "number"),
            ("{n}{d}_2024030{d}", "word-2 letters"),
            ("{n}/rest_2024030{d}", "folder name"),
        ] {
            assert_eq!(get_question_options(pattern), Some(format!("{parts} path")), "{pattern}");
        }
    }

    #[test]
    fn unambiguous_paths_produce_no_question() {
        for pattern in [
            "S{p}_day{d}",
            "S{p}_{d}",
            "S{p}/S{p}_2024-03-0{d}",
            "S{p}/session_{d}/features",
            "P300/S{p}_day{d}",
            "Exp{d}/S{p}",
            "S{d}/sub-{p}",
            "S{d}/subject{p}",
            "{d}/{p}_2013102{d}",
            "S{p}_pre_2024030{d}",
            "sub-{p}-ses-{d}",
        ] {
            assert_eq!(get_question_options(pattern), None, "{pattern}");
        }
    }

    #[test]
    fn selected_parts_are_joined() {
        let extract = |parts: &str| extract_subject("lab/ill/S01-a_day1.npz", &evofa_core::text::parse_list(parts));
        assert_eq!(extract("folder,word-1"), Ok(Some("ill S01".into())));
        assert_eq!(extract("folder-2,word-3"), Ok(Some("lab day1".into())));
        assert_eq!(extract(""), Ok(None));
        assert!(["folder-3", "word-0", "word-4", "ann"].iter().all(|parts| extract(parts).is_err()));
    }
}
