//! Reads the files of one item, applying each file's manifest options.

use evofa_core::{
    Result,
    report::InspectOutput,
    require,
    session::{ManifestRow, Origin, ReadOptions, Screening, UnvalidatedFeatures, paths},
    statistics::compute_median,
};
use itertools::Itertools;

use super::{
    inputs::InputSet,
    screening::{find_session_faults, is_same_session},
    session_builder::SessionBuilder,
};
use crate::{
    File,
    containers::{Container, numpy},
    content::FileContent,
    context::ReadContext,
    generic::naming::LABEL_NAMES,
    raw::bids,
    read::{read_container, read_file},
    signal::preprocessing::requires_screening,
    tables::timestamps,
};

/// Rates estimated from times that lie within this ratio are one device's.
const MAX_RATE_RATIO: f64 = 1.15;

impl InputSet {
    /// Reads an item. Short files give noisy sample rate estimates, so a session's files are reread at a common rate.
    pub fn read_item(&self, item: usize, mut output: Option<&mut InspectOutput>) -> Result<Vec<UnvalidatedFeatures>> {
        let feature_sets = self.read_screened_files(item, None, output.as_deref_mut())?;
        let rows = feature_sets.iter().flat_map(|features| &features.manifest_rows);
        let estimates = rows.filter_map(get_estimated_rate).collect_vec();
        match estimates.iter().minmax().into_option() {
            Some((min, max)) if min < max && *max < MAX_RATE_RATIO * min => {
                let common_rate = compute_median(estimates).map(|rate| timestamps::round_rate(rate, 0.02));
                output.iter_mut().for_each(|output| **output = InspectOutput::default());
                self.read_screened_files(item, common_rate, output)
            }
            _ => Ok(feature_sets),
        }
    }

    /// Reads an item's files, after a pass that finds their faulty channels if preprocessing requires one.
    fn read_screened_files(
        &self,
        item: usize,
        common_rate: Option<f64>,
        output: Option<&mut InspectOutput>,
    ) -> Result<Vec<UnvalidatedFeatures>> {
        let get_options = |&row: &usize| self.options.with_overrides(&self.manifest.rows[row].options);
        let file_options: Vec<_> = self.items[item].iter().map(get_options).try_collect()?;
        let read = |screening, output| {
            self.read_files(item, &ReadOptions { screening, ..self.options.clone() }, common_rate, output)
        };
        if !file_options.iter().any(requires_screening) {
            return read(Screening::default(), output);
        }
        // Files can be joined only if they have the same channels.
        let includes_references = file_options.iter().map(|options| &options.reference).all_equal();
        let screened = read(Screening { is_running: true, includes_references, ..Screening::default() }, None)
            .and_then(|sets| sets.into_iter().filter(|set| set.is_computed).map(find_session_faults).collect());
        let (faults, flags): (Vec<_>, Vec<_>) = match screened {
            Ok(screened) => screened,
            // `inspect` describes the files even if they give no session.
            Err(error) => return read(Screening::default(), output).and(Err(error)),
        };
        let screening = Screening { sessions: faults.into(), ..Screening::default() };
        let mut feature_sets = read(screening.clone(), output)?;
        for (faults, flags) in screening.sessions.iter().zip(flags) {
            let session = feature_sets.iter_mut().filter(|features| is_same_session(faults, features));
            session.for_each(|features| features.diagnostics.extend(flags.0.clone()));
        }
        Ok(feature_sets)
    }

    fn read_files(
        &self,
        item: usize,
        shared_options: &ReadOptions,
        common_rate: Option<f64>,
        mut output: Option<&mut InspectOutput>,
    ) -> Result<Vec<UnvalidatedFeatures>> {
        let row_indices = &self.items[item];
        let files = row_indices.iter().map(|&row| &self.index.files[self.file_indices[row]]).collect_vec();
        let (arrays, mut builder) = (join_arrays(&files)?, SessionBuilder::default());
        for (&file, &row) in files.iter().zip(row_indices).take(if arrays.is_some() { 1 } else { usize::MAX }) {
            let name =
                self.get_display_name(file).to_owned() + arrays.as_ref().map_or("", |_| " and the arrays with it");
            let (row, mut file_summaries) = (&self.manifest.rows[row], Vec::new());
            let options = &shared_options.with_overrides(&row.options)?;
            let summaries = output.is_some().then_some(&mut file_summaries);
            let mut context = ReadContext { file, file_index: &self.index, options, summaries };
            let content = match &arrays {
                Some(arrays) => read_container(arrays, &mut context),
                None => read_file(&mut context),
            };
            let content = content.and_then(|mut content| {
                if let FileContent::Signals(recordings) = &mut content {
                    for recording in recordings {
                        common_rate.inspect(|&rate| recording.replace_estimated_rate(rate));
                        bids::apply_sidecars(recording, &context, self.file_indices.len() == 1)?;
                    }
                }
                Ok(content)
            });
            if let Some(output) = &mut output {
                output.files.extend(file_summaries.into_iter().update(|summary| summary.name.clone_from(&name)));
            }
            let summaries = output.as_mut().map(|output| &mut output.recordings);
            let result = content.and_then(|content| builder.add_file(content, row, &name, options, summaries));
            result.map_err(|error| error.with_context(&name))?;
        }
        let mut feature_sets = builder.build_features(shared_options)?;
        for features in feature_sets.iter_mut().filter(|_| arrays.is_some()) {
            features.manifest_rows.extend(row_indices[1..].iter().map(|&row| self.manifest.rows[row].clone()));
        }
        Ok(feature_sets)
    }

    /// Returns the file name, or the full path if the directory identifies the subject or session or disambiguates it.
    fn get_display_name<'a>(&self, file: &'a File) -> &'a str {
        let (name, path) = (paths::file_name(&file.path), file.path.as_str());
        let parse_ids = |path| (paths::infer_subject(path), paths::parse_entity(path, "ses"));
        if self.has_unique_names && parse_ids(name) == parse_ids(path) { name } else { path }
    }
}

fn get_estimated_rate(row: &ManifestRow) -> Option<f64> {
    row.sample_rate.as_ref().filter(|rate| rate.origin == Origin::Inferred)?.value.parse().ok()
}

/// Combines files such as `X.npy` and `y.npy` into one container, naming each array by the distinct part of its path.
fn join_arrays(files: &[&File]) -> Result<Option<Container>> {
    if files.len() < 2 || files.iter().any(|file| paths::extension(&file.path) != "npy") {
        return Ok(None);
    }
    let names = paths::derive_class_names(&files.iter().map(|file| file.path.as_str()).collect_vec());
    let is_label_array =
        |name: &&String| name.to_lowercase().split(' ').any(|word| LABEL_NAMES.split(' ').contains(&word));
    let Some(label_name) = names.iter().find(is_label_array) else { return Ok(None) };
    let is_unique = names.iter().filter(|name| *name == label_name).count() == 1;
    require!(is_unique, "{} lies among several sessions' arrays; give each session a folder of its own", files[0].path);
    let arrays = files.iter().zip(names).map(|(file, name)| {
        let arrays = file.read_all().and_then(|bytes| numpy::read_arrays(&name.replace(' ', "_"), bytes));
        arrays.map_err(|error| error.with_context(&file.path))
    });
    Ok(Some(Container::from_arrays("NumPy arrays (.npy)", arrays.flatten_ok().try_collect()?)))
}
