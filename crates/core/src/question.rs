//! Read options that the user must supply, and those that a reader resolved. Both are identified by flag name.

use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// A message lists at most this many options. The web UI offers all of them.
const MAX_DISPLAYED_OPTIONS: usize = 12;

/// A request for the value of a flag that a reader cannot infer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub text: String,
    pub flag: String,
    /// Empty if the answer is free text.
    pub options: Vec<String>,
    /// The first rows of the table, or a list of the variables, after a header row.
    pub preview: Vec<Vec<String>>,
}

/// A flag that affected how a file was read, with its resolved value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct Choice {
    pub flag: String,
    pub value: String,
    pub options: Vec<String>,
}

impl Question {
    /// Creates a free-text question about `flag`.
    pub fn new(flag: &str, text: impl Into<String>) -> Self {
        Self { text: text.into(), flag: flag.into(), options: Vec::new(), preview: Vec::new() }
    }

    /// Sets the valid answers.
    pub fn with_options(self, options: impl IntoIterator<Item = impl ToString>) -> Self {
        Self { options: options.into_iter().map(|option| option.to_string()).collect(), ..self }
    }

    /// Sets the preview table.
    pub fn with_preview(self, preview: Vec<Vec<String>>) -> Self {
        Self { preview, ..self }
    }
}

impl Choice {
    /// Records that `flag` resolved to `value`.
    pub fn new(flag: &str, value: impl ToString) -> Self {
        Self { flag: flag.into(), value: value.to_string(), options: Vec::new() }
    }

    /// Sets the valid values.
    pub fn with_options(self, options: impl IntoIterator<Item = impl ToString>) -> Self {
        Self { options: options.into_iter().map(|option| option.to_string()).collect(), ..self }
    }
}

impl fmt::Display for Question {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}; use --{}", self.text, self.flag)?;
        if self.options.is_empty() {
            return Ok(());
        }
        let ellipsis = if self.options.len() > MAX_DISPLAYED_OPTIONS { " | …" } else { "" };
        write!(formatter, " {}{ellipsis}", self.options.iter().take(MAX_DISPLAYED_OPTIONS).format(" | "))
    }
}
