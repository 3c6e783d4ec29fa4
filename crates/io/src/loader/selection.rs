//! Selects the data files among the input files and directories.

use std::collections::HashSet;

use evofa_core::{
    Error, Result,
    diagnostic::{Diagnostic, Diagnostics, Severity},
    session::paths,
    sorting::CompactSort,
};
use itertools::Itertools;

use super::{
    archive,
    documents::is_document,
    file_kinds::{could_be_data, find_header_directories, is_companion, is_long_numeric_table},
};
use crate::{
    File, InputFile,
    manifest::table::{UserManifest, is_manifest},
    raw::fif,
    summaries::describe_inputs,
};

/// The directories of the published data sets, features before signals.
const DATASET_DIRECTORIES: &str = "ExtractedFeatures_1s ExtractedFeatures ExtractedFeatures_4s eeg_feature_smooth EEG_DE_features \
    EEG_Features/DE EEG_features Processed_data Preprocessed_EEG eeg_raw_data data_preprocessed_python data_preprocessed_matlab";
/// Directory names that only distinguish the formats of one recording.
const FORMAT_DIRECTORIES: &str =
    "raw rawdata signals recordings eeg features de processed preprocessed edf bdf npz mat csv";
const BIDS_IGNORED_DIRECTORIES: [&str; 5] = ["derivatives", "sourcedata", "code", "stimuli", "phenotype"];

/// All input files, and which of them hold data.
#[derive(Default)]
pub struct Selection {
    pub files: Vec<File>,
    /// Indices into `files`, in ascending order.
    pub data_indices: Vec<usize>,
    /// The data files whose type differs from their directory's main type. They may be skipped if they give no session.
    pub optional_indices: HashSet<usize>,
    pub user_manifest: UserManifest,
    pub diagnostics: Diagnostics,
}

/// Expands directories and archives, extracts the manifest and selects the data files.
pub fn select_files(mut inputs: Vec<InputFile>) -> Result<Selection> {
    let mut selection = Selection { user_manifest: take_manifest(&mut inputs)?, ..Selection::default() };
    for input in inputs {
        match input {
            InputFile::Manifest(_) => {}
            InputFile::File(zip) if paths::extension(&zip.path) == "zip" => {
                let files = archive::list_files(&zip).map_err(|error| error.with_context(&zip.path))?;
                selection.add_directory(&zip.path, files)?;
            }
            InputFile::File(file) => {
                selection.data_indices.push(selection.files.len());
                selection.files.push(File { is_explicit: true, ..file });
            }
            InputFile::Directory(path, files) => selection.add_directory(&path, files)?,
        }
    }
    let Selection { files, data_indices, user_manifest, diagnostics, .. } = &mut selection;
    // A file given twice would count twice in a summary.
    *data_indices =
        data_indices.iter().copied().unique_by(|&index| files[index].source.canonical_path().ok_or(index)).collect();
    let continuations = fif::find_continuations(&data_indices.iter().map(|&index| &files[index]).collect_vec());
    data_indices.retain(|&index| !continuations.contains(files[index].path.as_str()));
    let header_directories = find_header_directories(files);
    let is_unlisted_document = |&index: &usize| {
        let file = &files[index];
        file.is_explicit && user_manifest.find_row(&file.path).is_ok_and(|row| row.is_none()) && is_document(file)
    };
    let (documents, mut primary): (Vec<usize>, Vec<usize>) =
        data_indices.iter().copied().partition(is_unlisted_document);
    primary.retain(|&index| !is_companion(&files[index], &header_directories));
    let is_recording_part = |path: &&String| ["eeg", "vmrk", "fdt"].contains(&paths::extension(path).as_str());
    match (&primary[..], data_indices.iter().map(|&index| &files[index].path).find(is_recording_part)) {
        ([_, ..], _) => {
            *data_indices = primary;
            diagnostics.extend(describe_non_data(documents.iter().map(|&index| paths::file_name(&files[index].path))));
        }
        (_, Some(path)) => {
            let header = if paths::extension(path) == "fdt" { "set" } else { "vhdr" };
            let error = Error::Invalid(format!("this is only part of a recording; give its .{header} file too"));
            return Err(error.with_context(paths::file_name(path)));
        }
        _ => {}
    }
    Ok(selection)
}

fn describe_non_data(names: impl IntoIterator<Item = impl Into<String>>) -> Option<Diagnostic> {
    describe_inputs(Severity::Note, "file", names, |files| format!("Passed over {files} as holding no EEG."))
}

/// Removes manifests from `inputs`, and parses the explicit one, or else the only detected one.
fn take_manifest(inputs: &mut Vec<InputFile>) -> Result<UserManifest> {
    let (mut explicit, mut detected) = (None, Vec::new());
    inputs.retain_mut(|item| {
        match item {
            InputFile::Manifest(file) => explicit = Some(file.clone()),
            InputFile::File(file) if is_manifest(file) => {
                detected.push(file.clone());
                return false;
            }
            InputFile::File(_) => {}
            InputFile::Directory(_, files) => {
                let is_named_manifest = |file: &File| paths::file_stem(&file.path).eq_ignore_ascii_case("manifest");
                detected.extend(files.extract_if(.., |file| is_named_manifest(file) && is_manifest(file)));
            }
        }
        true
    });
    if let (None, [first, second, ..]) = (&explicit, &detected[..]) {
        return Err(Error::Invalid(format!("{} and {} are both manifests; give one", first.path, second.path)));
    }
    let read_manifest = |file: File| UserManifest::read(&file).map_err(|error| error.with_context(&file.path));
    explicit.or(detected.pop()).map_or(Ok(UserManifest::default()), read_manifest)
}

