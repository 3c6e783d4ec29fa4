//! The per-session results needed to average over subjects, and the selection of comparable sessions.

use evofa_core::{
    diagnostic::{Diagnostic, Diagnostics, Severity},
    method::{Method, Split},
    report::{CheckName, Findings},
    session::Shuffle,
    sorting::CompactSort,
    text::{format_count, normalize_name},
};
use itertools::Itertools;

use crate::{permutation::PermutationStatistics, stimuli::TrialScores};

/// A scored session's findings, with the statistics needed to average it with others.
#[derive(Default)]
pub struct SessionOutcome {
    pub subject: Option<String>,
    pub findings: Findings,
    pub statistics: PermutationStatistics,
    /// The permutation scheme that produced `statistics`.
    pub shuffle: Option<Shuffle>,
    pub trial_scores: TrialScores,
}

/// Identifies an estimate that is averaged over subjects.
pub(crate) enum EstimateKey {
    Accuracy(Split, Method, usize),
    Difference(Split, Method, usize),
    Length(f64),
}

impl EstimateKey {
    /// Returns the key in [`TrialScores::values`], which stored study units contain.
    pub fn encode(&self) -> String {
        match self {
            Self::Accuracy(split, method, shots) => format!("accuracy {split} {method} {shots}"),
            Self::Difference(split, method, shots) => format!("difference {split} {method} {shots}"),
            Self::Length(seconds) => format!("length {seconds}"),
        }
    }
}

impl SessionOutcome {
    /// Returns whether a check flagged that the trials may not be independent.
    pub fn has_dependent_trials(&self) -> bool {
        self.findings.is_flagged(CheckName::Trials) || self.findings.is_flagged(CheckName::Independence)
    }

    /// Returns the subject, or the session's name if the subject is unknown.
    pub fn subject_id(&self) -> &str {
        self.subject.as_ref().unwrap_or(&self.findings.name)
    }
}

/// Returns the largest group of sessions that agree in classes, headline split, quoted shot count and trial
/// independence. The others are listed in `diagnostics`. Returns `None` unless the group has several subjects.
pub(crate) fn select_comparable<'a>(
    outcomes: &[&'a SessionOutcome],
    diagnostics: &mut Diagnostics,
) -> Option<Vec<&'a SessionOutcome>> {
    let get_classes = |outcome: &SessionOutcome| {
        outcome.findings.classes.iter().map(|class| normalize_name(class)).sorted_compact().collect_vec()
    };
    let get_design = |outcome: &SessionOutcome| {
        let findings = &outcome.findings;
        (get_classes(outcome), findings.headline, findings.headline_shots(), outcome.has_dependent_trials())
    };
    let counts = outcomes.iter().counts_by(|outcome| get_design(outcome));
    let reference = outcomes.iter().rev().max_by_key(|outcome| counts[&get_design(outcome)])?;
    let (comparable, others): (Vec<&SessionOutcome>, Vec<_>) =
        outcomes.iter().partition(|outcome| get_design(outcome) == get_design(reference));
    if comparable.iter().map(|outcome| outcome.subject_id()).all_equal() {
        let reason =
            if outcomes.iter().map(|outcome| get_classes(outcome)).all_equal() { "designs" } else { "classes" };
        diagnostics.add_flag(format!("The sessions are not averaged: their {reason} differ."));
        return None;
    }
    let (other_designs, other_classes): (Vec<&SessionOutcome>, Vec<_>) =
        others.into_iter().partition(|outcome| get_classes(outcome) == get_classes(reference));
    for (excluded, reason) in [(other_classes, "their classes differ"), (other_designs, "their designs differ")] {
        let text =
            format!("Not averaged with the others, because {reason}: {}.", format_count(excluded.len(), "session"));
        let diagnostic =
            Diagnostic::new(Severity::Skipped, text).with_names(excluded.iter().map(|outcome| &outcome.findings.name));
        diagnostics.extend((!excluded.is_empty()).then_some(diagnostic));
    }
    Some(comparable)
}
