//! Studies: protocols that train and score every method on a set of subjects.

mod catalog;
mod diagnostics;
mod plan;
mod run;
mod source_cache;
mod unit;

pub use catalog::{build_catalog, index_sessions, load_sessions, require_subjects, summarise_loading};
pub use plan::Study;
