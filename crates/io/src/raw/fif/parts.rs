//! Follows the references between the files of a split FIF recording.

use std::collections::{HashMap, HashSet};

use evofa_core::{Error, Result, limits, require, session::paths};

use super::tags::{Tags, block, create_error, decode_text, kind};
use crate::{File, context::ReadContext};

const PREVIOUS_FILE_ROLE: f64 = 1.0;
const NEXT_FILE_ROLE: f64 = 2.0;

/// One file of a recording.
pub struct Part<'a> {
    pub file: &'a File,
    pub tags: Tags,
}

/// Returns the name of the file that has `role` for `tags`. It is empty if the reference has no name.
fn find_reference(tags: &Tags, role: f64) -> Option<String> {
    let mut references = tags.iter_block(block::REFERENCE);
    references.find(|tag| tag.kind == kind::REFERENCE_ROLE && tag.to_number() == Ok(role))?;
    let name = references.take_while(|tag| tag.kind != kind::BLOCK_END).find(|tag| tag.kind == kind::REFERENCE_NAME);
    Some(name.map(|tag| paths::file_name(&decode_text(&tag.data)).into()).unwrap_or_default())
}

/// Returns the name that MNE gives the second part if `path` is the first: `a_raw-1.fif` or `a_split-02_eeg.fif`.
fn derive_second_name(path: &str) -> String {
    let name = paths::file_name(path);
    let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
    if name.contains("split-01") { name.replace("split-01", "split-02") } else { format!("{stem}-1.{extension}") }
}

/// Returns the file of `context`, whose content is `tags`, and the files that continue it.
pub fn read_parts<'a>(tags: Tags, context: &ReadContext<'a>) -> Result<Vec<Part<'a>>> {
    if let Some(name) = find_reference(&tags, PREVIOUS_FILE_ROLE) {
        return Err(Error::Invalid(format!("it continues {name} in a split FIF recording; give the first part")));
    }
    let (path, mut parts) = (&context.file.path, vec![Part { file: context.file, tags }]);
    while let Some(name) = find_reference(&parts[parts.len() - 1].tags, NEXT_FILE_ROLE) {
        // `find_continuations` relies on the names. Without it, the later parts would also be read as sessions.
        require!(
            parts.len() > 1 || name.eq_ignore_ascii_case(&derive_second_name(path)),
            "it is a renamed or later part of a split FIF recording, and \"{name}\" follows it; give the first part \
             under its original name"
        );
        let is_sibling = |file: &&File| paths::parent_directory(&file.path) == paths::parent_directory(path);
        let file = context.file_index.find_by_name(&name).find(is_sibling).ok_or_else(|| {
            Error::Invalid(format!("this split FIF recording needs {name}; give all its parts, or their directory"))
        })?;
        if parts.iter().any(|part| part.file.path == file.path) {
            return Err(create_error(format!("has a cycle in its parts at {name}")));
        }
        let tags = file.read_all().and_then(|bytes| Tags::parse(&bytes)).map_err(|error| error.with_context(&name))?;
        parts.push(Part { file, tags });
        limits::UNPACKED_BYTES.check(parts.iter().map(|part| part.tags.count_data_bytes()).sum::<u64>())?;
    }
    Ok(parts)
}

/// Returns the paths of the `files` that continue another of them. A damaged part is reported when it is read.
pub fn find_continuations<'a>(files: &[&'a File]) -> HashSet<&'a str> {
    let to_key = |path: &str, name: &str| format!("{}{}", paths::parent_directory(path), name.to_lowercase());
    let by_path: HashMap<_, _> =
        files.iter().map(|&file| (to_key(&file.path, paths::file_name(&file.path)), file)).collect();
    let find_next = |file: &File| {
        let name = find_reference(&Tags::parse(&file.read_all().ok()?).ok()?, NEXT_FILE_ROLE)?;
        by_path.get(&to_key(&file.path, &name)).copied()
    };
    // The name is checked first, so that other recordings are not read twice.
    let could_be_first = |file: &&File| {
        paths::extension(&file.path) == "fif"
            && by_path.contains_key(&to_key(&file.path, &derive_second_name(&file.path)))
    };
    let mut continuations = HashSet::new();
    for first in files.iter().copied().filter(could_be_first) {
        let mut file = first;
        while let Some(next) =
            find_next(file).filter(|next| next.path != first.path && continuations.insert(&*next.path))
        {
            file = next;
        }
    }
    continuations
}
