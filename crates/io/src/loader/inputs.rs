//! Builds the manifest of the input files, and groups its rows into items.

use evofa_core::{
    Error, Result,
    diagnostic::{Diagnostics, Severity},
    session::{Field, ManifestEdit, ManifestRow, ReadOptions, paths},
};
use itertools::Itertools;

use super::{
    file_kinds::is_recording,
    joining::group_in_order,
    selection::{Selection, select_files},
};
use crate::{
    File, InputFile,
    file_index::FileIndex,
    manifest::{Manifest, is_skipped, stated::StatedRows},
    signal::preprocessing::check_preprocessing_flags,
    summaries::describe_inputs,
};

/// An error in the inputs or their manifest, found before any file was read.
#[derive(Debug)]
pub struct OpenError {
    pub error: Error,
    /// The manifest's rows, in which the user may be able to correct the error.
    pub rows: Vec<ManifestRow>,
}

/// The input files, grouped into items.
#[derive(Default)]
pub struct InputSet {
    /// All available files.
    pub index: FileIndex,
    pub manifest: Manifest,
    /// For each row of the manifest, its file in `index`.
    pub file_indices: Vec<usize>,
    /// Each item's manifest row indices. One session's recordings form one item, as do arrays and their labels.
    /// A file that the user skipped is in no item.
    pub items: Vec<Vec<usize>>,
    pub has_unique_names: bool,
    pub options: ReadOptions,
    pub diagnostics: Diagnostics,
}

impl InputSet {
    /// Groups `inputs` into items. `siblings` are files that were not supplied, but that a header may reference.
    pub fn new(
        inputs: Vec<InputFile>,
        siblings: Vec<File>,
        options: &ReadOptions,
        edits: &[ManifestEdit],
    ) -> Result<Self, OpenError> {
        let mut errors = Vec::from_iter(options.validate().and_then(|()| check_preprocessing_flags(options)).err());
        let to_error = |error| OpenError { error: errors.pop().unwrap_or(error), rows: Vec::new() };
        let Selection { mut files, data_indices, optional_indices, user_manifest, mut diagnostics } =
            select_files(inputs).map_err(to_error)?;
        files.extend(siblings);
        let paths = data_indices.iter().map(|&index| files[index].path.as_str()).collect_vec();
        let stated = StatedRows::new(&paths, &user_manifest, edits, &mut errors);
        // The page's manifest has a `use` column and a row for every file, so a blank row in it states nothing.
        let lists_all_files = user_manifest.has_use_column || !stated.edited_paths.is_empty();
        let is_listed = |path| !lists_all_files && user_manifest.find_row(path).is_ok_and(|row| row.is_some());
        let is_required =
            |(&path, index)| !optional_indices.contains(index) || stated.has_values(path) || is_listed(path);
        let is_required = paths.iter().zip(&data_indices).map(is_required).collect_vec();
        let required_paths = is_required.iter().positions(|&is_required| is_required).map(|row| paths[row]);
        match user_manifest.find_unlisted_paths(&required_paths.collect_vec(), &stated.edited_paths, &files) {
            Ok(unlisted) if stated.edited_paths.is_empty() => {
                let format_text = |files| format!("The manifest lacks {files}, read as if there were none.");
                diagnostics.extend(describe_inputs(Severity::Flag, "file", unlisted, format_text));
            }
            result => errors.extend(result.err()),
        }
        let mut manifest = Manifest::new(&paths, is_required, stated, options, &mut errors);
        diagnostics.extend(manifest.describe_skipped());
        let get_item_key = |index: usize, &file_index: &usize| {
            let (row, file) = (&manifest.rows[index], &files[data_indices[file_index]]);
            let session_key =
                (Field::get_value(&row.subject).map(paths::normalize_subject), Field::get_value(&row.session));
            let is_part =
                row.class.is_some() || Field::get_user_value(&row.run).is_some() || !options.labels.is_empty();
            let has_signals = || options.with_overrides(&row.options).is_ok_and(|options| is_recording(file, &options));
            match paths::extension(&row.path).as_str() {
                "npy" if row.class.is_none() => (Some(session_key), paths::parent_directory(&row.path).to_owned()),
                _ if is_part || (data_indices.len() > 1 && !is_skipped(row) && has_signals()) => {
                    (Some(session_key), "*".into())
                }
                _ => (None, index.to_string()),
            }
        };
        let mut items = group_in_order((0..paths.len()).collect(), get_item_key);
        // Skipped files are counted, so that skipping one does not shift the labels of the others.
        errors.extend(manifest.assign_labels(&options.labels, &items).err());
        if let Some(error) = errors.into_iter().next() {
            let mut rows = manifest.list_rows(&Default::default());
            rows.iter_mut().for_each(|row| manifest.stated.mark_stated_cells(row));
            return Err(OpenError { error, rows });
        }
        items.iter_mut().for_each(|rows| rows.retain(|&row| !is_skipped(&manifest.rows[row])));
        items.retain(|rows| !rows.is_empty());
        let get_name = |path: &&str| paths::normalize_subject(paths::file_stem(path)) + &paths::extension(path);
        let has_unique_names = paths.iter().map(get_name).all_unique();
        let (index, options) = (FileIndex::new(files), options.clone());
        Ok(Self { index, manifest, file_indices: data_indices, items, has_unique_names, options, diagnostics })
    }

    /// Returns whether `item` is skipped, rather than ending the job, if it gives no session.
    pub fn is_optional(&self, item: usize) -> bool {
        !self.items[item].is_empty() && self.items[item].iter().all(|&row| !self.manifest.is_required[row])
    }
}
