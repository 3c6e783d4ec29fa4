//! Plans a study as independent units, which can run in any order on any machine, and merges their results.

use std::{slice, sync::OnceLock};

use evofa_core::{
    Error, Result,
    diagnostic::{Diagnostics, Severity},
    report::{Findings, MethodRevision, MmdTrace, StudyGroup, StudyReport, UnitResult, collect_settings},
    session::{ReadOptions, SessionInfo},
    settings::{Protocol, StudySettings},
    sorting::CompactSort,
};
use evofa_eval::{
    outcome::SessionOutcome,
    summary::summarise_subjects,
    units::{StudyUnit, plan_units},
};
use itertools::Itertools;
use sha2::{Digest, Sha256};

use super::source_cache::SourceCache;
use crate::job::fingerprints::encode_hex;

/// A study protocol applied to a set of sessions, divided into units that each test one session.
pub struct Study {
    pub(super) settings: StudySettings,
    sessions: Vec<SessionInfo>,
    pub(super) units: Vec<StudyUnit>,
    /// Each unit's hash of all its inputs, which identifies its result.
    pub keys: Vec<String>,
    /// Each unit's result, once it has been computed or restored.
    pub(super) results: Vec<OnceLock<UnitResult>>,
    pub(super) source_cache: SourceCache,
    diagnostics: Diagnostics,
}

impl Study {
    /// Validates `settings` and plans the units.
    pub fn new(sessions: &[SessionInfo], settings: StudySettings) -> Result<Self> {
        let settings = settings.validate()?;
        let (units, diagnostics) = plan_units(sessions, settings.protocol, settings.settings.seed.into())?;
        let revisions = MethodRevision::list_current(&settings.settings.methods);
        let keys = units
            .iter()
            .enumerate()
            .map(|(index, unit)| compute_key(unit, &settings, &revisions, index == 0))
            .collect();
        let results = vec![OnceLock::new(); units.len()];
        Ok(Self {
            settings,
            sessions: sessions.into(),
            units,
            keys,
            results,
            source_cache: SourceCache::default(),
            diagnostics,
        })
    }

    /// Returns the subject and session number that a unit tests, as text.
    pub fn describe_unit(&self, index: usize) -> String {
        let SessionInfo { person: subject, session, .. } = &self.units[index].test;
        format!("person {subject}, session {session}")
    }

    /// Restores a stored result, so that its unit does not run again. Ignores another study's or an edited one.
    pub fn restore_result(&self, result: UnitResult) {
        if let Some(index) = self.keys.iter().position(|key| *key == result.key)
            && result.checksum == compute_checksum(&result)
        {
            self.results[index].get_or_init(|| result);
        }
    }

    /// Returns the indices in `units` that have no result.
    pub fn list_missing(&self, units: &[usize]) -> Vec<usize> {
        units.iter().copied().filter(|&index| self.results[index].get().is_none()).collect()
    }

    /// Builds the report. Returns an error if a unit has no result.
    pub fn build_report(&self, options: &ReadOptions) -> Result<StudyReport> {
        let build_error = |index| Error::Invalid(format!("{} has not run", self.describe_unit(index)));
        let results =
            self.results.iter().enumerate().map(|(index, result)| result.get().ok_or_else(|| build_error(index)));
        let results: Vec<&UnitResult> = results.try_collect()?;

        let (mut groups, mut diagnostics) = (Vec::new(), self.diagnostics.clone());
        let read_diagnostics =
            results.iter().flat_map(|result| &result.findings.read).flat_map(|read| &read.diagnostics.0);
        diagnostics.extend(read_diagnostics.filter(|item| item.severity == Severity::Skipped).cloned());
        let skipped_count = diagnostics.list_skipped_names().count();
        // The within-subject protocol has one table, whichever sessions were tested.
        let get_group = |unit: &StudyUnit| {
            if self.settings.protocol == Protocol::Intra { 3 } else { unit.test.session }
        };
        for (session, members) in &self.units.iter().zip(&results).chunk_by(|(unit, _)| get_group(unit)) {
            let build_outcome = |(unit, result): (&StudyUnit, &&UnitResult)| SessionOutcome {
                subject: Some(unit.test.person.clone()),
                findings: Findings { name: unit.test.person.clone(), skipped_count, ..result.findings.clone() },
                trial_scores: serde_json::from_str(&result.trial_scores).expect("the checksum was verified"),
                ..SessionOutcome::default()
            };
            let outcomes = members.map(build_outcome).collect_vec();
            let summary = summarise_subjects(&outcomes.iter().collect_vec(), &self.settings.settings, &mut diagnostics);
            let people = outcomes.into_iter().map(|outcome| outcome.findings).collect();
            let training_count =
                self.units.iter().find(|unit| get_group(unit) == session).map(|unit| unit.training.len());
            groups.push(StudyGroup { session, summary, people, training_count });
        }
        let layout = self.sessions.iter().map(|info| info.layout.split(' ').next()).all_equal_value().ok().flatten();
        Ok(StudyReport {
            format: StudyReport::FORMAT,
            version: env!("CARGO_PKG_VERSION").into(),
            protocol: self.settings.protocol,
            settings: collect_settings(self.settings.to_flag_values()),
            reading: collect_settings(options.to_flag_values()),
            revisions: MethodRevision::list_current(&self.settings.settings.methods),
            data_set: layout.filter(|name| matches!(*name, "SEED" | "SEED-V")).map(String::from),
            devices: results.iter().map(|result| result.device.clone()).sorted_compact().dedup().collect(),
            sessions: self.sessions.clone(),
            traces: average_traces(&results),
            maps: results[0].maps.clone(),
            groups,
            notes: diagnostics.format_all(),
            diagnostics,
        })
    }
}

