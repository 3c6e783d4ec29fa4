//! Numbers the sessions within each file, and applies the subject, session and use that the user stated for each.

use std::collections::HashMap;

use evofa_core::{
    Error, Result, require,
    session::{Field, ManifestRow, Origin, Session, SessionRole, UnvalidatedFeatures},
    sorting::CompactSort,
    text::{format_count, format_list},
};
use itertools::{Itertools, iproduct};

use super::stated::StatedRows;

/// The subject and session ID that distinguish a session within its feature set, before a part's row overrides them.
type SessionKey<'a> = [Option<&'a str>; 2];

/// The values that the user stated for one session.
struct SessionStatement {
    subject: Option<String>,
    session_id: Option<String>,
    role: Option<SessionRole>,
}

fn get_row_key(row: &ManifestRow) -> SessionKey<'_> {
    [&row.subject, &row.session].map(Field::get_value)
}

fn get_window_key(features: &UnvalidatedFeatures, window: usize) -> SessionKey<'_> {
    [(&features.subjects, &features.subject), (&features.sessions, &features.session_id)].map(|(column, single)| {
        column.as_ref().and_then(|column| column.get(window)).or(single.as_ref()).map(String::as_str)
    })
}

fn list_keys(features: &UnvalidatedFeatures) -> Vec<SessionKey<'_>> {
    (0..features.window_count().max(1)).map(|window| get_window_key(features, window)).dedup().unique().collect()
}

/// Returns the rows of the session with `key` among `rows`: one for each of its files.
fn find_part_rows<'a>(rows: &'a [ManifestRow], key: SessionKey) -> Vec<&'a ManifestRow> {
    rows.iter().filter(|row| row.part.is_some() && get_row_key(row) == key).collect()
}

/// Adds a row for each session of each file to `manifest_rows`. A file's sessions are numbered in the natural order of
/// their subjects and session IDs.
pub fn add_part_rows(feature_sets: &mut [UnvalidatedFeatures]) {
    let mut part_rows = Vec::new();
    for (index, features) in feature_sets.iter().enumerate() {
        let paths = features.manifest_rows.iter().map(|row| &row.path).unique();
        for (path, [subject, session]) in iproduct!(paths, list_keys(features)) {
            let to_field = |value: Option<&str>, origin: Option<Origin>| {
                value.map(|value| Field::new(value, origin.unwrap_or(Origin::Format)))
            };
            let subject = to_field(subject, features.provenance.subject);
            let session = to_field(session, features.provenance.session);
            let row = ManifestRow { path: path.clone(), part: features.part, subject, session, ..Default::default() };
            part_rows.push((index, row));
        }
    }
    let format_key = |(_, row): &(usize, ManifestRow)| get_row_key(row).map(Option::unwrap_or_default).join(" ");
    let mut part_counts = HashMap::new();
    for (index, mut row) in part_rows.into_iter().sorted_naturally_by(format_key) {
        let count = part_counts.entry(row.path.clone()).and_modify(|count| *count += 1).or_insert(1);
        row.part.get_or_insert(*count);
        feature_sets[index].manifest_rows.push(row);
    }
}

/// Fails if `stated_rows` have a part beyond the last in `read_rows`. Both are one file's rows.
pub fn check_part_range(stated_rows: &[ManifestRow], read_rows: &[ManifestRow]) -> Result<()> {
    let count = read_rows.iter().filter_map(|row| row.part).max().unwrap_or(0);
    for (path, part) in stated_rows.iter().filter_map(|row| Some((&row.path, row.part?))) {
        require!(
            part <= count,
            "the manifest lists part {part} of {path}, which holds {}",
            format_count(count, "session")
        );
    }
    Ok(())
}

