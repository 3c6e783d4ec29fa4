//! Keeps the band entropies of a study's raw source sessions, whose spectra would overflow the loader's cache.

use std::{collections::HashMap, slice, sync::Mutex};

use evofa_core::{
    Result,
    session::{Session, SessionInfo},
};
use evofa_io::SessionLoader;

use super::load_sessions;

const MAX_CACHED_VALUES: usize = 50_000_000;

/// Source sessions without their spectra, which only a tested session needs, keyed by [`SessionInfo::place`].
#[derive(Default)]
pub struct SourceCache(Mutex<HashMap<[usize; 2], Session>>);

impl SourceCache {
    /// Like [`load_sessions`], without the spectra.
    pub fn load_sessions(&self, loader: &SessionLoader, infos: &[SessionInfo]) -> Result<Vec<Session>> {
        let lock = || self.0.lock().expect("no thread panics while it holds the lock");
        let load_session = |info: &SessionInfo| {
            if let Some(session) = lock().get(&info.place) {
                return Ok(session.clone());
            }
            let mut session = load_sessions(loader, slice::from_ref(info))?.remove(0);
            let (had_spectra, mut cache) = (session.windows.spectra.take().is_some(), lock());
            let value_count: usize = cache.values().chain([&session]).map(|session| session.windows.values.len()).sum();
            if had_spectra && value_count <= MAX_CACHED_VALUES {
                cache.insert(info.place, session.clone());
            }
            Ok(session)
        };
        infos.iter().map(load_session).collect()
    }
}