/// Hashes a unit's inputs. `has_maps` is whether its result includes the t-SNE maps.
fn compute_key(
    StudyUnit { test, training, validation }: &StudyUnit,
    settings: &StudySettings,
    revisions: &[MethodRevision],
    has_maps: bool,
) -> String {
    let roles = [slice::from_ref(test), training, validation];
    let data = roles.map(|infos| infos.iter().map(|info| (&info.name, &info.person, &info.digest)).collect_vec());
    let mut inputs = serde_json::json!([env!("CARGO_PKG_VERSION"), settings, data, has_maps]).to_string();
    // Initial revisions are omitted, so that units saved without revisions stay valid for unchanged methods.
    let revised = revisions.iter().filter(|entry| entry.revision != MethodRevision::INITIAL);
    inputs.extend(revised.map(|MethodRevision { method, revision }| format!(" {method} {revision}")));
    inputs.extend(test.representation.map(|representation| format!(" {representation}")));
    encode_hex(&Sha256::digest(inputs)[..12])
}

/// Hashes every field of `result` except its checksum.
pub(super) fn compute_checksum(result: &UnitResult) -> String {
    let UnitResult { key, device, findings, trial_scores, traces, maps, checksum: _ } = result;
    let content =
        serde_json::to_vec(&(key, device, findings, trial_scores, traces, maps)).expect("all map keys are strings");
    encode_hex(&Sha256::digest(content))
}

fn average_traces(results: &[&UnitResult]) -> Vec<MmdTrace> {
    let by_method = results.iter().flat_map(|result| &result.traces).into_group_map_by(|trace| trace.method);
    let average = |(method, traces): (_, Vec<&MmdTrace>)| {
        let average_at =
            |iteration: usize| traces.iter().map(|trace| trace.mmd[iteration]).sum::<f64>() / traces.len() as f64;
        MmdTrace { method, mmd: (0..traces[0].mmd.len()).map(average_at).collect() }
    };
    by_method.into_iter().sorted_compact_by_key(|(method, _)| *method).map(average).collect()
}

#[cfg(test)]
mod tests {
    use evofa_core::method::{Method, Representation};

    use super::*;

    #[test]
    fn unit_key_changes_with_a_method_revision_or_a_representation() {
        let unit = StudyUnit { test: SessionInfo::default(), training: Vec::new(), validation: Vec::new() };
        let settings =
            StudySettings { protocol: Protocol::Intra, settings: Default::default(), recipe: Default::default() };
        let keys = [1, 2, 3].map(|revision| {
            compute_key(&unit, &settings, &[MethodRevision { method: Method::Calibrated, revision }], false)
        });
        assert!(keys.iter().all_unique());
        assert_eq!(keys[0], compute_key(&unit, &settings, &[], false));
        let test = SessionInfo { representation: Some(Representation::Auto), ..SessionInfo::default() };
        assert_ne!(keys[0], compute_key(&StudyUnit { test, ..unit }, &settings, &[], false));
    }
}
