//! The settings and cautions that accompany a study's tables.

use evofa_core::{
    report::{CheckName, StudyReport},
    settings::Protocol,
};
use itertools::{Itertools, chain};

use crate::serialization::format_flags;

/// Formats the settings as command-line flags.
pub fn format_study_flags(study: &StudyReport) -> String {
    format_flags(chain(&study.settings, &study.reading))
}

/// Returns the cautions that must accompany the tables.
pub fn list_study_cautions(study: &StudyReport) -> Vec<String> {
    let warnings = study.groups.iter().flat_map(|group| &group.people).flat_map(|subject| &subject.warnings);
    let mut cautions = Vec::new();
    for group in &study.groups {
        for findings in group.summary.as_ref().map_or(&group.people[..], std::slice::from_ref) {
            // The gap check quotes scores, so it must name the group whose table shows them.
            let flagged = findings.checks.iter().filter(|check| check.flagged);
            cautions.extend(flagged.map(|check| match check.name == CheckName::Gap && study.groups.len() > 1 {
                true => format!("Session {}. {}", group.session, check.text),
                false => check.text.clone(),
            }));
            cautions.extend_from_slice(&findings.warnings);
        }
    }
    let paper_note = study.data_set.iter().filter(|_| study.protocol != Protocol::Online).map(|name| {
        format!(
            "The files have {name}'s layout, so the tables include the figures that the EvoFA paper reports for {name}. \
             They were not measured here. Its few-shot figures use the window split."
        )
    });
    chain!(cautions, chain(warnings, &study.notes).cloned(), paper_note).unique().collect()
}
