//! The parts of an evaluation or a study that the methods paragraph describes.

use std::collections::BTreeMap;

use evofa_core::{
    report::{Findings, Inspection, MethodRevision, ModelUsed, Report, StudyReport, find_session_indices},
    session::SessionInfo,
    settings::Protocol,
};
use itertools::Itertools;

use super::phrases::{format_number, format_quantity};

/// The data, settings and results that the paragraph describes.
pub struct Analysis<'a> {
    pub version: &'a str,
    pub settings: &'a BTreeMap<String, String>,
    pub read_options: &'a BTreeMap<String, String>,
    /// Every session that was read, including those that were not used.
    pub sessions: &'a [SessionInfo],
    pub models: &'a [ModelUsed],
    /// Empty in reports of earlier releases.
    pub(super) revisions: &'a [MethodRevision],
    pub(super) study: Option<&'a StudyReport>,
    /// The result of each tested session, or of each pair of sessions in the session split.
    pub(super) results: Vec<&'a Findings>,
    /// The means over subjects.
    pub(super) summaries: Vec<&'a Findings>,
}

impl<'a> Analysis<'a> {
    /// Returns what a shot is, which all results share.
    pub fn get_unit(&self) -> evofa_core::method::ShotUnit {
        self.results.iter().flat_map(|result| &result.panels).next().map(|panel| panel.unit).unwrap_or_default()
    }

    /// Describes an evaluation.
    pub fn from_report(report: &'a Report) -> Self {
        let Report { version, settings, reading: read_options, data: sessions, models, revisions, .. } = report;
        let (results, summaries) = (report.sessions.iter().collect(), report.summary.iter().collect());
        Self { version, settings, read_options, sessions, models, revisions, study: None, results, summaries }
    }

    /// Returns each model file once, although an encoder is listed for every head that it ran.
    pub fn iter_model_files(&self) -> impl Iterator<Item = &'a ModelUsed> {
        self.models.iter().dedup_by(|a, b| a.digest == b.digest)
    }

    /// Describes a study.
    pub fn from_study(study: &'a StudyReport) -> Self {
        let StudyReport { version, settings, reading: read_options, sessions, revisions, groups, .. } = study;
        let results = groups.iter().flat_map(|group| &group.people).collect();
        let summaries = groups.iter().flat_map(|group| &group.summary).collect();
        Self {
            version,
            settings,
            read_options,
            sessions,
            models: &[],
            revisions,
            study: Some(study),
            results,
            summaries,
        }
    }

    pub(super) fn get_setting(&self, name: &str) -> &str {
        self.settings.get(name).map_or("?", String::as_str)
    }

    pub(super) fn get_count(&self, setting: &str) -> usize {
        self.get_setting(setting).parse().unwrap_or_default()
    }

    pub(super) fn list_inspections(&self) -> Vec<&Inspection> {
        self.results.iter().flat_map(|result| &result.read).collect()
    }

    /// Returns the sessions that were tested or trained on.
    pub(super) fn list_used_sessions(&self) -> Vec<&SessionInfo> {
        let inspections = self.list_inspections();
        let tested = inspections.iter().filter_map(|read| find_session_indices(&read.name, self.sessions));
        let tested = tested.flatten().map(|index| &self.sessions[index]).collect_vec();
        // Only the intra protocol trains on sessions that it does not test: the two before the tested one.
        let is_intra = self.study.is_some_and(|study| study.protocol == Protocol::Intra);
        let is_used = |session: &&SessionInfo| {
            let is_earlier = |test: &SessionInfo| test.person == session.person && session.session < test.session;
            tested.iter().any(|test| test.name == session.name || (is_intra && is_earlier(test)))
        };
        self.sessions.iter().filter(is_used).collect()
    }

    /// Returns " in 3 of the 29 tested sessions" for the results that satisfy `predicate`, "" if all do, or `None` if
    /// none does.
    pub(super) fn describe_share(&self, predicate: &dyn Fn(&Findings) -> bool) -> Option<String> {
        let (count, total) = (self.results.iter().filter(|result| predicate(result)).count(), self.results.len());
        let share = format!(" in {} of the {}", format_number(count), format_quantity(total, "tested session"));
        (count > 0).then_some(if count < total { share } else { String::new() })
    }
}
