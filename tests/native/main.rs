//! The native tests, in one binary so that Burn is linked only once.
#![cfg(not(target_arch = "wasm32"))]

#[path = "../common/mod.rs"]
mod common;
mod support;

mod baselines;
mod calibrated;
mod command_line;
mod damaged_files;
mod encoder;
mod evaluation_rules;
mod labelling;
mod leakage;
mod manifest;
mod models;
mod numerics;
mod representations;
mod roles;
mod scheduling;
mod shared_data;
mod statistics;
mod stored_files;
mod studies;
