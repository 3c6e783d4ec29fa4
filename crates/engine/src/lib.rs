//! Classifiers, networks, kernels and training. [`job`] holds the entry points that every front end shares.

pub mod fewshot;
pub mod job;
pub mod kernels;
mod linalg;
pub mod model;
pub mod representation;
pub mod train;
