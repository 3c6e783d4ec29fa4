//! Accumulates a session's predictions and computes its findings.

use std::collections::BTreeMap;

use evofa_core::{
    method::{Method, Split},
    report::{CalibrationLengths, Claim, Difference, Findings, Inspection, LengthScore, Panel, Score},
    sorting::CompactSort,
};
use itertools::Itertools;

use crate::{
    checks, interval,
    outcome::{EstimateKey, SessionOutcome},
    permutation::{PermutationStatistics, compute_tests},
    plan::{SessionPlan, ShotPlan},
    prediction_counts::{PredictionCounts, Weighting, compute_macro_f1, list_recalls},
    stimuli::TrialScores,
};

/// Identifies the result to which an episode's predictions contribute.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ResultKey {
    Curve(ShotPlan),
    /// An index into [`SessionPlan::list_lengths`].
    Length(usize),
    /// A method and the index of a label permutation.
    Permutation(Method, usize),
}

impl ResultKey {
    /// Returns the key's method, or `None` for a calibration length.
    pub fn get_method(self) -> Option<Method> {
        match self {
            Self::Curve(ShotPlan { method, .. }) | Self::Permutation(method, _) => Some(method),
            Self::Length(_) => None,
        }
    }
}

/// Accumulates the predictions for one session.
pub struct ScoreAccumulator<'a> {
    plan: &'a SessionPlan<'a>,
    inspection: Inspection,
    empty_counts: PredictionCounts,
    /// The prediction counts and number of recorded episodes for each key.
    results: BTreeMap<ResultKey, (PredictionCounts, usize)>,
}

impl<'a> ScoreAccumulator<'a> {
    /// Creates an accumulator with no predictions.
    pub fn new(plan: &'a SessionPlan<'a>) -> Self {
        let inspection = Inspection::from_session(plan.session);
        let empty_counts = PredictionCounts::from_session(plan.session);
        Self { plan, inspection, empty_counts, results: BTreeMap::new() }
    }

    /// Records one episode's predictions. Returns whether that completes a point on a curve.
    pub fn record_episode(&mut self, key: ResultKey, queries: &[usize], predictions: &[u8]) -> bool {
        let (counts, recorded_count) = self.results.entry(key).or_insert_with(|| (self.empty_counts.clone(), 0));
        for (&row, &predicted) in queries.iter().zip_eq(predictions) {
            counts.record_prediction(self.plan.rows.get_trial(row), predicted.into());
        }
        *recorded_count += 1;
        matches!(key, ResultKey::Curve(_)) && *recorded_count == self.plan.settings.episodes
    }

    /// Records all of a shot plan's predictions at once, for a method whose predictions do not depend on the episode.
    ///
    /// `classes` has one entry per window. A row of several windows gets their most frequent class.
    pub fn record_all(&mut self, shot_plan: ShotPlan, classes: &[usize]) {
        let (mut counts, rows) = (self.empty_counts.clone(), &self.plan.rows);
        let folds = self.plan.splits[shot_plan.split_index].folds.iter();
        for row in folds.flat_map(|fold| rows.convert_fold(fold).queries).flat_map(|trial| trial.windows).unique() {
            let votes = rows.list_windows(row).into_iter().counts_by(|window| classes[window]);
            let majority = votes.into_iter().max_by_key(|&(class, count)| (count, class)).map_or(0, |(class, _)| class);
            counts.record_prediction(rows.get_trial(row), majority);
        }
        self.results.insert(ResultKey::Curve(shot_plan), (counts, self.plan.settings.episodes));
    }

