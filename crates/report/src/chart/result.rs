//! A result with the parts of its report that a figure needs.

use std::collections::BTreeMap;

use evofa_core::{
    method::Method,
    report::{Curve, Findings, ModelUsed, Report, Score},
};
use itertools::{Itertools, chain};

/// A session's result or a mean over subjects, with its context.
pub(crate) struct ResultView<'a> {
    pub findings: &'a Findings,
    /// The results that [`Findings::subject_sessions`] indexes.
    pub sessions: &'a [Findings],
    pub settings: &'a BTreeMap<String, String>,
    pub models: &'a [ModelUsed],
    /// Whether every file identifies its subject. One that does not counts as a subject of its own.
    pub has_subject_ids: bool,
}

impl<'a> ResultView<'a> {
    /// Returns the view of `findings`, which is one of [`Report::findings`].
    pub fn new(report: &'a Report, findings: &'a Findings) -> Self {
        let has_subject_ids = !report.data.iter().any(|session| session.is_subject_unknown());
        Self {
            findings,
            sessions: &report.sessions,
            settings: &report.settings,
            models: &report.models,
            has_subject_ids,
        }
    }

    /// Returns the sessions that a mean covers, or the result itself if it is not a mean.
    pub fn list_sessions(&self) -> Vec<&'a Findings> {
        let averaged = self.findings.subject_sessions.iter().flatten().filter_map(|&index| self.sessions.get(index));
        chain(self.findings.read.as_ref().map(|_| self.findings), averaged).collect()
    }

    /// Returns the session names and the accuracy of each subject whose mean is `score`.
    pub fn list_subject_accuracies(&self, score: &Score) -> Vec<(String, f64)> {
        let describe_subject = |indices: &Vec<usize>| {
            let accuracy = score.compute_subject_accuracy(self.sessions, indices)?;
            Some((indices.iter().map(|&index| &self.sessions[index].name).join("; "), accuracy))
        };
        self.findings.subject_sessions.iter().filter_map(describe_subject).collect()
    }

    /// Returns the curves for the legend, whose details say which use a model that is not built in.
    pub fn list_legend_curves(&self) -> Vec<Curve> {
        let annotate = |curve: &Curve| {
            // Zero-shot calibration takes its classes from the first model, and the prior is the encoder's.
            let is_zero_shot = curve.method == Method::Calibrated && self.findings.shots.contains(&0);
            let is_used = |model: &&ModelUsed| match curve.method {
                Method::Calibrated => is_zero_shot || model.is_encoder,
                method => method.head() == Some(model.head),
            };
            let is_custom = self.models.iter().find(is_used).is_some_and(|model| !model.is_built_in);
            let parts = chain(curve.detail.as_deref(), is_custom.then_some("own model, not the built-in one"));
            Curve { detail: Some(parts.into_iter().join("; ")).filter(|detail| !detail.is_empty()), ..curve.clone() }
        };
        self.findings.curves.iter().map(annotate).collect()
    }
}
