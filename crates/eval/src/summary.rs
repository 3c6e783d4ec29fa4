//! Averages findings over subjects. Each subject has equal weight, regardless of session count.

use evofa_core::{
    diagnostic::Diagnostics,
    method::{Method, Split},
    report::{CalibrationLengths, Check, CheckName, Claim, Curve, Difference, Findings, LengthScore, Panel, Score},
    session::match_classes,
    settings::Settings,
    sorting::CompactSort,
    text::normalize_name,
};
use itertools::Itertools;
use statrs::statistics::Statistics as _;

use crate::{
    checks, interval,
    outcome::{EstimateKey, SessionOutcome, select_comparable},
    permutation::compute_tests,
    prediction_counts::{compute_macro_f1, list_recalls},
    stimuli::AlignedTrials,
};

/// The session outcomes of each subject, and the stimuli that the subjects share.
struct SubjectGroup<'a> {
    subjects: Vec<Vec<&'a SessionOutcome>>,
    stimuli: AlignedTrials<'a>,
}

/// Returns the mean findings, or `None` for fewer than two subjects.
///
/// Sessions that cannot be averaged are listed in `diagnostics`. [`Findings::subject_sessions`] indexes `outcomes`.
pub fn summarise_subjects(
    outcomes: &[&SessionOutcome],
    settings: &Settings,
    diagnostics: &mut Diagnostics,
) -> Option<Findings> {
    if outcomes.iter().map(|outcome| outcome.subject_id()).all_equal() {
        return None;
    }
    let comparable = select_comparable(outcomes, diagnostics)?;
    let mut by_subject = comparable.iter().copied().into_group_map_by(|outcome| outcome.subject_id());
    let subjects = comparable.iter().filter_map(|outcome| by_subject.remove(outcome.subject_id())).collect_vec();
    let scores = subjects.iter().map(|sessions| sessions.iter().map(|outcome| &outcome.trial_scores).collect());
    let (group, first) =
        (SubjectGroup { stimuli: AlignedTrials::new(scores.collect()), subjects }, &comparable[0].findings);
    let results = first.results.iter().filter_map(|score| group.average_score(score, &first.classes)).collect_vec();
    if results.is_empty() {
        diagnostics.add_flag("The sessions are not averaged: no method and shot count ran on all of them.");
        return None;
    }

    let panels = first.panels.iter().filter(|panel| results.iter().any(|score| score.split == panel.split));
    let panels = panels.map(|panel| group.merge_panels(panel)).collect_vec();
    let curves = first.curves.iter().filter(|curve| results.iter().any(|score| score.method == curve.method));
    let find_index = |outcome: &&SessionOutcome| outcomes.iter().position(|other| std::ptr::eq(*other, *outcome));
    let mut findings = Findings {
        name: format!("Mean of {} {}", group.subjects.len(), if group.has_subject_ids() { "people" } else { "files" }),
        classes: first.classes.clone(),
        headline: panels.iter().find(|panel| panel.claim != Claim::Optimistic).map(|panel| panel.split),
        panels,
        curves: curves.map(|curve| group.merge_curves(curve)).collect(),
        shots: results.iter().map(|score| score.shots).sorted_compact().dedup().collect(),
        differences: first.differences.iter().filter_map(|difference| group.average_difference(difference)).collect(),
        lengths: first.lengths.as_ref().and_then(|lengths| group.average_lengths(lengths, settings.target)),
        offers_zero_shots: comparable.iter().all(|outcome| outcome.findings.offers_zero_shots),
        skipped_count: first.skipped_count + outcomes.len() - comparable.len(),
        subject_sessions: group
            .subjects
            .iter()
            .map(|sessions| sessions.iter().filter_map(find_index).collect())
            .collect(),
        results,
        ..Findings::default()
    };
    findings.checks = group.merge_checks(&findings);
    if group.has_subject_ids() {
        group.add_tests(&mut findings, first, settings.seed);
    } else {
        let advice =
            "For intervals over people, name the files as in sub-01.csv, or say what names the person (--person).";
        findings.warnings.push(advice.into());
    }
    Some(findings)
}

fn average_by_subject<'a>(
    subjects: impl Iterator<Item = &'a Vec<&'a SessionOutcome>>,
    get_value: impl Fn(&SessionOutcome) -> Option<f64>,
) -> Option<Vec<f64>> {
    let average = |sessions: &Vec<&SessionOutcome>| {
        Some(sessions.iter().map(|outcome| get_value(outcome)).sum::<Option<f64>>()? / sessions.len() as f64)
    };
    subjects.map(average).collect()
}

