//! Exposes a zip archive as a directory. Entries are decompressed one at a time, so it may be larger than memory.

use std::{
    io::{self, BufReader, Read, Seek, SeekFrom},
    ops::Range,
    sync::{Arc, Mutex, PoisonError},
};

use bytes::Bytes;
use evofa_core::{Error, Result};
use zip::ZipArchive;

use crate::{ByteSource, File, containers::zip};

/// Implements `Read` and `Seek` on a [`ByteSource`].
struct SourceReader {
    source: Arc<dyn ByteSource>,
    position: u64,
}

struct ArchiveEntry {
    archive: Arc<Mutex<ZipArchive<BufReader<SourceReader>>>>,
    index: usize,
    size: u64,
}

/// Lists the files in `zip` without decompressing them.
pub fn list_files(zip: &File) -> Result<Vec<File>> {
    let reader = SourceReader { source: zip.source.clone(), position: 0 };
    let mut archive = zip::open(BufReader::with_capacity(1 << 18, reader))?;
    let mut entries = Vec::new();
    for index in 0..archive.len() {
        let entry = archive.by_index_raw(index).map_err(|error| Error::Truncated(error.to_string()))?;
        let name = String::from_utf8_lossy(entry.name_raw()).replace('\\', "/");
        entries.extend(entry.is_file().then(|| (format!("{}/{name}", zip.path), index, entry.size())));
    }
    let archive = Arc::new(Mutex::new(archive));
    let to_file =
        |(path, index, size): (String, _, _)| File::new(&path, ArchiveEntry { archive: archive.clone(), index, size });
    Ok(entries.into_iter().map(to_file).collect())
}

impl ByteSource for ArchiveEntry {
    fn size(&self) -> u64 {
        self.size
    }

    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let mut archive = self.archive.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(zip::read_member(&mut archive, self.index, range.end)?.slice(range.start as usize..))
    }
}

impl Read for SourceReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let [start, end] =
            [0, buffer.len() as u64].map(|offset| self.position.saturating_add(offset).min(self.source.size()));
        let bytes = self.source.read(start..end).map_err(io::Error::other)?;
        self.position += bytes.len() as u64;
        (&bytes[..]).read(buffer)
    }
}

impl Seek for SourceReader {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        let position = match target {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(offset) => self.source.size().checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