/// Merges what the user stated for the session with `part_rows`. Fails if the rows of its files disagree.
fn resolve_statement(part_rows: &[&ManifestRow], stated: &StatedRows) -> Result<SessionStatement> {
    let find_value = |column: &str, get_value: &dyn Fn(&ManifestRow) -> Option<String>| {
        let values = part_rows.iter().filter_map(|row| Some((&row.path, get_value(row)?)));
        let values = values.unique_by(|(_, value)| value.clone()).collect_vec();
        let cells = format_list(values.iter().map(|(path, value)| format!("{path} has \"{value}\"")));
        require!(values.len() < 2, "in the manifest, the files of one session need the same `{column}`: {cells}");
        Ok::<_, Error>(values.into_iter().next().map(|(_, value)| value))
    };
    let find_part_row = |row: &ManifestRow| stated.find_row(&row.path, row.part);
    let get_role = |row: &ManifestRow| {
        find_part_row(row).and_then(ManifestRow::get_role).or_else(|| stated.find_row(&row.path, None)?.get_role())
    };
    let role = match part_rows.iter().any(|row| get_role(row) == Some(SessionRole::Skip)) {
        true => Some(SessionRole::Skip),
        false => find_value("use", &|row| Some(get_role(row)?.to_string()))?.and_then(|text| text.parse().ok()),
    };
    let subject = find_value("subject", &|row| Some(find_part_row(row)?.subject.clone()?.value))?;
    let session_id = find_value("session", &|row| Some(find_part_row(row)?.session.clone()?.value))?;
    Ok(SessionStatement { subject, session_id, role })
}

/// Returns each session's key in `features`, with what the user stated for it.
fn list_statements<'a>(
    features: &'a UnvalidatedFeatures,
    stated: &StatedRows,
) -> Result<Vec<(SessionKey<'a>, SessionStatement)>> {
    let resolve = |key| Ok((key, resolve_statement(&find_part_rows(&features.manifest_rows, key), stated)?));
    list_keys(features).into_iter().map(resolve).collect()
}

fn build_mask(features: &UnvalidatedFeatures, keys: &[SessionKey]) -> Vec<bool> {
    (0..features.window_count()).map(|window| keys.contains(&get_window_key(features, window))).collect()
}

/// Removes the sessions that the user skipped, before they are validated. Returns `None` if none is left.
pub fn remove_skipped(mut features: UnvalidatedFeatures, stated: &StatedRows) -> Result<Option<UnvalidatedFeatures>> {
    let statements = list_statements(&features, stated)?;
    let kept = statements.iter().filter(|(_, statement)| statement.role != Some(SessionRole::Skip));
    let kept_keys = kept.map(|(key, _)| *key).collect_vec();
    if kept_keys.is_empty() {
        return Ok(None);
    }
    if kept_keys.len() < statements.len() {
        let (mask, is_single) = (build_mask(&features, &kept_keys), kept_keys.len() == 1);
        features.retain(&mask);
        // The last session keeps the name that it has among the others.
        if is_single {
            let ids = [&features.subjects, &features.sessions].map(|column| column.as_ref()?.first());
            features.name = format!("{} ({})", features.name, Session::format_ids(ids));
        }
    }
    Ok(Some(features))
}

/// Sets the sources of `session`, and its stated subject, session ID and role. `rows` are those of its feature set.
pub fn apply_statement(session: &mut Session, rows: &[ManifestRow], stated: &StatedRows) -> Result<()> {
    let part_rows = find_part_rows(rows, [session.subject.as_deref(), session.session_id.as_deref()]);
    let SessionStatement { subject, session_id, role } = resolve_statement(&part_rows, stated)?;
    session.sources = part_rows.iter().filter_map(|row| Some((row.path.clone(), row.part?))).collect();
    session.stated_role = role;
    if subject.is_some() {
        (session.subject, session.provenance.subject) = (subject, Some(Origin::User));
    }
    if session_id.is_some() {
        (session.session_id, session.provenance.session) = (session_id, Some(Origin::User));
    }
    Ok(())
}

/// Splits `features` by session if the user renamed one, so that sessions given one name do not merge.
pub fn split_if_renamed(features: UnvalidatedFeatures, stated: &StatedRows) -> Result<Vec<UnvalidatedFeatures>> {
    let statements = list_statements(&features, stated)?;
    let renamed_keys = statements.iter().map(|([subject, session_id], statement)| {
        [statement.subject.as_deref().or(*subject), statement.session_id.as_deref().or(*session_id)]
    });
    let keys = statements.iter().map(|(key, _)| *key).zip(renamed_keys).collect_vec();
    if keys.iter().all(|(key, renamed)| key == renamed) {
        return Ok(vec![features]);
    }
    let extract_session = |&(key, renamed): &(SessionKey, SessionKey)| {
        let [subject, session_id] = renamed.map(|id| id.map(String::from));
        let mut session =
            UnvalidatedFeatures { subject, session_id, subjects: None, sessions: None, ..features.clone() };
        session.retain(&build_mask(&features, &[key]));
        session.values.shrink_to_fit();
        session
    };
    Ok(keys.iter().map(extract_session).collect())
}