impl SubjectGroup<'_> {
    fn iter_outcomes(&self) -> impl Iterator<Item = &SessionOutcome> + Clone {
        self.subjects.iter().flatten().copied()
    }

    /// Returns each subject's mean of `get_value`, or `None` if any session has no value.
    fn collect_values(&self, get_value: impl Fn(&SessionOutcome) -> Option<f64>) -> Option<Vec<f64>> {
        average_by_subject(self.subjects.iter(), get_value)
    }

    fn collect_differences(&self, split: Split, method: Method, shots: usize) -> Option<Vec<f64>> {
        self.collect_values(|outcome| Some(outcome.findings.find_difference(split, method, shots)?.difference))
    }

    fn average_score(&self, template: &Score, classes: &[String]) -> Option<Score> {
        let Score { split, method, shots, .. } = *template;
        let collect_metric = |get_metric: &dyn Fn(&Score, &[usize]) -> f64| {
            self.collect_values(|SessionOutcome { findings, .. }| {
                let class_indices = match_classes(classes, &findings.classes)?;
                Some(get_metric(findings.find_score(split, method, shots)?, &class_indices))
            })
        };
        let accuracies = collect_metric(&|score, _| score.accuracy)?;
        let average_cell = |actual: usize, predicted: usize| {
            Some(collect_metric(&|score, indices| score.confusion[indices[actual]][indices[predicted]])?.mean())
        };
        let rows = (0..classes.len())
            .map(|actual| (0..classes.len()).map(|predicted| average_cell(actual, predicted)).collect());
        let confusion: Vec<Vec<f64>> = rows.collect::<Option<_>>()?;
        let (accuracy, low, high) = self.estimate_accuracy(&accuracies, &EstimateKey::Accuracy(split, method, shots));
        let (sd, macro_f1, recall) =
            (Some(accuracies.std_dev()), compute_macro_f1(&confusion), list_recalls(&confusion));
        Some(Score { accuracy, low, high, sd, macro_f1, recall, confusion, ..template.clone() })
    }

    fn average_difference(&self, template: &Difference) -> Option<Difference> {
        let Difference { split, method, shots, .. } = *template;
        let values = self.collect_differences(split, method, shots)?;
        let half_width = self.compute_half_width(&values, &EstimateKey::Difference(split, method, shots));
        let difference = values.mean();
        let (low, high) = interval::compute_bounds(difference, half_width, -1.0);
        Some(Difference { difference, low, high, ..template.clone() })
    }

    fn average_lengths(&self, template: &CalibrationLengths, target: usize) -> Option<CalibrationLengths> {
        let scores = template.tried.iter().filter_map(|&LengthScore { seconds, windows, .. }| {
            let values = self.collect_values(|outcome| {
                let lengths = outcome.findings.lengths.as_ref().filter(|lengths| lengths.method == template.method)?;
                let length = lengths.tried.iter().find(|other| (other.seconds, other.windows) == (seconds, windows))?;
                Some(length.accuracy)
            })?;
            let (accuracy, low, high) = self.estimate_accuracy(&values, &EstimateKey::Length(seconds));
            Some(LengthScore { seconds, windows, accuracy, low, high })
        });
        Some(CalibrationLengths::new(template.method, target, scores.collect()))
            .filter(|lengths| !lengths.tried.is_empty())
    }

    /// Merges the sessions' panels, taking the weakest of their claims.
    fn merge_panels(&self, template: &Panel) -> Panel {
        let matching =
            self.iter_outcomes().flat_map(|o| &o.findings.panels).filter(|panel| panel.split == template.split);
        let is_within_trials = template.claim == Claim::Optimistic || template.split == Split::Time;
        let claim = matching.map(|panel| panel.claim).fold(template.claim, Claim::max);
        let interval_over = if is_within_trials { "people" } else { "people and stimuli" }.into();
        let no_interval = self.explain_no_interval().map(String::from);
        Panel { claim, interval_over, no_interval, fold_count: None, ..*template }
    }

    fn merge_curves(&self, template: &Curve) -> Curve {
        let matching =
            self.iter_outcomes().flat_map(|o| &o.findings.curves).filter(|curve| curve.method == template.method);
        let detail = match matching.clone().map(|curve| &curve.detail).all_equal() {
            true => template.detail.clone(),
            false if self.iter_outcomes().any(|outcome| outcome.findings.is_flagged(CheckName::Training)) => {
                Some("trained on some of these sessions: optimistic".into())
            }
            false => Some("what it reads differs by session".into()),
        };
        let suffix = if matching.map(|curve| &curve.saw).all_equal() { "" } else { Curve::OTHERS_DIFFER_SUFFIX };
        Curve { detail, saw: format!("{}{suffix}", template.saw), ..*template }
    }

    /// Returns each check that flagged any session, with the text from the first such session. The gap check
    /// describes `summary` instead, since it stands beside the means.
    fn merge_checks(&self, summary: &Findings) -> Vec<Check> {
        let flagged = self.iter_outcomes().flat_map(|o| &o.findings.checks).filter(|check| check.flagged);
        let session_count = self.iter_outcomes().count();
        let summarise = |check: &Check| {
            let texts = flagged.clone().filter(|other| other.name == check.name).map(|other| &other.text).collect_vec();
            let suffix = if texts.iter().all_equal() { "" } else { "; this is the first" };
            let share = format!("{} of {session_count} sessions", texts.len());
            let gap_text = checks::describe_mean_gap(summary, &share).filter(|_| check.name == CheckName::Gap);
            let text = gap_text.unwrap_or_else(|| format!("{} ({share}{suffix})", check.text));
            Check { text, ..check.clone() }
        };
        flagged.clone().unique_by(|check| check.name).map(summarise).collect()
    }

    /// Adds permutation tests of the mean over subjects.
    ///
    /// All subjects use the same permutations, which accounts for shared stimuli if their trial order is the same.
    fn add_tests(&self, findings: &mut Findings, first: &Findings, seed: u32) {
        // Some subjects have a blocked trial order by chance. They count in the mean, but are not permuted.
        let get_shots = |outcome: &&SessionOutcome| outcome.findings.tests.first().map(|test| test.shots);
        let is_tested = |sessions: &&Vec<&SessionOutcome>| sessions.iter().all(|outcome| get_shots(outcome).is_some());
        let permuted = self.subjects.iter().filter(is_tested).collect_vec();
        let Ok(Some(shots)) = permuted.iter().copied().flatten().map(get_shots).all_equal_value() else { return };
        if 4 * permuted.len() < 3 * self.subjects.len() {
            return;
        }
        let get_order = |o: &SessionOutcome| {
            o.findings.read.iter().flat_map(|read| &read.trials).map(|trial| normalize_name(&trial.class)).collect_vec()
        };
        let list_orders = |sessions: &Vec<&SessionOutcome>| {
            sessions.iter().map(|o| get_order(o)).sorted_compact().dedup().collect_vec()
        };
        let shares_permutations = self.subjects.iter().map(list_orders).all_equal()
            && self.iter_outcomes().map(|o| o.shuffle).all_equal()
            && permuted.len() == self.subjects.len();
        let average_statistics = |(&method, values): (&_, &Vec<f64>)| {
            let collect_at = |index: usize| {
                average_by_subject(permuted.iter().copied(), |outcome| Some(outcome.statistics.get(&method)?[index]))
            };
            Some((method, (0..values.len()).map(|index| Some(collect_at(index)?.mean())).collect::<Option<_>>()?))
        };
        let split = first.panels[0].split;
        let statistics = permuted[0][0].statistics.iter().filter_map(average_statistics).collect();
        findings.tests =
            compute_tests(&statistics, shots, seed, |method| self.collect_differences(split, method, shots));
        // Unshared permutations assume independent subjects. The interval does not, so its p-value is a lower bound.
        findings.tests.retain_mut(|test| {
            let compute_interval_p = || {
                let values =
                    self.collect_values(|o| Some(o.findings.find_score(split, test.method, shots)?.accuracy))?;
                let half_width = self.compute_half_width(&values, &EstimateKey::Accuracy(split, test.method, shots))?;
                interval::convert_to_p_value(values.mean() - first.chance_level(), half_width, self.subjects.len())
            };
            let min_p = if shares_permutations || test.baseline.is_some() { Some(0.0) } else { compute_interval_p() };
            test.p = test.p.max(min_p.unwrap_or(1.0));
            min_p.is_some()
        });
    }

    fn has_subject_ids(&self) -> bool {
        self.iter_outcomes().all(|outcome| outcome.subject.is_some())
    }

    /// Returns the reason why no confidence interval over subjects can be given, if there is one.
    fn explain_no_interval(&self) -> Option<&'static str> {
        if self.iter_outcomes().any(SessionOutcome::has_dependent_trials) {
            Some("the trials may not be independent")
        } else if self.has_subject_ids() {
            (self.subjects.len() < interval::MIN_SUBJECTS).then_some("there are fewer than three people")
        } else {
            Some("the files do not say whose they are")
        }
    }

    fn compute_half_width(&self, values: &[f64], estimate: &EstimateKey) -> Option<f64> {
        let half_width =
            interval::compute_subject_half_width(values).filter(|_| self.explain_no_interval().is_none())?;
        Some(half_width.hypot(self.stimuli.compute_half_width(&estimate.encode())))
    }

    fn estimate_accuracy(&self, values: &[f64], estimate: &EstimateKey) -> (f64, Option<f64>, Option<f64>) {
        let (low, high) = interval::compute_bounds(values.mean(), self.compute_half_width(values, estimate), 0.0);
        let ceiling_low =
            values.mean() - interval::bound_ceiling_error(values, self.subjects[0][0].findings.chance_level());
        (values.mean(), low.map(|low| low.min(ceiling_low)), high)
    }
}
