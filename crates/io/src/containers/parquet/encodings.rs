//! Decodes the values of a Parquet page to their plain little-endian bytes.

use bytes::{Buf, Bytes};
use evofa_core::{Error, Result, limits};
use polars_parquet_format::Encoding;

use super::{
    column_type::Storage,
    create_error,
    integers::{decode_hybrid_runs, take_deltas, unpack_bits},
};

/// The non-null values of a page or a dictionary. A boolean takes one byte.
#[derive(Clone, Default)]
pub struct Values {
    bytes: Bytes,
    /// The size of every value, or 0 if `ends` delimits them.
    pub width: usize,
    ends: Vec<usize>,
}

impl Values {
    /// Decodes `count` values from `bytes`.
    pub fn decode(bytes: Bytes, encoding: Encoding, storage: Storage, count: usize) -> Result<Self> {
        let from_booleans = |flags: Vec<u8>| Self::from_fixed(flags.into(), 1);
        let has_size = |width: usize| count.checked_mul(width).filter(|&size| size <= bytes.len());
        let values = match (encoding, storage) {
            _ if count == 0 => Some(Self::default()),
            (Encoding::PLAIN, Storage::Fixed(width)) => {
                has_size(width).map(|size| Self::from_fixed(bytes.slice(..size), width))
            }
            (Encoding::PLAIN, Storage::Bit) => (count.div_ceil(8) <= bytes.len())
                .then(|| from_booleans(unpack_bits(&bytes, 1, count).map(|bit| bit as u8).collect())),
            (Encoding::PLAIN, Storage::Variable) => Self::decode_prefixed(&bytes, count),
            (Encoding::RLE, Storage::Bit) => take_prefixed(&mut &bytes[..])
                .and_then(|runs| decode_hybrid_runs(runs, 1, count))
                .map(|bits| from_booleans(bits.into_iter().map(|bit| bit as u8).collect())),
            (Encoding::BYTE_STREAM_SPLIT, Storage::Fixed(width)) => {
                let interleave = |size| (0..size).map(|index| bytes[index % width * count + index / width]).collect();
                has_size(width)
                    .filter(|&size| size == bytes.len())
                    .map(|size| Self::from_fixed(interleave(size), width))
            }
            (Encoding::DELTA_BINARY_PACKED, Storage::Fixed(width @ (4 | 8))) => {
                let to_bytes = |number: i64| number.to_le_bytes().into_iter().take(width);
                let numbers = take_deltas(&mut &bytes[..], count);
                numbers.map(|numbers| Self::from_fixed(numbers.into_iter().flat_map(to_bytes).collect(), width))
            }
            (Encoding::DELTA_LENGTH_BYTE_ARRAY, Storage::Variable) => Self::decode_suffixes(&bytes, count, false),
            (Encoding::DELTA_BYTE_ARRAY, Storage::Variable) => Self::decode_suffixes(&bytes, count, true),
            (Encoding::DELTA_BYTE_ARRAY, Storage::Fixed(width)) => Self::decode_suffixes(&bytes, count, true)
                .filter(|values| (0..count).all(|index| values.get(index).len() == width)),
            (Encoding(code), _) => {
                let text = format!("the Parquet encoding {code} is not supported; write the file with default options");
                return Err(Error::Invalid(text));
            }
        };
        values.ok_or_else(|| create_error(format!("page does not hold its {count} values")))
    }

    /// Wraps values of `width` bytes each.
    pub fn from_fixed(bytes: Bytes, width: usize) -> Self {
        Self { bytes, width, ends: Vec::new() }
    }

    fn decode_prefixed(mut input: &[u8], count: usize) -> Option<Self> {
        let (mut bytes, mut ends) = (Vec::new(), Vec::new());
        for _ in 0..count {
            bytes.extend_from_slice(take_prefixed(&mut input)?);
            ends.push(bytes.len());
        }
        Some(Self { bytes: bytes.into(), width: 0, ends })
    }

    /// Decodes strings whose lengths precede them. With `has_prefixes`, each repeats the start of the previous one.
    fn decode_suffixes(mut input: &[u8], count: usize, has_prefixes: bool) -> Option<Self> {
        let prefixes = if has_prefixes { take_deltas(&mut input, count)? } else { Vec::new() };
        let suffixes = take_deltas(&mut input, count)?;
        // Lengths are 32-bit integers, whose deltas wrap around.
        limits::UNPACKED_BYTES.check(prefixes.iter().map(|&length| u64::from(length as u32)).sum::<u64>()).ok()?;
        let (mut bytes, mut ends, mut previous) = (Vec::new(), Vec::new(), 0..0);
        for (index, &suffix) in suffixes.iter().enumerate() {
            let prefix = Some(prefixes.get(index).map_or(0, |&length| length as u32 as usize));
            let prefix = prefix.filter(|&length| length <= previous.len())?;
            bytes.extend_from_within(previous.start..previous.start + prefix);
            bytes.extend_from_slice(input.split_off(..suffix as u32 as usize)?);
            previous = previous.end..bytes.len();
            ends.push(bytes.len());
        }
        Some(Self { bytes: bytes.into(), width: 0, ends })
    }

    /// Returns the number of values.
    pub fn len(&self) -> usize {
        self.bytes.len().checked_div(self.width).unwrap_or(self.ends.len())
    }

    /// Applies `convert` to the `N`-byte value at each of `indices`. An index out of range gives NaN.
    pub fn gather_numbers<const N: usize>(&self, indices: &[u32], convert: impl Fn([u8; N]) -> f32) -> Vec<f32> {
        let values = self.bytes.as_chunks().0;
        indices.iter().map(|&index| values.get(index as usize).map_or(f32::NAN, |&value| convert(value))).collect()
    }

    /// Returns the value at `index`, which must be less than [`Self::len`].
    pub fn get(&self, index: usize) -> &[u8] {
        match self.width {
            0 => &self.bytes[index.checked_sub(1).map_or(0, |previous| self.ends[previous])..self.ends[index]],
            width => &self.bytes[index * width..][..width],
        }
    }
}

/// Consumes a byte string that is prefixed with its 32-bit length.
pub fn take_prefixed<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = bytes.try_get_u32_le().ok()?;
    bytes.split_off(..length as usize)
}
