//! Parsers for file formats that hold named arrays or rows, independent of the data layouts stored in them.

mod array;
mod container;
mod detection;
mod hdf5;
mod mat4;
mod mat5;
pub mod numpy;
pub mod parquet;
pub mod pickle;
mod pickle_arrays;
pub mod table;
pub mod xlsx;
pub mod zip;

pub use array::Array;
pub use container::{Container, RootEntry, merge_scalar_lists, summarise_array};
pub use detection::open;
