//! The rows of the manifest, and the user's edits to them.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString};

use super::Origin;
use crate::text::is_missing;

/// A manifest value and its origin.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct Field {
    pub value: String,
    pub origin: Origin,
}

/// The metadata of one file, or of one session in a file that holds several.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct ManifestRow {
    pub path: String,
    /// The 1-based index of a session within the file, or `None` for the file's own row.
    pub part: Option<usize>,
    pub subject: Option<Field>,
    pub session: Option<Field>,
    pub run: Option<Field>,
    /// Set where the whole file is one trial.
    pub class: Option<Field>,
    /// Orders the files of a session, or the sessions of a subject, in time.
    pub order: Option<Field>,
    pub sample_rate: Option<Field>,
    /// The `use` column: a [`SessionRole`] as text.
    pub role: Option<Field>,
    /// Per-file read options, as flag name and value.
    pub options: Vec<(String, String)>,
}

/// A value of the manifest's `use` column.
#[derive(Clone, Copy, PartialEq, Debug, Serialize, Deserialize, Display, EnumString, EnumIter)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum SessionRole {
    Train,
    Validate,
    Skip,
}

/// One cell that the user entered in the page's manifest table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ManifestEdit {
    pub path: String,
    pub part: Option<usize>,
    /// One of [`ManifestRow::FIELD_NAMES`].
    pub column: String,
    pub text: String,
}

impl Field {
    /// Creates a field.
    pub fn new(value: impl ToString, origin: Origin) -> Self {
        Self { value: value.to_string(), origin }
    }

    /// Stores `candidate` in `field`, unless the current value's origin has higher precedence.
    pub fn update(field: &mut Option<Self>, candidate: Option<Self>) {
        if let Some(candidate) = candidate.filter(|new| field.as_ref().is_none_or(|old| old.origin <= new.origin)) {
            *field = Some(candidate);
        }
    }

    /// Returns the value, if `field` is set.
    pub fn get_value(field: &Option<Self>) -> Option<&str> {
        field.as_ref().map(|field| field.value.as_str())
    }

    /// Returns the origin, if `field` is set.
    pub fn get_origin(field: &Option<Self>) -> Option<Origin> {
        field.as_ref().map(|field| field.origin)
    }

    /// Returns the value, if the user supplied it.
    pub fn get_user_value(field: &Option<Self>) -> Option<&str> {
        Self::get_value(field).filter(|_| Self::get_origin(field) == Some(Origin::User))
    }
}

impl ManifestEdit {
    /// Stores the text in its row of `rows`, and adds that row if it is a part's.
    /// Returns `false` if the text is blank, or the path or column is unknown.
    pub fn apply_to(&self, rows: &mut Vec<ManifestRow>) -> bool {
        let (Self { path, part, .. }, text) = (self, self.text.trim());
        let column = ManifestRow::FIELD_NAMES.iter().position(|name| *name == self.column);
        let last = rows.iter().rposition(|row| row.path == *path);
        let (Some(column), Some(last), false) = (column, last, is_missing(text)) else { return false };
        let index = rows.iter().position(|row| row.path == *path && row.part == *part).unwrap_or_else(|| {
            rows.insert(last + 1, ManifestRow { path: path.clone(), part: *part, ..ManifestRow::default() });
            last + 1
        });
        *rows[index].get_fields_mut()[column] = Some(Field::new(text, Origin::User));
        true
    }
}

impl ManifestRow {
    /// The names of [`Self::get_fields`].
    pub const FIELD_NAMES: [&str; 7] = ["subject", "session", "run", "class", "order", "sample_rate", "use"];

    /// Returns the fields in the order of [`Self::FIELD_NAMES`].
    pub fn get_fields(&self) -> [&Option<Field>; 7] {
        [&self.subject, &self.session, &self.run, &self.class, &self.order, &self.sample_rate, &self.role]
    }

    /// Returns the fields mutably, in the order of [`Self::FIELD_NAMES`].
    pub fn get_fields_mut(&mut self) -> [&mut Option<Field>; 7] {
        let Self { subject, session, run, class, order, sample_rate, role, .. } = self;
        [subject, session, run, class, order, sample_rate, role]
    }

    /// Returns the role that the `use` column states.
    pub fn get_role(&self) -> Option<SessionRole> {
        Field::get_value(&self.role)?.parse().ok()
    }
}
