//! Reads flat Parquet tables row by row, with one decoded page of each column in memory.
//!
//! Libraries parse the metadata and decompress the pages. The encodings are decoded here, because the `parquet` crate
//! panics on damaged pages, and a panic aborts WebAssembly.

mod arrow_schema;
mod column_type;
mod compression;
mod encodings;
mod file;
mod integers;
mod pages;
mod pandas;
mod rows;
mod thrift;

use evofa_core::Error;
pub use file::{ParquetFile, is_parquet};
pub use rows::RowCursor;

/// Returns the error for a damaged file, where `problem` completes "the Parquet".
fn create_error(problem: impl AsRef<str>) -> Error {
    Error::Truncated(format!("the Parquet {}", problem.as_ref()))
}
