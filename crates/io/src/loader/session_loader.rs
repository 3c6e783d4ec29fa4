//! Loads the sessions of the input items, with a cache and a record of the items that were skipped.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::{Mutex, MutexGuard, OnceLock, PoisonError},
};

use evofa_core::{
    Error, Result,
    diagnostic::{Diagnostic, Severity},
    question::Question,
    report::InspectOutput,
    require,
    session::{ManifestEdit, ManifestRow, ReadOptions, Session, UnvalidatedFeatures, match_classes, paths},
};
use itertools::Itertools;

use super::inputs::{InputSet, OpenError};
use crate::{File, InputFile, manifest::parts, summaries::describe_inputs};

/// The cache capacity in values. Features computed from signals are cached, since a study loads each many times.
const MAX_CACHED_VALUES: usize = 50_000_000;
/// The limit in a browser on the spectra of all sessions together: 2 GB of WebAssembly's 4 GB of memory.
const MAX_SPECTRA_VALUES: usize = 500_000_000;

/// Loads sessions from input files, one item at a time.
#[derive(Default)]
pub struct SessionLoader {
    pub(super) inputs: InputSet,
    /// The classes of the first required item's session.
    main_classes: OnceLock<Option<Vec<String>>>,
    /// The error of each optional item that gave no usable session.
    failures: Mutex<BTreeMap<usize, String>>,
    /// The rows that reading each file gave, by the index of its manifest row.
    read_rows: Mutex<HashMap<usize, Vec<ManifestRow>>>,
    /// The cached features of each item, and their total value count.
    cache: Mutex<(HashMap<usize, Vec<UnvalidatedFeatures>>, usize)>,
}

impl SessionLoader {
    /// Groups `inputs` into items. `siblings` are files that were not supplied, but that a header may reference.
    pub fn new(inputs: Vec<InputFile>, siblings: Vec<File>, options: &ReadOptions) -> Result<Self> {
        Self::with_edits(inputs, siblings, options, &[]).map_err(|failure| failure.error)
    }

    /// Like [`Self::new`], with `edits` overlaid on the manifest among the inputs, if there is one.
    pub fn with_edits(
        inputs: Vec<InputFile>,
        siblings: Vec<File>,
        options: &ReadOptions,
        edits: &[ManifestEdit],
    ) -> Result<Self, OpenError> {
        Ok(Self { inputs: InputSet::new(inputs, siblings, options, edits)?, ..Self::default() })
    }

    /// Disables the subject question, for a caller that has another source of subjects.
    pub fn ignore_subject_ambiguity(mut self) -> Self {
        self.inputs.manifest.ignores_ambiguity = true;
        self
    }

    /// Fails with a question if the subjects are ambiguous, for a cross-subject job with unidentified sessions.
    /// Call it after loading the items, since the files of skipped items do not count.
    pub fn require_subjects(&self) -> Result<()> {
        let skipped: HashSet<_> = lock(&self.failures).keys().flat_map(|&item| &self.inputs.items[item]).collect();
        self.inputs.manifest.require_subjects(|row| !skipped.contains(&row))
    }

    /// Creates a loader with one item that is already read.
    pub fn from_features(features: UnvalidatedFeatures, options: &ReadOptions) -> Self {
        let inputs = InputSet { items: vec![Vec::new()], options: options.clone(), ..InputSet::default() };
        Self { inputs, cache: Mutex::new(([(0, vec![features])].into(), 0)), ..Self::default() }
    }

    /// Returns the number of items.
    pub fn item_count(&self) -> usize {
        self.inputs.items.len()
    }

