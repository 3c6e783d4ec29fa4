//! Checks whether a rerun reproduces the accuracies of a report.

use std::collections::{BTreeMap, BTreeSet};

use itertools::{Itertools, chain};
use strum::IntoEnumIterator;

use super::{Findings, Inspection, MethodRevision, ModelUsed, Report, StudyReport, collect_settings};
use crate::{
    Head,
    method::Method,
    session::SessionInfo,
    text::{format_count, format_list},
};

/// The accuracy difference that rounding on another device or in another version may cause.
const ROUNDING_TOLERANCE: f64 = 0.005;
/// The difference in a feature's class mean that rounding on another platform may cause.
const MEAN_TOLERANCE: f64 = 2e-4;
/// The digest prefixes of `models/<head>-eegmat.safetensors`, the built-in models of earlier releases.
const EEGMAT_DIGESTS: [&str; 3] = ["66a7a6e8811c5bf0", "5d6c4d8b9376eba7", "ce78bc99d354e234"];

/// The inputs and results of a run.
#[derive(Clone)]
pub struct RerunRecord {
    data_digests: BTreeSet<String>,
    models: Vec<ModelUsed>,
    revisions: Vec<MethodRevision>,
    settings: BTreeMap<String, String>,
    read_flags: BTreeMap<String, String>,
    /// The version and the devices.
    environment: (String, Vec<String>),
    findings: Vec<Findings>,
    /// The number of `findings` that are not a summary.
    session_count: usize,
}

/// Whether a rerun reproduced a report, and a message that explains the outcome.
#[derive(Clone, PartialEq)]
pub struct RerunResult {
    pub is_reproduced: bool,
    pub message: String,
}

fn collect_digests(sessions: &[SessionInfo]) -> BTreeSet<String> {
    sessions.iter().map(|session| session.digest.clone()).filter(|digest| !digest.is_empty()).collect()
}

impl Report {
    /// Returns the inputs and results to compare with a rerun.
    pub fn to_rerun_record(&self) -> RerunRecord {
        RerunRecord {
            data_digests: collect_digests(&self.data),
            models: self.models.clone(),
            revisions: self.revisions.clone(),
            settings: self.settings.clone(),
            read_flags: self.reading.clone(),
            environment: (self.version.clone(), vec![self.device.name.clone()]),
            findings: self.findings().cloned().collect(),
            session_count: self.sessions.len(),
        }
    }
}

impl StudyReport {
    /// Returns the inputs and results to compare with a rerun.
    pub fn to_rerun_record(&self) -> RerunRecord {
        let protocol = ("protocol".into(), self.protocol.to_string());
        let findings = self.groups.iter().flat_map(|group| &group.people).cloned().collect_vec();
        RerunRecord {
            data_digests: collect_digests(&self.sessions),
            models: Vec::new(),
            revisions: self.revisions.clone(),
            settings: collect_settings(chain(self.settings.clone(), [protocol])),
            read_flags: self.reading.clone(),
            environment: (self.version.clone(), self.devices.clone()),
            session_count: findings.len(),
            findings,
        }
    }
}

impl RerunRecord {
    /// Compares this record with that of `rerun`, which must have the same inputs, methods and accuracies.
    pub fn compare(&self, rerun: &Self) -> RerunResult {
        let is_scored = |method: &Method| {
            self.findings.iter().flat_map(|findings| &findings.results).any(|score| score.method == *method)
        };
        let mut unchanged_methods = Method::iter().filter(is_scored).collect_vec();
        let input_changes = self.describe_input_changes(rerun);
        let method_changes = self.exclude_changed_methods(rerun, &mut unchanged_methods);
        let has_changes = !(input_changes.is_empty() && method_changes.is_empty());
        let max_difference = self.compute_max_difference(rerun, &unchanged_methods);
        let is_within_tolerance = max_difference.is_some_and(|difference| difference <= ROUNDING_TOLERANCE);
        let mut sentences = Vec::new();
        if has_changes {
            sentences.push(format!("This run does not reproduce the report.{input_changes}{method_changes}"));
        }
        if input_changes.is_empty() && !(has_changes && unchanged_methods.is_empty()) {
            let titles = format_list(unchanged_methods.iter().map(|method| method.title()));
            sentences.push(describe_difference(if has_changes { &titles } else { "This run" }, max_difference));
            if self.data_digests.is_empty() {
                sentences.push("The report holds no hashes or reading flags, so those were not checked.".into());
            }
            if !is_within_tolerance && self.environment != rerun.environment {
                sentences.push(
                    "The report is from another version or device, whose rounding EvoFA and training can amplify."
                        .into(),
                );
            }
        }
        RerunResult { is_reproduced: is_within_tolerance && !has_changes, message: sentences.join(" ") }
    }

