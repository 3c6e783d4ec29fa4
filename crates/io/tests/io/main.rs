//! The tests of `evofa-io`, in one binary that links no network.
#![cfg(not(target_arch = "wasm32"))]

mod mutation;
mod support;

mod events;
mod fuzz;
mod loading;
mod parquet;
mod readers;
mod sample;
