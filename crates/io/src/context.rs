//! The context in which a reader decodes one file.

use bytes::Bytes;
use evofa_core::{
    Error, Result,
    diagnostic::{Diagnostic, Severity},
    report::FileSummary,
    session::{ReadOptions, paths},
};

use crate::{File, file_index::FileIndex};

/// The inputs of a reader other than its file's bytes.
pub struct ReadContext<'a> {
    pub file: &'a File,
    /// All available files, among which a header's data file is looked up.
    pub file_index: &'a FileIndex,
    pub options: &'a ReadOptions,
    /// For `inspect`: collects descriptions of files that give no session.
    pub summaries: Option<&'a mut Vec<FileSummary>>,
}

impl ReadContext<'_> {
    /// Reads the data file that a header references, with a note if another file is used. A renamed header still
    /// references the old name, so a file of valid size with the header's stem takes precedence.
    pub fn read_companion(
        &self,
        referenced: &str,
        is_valid_size: impl Fn(u64) -> bool,
    ) -> Result<(Bytes, Option<Diagnostic>)> {
        let (path, referenced) = (&self.file.path, paths::file_name(referenced));
        let sibling = format!("{}.{}", paths::file_stem(path), paths::extension(referenced));
        let is_sibling = |other: &File| paths::parent_directory(&other.path) == paths::parent_directory(path);
        let find_file = |name: &str| {
            let candidates = self.file_index.find_by_name(name).filter(|other| other.is_explicit || is_sibling(other));
            candidates.min_by_key(|other| !is_sibling(other))
        };
        let cause = match (find_file(&sibling).filter(|file| is_valid_size(file.source.size())), find_file(referenced))
        {
            (Some(file), _) if !sibling.eq_ignore_ascii_case(referenced) => {
                let text = "The header names another file, but one with its own name fits and is read.";
                let note = Diagnostic::new(Severity::Note, text).with_names([format!("{sibling}, not {referenced}")]);
                return Ok((file.read_all()?, Some(note)));
            }
            (Some(file), _) | (_, Some(file)) => return Ok((file.read_all()?, None)),
            _ if find_file(&sibling).is_some() => {
                format!("it names {referenced}, which is missing, and the size of {sibling} does not fit")
            }
            _ => format!("it needs {referenced}; give all of the recording's files together, or their folder"),
        };
        Err(Error::Invalid(cause))
    }
}
