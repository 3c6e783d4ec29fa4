//! The page's reactive state and the actions that update it. Nothing here renders.
//!
//! The [`Workspace`] holds the only copy of what the user has entered. A job is built from a [`Request`], which is a
//! snapshot of that, and its result keeps the request. A result is out of date if the two differ.

mod catalog;
mod comparison;
mod corrections;
mod dropped_files;
mod drops;
mod engine;
mod engine_pool;
mod evaluation;
mod form;
mod form_values;
mod job;
mod labelling;
mod page;
mod reopening;
mod request;
mod runner;
mod storage;
mod study;
mod training;
mod unit_cache;
mod url;
mod workspace;

pub use comparison::ComparisonList;
pub use engine_pool::EnginePool;
pub use evaluation::EvaluationTab;
pub use form::{Control, Form};
pub use form_values::{G2G_KEYS, RECORDING_PREFIX, describe_flags, find_field};
pub use job::{Failure, ResultStatus, TabJob};
pub use labelling::LabellingTab;
pub use page::{Page, ask_user};
pub use request::Tab;
pub use runner::JobRunner;
pub use storage::{BrowserStorage, Item, encode_json, to_js_value};
pub use study::StudyTab;
pub use training::{TrainingPhase, TrainingTab};
pub use workspace::Workspace;
