//! Interprets the columns of tables, for the readers of both recordings and features.

pub mod columns;
pub mod label_runs;
pub mod timestamps;
