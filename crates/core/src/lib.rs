//! Data types that every part of evofa shares. This crate has no tensors and no file I/O.

pub mod diagnostic;
mod error;
pub mod flags;
mod float_buffer;
mod head;
pub mod limits;
pub mod method;
pub mod numeric_buffer;
mod progress;
pub mod question;
pub mod random;
pub mod report;
pub mod session;
pub mod settings;
pub mod sorting;
pub mod statistics;
pub mod text;
#[cfg(feature = "web")]
pub mod worker;

pub use error::{Error, Result};
pub use float_buffer::FloatBuffer;
pub use head::Head;
pub use progress::Progress;
