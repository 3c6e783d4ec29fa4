//! Fused kernels for the expensive operations. Each is tested against a reference implementation in plain Burn or
//! `faer` operations. docs/speed.md gives the speedups.
//!
//! Each plane of a G2G image is a row vector plus a column vector. These two vectors are called its *sides*.

mod cpu;
mod geometry;
#[cfg(feature = "gpu")]
pub mod gpu;
mod inputs;
#[cfg(any(feature = "gpu", test))]
mod rate;

pub use cpu::{compute_logarithms, forward_convnet, forward_convnet_training, run_evofa_iteration};
pub use geometry::{MIN_POOLED_SIDE, count_step_operations, estimate_backbone_operations, is_cpu};
pub use inputs::{FoldedBlocks, Layer, SourceSamples};
