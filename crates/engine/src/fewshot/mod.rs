//! The few-shot methods, one per file.

pub mod batch;
mod calibrated;
mod classifier;
mod clusters;
mod combined;
pub mod episode_runner;
pub mod evofa;
mod fit;
pub mod frequencies;
#[cfg(feature = "gpu")]
mod gpu;
mod lda;
mod matchingnet;
pub mod metric;
pub mod mmd;
pub mod nearest_mean;
pub mod network_runner;
pub mod online;
mod projection;
mod protonet;
pub mod relationnet;
pub mod signal;
mod temperature;
mod unlabelled;

pub use classifier::{CachedFit, Calibration, Classifier};
pub use fit::{FittedMethod, fit_classifier};