    /// Returns a sentence for each revision and built-in model that differs in `rerun`, and removes the `methods` that
    /// depend on it.
    fn exclude_changed_methods(&self, rerun: &Self, methods: &mut Vec<Method>) -> String {
        let mut changes = String::new();
        for &MethodRevision { method, revision } in &rerun.revisions {
            let (title, expected) = (method.title(), MethodRevision::get_recorded(&self.revisions, method));
            if revision != expected && methods.contains(&method) {
                changes += &format!(
                    " The method {title} has changed: the report has revision {expected}, and this run has \
                     revision {revision}."
                );
                methods.retain(|&other| other != method);
            }
        }
        for model in rerun.models.iter().filter(|model| model.is_built_in && !self.has_model(model)) {
            let (head, name) = (model.head, Method::for_head(model.head)[0].title());
            let is_replaced = |old: &&ModelUsed| old.is_built_in && old.head == head && !rerun.has_model(old);
            // A report without hashes lists no models, and its release had the EEGMAT models built in.
            let replaces_unlisted = self.data_digests.is_empty()
                && !is_eegmat(model)
                && !rerun.has_custom_model(head)
                && methods.iter().any(|method| method.head() == Some(head));
            let was_eegmat = self.models.iter().find(is_replaced).map(is_eegmat).or(replaces_unlisted.then_some(true));
            let Some(was_eegmat) = was_eegmat else { continue };
            changes += &format!(" The built-in {name} model has changed.");
            if was_eegmat {
                changes += &format!(
                    " The earlier one is models/{head}-eegmat.safetensors in evofa's repository: pass it with \
                     --model, or drop it on the page."
                );
            }
            // `calibrated` has no head, but takes its prior and its zero-shot filters from a model.
            methods.retain(|&method| method.head() != Some(head) && method != Method::Calibrated);
        }
        changes
    }

    fn has_model(&self, model: &ModelUsed) -> bool {
        self.models.iter().any(|other| other.digest == model.digest)
    }

    fn has_custom_model(&self, head: Head) -> bool {
        self.models.iter().any(|model| !model.is_built_in && model.head == head)
    }

    /// Returns one sentence for each kind of input that differs in `rerun`.
    fn describe_input_changes(&self, rerun: &Self) -> String {
        let mut changes = String::new();
        if self.session_count != rerun.session_count {
            let actual = format_count(rerun.session_count, "session");
            changes = format!(" It scores {actual}, and the report scores {}.", self.session_count);
        }
        if self.data_digests.is_empty() {
            return changes;
        }
        let mut changed_flags = list_changed_flags(&self.settings, &rerun.settings);
        // Read flags matter only through the data that they give.
        if !self.has_same_data(rerun) {
            changes += " The data are not the report's: their hashes differ.";
            changed_flags.extend(list_changed_flags(&self.read_flags, &rerun.read_flags));
        }
        if !changed_flags.is_empty() {
            changes += &format!(" Its settings differ in {}.", format_list(changed_flags));
        }
        if self.models.iter().any(|model| !model.is_built_in && !rerun.has_model(model)) {
            changes += " The model is not the report's: give its .safetensors file too.";
        } else if rerun.models.iter().any(|model| !model.is_built_in && !self.has_model(model)) {
            changes += " The model is not the report's: the report did not use this .safetensors file.";
        }
        changes
    }

