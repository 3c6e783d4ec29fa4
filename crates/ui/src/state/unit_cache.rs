//! The cache of completed study units, from which a study can be saved and resumed.

use evofa_core::{
    report::{UnfinishedStudy, UnitResult},
    text::format_count,
    worker::ManifestEdit,
};
use evofa_report::serialization::format_flags;
use itertools::{Itertools, chain};

use super::{
    form_values::describe_flags,
    storage::{Item, encode_json},
};

/// Completed units, each with its study's [`get_study_key`].
#[derive(Default)]
pub struct UnitCache(Vec<(String, UnitResult)>);

/// Returns a key that identifies a study by its protocol, settings and sessions.
pub fn get_study_key(study: &UnfinishedStudy) -> String {
    let sessions = study.sessions.iter().map(|info| format!("{} {} {}", info.digest, info.person, info.session));
    chain([study.protocol.to_string(), format_flags(&study.settings)], sessions).join(" ")
}

impl UnitCache {
    /// Returns the number of distinct units.
    pub fn unit_count(&self) -> usize {
        self.0.iter().unique_by(|(_, unit)| &unit.key).count()
    }

    /// Returns the units of all studies.
    pub fn to_vec(&self) -> Vec<UnitResult> {
        self.0.iter().map(|(_, unit)| unit.clone()).collect()
    }

    /// Adds a unit of `study`, unless it is already present.
    pub fn insert(&mut self, study: &UnfinishedStudy, unit: UnitResult) {
        let entry = (get_study_key(study), unit);
        self.0.extend(Some(entry).filter(|entry| !self.0.contains(entry)));
    }

    /// Adds the units that are stored in `study`.
    pub fn insert_saved(&mut self, study: &UnfinishedStudy) {
        study.units.iter().for_each(|unit| self.insert(study, unit.clone()));
    }

    /// Returns `study` with its completed units, as an item for browser storage.
    pub fn to_item(&self, study: &UnfinishedStudy, edits: Vec<ManifestEdit>) -> Item {
        let key = get_study_key(study);
        let units = self.0.iter().filter(|(unit_key, _)| *unit_key == key).map(|(_, unit)| unit.clone()).collect_vec();
        let (sessions, completed) = (format_count(study.sessions.len(), "session"), format_count(units.len(), "unit"));
        let mut settings = study.settings.clone();
        settings.remove("methods");
        let (protocol, settings) =
            (study.protocol.title().to_lowercase(), describe_flags(&[&settings, &study.reading]));
        let title = format!("Study: {protocol}, {sessions}, {completed} done{settings}");
        let bytes = encode_json(&UnfinishedStudy { units, ..study.clone() });
        Item { key, title, name: "study.json".into(), bytes, edits }
    }
}
