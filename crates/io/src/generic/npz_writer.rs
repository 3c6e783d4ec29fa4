//! Writes evofa's feature file (`.npz`).

use std::io::{Cursor, Write};

use evofa_core::{
    Error, Result, require,
    session::{ReadOptions, TrialOrder, UnvalidatedFeatures, is_same_class, paths},
    sorting::CompactSort,
};
use itertools::Itertools;
use npyz::{AutoSerialize, DType, WriteOptions, WriterBuilder};
use zip::{CompressionMethod, ZipWriter, write::SimpleFileOptions};

type WriteResult = Result<(), Box<dyn std::error::Error>>;

/// The zip comment, which ends the file and identifies it as evofa's output.
const NPZ_COMMENT: &str = "written by evofa";

struct NpzWriter(ZipWriter<Cursor<Vec<u8>>>);

/// Returns `inputs` as one `.npz`, and the merged features. File names are omitted, since they may identify subjects.
pub fn encode_npz(inputs: Vec<UnvalidatedFeatures>, options: &ReadOptions) -> Result<(Vec<u8>, UnvalidatedFeatures)> {
    let subject_ids = inputs.iter().map(|features| features.subject.clone()).collect_vec();
    let (has_multiple, mut merged) = (inputs.len() > 1, UnvalidatedFeatures::default());
    require!(inputs.iter().map(|features| features.labels.is_some()).all_equal(), "only some of the files have labels");
    for (index, mut features) in inputs.into_iter().enumerate() {
        let options = &features.get_file_options(options)?;
        let windows = features.check_signal_options(options).and_then(|()| features.take_windows(options));
        let windows = windows.map_err(|error| error.with_context(&features.name))?;
        let (count, subject_id) = (windows.window_count(), &subject_ids[index]);
        let number = subject_ids.iter().unique().position(|other| other == subject_id).unwrap_or(0) + 1;
        let is_anonymous =
            |subject_id: &&String| paths::is_number(subject_id) || paths::parse_explicit_subject(subject_id).is_some();
        let alias = (!subject_ids.iter().all_equal()).then(|| format!("person {number}"));
        let subject = subject_id.as_ref().filter(is_anonymous).cloned().or(alias);
        let session_number = subject_ids[..=index].iter().filter(|other| *other == subject_id).count();
        let session = features.session_id.clone().or_else(|| has_multiple.then(|| session_number.to_string()));
        features.subjects = features.subjects.or_else(|| Some(vec![subject?; count]));
        features.sessions = features.sessions.or_else(|| Some(vec![session?; count]));
        (features.values, features.channels, features.bands) =
            (windows.values.to_vec(), windows.channels, windows.bands);
        (features.scale, features.window_seconds) =
            (Some(windows.scale), features.provenance.window_seconds.map(|_| windows.seconds));
        let is_retained = |label: &String| !options.drop_classes.iter().any(|dropped| is_same_class(dropped, label));
        if let Some(mask) = features.labels.as_ref().map(|labels| labels.iter().map(is_retained).collect_vec()) {
            features.retain(&mask);
        }
        let name = features.name.clone();
        merged.append(features).map_err(|error| error.with_context(&name))?;
    }
    let mut writer = NpzWriter(ZipWriter::new(Cursor::new(Vec::new())));
    let finished = writer.write_features(&merged).and_then(|()| Ok(writer.0.finish()?.into_inner()));
    Ok((finished.map_err(|error| Error::Invalid(format!("the features cannot be saved: {error}")))?, merged))
}

/// Returns whether `content` is an `.npz` that evofa wrote.
pub fn is_saved_npz(content: &[u8]) -> bool {
    content.ends_with(NPZ_COMMENT.as_bytes())
}

