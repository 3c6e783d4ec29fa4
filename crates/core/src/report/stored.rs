//! Parses and validates JSON output from any evofa release. Every accepted file is safe to render and export.

use std::{convert::identity, fmt::Display};

use serde::{Deserialize, Deserializer, de::IgnoredAny};

use super::{Findings, Labelling, Report, StudyReport, TsnePoint, UnfinishedStudy, migration};
use crate::{Error, Result, limits, require};

/// A JSON file that evofa wrote.
pub enum StoredReport {
    Report(Box<Report>),
    Labels(Labelling),
    Study(StudyReport),
    UnfinishedStudy(UnfinishedStudy),
}

/// The fields that identify the kind and format version of a file.
#[derive(Deserialize)]
struct ReportHeader {
    format: u32,
    device: Option<IgnoredAny>,
    calibration: Option<IgnoredAny>,
    groups: Option<IgnoredAny>,
    units: Option<IgnoredAny>,
    has_private_classes: Option<IgnoredAny>,
}

impl StoredReport {
    /// Parses a report, or returns `None` for other JSON such as a BIDS sidecar. Calls `deserializer` once per pass.
    pub fn parse<'a, D: Deserializer<'a>>(deserializer: impl Fn() -> D) -> Result<Option<Self>> {
        let Ok(header) = ReportHeader::deserialize(deserializer()) else { return Ok(None) };
        let (max_format, stored) = if header.device.is_some() {
            (Report::FORMAT, Box::deserialize(deserializer()).map(migration::upgrade_report).map(Self::Report))
        } else if header.calibration.is_some() {
            let upgrade = if header.has_private_classes.is_some() { identity } else { migration::upgrade_labelling };
            (Labelling::FORMAT, Labelling::deserialize(deserializer()).map(upgrade).map(Self::Labels))
        } else if header.groups.is_some() {
            let study = StudyReport::deserialize(deserializer());
            (StudyReport::FORMAT, study.map(migration::upgrade_study).map(Self::Study))
        } else if header.units.is_some() {
            (UnfinishedStudy::FORMAT, UnfinishedStudy::deserialize(deserializer()).map(Self::UnfinishedStudy))
        } else {
            return Ok(None);
        };
        require!(header.format <= max_format, "it has format {}, which needs a newer evofa", header.format);
        let stored = stored.map_err(|error| Error::Truncated(error.to_string()))?;
        stored.validate().map_err(|invalid| Error::Truncated(invalid.to_string()))?;
        Ok(Some(stored))
    }

    fn validate(&self) -> Validation {
        match self {
            Self::Report(report) => validate_results(&report.summary, "sessions", &report.sessions),
            Self::Labels(labelling) => validate_labelling(labelling),
            Self::Study(study) => validate_study(study),
            Self::UnfinishedStudy(study) => validate_items("units", &study.units, |unit| {
                validate_findings(&unit.findings).map_err(|invalid| invalid.with_parent("findings"))
            }),
        }
    }
}

type Validation = Result<(), InvalidField>;

/// A value that is out of range, with its JSON path.
#[derive(Debug, thiserror::Error)]
#[error("invalid report: `{field}` is {value}, expected {range}")]
struct InvalidField {
    field: String,
    value: String,
    range: String,
}

impl InvalidField {
    fn with_parent(self, parent: &str) -> Self {
        Self { field: format!("{parent}.{}", self.field), ..self }
    }
}

fn check_field(is_valid: bool, field: &str, value: &dyn Display, range: &dyn Display) -> Validation {
    let build_error = || InvalidField { field: field.into(), value: value.to_string(), range: range.to_string() };
    is_valid.then_some(()).ok_or_else(build_error)
}

fn check_not_empty<T>(field: &str, items: &[T]) -> Validation {
    check_field(!items.is_empty(), field, &"empty", &"at least 1 item")
}

fn validate_items<T>(field: &str, items: &[T], validate: impl Fn(&T) -> Validation) -> Validation {
    let mut results = items.iter().map(validate).enumerate();
    results.try_for_each(|(index, result)| result.map_err(|invalid| invalid.with_parent(&format!("{field}[{index}]"))))
}

fn validate_labelling(Labelling { classes, windows, .. }: &Labelling) -> Validation {
    check_not_empty("windows", windows)?;
    validate_items("windows", windows, |window| {
        let length = window.probabilities.len();
        check_field(length == classes.len(), "probabilities.length", &length, &classes.len())
    })
}

fn validate_study(StudyReport { groups, traces, maps, .. }: &StudyReport) -> Validation {
    let max_trial = limits::WINDOWS.max - 1;
    let range = format!("0 to {max_trial}");
    let validate_point =
        |point: &TsnePoint| check_field(point.trial as u64 <= max_trial, "trial", &point.trial, &range);
    check_not_empty("groups", groups)?;
    validate_items("groups", groups, |group| validate_results(&group.summary, "people", &group.people))?;
    validate_items("traces", traces, |trace| check_not_empty("mmd", &trace.mmd))?;
    validate_items("maps", maps, |map| validate_items("points", &map.points, validate_point))
}

/// Validates `summary` and the `results` that it averages, which are stored in `field`.
fn validate_results(summary: &Option<Findings>, field: &str, results: &[Findings]) -> Validation {
    summary.iter().try_for_each(validate_findings).map_err(|invalid| invalid.with_parent("summary"))?;
    check_not_empty(field, results)?;
    validate_items(field, results, validate_findings)
}

fn validate_findings(findings: &Findings) -> Validation {
    check_not_empty("classes", &findings.classes)?;
    check_not_empty("panels", &findings.panels)?;
    check_not_empty("curves", &findings.curves)?;
    check_not_empty("shots", &findings.shots)?;
    validate_items("results", &findings.results, |score| {
        let fractions = [("accuracy", Some(score.accuracy)), ("low", score.low), ("high", score.high)];
        let mut present = fractions.into_iter().filter_map(|(field, value)| Some((field, value?)));
        present
            .try_for_each(|(field, value)| check_field((0.0..=1.0 + 1e-9).contains(&value), field, &value, &"0 to 1"))
    })
}
