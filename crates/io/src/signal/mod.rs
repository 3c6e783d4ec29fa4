//! Extracts features from recordings: selects and preprocesses EEG channels, finds trials and computes differential
//! entropy per window.

mod channels;
mod entropy;
mod events;
mod extraction;
pub mod preprocessing;
mod spectra;
pub mod trials;
mod windows;

pub use channels::{EegChannels, compute_median_change};
pub use extraction::{check_not_empty, extract_features};
