//! Reads members of zip archives, including `.npz` files, spreadsheets and downloaded data sets.

use std::io::{Read, Seek};

use bytes::Bytes;
use evofa_core::{Error, Result, limits};
pub use zip::ZipArchive;

/// An upper bound on Deflate's compression ratio.
const MAX_COMPRESSION_RATIO: u64 = 1040;

/// Opens a zip archive and checks its member count against the limit.
pub fn open<R: Read + Seek>(reader: R) -> Result<ZipArchive<R>> {
    let archive = ZipArchive::new(reader).map_err(|_| Error::Truncated("the zip directory is missing".into()))?;
    limits::FILES.check(archive.len()).map(|()| archive)
}

/// Reads at most the first `max_bytes` of the member at `index`.
pub fn read_member(archive: &mut ZipArchive<impl Read + Seek>, index: usize, max_bytes: u64) -> Result<Bytes> {
    let mut member = archive.by_index(index).map_err(|error| match error {
        zip::result::ZipError::Io(_) | zip::result::ZipError::InvalidArchive(_) => Error::Truncated(error.to_string()),
        _ => Error::Invalid(format!("the archive cannot be unpacked here ({error}); unpack it first")),
    })?;
    let (size, compressed_size) = (member.size(), member.compressed_size());
    let bytes = decompress_stream(&mut member, size.min(max_bytes), compressed_size)?;
    // The checksum is verified at the member's end.
    member.read(&mut [0]).map_err(|error| Error::Truncated(error.to_string()))?;
    Ok(bytes)
}

/// Reads exactly `size` bytes from a `reader` that inflates `compressed_size` bytes.
pub fn decompress_stream(reader: &mut impl Read, size: u64, compressed_size: u64) -> Result<Bytes> {
    limits::FILE_BYTES.check(size)?;
    let mut bytes = Vec::new();
    if size <= compressed_size.saturating_mul(MAX_COMPRESSION_RATIO) && bytes.try_reserve_exact(size as usize).is_ok() {
        reader.take(size).read_to_end(&mut bytes).map_err(|error| Error::Truncated(error.to_string()))?;
    }
    let is_complete = bytes.len() as u64 == size;
    is_complete.then(|| bytes.into()).ok_or_else(|| Error::Truncated(format!("expected {size} decompressed bytes")))
}
