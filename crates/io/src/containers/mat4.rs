//! Parses MAT v4 files: a sequence of matrices, each preceded by a five-word header and a name.

use bytes::Bytes;
use evofa_core::{
    Error, Result,
    numeric_buffer::{ElementType, ElementType::*, NumericBuffer},
};

use super::{Array, array::count_elements};

const HEADER_BYTES: usize = 20;
const ELEMENT_TYPES: [ElementType; 6] = [Float64, Float32, Int32, Int16, Uint16, Uint8];

struct Header {
    is_big_endian: bool,
    element_type: ElementType,
    /// 0 for numbers, 1 for text, 2 for a sparse matrix.
    class: u32,
    shape: [u32; 2],
    is_complex: bool,
    name_length: usize,
}

impl Header {
    fn parse(bytes: &[u8]) -> Option<Self> {
        let words = bytes.get(..HEADER_BYTES)?.as_chunks().0;
        let is_big_endian = u32::from_be_bytes(words[0]) / 1000 == 1;
        let decode_word = if is_big_endian { u32::from_be_bytes } else { u32::from_le_bytes };
        let [type_code, rows, columns, imaginary, name_length] = std::array::from_fn(|index| decode_word(words[index]));
        let type_code = type_code - if is_big_endian { 1000 } else { 0 };
        (type_code % 10 < 3 && imaginary < 2 && (2..=256).contains(&name_length)).then_some(Self {
            is_big_endian,
            element_type: *ELEMENT_TYPES.get(type_code as usize / 10)?,
            class: type_code % 10,
            shape: [rows, columns],
            is_complex: imaginary == 1,
            name_length: name_length as usize,
        })
    }
}

/// Returns whether `bytes` starts with a valid matrix header, since the format has no signature.
pub fn is_mat4(bytes: &[u8]) -> bool {
    Header::parse(bytes).is_some_and(|header| bytes.get(HEADER_BYTES + header.name_length - 1) == Some(&0))
}

/// Reads every matrix with its name.
pub fn read_arrays(mut rest: Bytes) -> Result<Vec<(String, Array)>> {
    let (mut arrays, truncated_error) = (Vec::new(), || Error::Truncated("a variable ends early".into()));
    while !rest.is_empty() {
        let header = Header::parse(&rest).ok_or_else(truncated_error)?;
        let byte_count = count_elements(header.shape.map(u64::from))? as u64 * header.element_type.byte_size() as u64;
        let mut take = |length: u64| {
            (length <= rest.len() as u64).then(|| rest.split_to(length as usize)).ok_or_else(truncated_error)
        };
        let name = take((HEADER_BYTES + header.name_length) as u64)?;
        let bytes = take(byte_count * if header.is_complex { 2 } else { 1 })?;
        let buffer = NumericBuffer { bytes, element_type: header.element_type, is_big_endian: header.is_big_endian };
        let shape = header.shape.map(|dim| dim as usize).to_vec();
        let array = match header.class {
            2 => Array::unsupported(shape, "a sparse matrix"),
            _ if header.is_complex => Array::unsupported(shape, "complex numbers"),
            1 => Array::from_char_matrix(shape[0], &buffer.to_utf16()),
            _ => Array::from_buffer(shape, true, buffer)?,
        };
        arrays.push((String::from_utf8_lossy(&name[HEADER_BYTES..name.len() - 1]).into_owned(), array));
    }
    Ok(arrays)
}
