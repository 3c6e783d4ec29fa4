//! Parses the big-endian tags of a FIF file.

use std::io::Read;

use bytes::{Buf, Bytes};
use evofa_core::{
    Error, Result, limits,
    numeric_buffer::{ElementType, NumericBuffer},
};
use flate2::bufread::GzDecoder;

use crate::containers::zip::decompress_stream;

/// Block kinds, as in MNE's `FIFFB_*` constants.
pub mod block {
    pub const INFO: i32 = 101;
    /// Raw, continuous and active-shielding data.
    pub const RAW_DATA: [i32; 3] = [102, 112, 119];
    pub const CHANNEL_INFO: i32 = 113;
    pub const REFERENCE: i32 = 118;
    pub const BAD_CHANNELS: i32 = 359;
    pub const EVENTS: i32 = 361;
    pub const EPOCHS: i32 = 373;
    pub const ANNOTATIONS: i32 = 3810;
}

/// Tag kinds, as in MNE's `FIFF_*` constants.
pub mod kind {
    pub const BLOCK_START: i32 = 104;
    pub const BLOCK_END: i32 = 105;
    pub const REFERENCE_ROLE: i32 = 115;
    pub const REFERENCE_NAME: i32 = 118;
    pub const CHANNEL_COUNT: i32 = 200;
    pub const SAMPLE_RATE: i32 = 201;
    pub const CHANNEL_INFO: i32 = 203;
    pub const DATE: i32 = 204;
    pub const DESCRIPTION: i32 = 206;
    pub const FIRST_SAMPLE: i32 = 208;
    pub const LONG_CHANNEL_NAME: i32 = 258;
    pub const DATA_BUFFER: i32 = 300;
    pub const SKIPPED_BUFFERS: i32 = 301;
    pub const EPOCH_DATA: i32 = 302;
    pub const SKIPPED_SAMPLES: i32 = 303;
    pub const CHANNEL_NAMES: i32 = 3507;
    pub const EVENT_LIST: i32 = 3561;
    pub const ONSETS: i32 = 3568;
    pub const ENDS: i32 = 3569;
    pub const ORIGINAL_RATE: i32 = 3803;
}

/// The kind and data type of the file ID, which is the first tag.
const MAGIC: [u8; 8] = *b"\0\0\0\x64\0\0\0\x1f";
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const HEADER_BYTES: usize = 16;
const DENSE_MATRIX_BIT: i32 = 1 << 30;

/// One tag, with the kind of its innermost block.
pub struct Tag {
    block: i32,
    pub kind: i32,
    data_type: i32,
    pub data: Bytes,
}

/// The tags of a file, in order.
pub struct Tags(Vec<Tag>);

/// Returns whether `bytes` starts a FIF file, which may be compressed with gzip.
pub fn is_fif(bytes: &[u8]) -> bool {
    let mut prefix = [0; MAGIC.len()];
    bytes.starts_with(&MAGIC)
        || (bytes.starts_with(GZIP_MAGIC) && GzDecoder::new(bytes).read_exact(&mut prefix).is_ok() && prefix == MAGIC)
}

/// Returns the error for a damaged file, where `problem` completes "the FIF file".
pub fn create_error(problem: impl AsRef<str>) -> Error {
    Error::Truncated(format!("the FIF file {}", problem.as_ref()))
}

/// Decodes UTF-8, or else Latin-1. MNE writes both.
pub fn decode_text(bytes: &[u8]) -> String {
    str::from_utf8(bytes).map_or_else(|_| encoding_rs::mem::decode_latin1(bytes).into(), String::from)
}

fn decompress_gzip(bytes: &[u8]) -> Option<Bytes> {
    let (size, mut decoder) = (u32::from_le_bytes(*bytes.last_chunk()?), GzDecoder::new(bytes));
    let content = decompress_stream(&mut decoder, size.into(), bytes.len() as u64).ok()?;
    // The checksum is verified at the stream's end.
    (decoder.read(&mut [0]).ok()? == 0).then_some(content)
}

impl Tag {
    /// Returns the data as numbers. A matrix includes its trailing dimensions.
    pub fn to_buffer(&self) -> Result<NumericBuffer> {
        let element_type = match self.data_type & !DENSE_MATRIX_BIT {
            2 | 16 => ElementType::Int16,
            3 => ElementType::Int32,
            4 => ElementType::Float32,
            5 => ElementType::Float64,
            8 => ElementType::Uint32,
            20 | 21 => return Err(Error::Invalid("its samples are complex numbers, which are not read".into())),
            other => return Err(create_error(format!("has data type {other} in the numeric tag {}", self.kind))),
        };
        Ok(NumericBuffer { bytes: self.data.clone(), element_type, is_big_endian: true })
    }

