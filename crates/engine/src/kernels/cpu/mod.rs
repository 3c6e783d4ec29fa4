//! SIMD kernels for the CPU. Matrix rows and pixel channels are zero-padded to a multiple of two vectors.

#[macro_use]
mod lanes;

mod evofa;
mod images;
mod inference;
mod logarithm;
mod matmul;
mod mmd;
mod padding;
mod scratch;
mod training;
mod winograd;

pub use evofa::run_evofa_iteration;
pub use inference::forward_convnet;
pub use logarithm::compute_logarithms;
pub use training::forward_convnet_training;
