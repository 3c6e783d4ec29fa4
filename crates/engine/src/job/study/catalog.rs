//! Indexes and loads a study's files one at a time, so that only the sessions in use are in memory.

use std::collections::HashMap;

use evofa_core::{
    Error, Result,
    question::Choice,
    session::{Catalog, CatalogSession, ManifestRow, Session, SessionInfo, SessionRole, paths},
};
use evofa_io::SessionLoader;
use itertools::{Itertools, chain};

use crate::job::{
    fingerprints::{KeyedSessionInfo, compute_digest, describe_session, number_sessions},
    roles::{assign_roles, describe_class_mismatch, list_training_warnings, uses_default_rule},
};

/// What is kept of a session once its features are freed.
struct IndexEntry {
    keyed: KeyedSessionInfo,
    stated_role: Option<SessionRole>,
    sources: Vec<(String, usize)>,
}

/// Returns the metadata of every session, numbered within its subject. `report_progress` receives the fraction read.
pub fn index_sessions(loader: &SessionLoader, report_progress: impl FnMut(f64)) -> Result<Vec<SessionInfo>> {
    let entries = read_entries(loader, &mut Vec::new(), report_progress)?;
    let sessions = number_sessions(entries.into_iter().map(|entry| entry.keyed).collect());
    require_subjects(loader, &sessions).map(|()| sessions)
}

/// Fails with a question if one of several `sessions` has no known subject. `loader` must have read all its items.
pub fn require_subjects(loader: &SessionLoader, sessions: &[SessionInfo]) -> Result<()> {
    let is_ambiguous = sessions.len() > 1 && sessions.iter().any(SessionInfo::is_subject_unknown);
    if is_ambiguous { loader.require_subjects() } else { Ok(()) }
}

/// Reads every item, and returns the catalog with its sessions. `report_progress` receives the fraction read.
pub fn build_catalog(loader: &SessionLoader, report_progress: impl FnMut(f64)) -> Catalog {
    let mut catalog = Catalog::default();
    let entries = read_entries(loader, &mut catalog.choices, report_progress);
    catalog.rows = loader.list_editable_rows();
    let entries = match entries {
        Ok(entries) => entries,
        Err(error) => return Catalog { error: Some(error), ..catalog },
    };
    let (infos, stated_roles): (Vec<_>, Vec<_>) =
        entries.iter().map(|entry| (entry.keyed.1.clone(), entry.stated_role)).unzip();
    let roles = assign_roles(&infos, &stated_roles, false);
    catalog.training_warnings = list_training_warnings(&infos, &roles);
    catalog.class_mismatch = describe_class_mismatch(&infos);
    if uses_default_rule(&stated_roles) {
        catalog.error = require_subjects(loader, &infos).err();
    }
    let row_indices = catalog.rows.iter().enumerate().map(|(index, row)| (get_row_key(row), index)).into_group_map();
    let find_rows = |(path, part): &(String, usize)| {
        let indices = [Some(*part), None].into_iter().find_map(|part| row_indices.get(&(path.as_str(), part)));
        indices.cloned().unwrap_or_default()
    };
    let entry_indices: HashMap<_, _> = infos.iter().map(|info| info.place).zip(0..).collect();
    let to_session = |info: SessionInfo| {
        let index: usize = entry_indices[&info.place];
        CatalogSession {
            info,
            role: roles[index],
            row_indices: entries[index].sources.iter().flat_map(find_rows).collect(),
        }
    };
    let numbered = number_sessions(entries.iter().map(|entry| entry.keyed.clone()).collect());
    catalog.sessions = numbered.into_iter().map(to_session).collect();
    catalog
}

/// Returns the catalog, without sessions, of a `loader` whose `load_sessions` returned `sessions`.
pub fn summarise_loading(loader: &SessionLoader, sessions: &Result<Vec<Session>>) -> Catalog {
    let choices = sessions.iter().flatten().next().map_or(Vec::new(), list_choices);
    Catalog {
        rows: loader.list_editable_rows(),
        choices,
        error: sessions.as_ref().err().cloned(),
        ..Catalog::default()
    }
}

fn get_row_key(row: &ManifestRow) -> (&str, Option<usize>) {
    (&row.path, row.part)
}

/// Returns the read options of `session` that the user can correct, with their resolved values.
fn list_choices(session: &Session) -> Vec<Choice> {
    let common = [Choice::new("window-seconds", session.windows.seconds), Choice::new("scale", session.windows.scale)];
    let columns = session.columns.map(|order| Choice::new("columns", order));
    chain!(session.choices.clone(), common, columns).unique_by(|choice| choice.flag.clone()).collect()
}

/// Returns an entry for each session in the order of loading, and stores the first session's `choices`.
/// It continues after an error, so that the manifest's rows are as complete as possible.
fn read_entries(
    loader: &SessionLoader,
    choices: &mut Vec<Choice>,
    mut report_progress: impl FnMut(f64),
) -> Result<Vec<IndexEntry>> {
    let mut results = Vec::new();
    for item in 0..loader.item_count() {
        let describe = |(index, session): (usize, Session)| {
            if choices.is_empty() {
                *choices = list_choices(&session);
            }
            IndexEntry {
                keyed: describe_session(&session, [item, index]),
                stated_role: session.stated_role,
                sources: session.sources,
            }
        };
        results.push(loader.load_item(item).map(|sessions| sessions.into_iter().enumerate().map(describe).collect()));
        report_progress((item + 1) as f64 / loader.item_count() as f64);
    }
    let mut entries: Vec<IndexEntry> = loader.collect_results(results)?;
    let known = entries.iter_mut().map(|entry| &mut entry.keyed.1).filter(|info| !info.is_subject_unknown());
    paths::unify_subjects(known.map(|info| &mut info.person));
    Ok(entries)
}

/// Loads the sessions that `infos` describes, with the subjects that it assigns.
///
/// A session whose subject is its own name has no known subject.
pub fn load_sessions(loader: &SessionLoader, infos: &[SessionInfo]) -> Result<Vec<Session>> {
    let mut sessions = Vec::new();
    for SessionInfo { name, person, digest, place: [file, part], .. } in infos {
        let session =
            loader.load_item(*file)?.into_iter().nth(*part).filter(|session| compute_digest(session) == *digest);
        let build_error = || Error::Invalid("it has changed since it was first read".into()).with_context(name);
        let mut session = session.ok_or_else(build_error)?;
        session.diagnostics.extend(loader.describe_failures());
        sessions.push(Session { subject: (person != name).then(|| person.clone()), ..session });
    }
    Ok(sessions)
}
