//! Numeric arrays in their file encoding. Decoding is lazy, so a recording is never in memory twice.

use bytes::Bytes;
use npyz::half::f16;

/// The encoding of one array element.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum ElementType {
    Int8,
    Uint8,
    Int16,
    Uint16,
    Int24,
    Int32,
    Uint32,
    Int64,
    Uint64,
    Float16,
    Float32,
    Float64,
}

impl ElementType {
    /// Returns the size of one element in bytes.
    pub fn byte_size(self) -> usize {
        match self {
            Self::Int8 | Self::Uint8 => 1,
            Self::Int16 | Self::Uint16 | Self::Float16 => 2,
            Self::Int24 => 3,
            Self::Int32 | Self::Uint32 | Self::Float32 => 4,
            Self::Int64 | Self::Uint64 | Self::Float64 => 8,
        }
    }
}

/// Raw bytes with their element type and byte order.
#[derive(Clone, Debug)]
pub struct NumericBuffer {
    pub bytes: Bytes,
    pub element_type: ElementType,
    pub is_big_endian: bool,
}

/// Exposes a vector's memory as bytes without copying.
struct VecBytes<T>(Vec<T>);

impl<T: bytemuck::Pod> AsRef<[u8]> for VecBytes<T> {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}

impl From<Vec<f32>> for NumericBuffer {
    fn from(values: Vec<f32>) -> Self {
        Self::from_vec(values, ElementType::Float32)
    }
}

impl From<Vec<f64>> for NumericBuffer {
    fn from(values: Vec<f64>) -> Self {
        Self::from_vec(values, ElementType::Float64)
    }
}

impl NumericBuffer {
    fn from_vec<T: bytemuck::Pod + Send>(values: Vec<T>, element_type: ElementType) -> Self {
        Self { bytes: Bytes::from_owner(VecBytes(values)), element_type, is_big_endian: cfg!(target_endian = "big") }
    }

    /// Returns the number of elements.
    pub fn element_count(&self) -> usize {
        self.bytes.len() / self.element_type.byte_size()
    }

    /// Decodes all elements.
    pub fn to_vec(&self) -> Vec<f64> {
        let mut values = vec![0.0; self.element_count()];
        self.decode_into(0, 1, &mut values);
        values
    }

    /// Decodes all elements as UTF-16 code units.
    pub fn to_utf16(&self) -> Vec<u16> {
        self.to_vec().into_iter().map(|unit| unit as u16).collect()
    }

    /// Decodes every `stride`th element from index `start` into `output`. All indices must be in bounds.
    pub fn decode_into(&self, start: usize, stride: usize, output: &mut [f64]) {
        macro_rules! decode_as {
            ($type:ty) => {
                self.decode_with(start, stride, output, |bytes| <$type>::from_le_bytes(bytes) as f64)
            };
        }
        match self.element_type {
            ElementType::Int8 => decode_as!(i8),
            ElementType::Uint8 => decode_as!(u8),
            ElementType::Int16 => decode_as!(i16),
            ElementType::Uint16 => decode_as!(u16),
            ElementType::Int24 => {
                self.decode_with(start, stride, output, |[a, b, c]| (i32::from_le_bytes([0, a, b, c]) >> 8).into())
            }
            ElementType::Int32 => decode_as!(i32),
            ElementType::Uint32 => decode_as!(u32),
            ElementType::Int64 => decode_as!(i64),
            ElementType::Uint64 => decode_as!(u64),
            ElementType::Float16 => self.decode_with(start, stride, output, |bytes| f16::from_le_bytes(bytes).to_f64()),
            ElementType::Float32 => decode_as!(f32),
            ElementType::Float64 => self.decode_with(start, stride, output, f64::from_le_bytes),
        }
    }

    fn decode_with<const N: usize>(
        &self,
        start: usize,
        stride: usize,
        output: &mut [f64],
        convert: impl Fn([u8; N]) -> f64,
    ) {
        let elements = &self.bytes.as_chunks().0[start..];
        if stride == 1 && !self.is_big_endian {
            // A separate branch, so that the contiguous case is auto-vectorised.
            output.iter_mut().zip(elements).for_each(|(output, &bytes)| *output = convert(bytes));
        } else {
            for (output, mut bytes) in output.iter_mut().zip(elements.iter().copied().step_by(stride.max(1))) {
                if self.is_big_endian {
                    bytes.reverse();
                }
                *output = convert(bytes);
            }
        }
    }
}