    /// Loads the sessions of all items.
    pub fn load_sessions(&self) -> Result<Vec<Session>> {
        let mut spectra_count = 0;
        let load_item = |item| {
            let sessions = self.load_item(item)?;
            let spectra = sessions.iter().flat_map(|session| &session.windows.spectra);
            spectra_count += spectra.map(|spectra| spectra.values.len()).sum::<usize>();
            let text = "the spectra of these recordings exceed a browser's memory. Open fewer of them, use the command \
                        line, or choose the representation `entropy`";
            if cfg!(target_arch = "wasm32") && spectra_count > MAX_SPECTRA_VALUES {
                Err(Question::new("representation", text).into())
            } else {
                Ok(sessions)
            }
        };
        let mut sessions = self.collect_results((0..self.item_count()).map(load_item))?;
        sessions.iter_mut().for_each(|session| session.diagnostics.extend(self.describe_failures()));
        paths::unify_subjects(sessions.iter_mut().filter_map(|session| session.subject.as_mut()));
        Ok(sessions)
    }

    /// Loads the features of all items, without validating their labels.
    pub fn load_all_features(&self) -> Result<Vec<UnvalidatedFeatures>> {
        let load_item = |item| self.skip_if_optional(item, self.load_item_features(item, None));
        let feature_sets = self.collect_results((0..self.item_count()).map(load_item))?;
        let split = |features| parts::split_if_renamed(features, &self.inputs.manifest.stated);
        let mut feature_sets: Vec<_> = feature_sets.into_iter().map(split).flatten_ok().try_collect()?;
        feature_sets.iter_mut().for_each(|features| features.diagnostics.extend(self.describe_failures()));
        Ok(feature_sets)
    }

    /// Loads one item's sessions. Skips an optional item whose classes differ from the main files'.
    pub fn load_item(&self, item: usize) -> Result<Vec<Session>> {
        let check_classes = |sessions: Vec<Session>| {
            let main_classes = self.inputs.is_optional(item).then(|| self.get_main_classes()).flatten();
            let differs =
                |session: &&Session| main_classes.is_some_and(|main| match_classes(main, &session.classes).is_none());
            let to_error = |name| Error::Invalid("its classes differ from the others'".into()).with_context(name);
            sessions.iter().find(differs).map(|session| to_error(&session.name)).map_or(Ok(()), Err)?;
            Ok(sessions)
        };
        let sessions = self.load_item_features(item, None).and_then(|feature_sets| self.build_sessions(feature_sets));
        self.skip_if_optional(item, sessions.and_then(check_classes))
    }

    fn get_main_classes(&self) -> Option<&Vec<String>> {
        let mut required_items = (0..self.item_count()).filter(|&item| !self.inputs.is_optional(item));
        let find_classes = || required_items.find_map(|item| Some(self.load_item(item).ok()?.pop()?.classes));
        self.main_classes.get_or_init(find_classes).as_ref()
    }

    pub(super) fn skip_if_optional<T>(&self, item: usize, result: Result<Vec<T>>) -> Result<Vec<T>> {
        result.or_else(|error| {
            lock(&self.failures).insert(item, self.inputs.is_optional(item).then(|| error.to_string()).ok_or(error)?);
            Ok(Vec::new())
        })
    }

    /// Returns a diagnostic that lists the optional items skipped so far.
    pub fn describe_failures(&self) -> Option<Diagnostic> {
        let format_text = |files| format!("Skipped {files} of another type that gave no session.");
        describe_inputs(Severity::Skipped, "file", lock(&self.failures).values(), format_text)
    }

    pub(super) fn build_sessions(&self, feature_sets: Vec<UnvalidatedFeatures>) -> Result<Vec<Session>> {
        let mut sessions = Vec::new();
        for features in feature_sets {
            let rows = features.manifest_rows.clone();
            for mut session in features.into_sessions(&self.inputs.options)? {
                parts::apply_statement(&mut session, &rows, &self.inputs.manifest.stated)?;
                sessions.push(session);
            }
        }
        Ok(sessions)
    }

