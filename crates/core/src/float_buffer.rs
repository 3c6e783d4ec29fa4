//! A reference-counted `f32` buffer that is serialized as one byte string between workers.

use std::{ops::Deref, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// An `f32` buffer that is cheap to clone.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FloatBuffer(Arc<Vec<f32>>);

impl FloatBuffer {
    /// Decodes little-endian bytes.
    pub fn from_le_bytes(bytes: &[u8]) -> Self {
        bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect()
    }

    /// Appends `values`, after copying the buffer if it is shared.
    pub fn extend_from_slice(&mut self, values: &[f32]) {
        Arc::make_mut(&mut self.0).extend_from_slice(values);
    }

    /// Encodes the values as little-endian bytes.
    pub fn to_le_bytes(&self) -> Vec<u8> {
        self.iter().flat_map(|value| value.to_le_bytes()).collect()
    }
}

impl Deref for FloatBuffer {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        &self.0
    }
}

impl From<Vec<f32>> for FloatBuffer {
    fn from(values: Vec<f32>) -> Self {
        Self(Arc::new(values))
    }
}

impl FromIterator<f32> for FloatBuffer {
    fn from_iter<I: IntoIterator<Item = f32>>(values: I) -> Self {
        Vec::from_iter(values).into()
    }
}

impl Serialize for FloatBuffer {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.to_le_bytes())
    }
}

impl<'de> Deserialize<'de> for FloatBuffer {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::from_le_bytes(&serde_bytes::ByteBuf::deserialize(deserializer)?))
    }
}
