//! Resolves command-line paths to input files.

use std::{
    fs,
    io::{Read, Seek, SeekFrom},
    ops::Range,
    path::{Path, PathBuf},
};

use bytes::Bytes;
use evofa_core::{Error, Result, limits, session::ReadOptions};
use evofa_io::{ByteSource, File, InputFile, SessionLoader};
use itertools::Itertools;
use walkdir::WalkDir;

use super::files::{self, build_error, get_parent};

/// BIDS files inherit tables from this many directories above their own.
const BIDS_DEPTH: usize = 3;
/// Extensions of the sidecar files that a recording's header may refer to.
const SIDECAR_EXTENSIONS: [&str; 10] = ["eeg", "dat", "vmrk", "fdt", "tsv", "fif", "gz", "eve", "lst", "txt"];

struct DiskSource(PathBuf);

impl ByteSource for DiskSource {
    fn size(&self) -> u64 {
        fs::metadata(&self.0).map_or(0, |file| file.len())
    }

    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        // Not memory-mapped: that would raise a bus error if another program truncated the file.
        let read_range = || {
            let (mut file, mut bytes) = (fs::File::open(&self.0)?, vec![0; (range.end - range.start) as usize]);
            file.seek(SeekFrom::Start(range.start))?;
            file.read_exact(&mut bytes).map(|()| bytes.into())
        };
        read_range().map_err(|error| match error.kind() {
            std::io::ErrorKind::UnexpectedEof => Error::Truncated("it became shorter while it was read".into()),
            _ => Error::Invalid(error.to_string()),
        })
    }

    fn canonical_path(&self) -> Option<PathBuf> {
        self.0.canonicalize().ok()
    }
}

/// The `--manifest` flag, shared by the commands that read sessions.
#[derive(clap::Args)]
pub struct ManifestOption {
    /// A CSV of file paths, with optional part, subject, session, run, class, order, sample_rate, use and reading-flag columns. `evofa inspect --csv` writes one
    #[arg(long, value_name = "FILE")]
    manifest: Option<PathBuf>,
}

/// Returns a loader for the sessions at `paths`.
pub fn open_loader(paths: &[PathBuf], manifest: &ManifestOption, options: &ReadOptions) -> Result<SessionLoader> {
    open_partial_loader(paths, &[], manifest, options)
}

/// Returns a loader for one of a command's two inputs. The manifest may also list the files at `other_paths`.
pub fn open_partial_loader(
    paths: &[PathBuf],
    other_paths: &[PathBuf],
    manifest: &ManifestOption,
    options: &ReadOptions,
) -> Result<SessionLoader> {
    prepare_loader(paths, other_paths, manifest)?(options)
}

/// Returns [`open_partial_loader`] as a function of the options, which can be called repeatedly even for a pipe.
pub fn prepare_loader(
    paths: &[PathBuf],
    other_paths: &[PathBuf],
    manifest: &ManifestOption,
) -> Result<impl Fn(&ReadOptions) -> Result<SessionLoader>> {
    let mut inputs: Vec<InputFile> = paths.iter().map(|path| open_input(path)).try_collect()?;
    if let Some(path) = &manifest.manifest {
        inputs.push(InputFile::Manifest(File::new(&path.to_string_lossy(), Bytes::from(files::read_file(path)?))));
    }
    let parents =
        paths.iter().filter(|path| path.is_file()).map(|path| path.parent().unwrap_or(path)).unique().collect_vec();
    let directories = paths.iter().map(PathBuf::as_path).filter(|path| path.is_dir()).chain(parents.clone());
    let sidecars = parents.into_iter().flat_map(list_sidecars).chain(directories.flat_map(find_inherited_tables));
    let other_files =
        other_paths.iter().filter(|_| manifest.manifest.is_some()).flat_map(|path| list_files(path)).flatten();
    let siblings = sidecars.chain(other_files).collect_vec();
    Ok(move |options: &ReadOptions| SessionLoader::new(inputs.clone(), siblings.clone(), options))
}

/// Returns the TSV files between `directory` and its BIDS root, nearest last, named as if they were in `directory`.
fn find_inherited_tables(directory: &Path) -> Vec<File> {
    let absolute = get_parent(&directory.join("_")).canonicalize().unwrap_or_default();
    let ancestors = absolute.ancestors().take(BIDS_DEPTH + 1).collect_vec();
    let root_index = ancestors.iter().position(|path| path.join("dataset_description.json").is_file()).unwrap_or(0);
    let entries = ancestors.iter().take(root_index + 1).skip(1).rev().flat_map(fs::read_dir).flatten().flatten();
    let tables = entries.filter(|entry| entry.path().extension().is_some_and(|extension| extension == "tsv"));
    let unshadowed =
        tables.map(|entry| (directory.join(entry.file_name()), entry.path())).filter(|(path, _)| !path.exists());
    unshadowed.map(|(path, source)| File::new(&path.to_string_lossy(), DiskSource(source))).collect()
}

/// Returns a file that is read from `path` on demand.
pub fn open_file(path: &Path) -> File {
    File::new(&path.to_string_lossy(), DiskSource(path.to_owned()))
}

fn open_input(path: &Path) -> Result<InputFile> {
    Ok(match fs::metadata(path).map_err(|error| build_error(path, &error))? {
        metadata if metadata.is_dir() => InputFile::Directory(path.to_string_lossy().into(), list_files(path)?),
        metadata if metadata.is_file() => InputFile::File(open_file(path)),
        // A pipe can be read only once.
        _ => InputFile::File(File::new(&path.to_string_lossy(), Bytes::from(files::read_file(path)?))),
    })
}

fn list_sidecars(directory: &Path) -> Vec<File> {
    let entries = fs::read_dir(get_parent(&directory.join("_"))).into_iter().flatten().flatten();
    let has_extension =
        |path: &Path, expected| path.extension().is_some_and(|actual| actual.eq_ignore_ascii_case(expected));
    let is_sidecar = |path: &PathBuf| SIDECAR_EXTENSIONS.iter().any(|expected| has_extension(path, expected));
    entries.map(|entry| directory.join(entry.file_name())).filter(is_sidecar).map(|path| open_file(&path)).collect()
}

fn list_files(directory: &Path) -> Result<Vec<File>> {
    let mut files = Vec::new();
    let is_visible =
        |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.');
    for entry in WalkDir::new(directory).follow_links(true).into_iter().filter_entry(is_visible) {
        match entry {
            Ok(entry) if entry.file_type().is_file() => files.push(open_file(entry.path())),
            Ok(_) => {}
            Err(error) if error.loop_ancestor().is_some() => {}
            // A broken link, such as to a file not yet fetched, is reported later if it is read as data.
            Err(error) if error.path().is_some_and(|path| !path.is_dir()) => files.extend(error.path().map(open_file)),
            Err(error) => return Err(build_error(directory, &error)),
        }
        limits::FILES.check(files.len() as u64).map_err(|error| error.with_context(&directory.to_string_lossy()))?;
    }
    Ok(files)
}