    /// Returns the findings for the shot plans that are complete.
    pub fn build_findings(&self) -> Findings {
        let plan = self.plan;
        let shot_plans = plan.iter_shot_plans().sorted_compact().collect_vec();
        let panels = plan.splits.iter().map(|split| split.panel.clone()).collect_vec();
        let mut findings = Findings {
            name: plan.session.name.clone(),
            classes: plan.session.classes.clone(),
            headline: panels.iter().find(|panel| panel.claim != Claim::Optimistic).map(|panel| panel.split),
            results: shot_plans.iter().filter_map(|&shot_plan| self.compute_score(shot_plan)).collect(),
            differences: shot_plans.iter().filter_map(|&shot_plan| self.compute_difference(shot_plan)).collect(),
            shots: plan.splits.iter().flat_map(|split| split.shots.clone()).sorted_compact().dedup().collect(),
            panels,
            curves: plan.methods.curves.clone(),
            warnings: plan.warnings.clone(),
            interpolation_warnings: plan.interpolation_warnings.clone(),
            interpolated_channels: plan.interpolated_channels.clone(),
            lone_class: plan.find_single_trial_class(),
            offers_zero_shots: plan.methods.allows_zero_shots && !plan.settings.shots.contains(&0),
            skipped_count: plan.session.diagnostics.list_skipped_names().count(),
            read: Some(self.inspection.clone()),
            ..Findings::default()
        };
        findings.checks = checks::run_checks(plan, &findings);
        findings
    }

    /// Computes the final findings, including permutation tests and calibration lengths.
    pub fn into_outcome(self) -> SessionOutcome {
        let statistics = self.compute_statistics();
        let tests = self.plan.find_tested_shots().map_or(Vec::new(), |shots| {
            compute_tests(&statistics, shots, self.plan.settings.seed, |method| {
                let differences = self.pair_differences(ShotPlan { split_index: 0, method, shots })?;
                Some(differences.into_iter().map(|(_, difference)| difference).collect())
            })
        });
        let findings = Findings { tests, lengths: self.compute_lengths(), ..self.build_findings() };
        let (subject, shuffle) = (self.plan.session.subject.clone(), self.plan.design.shuffle);
        SessionOutcome { subject, findings, statistics, shuffle, trial_scores: self.collect_trial_scores() }
    }

    /// Returns the value of each held-out trial, for every estimate that is averaged over subjects.
    fn collect_trial_scores(&self) -> TrialScores {
        let (plan, mut scores) = (self.plan, TrialScores::new(self.plan.session));
        let mut insert = |key: EstimateKey, counts: &PredictionCounts, values: Vec<(usize, f64)>| {
            let indices = counts.list_queried_trials().map(|trial| trial - plan.session.earlier_trial_count);
            scores.values.insert(key.encode(), indices.zip(values).map(|(index, (_, value))| (index, value)).collect());
        };
        let holds_out_trials = |index: usize| select_weighting(&plan.splits[index].panel) == Weighting::Trials;
        for shot_plan in plan.iter_shot_plans().filter(|shot_plan| holds_out_trials(shot_plan.split_index)) {
            let Some(counts) = self.get_counts(shot_plan) else { continue };
            let (split, ShotPlan { method, shots, .. }) = (plan.splits[shot_plan.split_index].panel.split, shot_plan);
            insert(EstimateKey::Accuracy(split, method, shots), counts, counts.compute_trial_accuracies());
            if let Some(differences) = self.pair_differences(shot_plan) {
                insert(EstimateKey::Difference(split, method, shots), counts, differences);
            }
        }
        let lengths = plan.list_lengths().filter(|_| holds_out_trials(0)).map_or(Vec::new(), |(_, lengths)| lengths);
        for (index, seconds) in lengths.into_iter().enumerate() {
            if let Some((counts, _)) = self.results.get(&ResultKey::Length(index)) {
                insert(EstimateKey::Length(seconds), counts, counts.compute_trial_accuracies());
            }
        }
        scores
    }

    fn get_complete(&self, key: ResultKey, episode_count: usize) -> Option<&PredictionCounts> {
        self.results.get(&key).filter(|(_, recorded_count)| *recorded_count == episode_count).map(|(counts, _)| counts)
    }

    fn get_counts(&self, shot_plan: ShotPlan) -> Option<&PredictionCounts> {
        self.get_complete(ResultKey::Curve(shot_plan), self.plan.settings.episodes)
    }

    /// Returns the counts of `shot_plan` and of its method's baseline, if both are complete.
    fn get_paired_counts(&self, shot_plan: ShotPlan) -> Option<[&PredictionCounts; 2]> {
        let baseline = ShotPlan { method: shot_plan.method.baseline()?, ..shot_plan };
        Some([self.get_counts(shot_plan)?, self.get_counts(baseline)?])
    }

