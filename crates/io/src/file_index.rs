//! An index for finding a recording's companion files in time independent of the directory size.

use std::collections::HashMap;

use evofa_core::{session::paths, sorting::CompactSort};
use itertools::Itertools;

use crate::File;

/// A list of files, indexed by name and by BIDS entity.
#[derive(Default)]
pub struct FileIndex {
    pub files: Vec<File>,
    /// Keyed by the lower-case name.
    by_name: HashMap<String, Vec<usize>>,
    /// BIDS tables, each keyed by its least frequent entity.
    tables_by_entity: HashMap<String, Vec<usize>>,
}

impl FileIndex {
    /// Indexes `files`.
    pub fn new(files: Vec<File>) -> Self {
        let mut index = Self::default();
        let is_table = |file: &&File| paths::extension(&file.path) == "tsv";
        let counts = files.iter().filter(is_table).flat_map(|file| list_entities(&file.path)).counts();
        for (position, file) in files.iter().enumerate() {
            index.by_name.entry(paths::file_name(&file.path).to_lowercase()).or_default().push(position);
            let entities = list_entities(&file.path).filter(|_| is_table(&file));
            if let Some(rarest) = entities.min_by_key(|entity| counts[entity]) {
                index.tables_by_entity.entry(rarest.into()).or_default().push(position);
            }
        }
        Self { files, ..index }
    }

    /// Returns the files called `name` in any directory, ignoring case.
    pub fn find_by_name(&self, name: &str) -> impl Iterator<Item = &File> + use<'_> {
        self.by_name.get(&name.to_lowercase()).into_iter().flatten().map(|&position| &self.files[position])
    }

    /// Returns the tables, in any directory, whose entities are all in the file name of `path`.
    pub fn find_inherited_tables(&self, path: &str) -> impl Iterator<Item = &File> {
        let parts = paths::file_stem(path).split('_').collect_vec();
        let positions =
            parts.iter().filter_map(|&part| self.tables_by_entity.get(part)).flatten().copied().sorted_compact();
        let tables = positions.map(|position| &self.files[position]);
        tables.filter(move |table| list_entities(&table.path).all(|entity| parts.contains(&entity)))
    }
}

/// Returns the parts of a file name before its suffix: `sub-01` and `task-a` in `sub-01_task-a_events.tsv`.
fn list_entities(path: &str) -> impl Iterator<Item = &str> {
    paths::file_stem(path).rsplit('_').skip(1)
}