    /// Reads an item, including its skipped parts, and records the rows of its files.
    pub(super) fn read_item(
        &self,
        item: usize,
        output: Option<&mut InspectOutput>,
    ) -> Result<Vec<UnvalidatedFeatures>> {
        let (mut feature_sets, manifest) = (self.inputs.read_item(item, output)?, &self.inputs.manifest);
        parts::add_part_rows(&mut feature_sets);
        let rows = feature_sets.iter().flat_map(|features| &features.manifest_rows).cloned();
        let (rows_by_path, mut read_rows) = (rows.into_group_map_by(|row| row.path.clone()), lock(&self.read_rows));
        let find_rows = |index: usize| rows_by_path.get(&manifest.rows[index].path).cloned().unwrap_or_default();
        read_rows.extend(self.inputs.items[item].iter().map(|&index| (index, find_rows(index))));
        for index in &self.inputs.items[item] {
            parts::check_part_range(manifest.stated.get_rows(&manifest.rows[*index].path), &read_rows[index])?;
        }
        drop(read_rows);
        Ok(feature_sets)
    }

    /// Returns the manifest rows, with the values of the items read so far.
    pub(super) fn list_rows(&self) -> Vec<ManifestRow> {
        self.inputs.manifest.list_rows(&lock(&self.read_rows))
    }

    /// Concatenates the items' results. Skips SEED's label file, which may be among its sessions under any name.
    pub fn collect_results<T>(&self, results: impl IntoIterator<Item = Result<Vec<T>>>) -> Result<Vec<T>> {
        let (mut collected, mut label_file_error) = (Vec::new(), None);
        for result in results {
            match result {
                Ok(values) => collected.extend(values),
                Err(error) if *error.root_cause() == Error::SeedLabelFile => label_file_error = Some(error),
                Err(error) => return Err(error),
            }
        }
        if !collected.is_empty() {
            return Ok(collected);
        }
        let has_skipped = !self.inputs.manifest.describe_skipped().is_empty();
        require!(!has_skipped, "the manifest skips every session, so there is nothing to read");
        Err(label_file_error.unwrap_or(Error::Invalid("no file with EEG was found".into())))
    }

    pub(super) fn load_item_features(
        &self,
        item: usize,
        output: Option<&mut InspectOutput>,
    ) -> Result<Vec<UnvalidatedFeatures>> {
        if let Some(feature_sets) = lock(&self.cache).0.get(&item) {
            return Ok(feature_sets.clone());
        }
        let (inputs, is_inspected) = (&self.inputs, output.is_some());
        let feature_sets = self.read_item(item, output)?;
        if !is_inspected && feature_sets.iter().any(|features| features.subjects.is_none()) {
            inputs.manifest.check_subjects(&inputs.items[item], feature_sets.len() < inputs.items[item].len())?;
        }
        let remove_skipped = |features| parts::remove_skipped(features, &inputs.manifest.stated);
        let mut feature_sets: Vec<_> = feature_sets.into_iter().map(remove_skipped).flatten_ok().try_collect()?;
        feature_sets.iter_mut().for_each(|features| features.diagnostics.extend(inputs.diagnostics.0.iter().cloned()));
        let (cache, cached_count) = &mut *lock(&self.cache);
        let value_count = *cached_count + feature_sets.iter().map(count_values).sum::<usize>();
        if feature_sets.iter().all(|features| features.is_computed) && value_count <= MAX_CACHED_VALUES {
            cache.insert(item, feature_sets.clone());
            *cached_count = value_count;
        }
        Ok(feature_sets)
    }
}

fn count_values(features: &UnvalidatedFeatures) -> usize {
    features.values.len() + features.spectra.as_ref().map_or(0, |spectra| spectra.values.len())
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Reads the sessions of one in-memory file.
pub fn read_sessions(name: &str, bytes: &[u8], options: &ReadOptions) -> Result<Vec<Session>> {
    let file = File::new(name, bytes::Bytes::copy_from_slice(bytes));
    SessionLoader::new(vec![InputFile::File(file)], Vec::new(), options)?.load_sessions()
}