    /// Returns each trial's class, and its accuracy under `shot_plan` minus that of the baseline.
    fn pair_differences(&self, shot_plan: ShotPlan) -> Option<Vec<(usize, f64)>> {
        let [accuracies, baseline] = self.get_paired_counts(shot_plan)?.map(PredictionCounts::compute_trial_accuracies);
        Some(accuracies.into_iter().zip_eq(baseline).map(|((class, a), (_, b))| (class, a - b)).collect())
    }

    fn compute_score(&self, shot_plan @ ShotPlan { split_index, method, shots }: ShotPlan) -> Option<Score> {
        let (panel, counts) = (&self.plan.splits[split_index].panel, self.get_counts(shot_plan)?);
        let (accuracy, low, high) = estimate_accuracy(panel, counts);
        let confusion = counts.compute_confusion(select_weighting(panel));
        let (split, chance) = (panel.split, 1.0 / confusion.len() as f64);
        let (macro_f1, recall) = (compute_macro_f1(&confusion), list_recalls(&confusion));
        Some(Score { method, split, shots, accuracy, low, high, chance, sd: None, macro_f1, recall, confusion })
    }

    fn compute_difference(&self, shot_plan @ ShotPlan { split_index, method, shots }: ShotPlan) -> Option<Difference> {
        let (panel, [counts, baseline_counts]) =
            (&self.plan.splits[split_index].panel, self.get_paired_counts(shot_plan)?);
        let weighting = select_weighting(panel);
        let difference =
            counts.compute_balanced_accuracy(weighting) - baseline_counts.compute_balanced_accuracy(weighting);
        let half_width = interval::compute_trial_half_width(&self.pair_differences(shot_plan)?);
        let (low, high) =
            interval::compute_bounds(difference, half_width.filter(|_| panel.no_interval.is_none()), -1.0);
        Some(Difference { method, baseline: method.baseline()?, split: panel.split, shots, difference, low, high })
    }

    fn compute_lengths(&self) -> Option<CalibrationLengths> {
        let ((method, lengths), split) = (self.plan.list_lengths()?, &self.plan.splits[0]);
        let score_length = |(index, seconds)| {
            let counts = self.get_complete(ResultKey::Length(index), split.folds.len())?;
            let (accuracy, low, high) = estimate_accuracy(&split.panel, counts);
            let windows = self.plan.session.count_untimed_windows(seconds);
            Some(LengthScore { seconds, windows, accuracy, low, high })
        };
        let scores = lengths.into_iter().enumerate().map(score_length).collect::<Option<_>>()?;
        Some(CalibrationLengths::new(method, self.plan.settings.target, scores))
    }

    fn compute_statistics(&self) -> PermutationStatistics {
        let plan = self.plan;
        let Some(shots) = plan.find_tested_shots() else { return PermutationStatistics::new() };
        let get_counts = |method, index| match plan.splits[0].panel.split {
            // In the session split no scored trial provides a shot, so permuting labels changes no prediction.
            Split::Session => self.get_counts(ShotPlan { split_index: 0, method, shots }),
            _ => self.results.get(&ResultKey::Permutation(method, index)).map(|(counts, _)| counts),
        };
        let compute_values = |method| {
            let compute_value = |(index, classes): (usize, &Vec<u8>)| {
                get_counts(method, index).map_or(0.0, |counts| counts.with_labels(classes).compute_test_statistic())
            };
            (method, plan.get_permutations().iter().enumerate().map(compute_value).collect())
        };
        plan.iter_methods().filter(|&method| get_counts(method, 0).is_some()).map(compute_values).collect()
    }
}

fn select_weighting(panel: &Panel) -> Weighting {
    let holds_out_trials = matches!(panel.split, Split::Trial | Split::Session | Split::Online);
    if holds_out_trials { Weighting::Trials } else { Weighting::Queries }
}

fn estimate_accuracy(panel: &Panel, counts: &PredictionCounts) -> (f64, Option<f64>, Option<f64>) {
    let accuracy = counts.compute_balanced_accuracy(select_weighting(panel));
    let bounds = interval::bound_session_accuracy(accuracy, &counts.compute_trial_accuracies());
    let (low, high) = bounds.filter(|_| panel.no_interval.is_none()).unzip();
    (accuracy, low, high)
}
