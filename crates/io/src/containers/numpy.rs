//! Parses NumPy's `.npy` arrays and `.npz` archives.

use std::io::Cursor;

use bytes::{Buf, Bytes};
use evofa_core::{
    Error, Result, limits,
    numeric_buffer::{ElementType, NumericBuffer},
    require,
};
use npyz::{DType, NpyFile, NpyHeader, Order, TypeChar};
use zip::ZipArchive;

use super::{
    Array, Container, RootEntry,
    array::{ArrayData, count_elements},
    pickle::Pickle,
    zip,
};

/// The signature of an `.npy` file.
pub const MAGIC: &[u8] = b"\x93NUMPY";
/// The header parser is slow on deeply nested brackets, and arrays of plain values have much shorter headers.
const MAX_HEADER_BYTES: usize = 4096;

/// An `.npz` file in memory. Clones share its directory and its bytes.
pub type NpzArchive = ZipArchive<Cursor<Bytes>>;

/// Lists the `.npy` members of `archive`, which are decoded on demand.
pub fn open_archive(archive: &NpzArchive) -> Container {
    let names = archive.file_names().filter_map(|name| Some(name.ok()?.strip_suffix(".npy")?.to_owned()));
    let roots = names.zip(std::iter::repeat(archive.clone())).map(|(name, archive)| {
        RootEntry::new(name, Vec::new(), move |name, visitor| {
            let member = read_member(&archive, &name)?.unwrap_or_default();
            let arrays = read_arrays(&name, member).map_err(|error| error.with_context(&format!("`{name}`")))?;
            arrays.into_iter().try_for_each(|(path, array)| visitor(path, array))
        })
    });
    Container { format_name: "NumPy archive (.npz)", roots: roots.collect() }
}

/// Returns the content of the member `name` if it is a single byte string.
pub fn read_byte_string(archive: &NpzArchive, name: &str) -> Result<Option<Bytes>> {
    let Some(mut member) = read_member(archive, name)? else { return Ok(None) };
    let header = read_header(&mut member)?;
    let is_bytes = matches!(header.dtype(), DType::Plain(kind) if kind.type_char() == TypeChar::ByteStr);
    Ok((is_bytes && header.len() == 1).then_some(member))
}

fn read_member(archive: &NpzArchive, name: &str) -> Result<Option<Bytes>> {
    let index = archive.index_for_name(&format!("{name}.npy"));
    index.map(|index| zip::read_member(&mut archive.clone(), index, u64::MAX)).transpose()
}

/// Reads an `.npy` file: one array, or all arrays among its pickled Python objects.
pub fn read_arrays(name: &str, mut bytes: Bytes) -> Result<Vec<(String, Array)>> {
    let header = read_header(&mut bytes)?;
    if !matches!(header.dtype(), DType::Plain(kind) if kind.type_char() == TypeChar::Object) {
        return Ok(vec![(name.into(), decode_array(header, bytes)?)]);
    }
    Pickle::parse(bytes)?.to_arrays(name)
}

/// Parses an `.npy` header and advances `bytes` to the data.
pub fn read_header(bytes: &mut Bytes) -> Result<NpyHeader> {
    let prefix = &bytes[..bytes.len().min(MAX_HEADER_BYTES)];
    let length = prefix.get(8..if prefix.get(6) == Some(&1) { 10 } else { 12 });
    let length = length.map(|length| length.iter().rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte)));
    let fields = prefix.get(10..).zip(length).and_then(|(rest, length)| rest.get(..usize::try_from(length).ok()?));
    let fields = fields.ok_or_else(|| Error::Truncated("an array's header is incomplete".into()))?;
    let bracket_count = fields.iter().filter(|byte| b"([{".contains(byte)).count();
    require!(bracket_count <= 2, "a record array is not read; save each field as an array of its own");
    let mut rest = prefix;
    let header =
        NpyHeader::from_reader(&mut rest).map_err(|_| Error::Truncated("an array's header is malformed".into()))?;
    bytes.advance(prefix.len() - rest.len());
    Ok(header)
}

/// Decodes the `bytes` that follow `header`.
pub fn decode_array(header: NpyHeader, bytes: Bytes) -> Result<Array> {
    let count = count_elements(header.shape().iter().copied())?;
    let shape = header.shape().iter().map(|&dim| dim as usize).collect();
    let DType::Plain(kind) = header.dtype() else { return Ok(Array::unsupported(shape, "records")) };
    let column_major = header.order() == Order::Fortran;
    let element_type = match (kind.type_char(), kind.num_bytes().unwrap_or(0)) {
        (TypeChar::Float, 2) => ElementType::Float16,
        (TypeChar::Float, 4) => ElementType::Float32,
        (TypeChar::Float, 8) => ElementType::Float64,
        (TypeChar::Int, 1) => ElementType::Int8,
        (TypeChar::Int, 2) => ElementType::Int16,
        (TypeChar::Int, 4) => ElementType::Int32,
        (TypeChar::Int, 8) => ElementType::Int64,
        (TypeChar::Uint | TypeChar::Bool, 1) => ElementType::Uint8,
        (TypeChar::Uint, 2) => ElementType::Uint16,
        (TypeChar::Uint, 4) => ElementType::Uint32,
        (TypeChar::Uint, 8) => ElementType::Uint64,
        (TypeChar::UnicodeStr | TypeChar::ByteStr, size @ 1..) => {
            limits::WINDOWS.check(count)?;
            let complete_file =
                (count.saturating_mul(size) <= bytes.len()).then(|| NpyFile::with_header(header, &bytes[..]));
            let text = complete_file.and_then(|file| file.into_vec().ok());
            let text = text.ok_or_else(|| Error::Truncated("an array of text is incomplete or not UTF-8".into()))?;
            return Ok(Array { shape, column_major, values: ArrayData::Text(text) });
        }
        _ => return Ok(Array::unsupported(shape, &format!("values of the type {kind}"))),
    };
    let is_big_endian = kind.endianness() == npyz::Endianness::Big;
    Array::from_buffer(shape, column_major, NumericBuffer { bytes, element_type, is_big_endian })
}
