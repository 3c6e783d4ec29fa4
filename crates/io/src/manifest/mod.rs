//! Builds the manifest: each file's subject, session, run, class, order, sample rate and use, with the origin of each.
//! User values take precedence over a file's content, which takes precedence over inference from its path.

pub mod identity;
pub mod order;
pub mod parts;
mod rows;
pub mod stated;
mod subjects;
pub mod table;

pub use rows::{Manifest, is_skipped};
