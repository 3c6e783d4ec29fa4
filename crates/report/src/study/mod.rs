//! Renders the report of a study.

mod figures;
mod notes;
mod tables;

pub use figures::render_study_figures;
pub use notes::{format_study_flags, list_study_cautions};
pub use tables::{build_inputs_table, build_subject_tables, build_summary_tables};
