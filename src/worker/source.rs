//! The source of the page's jobs, with everything that has been read from it so far.

use evofa_core::{
    Result,
    session::{Catalog, ManifestEdit, ReadOptions, Session},
    worker::Source,
};
use evofa_engine::job::{
    WorkerPool,
    study::{build_catalog, summarise_loading},
};
use evofa_io::{OpenError, SessionLoader};

use super::files;

/// Everything that determines a source's sessions.
#[derive(PartialEq)]
pub struct SourceKey {
    /// `None` for the sample.
    drop_id: Option<u32>,
    options: ReadOptions,
    edits: Vec<ManifestEdit>,
}

/// A source's loader, and the results that later jobs on it reuse.
pub struct OpenSource {
    key: SourceKey,
    loader: Result<SessionLoader, OpenError>,
    sessions: Option<Result<Vec<Session>>>,
    /// The catalog that lists the sessions.
    index: Option<Catalog>,
}

impl SourceKey {
    /// Creates the key of a job's inputs.
    pub fn new(source: &Source, options: &ReadOptions, edits: &[ManifestEdit]) -> Self {
        let drop_id = if let Source::Files(_, drop_id) = source { Some(*drop_id) } else { None };
        Self { drop_id, options: options.clone(), edits: edits.into() }
    }
}

/// Returns a loader for `source`. The sample has no manifest, so it ignores `edits`.
pub async fn open_loader(
    source: &Source,
    options: &ReadOptions,
    edits: &[ManifestEdit],
) -> Result<SessionLoader, OpenError> {
    match source {
        Source::Sample => Ok(SessionLoader::from_features(evofa_io::generate_sample(), options)),
        Source::Files(handles, _) => {
            SessionLoader::with_edits(files::prefetch_inputs(handles).await, Vec::new(), options, edits)
        }
    }
}

impl OpenSource {
    /// Returns the source in `cache` if it has `key`, and otherwise replaces it with `source` and clears the embeddings
    /// of `pool`. An error in opening it is returned by the other methods.
    pub async fn reuse_or_open<'a>(
        cache: &'a mut Option<Self>,
        source: &Source,
        key: SourceKey,
        pool: &mut WorkerPool,
    ) -> &'a mut Self {
        if let Some(cached) = cache.take().filter(|cached| cached.key == key) {
            return cache.insert(cached);
        }
        pool.embedding_cache.clear();
        let loader = open_loader(source, &key.options, &key.edits).await;
        cache.insert(Self { key, loader, sessions: None, index: None })
    }

    /// Returns the loader, after freeing the cached sessions so that the caller does not hold the data twice.
    pub fn get_loader(&mut self) -> Result<&SessionLoader> {
        self.sessions = None;
        self.loader.as_ref().map_err(|failure| failure.error.clone())
    }

    /// Returns all sessions, which are loaded only once.
    pub fn load_sessions(&mut self) -> Result<&[Session]> {
        let loader = self.loader.as_ref().map_err(|failure| failure.error.clone())?;
        self.sessions.get_or_insert_with(|| loader.load_sessions()).as_deref().map_err(Clone::clone)
    }

    /// Returns all sessions, and removes them from the cache.
    pub fn take_sessions(&mut self) -> Result<Vec<Session>> {
        self.sessions.take().unwrap_or_else(|| self.get_loader()?.load_sessions())
    }

    /// Returns the catalog, and reads the files unless that has been done. `report_progress` receives the fraction read.
    pub fn read_catalog(&mut self, lists_sessions: bool, report_progress: impl FnMut(f64)) -> Catalog {
        match &self.loader {
            Err(OpenError { error, rows }) => {
                Catalog { rows: rows.clone(), error: Some(error.clone()), ..Catalog::default() }
            }
            Ok(loader) if lists_sessions => {
                self.index.get_or_insert_with(|| build_catalog(loader, report_progress)).clone()
            }
            Ok(loader) => summarise_loading(loader, self.sessions.get_or_insert_with(|| loader.load_sessions())),
        }
    }
}
