//! Groups the input files and directories into items, each of which can be loaded independently.
//!
//! An item is one file, or the files that must be read together, such as the recordings of one session.

mod archive;
mod documents;
mod file_kinds;
mod inputs;
mod inspection;
mod item;
mod joining;
mod recording_features;
mod screening;
mod selection;
mod session_builder;
mod session_loader;

pub use inputs::OpenError;
pub use session_loader::{SessionLoader, read_sessions};
