//! The message with which the page asks its export module for one file.

use evofa_core::report::{Labelling, Report, StudyReport};
use serde::{Deserialize, Serialize};

use crate::{Comparison, ExportOptions, exports::Exportable};

/// A result to export.
#[derive(Serialize, Deserialize)]
pub enum ExportSource {
    Report(Box<Report>),
    Study(Box<StudyReport>),
    Labels(Box<Labelling>),
    Comparison(Comparison),
}

/// A result, and which of its files to render.
#[derive(Serialize, Deserialize)]
pub struct ExportRequest {
    pub source: ExportSource,
    pub options: ExportOptions,
    pub file_name: String,
}

impl ExportRequest {
    /// Returns the content of the file, or `None` if the result has no such file.
    pub fn render_file(&self) -> Option<String> {
        let files = match &self.source {
            ExportSource::Report(report) => report.export_files(&self.options),
            ExportSource::Study(report) => report.export_files(&self.options),
            ExportSource::Labels(labels) => labels.export_files(&self.options),
            ExportSource::Comparison(comparison) => comparison.export_files(&self.options),
        };
        files.into_iter().find(|(name, _)| *name == self.file_name).map(|(_, content)| content)
    }
}
