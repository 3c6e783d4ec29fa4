//! Reads user-defined arrays and tables, and reads and writes evofa's feature file.

pub mod arrays;
pub mod feature_table;
pub mod naming;
pub mod npz_reader;
pub mod npz_writer;
