//! The built-in model file. README.md says how it was trained.

/// The any-montage encoder, as a safetensors file.
pub static ENCODER: &[u8] = include_bytes!("encoder.safetensors");
