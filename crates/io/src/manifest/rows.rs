//! Builds each file's manifest row from its path and the user's manifest, and checks that the subjects are unambiguous.

use std::{collections::HashMap, sync::OnceLock};

use evofa_core::{
    Error, Result,
    diagnostic::{Diagnostic, Severity},
    question::Question,
    session::{Field, ManifestRow, Origin, ReadOptions, SessionRole, paths},
    sorting::CompactSort,
    text::format_count,
};
use itertools::Itertools;

use super::{
    stated::StatedRows,
    subjects::{self, AmbiguityKind},
    table::format_row_name,
};
use crate::summaries::describe_inputs;

/// The metadata of all input files.
#[derive(Default)]
pub struct Manifest {
    pub rows: Vec<ManifestRow>,
    pub stated: StatedRows,
    /// For each row, whether its file is certain to hold data, so that an error in it ends the job.
    pub is_required: Vec<bool>,
    /// The caller has another source of subjects, so no question is asked.
    pub ignores_ambiguity: bool,
    /// The ambiguity among the required files, and among those and the optional files whose paths name a subject.
    ambiguities: [OnceLock<Option<(AmbiguityKind, Question)>>; 2],
}

impl Manifest {
    /// Builds a row for each of `paths`, even if that adds to `errors`.
    pub fn new(
        paths: &[&str],
        is_required: Vec<bool>,
        stated: StatedRows,
        options: &ReadOptions,
        errors: &mut Vec<Error>,
    ) -> Self {
        let mut rows = Vec::new();
        for (&path, &is_required) in paths.iter().zip(&is_required) {
            let (mut row, stated_row) = (infer_row(path), stated.find_row(path, None));
            match subjects::extract_subject(path, &options.person) {
                Ok(subject) => Field::update(&mut row.subject, subject.map(|name| Field::new(name, Origin::User))),
                Err(error) if is_required && !stated_row.is_some_and(is_skipped) => errors.push(error),
                Err(_) => {}
            }
            stated_row.inspect(|stated_row| overlay_row(&mut row, stated_row));
            rows.push(row);
        }
        Self { rows, stated, is_required, ..Self::default() }
    }

    /// Returns each file's row, followed by its parts' rows if it holds several sessions or the user stated a part.
    /// `read_rows` has the rows that reading a file gave, by its index in [`Self::rows`].
    pub fn list_rows(&self, read_rows: &HashMap<usize, Vec<ManifestRow>>) -> Vec<ManifestRow> {
        let mut listed = Vec::new();
        for (index, row) in self.rows.iter().enumerate() {
            let read_rows = read_rows.get(&index).map_or(&[][..], Vec::as_slice);
            listed.push(read_rows.iter().rfind(|row| row.part.is_none()).unwrap_or(row).clone());
            let mut parts = read_rows.iter().filter(|row| row.part.is_some()).cloned().collect_vec();
            let stated_parts = self.stated.get_rows(&row.path).iter().filter(|row| row.part.is_some()).collect_vec();
            for &stated in &stated_parts {
                match parts.iter_mut().find(|part| part.part == stated.part) {
                    Some(part) => overlay_row(part, stated),
                    None => parts.push(stated.clone()),
                }
            }
            if parts.len() > 1 || !stated_parts.is_empty() {
                listed.extend(parts.into_iter().sorted_compact_by_key(|row| row.part));
            }
        }
        listed
    }

    /// Returns diagnostics that list the files and the parts that the user skipped.
    pub fn describe_skipped(&self) -> Vec<Diagnostic> {
        let (files, others): (Vec<_>, Vec<_>) = self.rows.iter().partition(|row| is_skipped(row));
        let parts = others.iter().flat_map(|row| self.stated.get_rows(&row.path)).filter(|row| is_skipped(row));
        let parts = parts.sorted_compact_by_key(|row| (&row.path, row.part)).collect();
        let describe = |(noun, rows): (&str, Vec<&ManifestRow>)| {
            let format_text = |inputs| format!("Skipped {inputs}, as the manifest says.");
            describe_inputs(Severity::Skipped, noun, rows.into_iter().map(format_row_name), format_text)
        };
        [("file", files), ("session", parts)].into_iter().filter_map(describe).collect()
    }