    /// Features computed from raw signals round differently on another platform, which changes their digests.
    fn has_same_data(&self, rerun: &Self) -> bool {
        let [expected, actual] =
            [self, rerun].map(|record| record.findings.iter().flat_map(|findings| &findings.read).collect_vec());
        let has_match = |expected: &&&Inspection| actual.iter().any(|actual| has_same_means(expected, actual));
        // Only computed features have a choice of bands.
        let is_computed = |inspection: &&&Inspection| inspection.choices.iter().any(|choice| choice.flag == "bands");
        let changed_count = self.data_digests.iter().filter(|&digest| !rerun.data_digests.contains(digest)).count();
        self.data_digests.len() == rerun.data_digests.len()
            && (changed_count == 0
                || (changed_count <= actual.iter().filter(is_computed).count()
                    && expected.iter().filter(has_match).count() == self.data_digests.len()))
    }

    /// Compares `methods` in each session with the closest session in `rerun`, since their order and names may differ.
    fn compute_max_difference(&self, rerun: &Self, methods: &[Method]) -> Option<f64> {
        let mut unmatched = rerun.findings.iter().collect_vec();
        self.findings.iter().try_fold(0.0, |max_difference: f64, expected| {
            let distances = unmatched.iter().map(|actual| compute_distance(expected, actual, methods)).enumerate();
            let candidates = distances.filter_map(|(index, distance)| Some((index, distance?)));
            let (index, distance) = candidates.min_by(|a, b| a.1.total_cmp(&b.1))?;
            unmatched.remove(index);
            Some(max_difference.max(distance))
        })
    }
}

fn is_eegmat(model: &ModelUsed) -> bool {
    EEGMAT_DIGESTS.iter().any(|prefix| model.digest.starts_with(prefix))
}

/// Returns a sentence on how the accuracies of `subject`, a run or a list of methods, compare with the report's.
fn describe_difference(subject: &str, max_difference: Option<f64>) -> String {
    match max_difference {
        // Reordering the subjects changes the floating-point summation order.
        Some(..1e-12) => format!("{subject} gave the report's accuracies exactly."),
        Some(difference @ ..=ROUNDING_TOLERANCE) => {
            let points = (1e4 * difference).ceil() / 100.0;
            format!("{subject} gave the report's accuracies to within {points:.2} points.")
        }
        Some(difference) => format!("{subject} differed from the report by up to {:.1} points.", 100.0 * difference),
        None => "This run does not have the report's sessions, methods and shot counts.".into(),
    }
}

fn list_changed_flags<'a>(
    expected: &'a BTreeMap<String, String>,
    actual: &'a BTreeMap<String, String>,
) -> Vec<&'a String> {
    let added = actual.keys().filter(|&name| !expected.contains_key(name));
    chain(expected.keys().filter(|&name| expected.get(name) != actual.get(name)), added).collect()
}

/// Returns whether `actual` has the trial lengths of `expected`, and its class means apart from rounding.
fn has_same_means(expected: &Inspection, actual: &Inspection) -> bool {
    let [expected_means, actual_means] = [expected, actual].map(|inspection| inspection.class_means.concat());
    expected.trials.iter().map(|trial| trial.windows).eq(actual.trials.iter().map(|trial| trial.windows))
        && !expected_means.is_empty()
        && expected_means.len() == actual_means.len()
        && expected_means.iter().zip(actual_means).all(|(a, b)| (a - b).abs() <= MEAN_TOLERANCE)
}

/// Returns the largest accuracy difference of `methods`, or `None` if `actual` lacks one of their `expected` scores.
fn compute_distance(expected: &Findings, actual: &Findings, methods: &[Method]) -> Option<f64> {
    expected.results.iter().filter(|score| methods.contains(&score.method)).try_fold(0.0, |distance: f64, score| {
        let accuracy = actual.find_score(score.split, score.method, score.shots)?.accuracy;
        Some(distance.max((accuracy - score.accuracy).abs()))
    })
}
