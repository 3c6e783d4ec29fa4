//! Writes exports to the `--out` directory, without replacing any file that the user created or edited.

use std::{
    fs,
    path::{Path, PathBuf},
};

use evofa_core::{
    Error, Result,
    report::StoredReport,
    settings::{FigureSettings, Protocol},
};
use evofa_engine::job::encode_hex;
use evofa_report::{
    ExportOptions, FigureOptions,
    exports::{ExportFile, Exportable, render_figures},
    study::render_study_figures,
};
use itertools::Itertools;
use sha2::{Digest, Sha256};

use super::{
    files::{build_error, create_directory, is_foreign_file, read_stored_report, write_temp_file},
    inputs,
};

/// The checksums of a report's exports, if figure settings keep them from being regenerated from its JSON.
const REPORT_CHECKSUM_FILE: &str = ".report.sha256";
/// The checksums of a comparison's exports, which have no JSON.
const COMPARISON_CHECKSUM_FILE: &str = ".comparison.sha256";

/// The flags of the commands that export accuracy figures.
#[derive(clap::Args)]
pub struct ExportFlags {
    /// Keep file names in the output files. By default, subjects are identified by number
    #[arg(long, help_heading = None)]
    keep_names: bool,
    #[command(flatten)]
    figure: FigureSettings,
}

impl ExportFlags {
    /// Validates the flags and converts them.
    pub fn to_options(&self) -> Result<ExportOptions> {
        self.figure.validate()?;
        Ok(ExportOptions { keeps_names: self.keep_names, figure: self.figure.clone(), selected_index: None })
    }
}

/// Returns [`Error::InvalidSetting`] with `message` if `is_invalid`, for a flag that names an unusable destination.
pub fn reject_destination(is_invalid: bool, message: &str) -> Result<()> {
    if is_invalid { Err(Error::InvalidSetting(message.into())) } else { Ok(()) }
}

/// Returns the figures of the existing report in `directory`, if any.
///
/// Returns an error if a file was edited, or if the report is not a study of `protocol` (an evaluation if `None`).
pub fn list_replaceable_figures(directory: &Path, protocol: Option<Protocol>) -> Result<Vec<ExportFile>> {
    let options = &ExportOptions::default();
    let (figures, files) = match read_stored_report(&directory.join("report.json")) {
        Ok(Some(StoredReport::Report(report))) if protocol.is_none() => {
            (render_figures(&report, options), report.render_files(options))
        }
        Ok(Some(StoredReport::Study(study))) if protocol == Some(study.protocol) => {
            (render_study_figures(&study, &FigureOptions::default()), study.render_files(options))
        }
        Ok(Some(StoredReport::Study(study))) if protocol.is_some() => {
            let message = format!("it holds a study of the {} protocol; choose another directory", study.protocol);
            return Err(build_error(directory, &message));
        }
        Ok(Some(_)) => {
            return Err(build_error(directory, &"it holds another command's results; choose another directory"));
        }
        _ => return Ok(Vec::new()),
    };
    check_exports_unedited(directory, &files).map(|()| figures)
}

/// Returns an error if `directory` contains label exports that were edited.
pub fn check_label_directory(directory: &Path) -> Result<()> {
    match read_stored_report(&directory.join("labels.json")) {
        Ok(Some(StoredReport::Labels(labelling))) => {
            check_exports_unedited(directory, &labelling.render_files(&ExportOptions::default()))
        }
        _ => Ok(()),
    }
}

/// Returns an error if a file in `directory` has no stored checksum and differs from `expected`, the exports
/// regenerated from the stored JSON.
fn check_exports_unedited(directory: &Path, expected: &[ExportFile]) -> Result<()> {
    let checksums = fs::read_to_string(directory.join(REPORT_CHECKSUM_FILE)).unwrap_or_default();
    let mut derived = expected.iter().filter(|(name, _)| !name.ends_with(".json"));
    derived.try_for_each(|(name, content)| {
        check_unedited(&directory.join(name), |bytes| {
            bytes == content.as_bytes() || checksums.contains(&compute_checksum(bytes))
        })
    })
}

