//! Opens the container that matches the signature of a file.

use bytes::Bytes;
use evofa_core::Result;

use super::{Container, hdf5, mat4, mat5, numpy, pickle};

/// Opens `bytes` as a container, or returns `None` for other formats. [`numpy::open_archive`] opens zip archives.
pub fn open(bytes: &Bytes) -> Result<Option<Container>> {
    // MATLAB puts a 512-byte user block before the HDF5 signature.
    let is_hdf5 = [0, 512].iter().any(|&start| bytes.get(start..start + 4) == Some(b"\x89HDF"));
    Ok(Some(if is_hdf5 || bytes.starts_with(b"MATLAB 7.3") {
        hdf5::open(bytes)?
    } else if mat5::is_mat5(bytes) {
        mat5::open(bytes)?
    } else if bytes.starts_with(numpy::MAGIC) {
        Container::from_arrays("NumPy array (.npy)", numpy::read_arrays("", bytes.clone())?)
    } else if pickle::is_pickle(bytes) {
        Container::from_arrays("pickle", pickle::Pickle::parse(bytes.clone())?.to_arrays("")?)
    } else if mat4::is_mat4(bytes) {
        Container::from_arrays("MAT v4", mat4::read_arrays(bytes.clone())?)
    } else {
        return Ok(None);
    }))
}
