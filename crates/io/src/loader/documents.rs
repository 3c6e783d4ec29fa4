//! Detects the files without EEG that a shell glob or a select-all passes along with the data.

use evofa_core::session::paths::{self, matches_keyword};
use itertools::Itertools;

use super::file_kinds::{PREFIX_BYTES, could_be_data};
use crate::{File, containers::table::parse_float, raw::brainvision, tables::columns::is_known_header};

/// The extensions of documents, images, video and source code.
const DOCUMENT_EXTENSIONS: &str = "pdf md markdown rst rtf doc docx odt ppt pptx odp htm html tex bib cff png jpg jpeg gif \
    svg tif tiff bmp webp heic eps mp4 mov avi mkv py ipynb m r rmd sh yml yaml toml ini url";
const DOCUMENT_NAMES: &str = "readme read license licence copying changes changelog notes source authors citation";
/// The names of tables that describe a data set.
const LIST_NAMES: &str = "participants subjects people demographics stimuli channels electrodes metadata";
/// Text with this many numeric lines could be a table after a long preamble.
const MIN_NUMERIC_LINES: usize = 50;
/// The first characters of an OpenBCI preamble, and of a Git LFS pointer to a file that was not fetched.
const DATA_PREFIXES: [&str; 2] = ["%OpenBCI", "version https://git-lfs"];

/// Returns whether `file` has a name such as `README` or `LICENSE`.
pub fn has_document_name(file: &File) -> bool {
    matches_keyword(DOCUMENT_NAMES, paths::file_stem(&file.path))
}

/// Returns whether `file` certainly holds no EEG. A damaged or unreadable file that could be data is not a document.
pub fn is_document(file: &File) -> bool {
    let (name, extension) = (paths::file_name(&file.path), paths::extension(&file.path));
    let is_system_file = name.starts_with("._") || name.starts_with("~$") || [".DS_Store", "Thumbs.db"].contains(&name);
    match extension.as_str() {
        _ if is_system_file || DOCUMENT_EXTENSIONS.split_whitespace().contains(&extension.as_str()) => true,
        "csv" | "tsv" | "xlsx" | "parquet" | "pq" => {
            let is_list = has_document_name(file) || matches_keyword(LIST_NAMES, name);
            file.is_evofa_csv() || (is_list && !could_be_data(file))
        }
        "fif" => !could_be_data(file),
        "txt" | "log" | "" => is_prose(file),
        _ => has_document_name(file) && paths::rank_extension(name).is_none() && is_prose(file),
    }
}

/// Returns whether `file` is text with neither a table's header nor its rows.
fn is_prose(file: &File) -> bool {
    let Ok(bytes) = file.read_prefix(PREFIX_BYTES) else { return false };
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let lines = text.lines().filter(|line| !line.trim().is_empty()).collect_vec();
    let Some(first_line) = lines.first() else { return has_document_name(file) };
    let has_mostly = |line: &str, is_match: fn(&str) -> bool| {
        let cells =
            line.split([',', ';', '\t', ' ']).map(|cell| cell.trim_matches('"')).filter(|cell| !cell.is_empty());
        2 * cells.clone().filter(|cell| is_match(cell)).count() > cells.count()
    };
    let numeric_count = lines.iter().filter(|line| has_mostly(line, |cell| parse_float(cell).is_some())).count();
    // What remains of a subject's damaged file, such as an error page, can be prose.
    let is_named_as_data = paths::infer_subject(paths::file_name(&file.path)).is_some()
        && !paths::file_stem(&file.path).split(['_', '-', ' ']).any(|word| matches_keyword(DOCUMENT_NAMES, word));
    let could_be_data = text.contains('\0')
        || is_named_as_data
        || brainvision::is_header(&bytes)
        || DATA_PREFIXES.iter().any(|prefix| text.starts_with(prefix))
        || has_mostly(first_line, is_known_header)
        || numeric_count >= MIN_NUMERIC_LINES.min(lines.len().div_ceil(2));
    !could_be_data
}
