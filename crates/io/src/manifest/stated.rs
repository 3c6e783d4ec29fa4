//! The values that the user stated for each input file: the manifest file's rows, overlaid with the page's edits.

use std::collections::{HashMap, HashSet};

use evofa_core::{
    Error,
    session::{ManifestEdit, ManifestRow, Origin},
};
use itertools::Itertools;

use super::table::{UserManifest, format_row_name, normalize_row};

/// The user's rows, by the exact path of their file.
#[derive(Default)]
pub struct StatedRows {
    by_path: HashMap<String, Vec<ManifestRow>>,
    pub edited_paths: HashSet<String>,
}

impl StatedRows {
    /// Collects the rows of each of `paths`. An invalid row is kept, so that it can be shown, and adds to `errors`.
    pub fn new(paths: &[&str], user: &UserManifest, edits: &[ManifestEdit], errors: &mut Vec<Error>) -> Self {
        let unknown_edits = edits.iter().filter(|edit| !ManifestRow::FIELD_NAMES.contains(&edit.column.as_str()));
        errors.extend(unknown_edits.map(|edit| Error::Invalid(format!("unknown column `{}`", edit.column))));
        let (mut stated, edits) = (Self::default(), edits.iter().into_group_map_by(|edit| edit.path.as_str()));
        for &path in paths {
            let mut rows = user.find_rows(path).map_err(|error| errors.push(error)).unwrap_or_default().to_vec();
            if rows.iter().all(|row| row.part.is_some()) {
                rows.push(ManifestRow::default());
            }
            rows.iter_mut().for_each(|row| row.path = path.into());
            if edits.get(path).into_iter().flatten().filter(|edit| edit.apply_to(&mut rows)).count() > 0 {
                for row in &mut rows {
                    errors.extend(normalize_row(row).err().map(|error| error.with_context(&format_row_name(row))));
                }
                stated.edited_paths.insert(path.into());
            }
            stated.by_path.insert(path.into(), rows);
        }
        stated
    }

    /// Returns the rows of the file at `path` and of its parts.
    pub fn get_rows(&self, path: &str) -> &[ManifestRow] {
        self.by_path.get(path).map_or(&[], Vec::as_slice)
    }

    /// Returns the row of `part`, or the file's own row if that is `None`.
    pub fn find_row(&self, path: &str, part: Option<usize>) -> Option<&ManifestRow> {
        self.get_rows(path).iter().find(|row| row.part == part)
    }

    /// Returns whether the user stated any value for the file at `path` or for one of its parts.
    pub fn has_values(&self, path: &str) -> bool {
        self.get_rows(path)
            .iter()
            .any(|row| !row.options.is_empty() || row.get_fields().into_iter().any(Option::is_some))
    }

    /// Gives [`Origin::User`] to exactly those cells of `row` that the user stated, so that they can be exported.
    /// A value that follows from a flag or from another row becomes [`Origin::Inferred`].
    pub fn mark_stated_cells(&self, row: &mut ManifestRow) {
        let stated_fields = self.find_row(&row.path, row.part).map(ManifestRow::get_fields);
        for (index, field) in row.get_fields_mut().into_iter().enumerate() {
            let stated = stated_fields.and_then(|fields| fields[index].as_ref());
            match (field.as_mut().filter(|field| field.origin == Origin::User), stated) {
                (Some(derived), None) => derived.origin = Origin::Inferred,
                (None, Some(stated)) => *field = Some(stated.clone()),
                _ => {}
            }
        }
    }
}
