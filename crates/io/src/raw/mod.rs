//! Reads raw recordings in the formats of amplifiers and headsets.

mod allocation;
pub mod bids;
pub mod brainvision;
mod calibration;
pub mod edf;
pub mod eeglab;
pub mod fif;
pub mod gdf;
pub mod headsets;
pub mod text;
mod timeline;
mod triggers;
pub mod xdf;