/// Returns an error if `path` is a non-empty file whose content fails `is_unedited`.
fn check_unedited(path: &Path, is_unedited: impl Fn(&[u8]) -> bool) -> Result<()> {
    let message =
        "it was edited or written by another version, so it is not replaced; move it or choose another directory";
    if is_foreign_file(path, is_unedited) { Err(build_error(path, &message)) } else { Ok(()) }
}

fn compute_checksum(bytes: &[u8]) -> String {
    encode_hex(&Sha256::digest(bytes))
}

/// Appends the file `name`, which lists the checksums of `files`.
fn append_checksum_file(files: &mut Vec<ExportFile>, name: &str) {
    let checksums = files.iter().map(|(name, content)| format!("{}  {name}\n", compute_checksum(content.as_bytes())));
    files.push((name.into(), checksums.collect()));
}

/// Writes a comparison's files and their checksums.
pub fn write_comparison(directory: &Path, mut files: Vec<ExportFile>) -> Result<()> {
    let stored_checksums = fs::read_to_string(directory.join(COMPARISON_CHECKSUM_FILE)).unwrap_or_default();
    check_replaceable(files.iter().map(|(name, _)| directory.join(name)))?;
    for path in files.iter().map(|(name, _)| directory.join(name)) {
        check_unedited(&path, |bytes| stored_checksums.contains(&compute_checksum(bytes)))?;
    }
    append_checksum_file(&mut files, COMPARISON_CHECKSUM_FILE);
    write_all(directory, &files)
}

/// Exports `report` and deletes the remaining `old_figures`, so that none is mistaken for part of the new report.
pub fn replace_report(
    directory: &Path,
    report: &impl Exportable,
    options: &ExportOptions,
    old_figures: &[ExportFile],
) -> Result<()> {
    let mut files = report.export_files(options);
    if options.figure != FigureSettings::default() {
        append_checksum_file(&mut files, REPORT_CHECKSUM_FILE);
    }
    write_all(directory, &files)?;
    let old_names = old_figures.iter().map(|(name, _)| name.as_str()).chain([REPORT_CHECKSUM_FILE]);
    let stale = old_names.filter(|name| files.iter().all(|(other, _)| other != name));
    let mut paths = stale.map(|name| directory.join(name)).filter(|path| path.exists());
    paths.try_for_each(|path| fs::remove_file(&path).map_err(|error| build_error(&path, &error)))
}

/// Writes `files` to temporary paths and then renames them, so that a full disk cannot mix the files of two runs.
pub fn write_all(directory: &Path, files: &[ExportFile]) -> Result<()> {
    create_directory(directory)?;
    check_replaceable(files.iter().map(|(name, _)| directory.join(name)))?;
    let paths = files.iter().map(|(name, _)| directory.join(name)).collect_vec();
    let temp_files = paths.iter().zip(files).map(|(path, (_, content))| write_temp_file(path, content.as_bytes()));
    for (temp_file, path) in temp_files.collect::<Result<Vec<_>>>()?.into_iter().zip(&paths) {
        temp_file.persist(path).map_err(|error| build_error(path, &error))?;
    }
    Ok(())
}

/// Returns an error if any of `paths` may be a user's file.
///
/// Figures and text files have no header that identifies evofa, so they count as exports if a table or report among `paths` is one.
pub fn check_replaceable(paths: impl IntoIterator<Item = PathBuf>) -> Result<()> {
    let existing =
        paths.into_iter().filter(|path| fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() > 0));
    let existing = existing.map(|path| (is_export(&path), path)).collect_vec();
    let has_exports = existing.iter().any(|(is_export, _)| *is_export == Some(true));
    let user_file = existing.iter().find(|(is_export, _)| !is_export.unwrap_or(has_exports));
    let message = "it may be your own file, so it is not replaced; move it or choose another directory";
    user_file.map_or(Ok(()), |(_, path)| Err(build_error(path, &message)))
}

/// Returns whether evofa wrote the file, or `None` if its type has no signature.
fn is_export(path: &Path) -> Option<bool> {
    match path.extension()?.to_str()? {
        "csv" => Some(inputs::open_file(path).is_evofa_csv()),
        "json" => Some(matches!(read_stored_report(path), Ok(Some(_)))),
        _ => None,
    }
}
