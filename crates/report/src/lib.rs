//! Renders reports as tables, figures, methods text and exported files.

pub mod anonymisation;
mod axis;
mod canvas;
pub mod cell;
pub mod chart;
mod citations;
mod comparison;
pub mod drawing;
pub mod export_request;
pub mod exports;
pub mod glossary;
pub mod headline;
mod html;
pub mod inspection;
pub mod lengths;
mod line_plot;
mod markup;
mod methods_text;
pub mod scalp;
pub mod serialization;
pub mod spreadsheet;
pub mod study;
pub mod text_table;
pub mod timeline;
pub mod training_progress;

pub use comparison::{Comparison, ComparisonEntry};
pub use drawing::FigureOptions;
pub use exports::ExportOptions;
pub use inspection::format_stated_manifest;
