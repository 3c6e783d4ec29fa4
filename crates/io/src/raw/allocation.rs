//! Allocates the buffer into which a reader copies a recording's samples.

use evofa_core::{Error, Result, limits};

/// Returns an empty buffer with capacity for `size` bytes, or an error where allocating it would abort.
pub fn reserve_bytes(size: usize) -> Result<Vec<u8>> {
    limits::FILE_BYTES.check(size)?;
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(size).map_err(|_| Error::Invalid(format!("its {size} data bytes do not fit in memory")))?;
    Ok(bytes)
}
