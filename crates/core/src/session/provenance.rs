//! Whether the user, the file format or an inference supplied each fact about a session.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

/// The source of a metadata value, in ascending order of precedence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Origin {
    Inferred,
    Format,
    User,
}

impl Origin {
    /// Returns `User` if `option` is set, otherwise `default`.
    pub fn from_option<T>(option: &Option<T>, default: Self) -> Self {
        if option.is_some() { Self::User } else { default }
    }
}

/// The origins of a session's metadata. A field is `None` where the value is unknown or does not apply.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct Provenance {
    pub subject: Option<Origin>,
    pub session: Option<Origin>,
    pub run: Option<Origin>,
    pub trials: Option<Origin>,
    pub order: Option<Origin>,
    pub sample_rate: Option<Origin>,
    pub window_seconds: Option<Origin>,
    pub columns: Vec<ColumnRole>,
}

/// The columns or variables of a file that have one role, such as `label` or `signal`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct ColumnRole {
    pub role: String,
    pub names: Vec<String>,
    pub origin: Origin,
}

/// How the listed order of a session's trials relates to time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum TrialOrder {
    #[default]
    Chronological,
    /// Listed by stimulus, and presented in an order that the data set randomised and does not record.
    Randomised,
    Unknown,
}

impl Provenance {
    /// Records the `role` of `names`, unless there are none.
    pub fn add_columns<'a>(&mut self, role: &str, names: impl IntoIterator<Item = &'a String>, origin: Origin) {
        let names: Vec<String> = names.into_iter().cloned().collect();
        self.columns.extend((!names.is_empty()).then(|| ColumnRole { role: role.into(), names, origin }));
    }

    /// Formats the origins, such as "subject: inferred; trials: format".
    pub fn format_origins(&self) -> String {
        let origins = [
            ("subject", self.subject),
            ("session", self.session),
            ("run", self.run),
            ("trials", self.trials),
            ("order", self.order),
            ("sample rate", self.sample_rate),
            ("window length", self.window_seconds),
        ];
        let origins = origins.into_iter().filter_map(|(name, origin)| Some(format!("{name}: {}", origin?)));
        let columns = self.columns.iter().map(|column| format!("{} columns: {}", column.role, column.origin));
        origins.chain(columns).collect::<Vec<_>>().join("; ")
    }
}
