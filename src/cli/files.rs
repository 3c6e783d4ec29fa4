//! Reads models and reports from disk, and writes files atomically.

use std::{fs, io::Write, path::Path};

use evofa_core::{
    Error, Result, limits,
    report::{Report, StoredReport},
};
use evofa_engine::model::Model;
use tempfile::TempPath;

/// Reads a model file.
pub fn read_model(path: &Path) -> Result<Model> {
    Model::from_bytes(&read_file(path)?).map_err(|error| error.with_context(&path.to_string_lossy()))
}

/// Reads an evaluation report. If `path` is a directory, reads its report.json.
pub fn read_report(path: &Path) -> Result<Report> {
    let path = &if path.is_dir() { path.join("report.json") } else { path.into() };
    match read_stored_report(path)? {
        Some(StoredReport::Report(report)) => Ok(*report),
        _ => Err(build_error(path, &"it is not a report of `evofa evaluate`")),
    }
}

/// Reads a JSON export of any command. Returns `None` if the JSON is not an evofa export.
pub fn read_stored_report(path: &Path) -> Result<Option<StoredReport>> {
    let bytes = read_file(path)?;
    let parse = || {
        limits::REPORT_BYTES.check(bytes.len() as u64)?;
        let document: serde_json::Value =
            serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0).map_err(|error| match error.is_eof() {
                true => Error::Truncated(error.to_string()),
                false => Error::Invalid(format!("it is not JSON ({error}); give a report.json")),
            })?;
        StoredReport::parse(|| &document)
    };
    parse().map_err(|error| error.with_context(&path.to_string_lossy()))
}

/// Reads a file, after checking its size against the limit.
pub fn read_file(path: &Path) -> Result<Vec<u8>> {
    let size = fs::metadata(path).map_err(|error| build_error(path, &error))?.len();
    limits::FILE_BYTES.check(size).map_err(|error| error.with_context(&path.to_string_lossy()))?;
    fs::read(path).map_err(|error| build_error(path, &error))
}

/// Checks, before a long training run, that `path` is writable and that any existing file there is a model.
pub fn check_model_destination(path: &Path) -> Result<()> {
    if path.is_dir() || (fs::metadata(path).is_ok_and(|file| file.len() > 0) && read_model(path).is_err()) {
        return Err(build_error(path, &"it exists and is not a model, so it is not replaced"));
    }
    create_directory(get_parent(path))?;
    tempfile::tempfile_in(get_parent(path)).map(drop).map_err(|error| build_error(path, &error))
}

/// Returns whether `path` is a non-empty file whose content `is_export` does not recognise.
pub fn is_foreign_file(path: &Path, is_export: impl Fn(&[u8]) -> bool) -> bool {
    fs::read(path).is_ok_and(|content| !content.is_empty() && !is_export(&content))
}

/// Creates a directory and any missing parents.
pub fn create_directory(path: &Path) -> Result<()> {
    fs::create_dir_all(path).map_err(|error| build_error(path, &error))
}

/// Writes a file atomically.
pub fn write_file(path: &Path, content: &[u8]) -> Result<()> {
    write_temp_file(path, content)?.persist(path).map_err(|error| build_error(path, &error))
}

/// Writes `content` to a temporary file in the same directory as `path`.
pub fn write_temp_file(path: &Path, content: &[u8]) -> Result<TempPath> {
    let try_write = || -> std::io::Result<TempPath> {
        // Created explicitly, so that it gets default permissions instead of a temporary file's restricted ones.
        let mut file =
            tempfile::Builder::new().make_in(get_parent(path), |temp_path| fs::File::create_new(temp_path))?;
        file.as_file_mut().write_all(content)?;
        file.as_file().sync_data()?;
        Ok(file.into_temp_path())
    };
    try_write().map_err(|error| build_error(path, &error))
}

/// Returns the parent directory of `path`, or `.` if it has none.
pub fn get_parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Returns an error with the message `cause`, in the context of `path`.
pub fn build_error(path: &Path, cause: &dyn std::fmt::Display) -> Error {
    Error::Invalid(cause.to_string()).with_context(&path.to_string_lossy())
}
