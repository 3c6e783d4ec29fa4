//! A file abstraction over the disk, the browser, archives and memory.

use std::{ops::Range, path::PathBuf, sync::Arc};

use bytes::Bytes;
use evofa_core::{Result, limits, report::csv_headers};

/// Random access to a file's bytes.
pub trait ByteSource: Send + Sync {
    /// Returns the size in bytes.
    fn size(&self) -> u64;

    /// Reads `range`, which must be within the file.
    fn read(&self, range: Range<u64>) -> Result<Bytes>;

    /// Returns a path that is equal for all aliases of one file, if there is one.
    fn canonical_path(&self) -> Option<PathBuf> {
        None
    }
}

/// A path and its content.
#[derive(Clone)]
pub struct File {
    pub path: String,
    pub source: Arc<dyn ByteSource>,
    /// The user specified this file itself, not its directory.
    pub(super) is_explicit: bool,
}

/// A file or directory that the user supplied.
#[derive(Clone)]
pub enum InputFile {
    File(File),
    /// A directory's path, and its files at any depth, whose paths start with it.
    Directory(String, Vec<File>),
    /// The file that `--manifest` names.
    Manifest(File),
}

impl File {
    /// Creates a file that reads from `source`.
    pub fn new(path: &str, source: impl ByteSource + 'static) -> Self {
        Self { path: path.into(), source: Arc::new(source), is_explicit: false }
    }

    /// Reads the entire file, subject to the size limit.
    pub fn read_all(&self) -> Result<Bytes> {
        limits::FILE_BYTES.check(self.source.size())?;
        self.source.read(0..self.source.size())
    }

    /// Reads the first `max_bytes` bytes, or all if there are fewer.
    pub(super) fn read_prefix(&self, max_bytes: u64) -> Result<Bytes> {
        self.source.read(0..max_bytes.min(self.source.size()))
    }

    /// Returns whether the file is a CSV that evofa exported.
    pub fn is_evofa_csv(&self) -> bool {
        self.read_prefix(csv_headers::HEADER_BYTES)
            .is_ok_and(|prefix| csv_headers::is_evofa_table(&encoding_rs::UTF_8.decode(&prefix).0))
    }
}

impl ByteSource for Bytes {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        Ok(self.slice(range.start as usize..range.end as usize))
    }
}
