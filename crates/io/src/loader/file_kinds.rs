//! Classifies a file as data, a recording or a companion, from its name and first rows.

use std::collections::HashSet;

use evofa_core::session::{ReadOptions, paths};
use itertools::Itertools;

use super::documents::has_document_name;
use crate::{
    File,
    containers::{
        parquet,
        table::{Table, parse_float},
        xlsx,
    },
    manifest::table::is_manifest,
    raw::{fif, headsets::find_table, text},
    read::is_data_table,
};

const RECORDING_EXTENSIONS: &[&str] = &["edf", "bdf", "gdf", "xdf", "fif", "vhdr", "set"];
const TABLE_EXTENSIONS: [&str; 5] = ["csv", "tsv", "txt", "parquet", "pq"];
/// The file name suffixes of BIDS metadata tables.
const BIDS_TABLE_SUFFIXES: &str = "events channels electrodes scans sessions participants";
/// The stem suffixes of MNE's files without raw data or epochs, such as averages and covariances.
const DERIVED_FIF_SUFFIXES: &str = "ave cov ica proj trans fwd inv src bem sol head fiducials annot info";
/// In a directory without other data, a numeric table with this many rows counts as data, so it is read.
const MIN_UNNAMED_ROWS: usize = 100;
/// The prefix length that suffices to detect a table's kind.
pub const PREFIX_BYTES: u64 = 1 << 17;

/// Returns the directories that hold a header file, which may reference a `.dat` file.
pub fn find_header_directories(files: &[File]) -> HashSet<&str> {
    let headers = files.iter().filter(|file| ["vhdr", "set"].contains(&paths::extension(&file.path).as_str()));
    headers.map(|file| paths::parent_directory(&file.path)).collect()
}

/// Returns whether `file` is a sidecar, a read-me file or the data part of another file.
pub fn is_companion(file: &File, header_directories: &HashSet<&str>) -> bool {
    let (stem, extension) = (paths::file_stem(&file.path).to_lowercase(), paths::extension(&file.path));
    match extension.as_str() {
        _ if fif::is_event_file(file) => true,
        "eeg" | "vmrk" | "fdt" | "json" => true,
        "dat" => header_directories.contains(paths::parent_directory(&file.path)),
        "tsv" => BIDS_TABLE_SUFFIXES.split(' ').contains(&stem.rsplit('_').next().unwrap_or_default()),
        "mat" => stem == "label",
        "txt" => has_document_name(file) && !could_be_data(file),
        _ => false,
    }
}

fn inspect_first_rows<T>(file: &File, inspect: impl FnOnce(&Table) -> T) -> Option<T> {
    let bytes = file.read_prefix(PREFIX_BYTES).ok()?;
    if parquet::is_parquet(&bytes) {
        return Some(inspect(&Table::from_parquet(&file.read_all().ok()?).ok()?));
    }
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    find_table(&text).map(|table| inspect(&table))
}

/// Returns whether `file` holds raw signals, from its extension and first rows.
pub fn is_recording(file: &File, options: &ReadOptions) -> bool {
    let extension = paths::extension(&file.path);
    RECORDING_EXTENSIONS.contains(&extension.as_str())
        || (TABLE_EXTENSIONS.contains(&extension.as_str())
            && inspect_first_rows(file, |table| text::is_recording(table, options)) == Some(true))
}

/// Returns whether most cells are numbers. This excludes prose that mentions electrodes and bands.
fn is_numeric(table: &Table) -> bool {
    let iter_cells = || table.sample.iter().flatten().filter(|cell| !cell.is_empty());
    2 * iter_cells().filter_map(parse_float).count() > iter_cells().count()
}

/// Returns whether `file` is a table of at least [`MIN_UNNAMED_ROWS`] rows of numbers that evofa did not write.
pub fn is_long_numeric_table(file: &File) -> bool {
    let is_long_numeric = |table: &Table| table.sample.len() >= MIN_UNNAMED_ROWS && is_numeric(table);
    !file.is_evofa_csv() && inspect_first_rows(file, is_long_numeric) == Some(true)
}

/// Returns false for tables such as subject or stimulus lists. An unreadable file counts, so its error is reported.
pub fn could_be_data(file: &File) -> bool {
    match paths::extension(&file.path).as_str() {
        "fif" => {
            let suffix = paths::file_stem(&file.path).rsplit_once(['-', '_']).unwrap_or_default().1;
            !DERIVED_FIF_SUFFIXES.split(' ').contains(&suffix)
        }
        "xlsx" => file.read_all().and_then(|bytes| xlsx::read_sheets(&bytes)).map_or(true, |sheets| {
            sheets.iter().any(|(_, text)| find_table(text).is_some_and(|table| is_data_table(&table)))
        }),
        _ if file.read_prefix(1).is_err() => true,
        "txt" => inspect_first_rows(file, |table| is_data_table(table) && is_numeric(table)) == Some(true),
        "csv" if file.is_evofa_csv() || is_manifest(file) => false,
        "csv" | "tsv" | "parquet" | "pq" if !(1..=PREFIX_BYTES).contains(&file.source.size()) => true,
        "csv" | "tsv" => inspect_first_rows(file, is_data_table) == Some(true),
        "parquet" | "pq" => inspect_first_rows(file, is_data_table) != Some(false),
        _ => true,
    }
}