    /// Applies `--labels`, which has a class for each file, or for each file of every group in `groups`.
    pub fn assign_labels(&mut self, labels: &[String], groups: &[Vec<usize>]) -> Result<()> {
        for group in groups.iter().filter(|_| !labels.is_empty()) {
            for (position, &index) in group.iter().enumerate() {
                let label = match labels.len() {
                    count if count == group.len() => &labels[position],
                    count if count == self.rows.len() => &labels[index],
                    count => {
                        let file_count = format_count(self.rows.len(), "file");
                        let text = format!("{} were given for {file_count}", format_count(count, "class"));
                        return Err(Question::new("labels", text).into());
                    }
                };
                self.rows[index].class = Some(Field::new(label, Origin::User));
            }
        }
        Ok(())
    }

    /// Fails with a question if the paths identify the subjects of the item with `rows` in two ways. If `are_joined`,
    /// the words that differ between file names were classes or array names.
    pub fn check_subjects(&self, rows: &[usize], are_joined: bool) -> Result<()> {
        let is_optional = rows.iter().all(|&row| !self.is_required[row]);
        let has_subject = |row: usize| paths::infer_subject(&self.rows[row].path).is_some();
        let find_ambiguity = || self.find_ambiguity(|row| self.is_required[row] || (is_optional && has_subject(row)));
        let error = match self.ambiguities[usize::from(is_optional)].get_or_init(find_ambiguity) {
            Some((AmbiguityKind::ConflictingCodes, question)) => Error::from(question.clone()),
            Some((AmbiguityKind::CodeAndWords, question)) if !are_joined => question.clone().into(),
            _ => return Ok(()),
        };
        Err(if is_optional { error.with_context(&self.rows[rows[0]].path) } else { error })
    }

    /// Fails with a question on any subject ambiguity among the rows for which `is_used` holds.
    pub fn require_subjects(&self, is_used: impl Fn(usize) -> bool) -> Result<()> {
        self.find_ambiguity(is_used).map_or(Ok(()), |(_, question)| Err(question.into()))
    }

    fn find_ambiguity(&self, is_used: impl Fn(usize) -> bool) -> Option<(AmbiguityKind, Question)> {
        let rows =
            (0..self.rows.len()).filter(|&row| is_used(row) && !self.ignores_ambiguity).map(|row| &self.rows[row]);
        let inferred = rows.filter(|row| Field::get_user_value(&row.subject).is_none() && !is_skipped(row));
        subjects::find_ambiguity(&inferred.map(|row| row.path.as_str()).collect_vec())
    }
}

/// Returns whether the `use` of `row` is `skip`.
pub fn is_skipped(row: &ManifestRow) -> bool {
    row.get_role() == Some(SessionRole::Skip)
}

fn overlay_row(row: &mut ManifestRow, stated: &ManifestRow) {
    let fields = row.get_fields_mut().into_iter().zip(stated.get_fields());
    fields.for_each(|(field, value)| Field::update(field, value.clone()));
    row.options.clone_from(&stated.options);
}

fn infer_row(path: &str) -> ManifestRow {
    let parse_entity = |key| paths::parse_entity(path, key).map(|label| Field::new(label, Origin::Format));
    let infer_subject = || paths::parse_explicit_subject(path).map(|name| Field::new(name, Origin::Inferred));
    ManifestRow {
        path: path.into(),
        subject: parse_entity("sub").or_else(infer_subject),
        session: parse_entity("ses"),
        run: parse_entity("run"),
        ..ManifestRow::default()
    }
}
