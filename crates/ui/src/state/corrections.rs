//! Converts the subjects and session numbers of a reopened study into edits of the manifest.

use evofa_core::{
    session::SessionInfo,
    worker::{Catalog, ManifestEdit},
};

/// Removes the sessions that `catalog` also has from `saved`, and returns the edits that give them their saved identity.
pub fn take_edits(saved: &mut Vec<SessionInfo>, catalog: &Catalog) -> Vec<ManifestEdit> {
    let mut pairs = Vec::new();
    for session in &catalog.sessions {
        let index = saved.iter().position(|info| info.digest == session.info.digest);
        pairs.extend(index.map(|index| (saved.remove(index), session)));
    }
    let mut corrected_subjects = Vec::new();
    for (old, new) in &pairs {
        let is_regrouped = pairs.iter().any(|(a, b)| (a.person == old.person) != (b.info.person == new.info.person));
        // An anonymised report renames files and subjects alike, and such an alias is not a correction.
        let is_renamed = old.name == new.info.name && old.person != new.info.person;
        if !old.is_subject_unknown() && (is_regrouped || is_renamed || old.session != new.info.session) {
            corrected_subjects.push(&old.person);
        }
    }
    let mut edits = Vec::new();
    for (old, new) in pairs.iter().filter(|(old, _)| corrected_subjects.contains(&&old.person)) {
        for row in new.row_indices.iter().map(|&index| &catalog.rows[index]) {
            for (column, text) in [("subject", old.person.clone()), ("session", old.session.to_string())] {
                edits.push(ManifestEdit { path: row.path.clone(), part: row.part, column: column.into(), text });
            }
        }
    }
    edits
}