    /// Decodes a list of finite numbers, with at most three for each event that the limit allows.
    pub fn to_numbers(&self) -> Result<Vec<f64>> {
        let buffer = self.to_buffer()?;
        limits::EVENTS.check(buffer.element_count() / 3)?;
        let numbers = Some(buffer.to_vec()).filter(|numbers| numbers.iter().all(|number| number.is_finite()));
        numbers.ok_or_else(|| create_error(format!("has a non-finite number in tag {}", self.kind)))
    }

    /// Decodes the first number.
    pub fn to_number(&self) -> Result<f64> {
        self.to_numbers()?.first().copied().ok_or_else(|| create_error(format!("has no value in tag {}", self.kind)))
    }

    /// Decodes a colon-separated list of names.
    pub fn to_names(&self) -> Result<Vec<String>> {
        limits::EVENTS.check(self.data.iter().filter(|&&byte| byte == b':').count())?;
        Ok(decode_text(&self.data).split(':').map(|name| name.replace("{COLON}", ":")).collect())
    }
}

impl Tags {
    /// Parses every tag, and checks that every block is closed.
    pub fn parse(bytes: &Bytes) -> Result<Self> {
        let bytes = if bytes.starts_with(GZIP_MAGIC) { decompress_gzip(bytes) } else { Some(bytes.clone()) };
        let bytes = bytes.ok_or_else(|| create_error("has an invalid gzip stream, or unpacks to more than 2 GB"))?;
        let (mut tags, mut blocks, mut position) = (Vec::new(), Vec::new(), 0);
        while position != bytes.len() {
            let truncation_error = || create_error(format!("ends within the tag at byte {position}"));
            let mut header = bytes.get(position..position + HEADER_BYTES).ok_or_else(truncation_error)?;
            let [kind, data_type, size, next] = [(); 4].map(|()| header.get_i32());
            let start = position + HEADER_BYTES;
            let size = usize::try_from(size).ok().filter(|&size| size <= bytes.len() - start);
            let end = start + size.ok_or_else(truncation_error)?;
            let tag =
                Tag { block: blocks.last().copied().unwrap_or(0), kind, data_type, data: bytes.slice(start..end) };
            match kind {
                kind::BLOCK_START => blocks.push(tag.to_number()? as i32),
                kind::BLOCK_END if blocks.pop().is_none() => return Err(create_error("closes an unopened block")),
                _ => {}
            }
            tags.push(tag);
            limits::NESTING.check(blocks.len())?;
            limits::ARRAYS.check(tags.len())?;
            if tags.len() > bytes.len() / HEADER_BYTES {
                return Err(create_error("has a cycle in its tag pointers"));
            }
            position = match next {
                0 => end,
                1.. => next as usize,
                _ => break,
            };
        }
        blocks.last().map_or(Ok(Self(tags)), |block| Err(create_error(format!("ends within block {block}"))))
    }

    /// Returns the total size of the tags' data.
    pub fn count_data_bytes(&self) -> u64 {
        self.0.iter().map(|tag| tag.data.len() as u64).sum()
    }

    /// Returns the tags that are directly in a block of kind `block`.
    pub fn iter_block(&self, block: i32) -> impl Iterator<Item = &Tag> {
        self.0.iter().filter(move |tag| tag.block == block)
    }

    /// Returns the tags of `kind` that are directly in a block of kind `block`.
    pub fn find_all(&self, block: i32, kind: i32) -> impl Iterator<Item = &Tag> {
        self.iter_block(block).filter(move |tag| tag.kind == kind)
    }

    /// Returns the first tag of `kind` in `block`.
    pub fn find_tag(&self, block: i32, kind: i32) -> Option<&Tag> {
        self.find_all(block, kind).next()
    }

    /// Returns the first tag of `kind` in `block`, or an error that calls it `name`.
    pub fn find_required(&self, block: i32, kind: i32, name: &str) -> Result<&Tag> {
        self.find_tag(block, kind).ok_or_else(|| create_error(format!("has no {name}")))
    }

    /// Returns the tags of the raw data block.
    pub fn iter_raw_data(&self) -> impl Iterator<Item = &Tag> {
        self.0.iter().filter(|tag| block::RAW_DATA.contains(&tag.block))
    }

    /// Returns the date in `block` as seconds since 1970, if it has one.
    pub fn read_date(&self, block: i32) -> Result<Option<f64>> {
        Ok(match self.find_tag(block, kind::DATE).map(Tag::to_numbers).transpose()?.as_deref() {
            Some(&[seconds]) => Some(seconds),
            // MNE writes a microsecond count of 2³¹ − 1 for an unknown date.
            Some(&[seconds, microseconds]) if microseconds < 1e6 => Some(seconds + 1e-6 * microseconds),
            _ => None,
        })
    }
}
