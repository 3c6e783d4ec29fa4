//! Preprocesses raw signals in this order: interpolation, re-referencing, notch, band-pass and resampling.

mod design;
mod filter;
mod flags;
mod resampling;
mod roles;
mod spatial;
mod splines;
mod stream;

pub use flags::{
    PREPROCESSING_FLAGS, PassBand, check_preprocessing_flags, list_preprocessing_choices, requires_screening,
};
pub use roles::{ChannelRoles, standardise_name};
pub use spatial::SpatialFilter;
pub use stream::{Block, Preprocessor};
