//! Reads files into sessions. `containers` decodes arrays and tables, and `tables` classifies their columns.
//! `datasets`, `generic` and `raw` interpret the layouts stored in them, `signal` computes features from recordings,
//! and [`SessionLoader`] groups the files that belong to one session.

mod containers;
mod content;
mod context;
mod datasets;
mod file;
mod file_index;
mod generic;
mod loader;
mod manifest;
mod ratings;
mod raw;
mod read;
mod sample;
mod signal;
mod summaries;
mod tables;

pub use file::{ByteSource, File, InputFile};
pub use generic::npz_writer::{encode_npz, is_saved_npz};
pub use loader::{OpenError, SessionLoader, read_sessions};
pub use sample::generate_sample;