impl Selection {
    fn add_directory(&mut self, directory: &str, mut files: Vec<File>) -> Result<()> {
        let to_relative =
            |file: &File| file.path[directory.len()..].replace('\\', "/").trim_start_matches('/').to_owned();
        let is_bids = files.iter().any(|file| paths::file_name(&file.path) == "dataset_description.json");
        let is_hidden = |part: &str| {
            part.starts_with(['.', '~']) || part == "__MACOSX" || (is_bids && BIDS_IGNORED_DIRECTORIES.contains(&part))
        };
        // A study's output directory may be inside its data directory.
        let is_session_list = |file: &&File| {
            paths::file_name(&file.path) == "sessions.csv" && to_relative(file).contains('/') && file.is_evofa_csv()
        };
        let session_lists = files.iter().filter(is_session_list);
        let outputs = session_lists.map(|file| paths::parent_directory(&file.path).to_owned()).collect_vec();
        let is_output = |file: &File| outputs.iter().any(|prefix| file.path.starts_with(prefix));
        files.retain(|file| !to_relative(file).split('/').any(is_hidden) && !is_output(file));
        let files = files.into_iter().sorted_naturally_by(|file| file.path.clone()).collect_vec();

        let rank_file = |file: &File| {
            paths::rank_extension(&file.path).filter(|_| !is_bids || paths::extension(&file.path) != "tsv")
        };
        let header_directories = find_header_directories(&files);
        let is_candidate = |file: &File| rank_file(file).is_some() && !is_companion(file, &header_directories);
        let mut candidates = files.iter().positions(is_candidate).collect_vec();
        let is_in_dataset = |dataset: &str, index: &usize| {
            format!("/{}", to_relative(&files[*index])).contains(&format!("/{dataset}/"))
        };
        let is_present = |dataset: &&str| candidates.iter().any(|index| is_in_dataset(dataset, index));
        if let Some(dataset) = DATASET_DIRECTORIES.split(' ').find(is_present) {
            let total_count = candidates.len();
            candidates.retain(|index| is_in_dataset(dataset, index));
            if candidates.len() < total_count {
                self.diagnostics.add_note(format!("Only the folder {dataset} is read. To read another, give that."));
            }
        }
        let is_listed = |index: usize| self.user_manifest.find_row(&files[index].path).is_ok_and(|row| row.is_some());
        let (mut data, mut others): (Vec<usize>, Vec<usize>) =
            candidates.into_iter().partition(|&index| is_listed(index) || could_be_data(&files[index]));
        if data.is_empty() {
            data = others.extract_if(.., |index| is_long_numeric_table(&files[*index])).collect();
        }
        let list_names = |indices: &[usize]| indices.iter().map(|&index| to_relative(&files[index])).collect_vec();
        let get_rank = |&index: &usize| (to_relative(&files[index]).matches('/').count(), rank_file(&files[index]));
        let Some(main_rank) = data.iter().map(get_rank).min() else {
            let hint = match list_names(&others).first() {
                _ if files.iter().any(|file| to_relative(file) == "report.json") => {
                    "; it holds results, which open from its report.json".into()
                }
                Some(name) => format!("; to read a table such as {name}, give that file"),
                None => String::new(),
            };
            return Err(Error::Invalid(format!("it has no feature files or recordings{hint}")).with_context(directory));
        };
        let get_extension = |&index: &usize| paths::extension(&files[index].path);
        let main_extensions: HashSet<_> =
            data.iter().filter(|index| get_rank(index) == main_rank).map(get_extension).collect();

        // One recording saved in two formats is one session. Features take precedence over signals.
        let get_recording_key = |&index: &usize| {
            let path = &files[index].path;
            let directories = paths::parent_directory(path).split(['/', '\\']).map(str::to_lowercase);
            let directories = directories.filter(|name| !FORMAT_DIRECTORIES.split(' ').contains(&name.as_str()));
            (directories.collect_vec(), paths::file_stem(path).to_lowercase())
        };
        let get_precedence = |&index: &usize| (!is_listed(index), rank_file(&files[index]));
        let best_by_key =
            data.iter().map(|index| (get_recording_key(index), get_precedence(index))).into_grouping_map().min();
        let (data, duplicates): (Vec<usize>, Vec<usize>) = data.into_iter().partition(|index| {
            let best = best_by_key[&get_recording_key(index)];
            is_listed(*index) || best.1 == rank_file(&files[*index])
        });

        let optional = data.iter().filter(|index| !main_extensions.contains(&get_extension(index)));
        self.optional_indices.extend(optional.map(|index| index + self.files.len()));
        self.diagnostics.extend(describe_non_data(list_names(&others)));
        let format_text = |files| format!("Skipped {files} as having the name of a file in another format.");
        self.diagnostics.extend(describe_inputs(Severity::Skipped, "file", list_names(&duplicates), format_text));
        self.data_indices.extend(data.into_iter().map(|index| index + self.files.len()));
        self.files.extend(files);
        Ok(())
    }
}