impl NpzWriter {
    fn write_features(&mut self, features: &UnvalidatedFeatures) -> WriteResult {
        let shape = [features.window_count()];
        self.0.set_comment(NPZ_COMMENT)?;
        let feature_shape = [features.window_count(), features.channels.len(), features.bands.len()];
        self.write_numbers("features", &feature_shape, &features.values)?;
        self.write_strings("channels", &[features.channels.len()], &features.channels)?;
        self.write_strings("bands", &[features.bands.len()], &features.bands)?;
        self.write_strings("scale", &[], &features.scale.iter().map(ToString::to_string).collect_vec())?;
        if let Some(seconds) = features.window_seconds {
            self.write_numbers("window_seconds", &[], &[seconds])?;
        }
        if !features.band_definitions.is_empty() {
            let edges = features.band_definitions.iter().flat_map(|band| band.edges).collect_vec();
            self.write_numbers("band_edges", &[features.band_definitions.len(), 2], &edges)?;
        }
        if features.trial_order != TrialOrder::Chronological {
            self.write_strings("trial_order", &[], &[features.trial_order.to_string()])?;
        }
        if features.has_private_classes {
            self.write_numbers("private_classes", &[], &[true])?;
        }
        if features.history_seconds > 0.0 {
            self.write_numbers("history_seconds", &[], &[features.history_seconds])?;
        }
        match &features.labels {
            Some(labels) if labels.iter().any(String::is_empty) => self.write_strings("labels", &shape, labels)?,
            Some(labels) => {
                let declared = features.classes.iter().filter(|class| labels.contains(class));
                let classes = declared.chain(labels).unique().cloned().collect_vec();
                self.write_numbers("labels", &shape, &encode_indices(labels, &classes))?;
                self.write_strings("classes", &[classes.len()], &classes)?;
            }
            None => {}
        }
        if let Some(trials) = &features.trials {
            let mut names = trials.iter().unique().cloned().collect_vec();
            // The reader sorts the trials of shuffled rows by name, so the indices must preserve that order.
            if trials.iter().dedup().count() > names.len() {
                names = names.into_iter().sorted_naturally_by(String::clone).collect();
            }
            self.write_numbers("trials", &shape, &encode_indices(trials, &names))?;
        }
        features.start_times.iter().try_for_each(|starts| self.write_numbers("starts", &shape, starts))?;
        features.subjects.iter().try_for_each(|subjects| self.write_strings("subject", &shape, subjects))?;
        features.sessions.iter().try_for_each(|sessions| self.write_strings("session", &shape, sessions))
    }

    fn write_numbers<T: AutoSerialize>(&mut self, name: &str, shape: &[usize], values: &[T]) -> WriteResult {
        self.write_array(name, shape, T::default_dtype(), values)
    }

    fn write_strings(&mut self, name: &str, shape: &[usize], values: &[String]) -> WriteResult {
        let max_length = values.iter().map(|text| text.chars().count()).max().unwrap_or(0).max(1);
        let dtype = DType::Plain(format!("<U{max_length}").parse()?);
        self.write_array::<str>(name, shape, dtype, values.iter().map(String::as_str))
    }

    fn write_array<'a, T: npyz::Serialize + ?Sized + 'a>(
        &mut self,
        name: &str,
        shape: &[usize],
        dtype: DType,
        values: impl IntoIterator<Item = &'a T>,
    ) -> WriteResult {
        let (shape, mut bytes) = (shape.iter().map(|&dim| dim as u64).collect_vec(), Vec::new());
        let mut writer = WriteOptions::new().dtype(dtype).shape(&shape).writer(&mut bytes).begin_nd()?;
        values.into_iter().try_for_each(|value| writer.push(value))?;
        writer.finish()?;
        let options = SimpleFileOptions::DEFAULT.compression_method(CompressionMethod::Stored);
        self.0.start_file(format!("{name}.npy"), options)?;
        Ok(self.0.write_all(&bytes)?)
    }
}

fn encode_indices(names: &[String], vocabulary: &[String]) -> Vec<i32> {
    let indices: std::collections::HashMap<_, _> = vocabulary.iter().zip(0..).collect();
    names.iter().map(|name| indices[name]).collect()
}
