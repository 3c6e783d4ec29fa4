//! Notes and warnings about the input. File names are a separate field, so an export can omit them.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A message elides the names beyond this count.
const MAX_DISPLAYED_NAMES: usize = 20;

/// The category of a [`Diagnostic`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// An assumption, or input that was not needed.
    Note,
    /// A problem in the data.
    Flag,
    /// Input that could have changed a result and was not used.
    Skipped,
}

/// One message about the input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct Diagnostic {
    pub severity: Severity,
    /// Exported as it is, so it must contain no name of a file, subject, array or private class.
    pub text: String,
    /// The files, sessions, arrays or classes that it concerns. Anonymised exports omit them.
    pub names: Vec<String>,
}

/// A list of distinct diagnostics.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct Diagnostics(pub Vec<Diagnostic>);

impl Diagnostic {
    /// Creates a diagnostic without names.
    pub fn new(severity: Severity, text: impl Into<String>) -> Self {
        Self { severity, text: text.into(), names: Vec::new() }
    }

    /// Sets the names of the affected files or sessions.
    pub fn with_names(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { names: names.into_iter().map(Into::into).collect(), ..self }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if self.names.is_empty() {
            return formatter.write_str(&self.text);
        }
        let (displayed, omitted) = self.names.split_at(self.names.len().min(MAX_DISPLAYED_NAMES));
        write!(formatter, "{} ({}{})", self.text, displayed.join(", "), if omitted.is_empty() { "" } else { ", …" })
    }
}

impl Diagnostics {
    /// Creates a note from each text.
    pub fn from_notes(texts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self(texts.into_iter().map(|text| Diagnostic::new(Severity::Note, text)).collect())
    }

    /// Adds a [`Severity::Note`].
    pub fn add_note(&mut self, text: impl Into<String>) {
        self.extend([Diagnostic::new(Severity::Note, text)]);
    }

    /// Adds a diagnostic about `name`, which anonymised exports omit.
    pub fn add_named(&mut self, severity: Severity, text: impl Into<String>, name: &str) {
        self.extend([Diagnostic::new(severity, text).with_names([name])]);
    }

    /// Adds a [`Severity::Flag`].
    pub fn add_flag(&mut self, text: impl Into<String>) {
        self.extend([Diagnostic::new(Severity::Flag, text)]);
    }

    /// Adds the diagnostics that are not already present.
    pub fn extend(&mut self, diagnostics: impl IntoIterator<Item = Diagnostic>) {
        for diagnostic in diagnostics {
            if !self.0.contains(&diagnostic) {
                self.0.push(diagnostic);
            }
        }
    }

    /// Formats the diagnostics that have one of `severities`.
    pub fn format_messages(&self, severities: &[Severity]) -> Vec<String> {
        self.0.iter().filter(|diagnostic| severities.contains(&diagnostic.severity)).map(ToString::to_string).collect()
    }

    /// Formats the notes.
    pub fn format_notes(&self) -> Vec<String> {
        self.format_messages(&[Severity::Note])
    }

    /// Formats the flags and the messages about skipped input.
    pub fn format_flags(&self) -> Vec<String> {
        self.format_messages(&[Severity::Flag, Severity::Skipped])
    }

    /// Formats the flags, then the notes.
    pub fn format_all(&self) -> Vec<String> {
        [self.format_flags(), self.format_notes()].concat()
    }

    /// Returns the names of the skipped inputs.
    pub fn list_skipped_names(&self) -> impl Iterator<Item = &String> {
        let skipped = self.0.iter().filter(|diagnostic| diagnostic.severity == Severity::Skipped);
        skipped.flat_map(|diagnostic| &diagnostic.names)
    }
}
