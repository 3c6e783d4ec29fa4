//! Describes the flagged checks, the metric, the intervals and the tests.

use evofa_core::{
    method::Split,
    report::{CheckName, Findings},
    sorting::CompactSort,
    text::{format_count, format_list, format_percent},
};
use itertools::{Itertools, chain};

use super::{
    Analysis, MethodsText,
    phrases::{format_quantity, join_alternatives},
};

impl MethodsText {
    pub(super) fn describe_statistics(&mut self, analysis: &Analysis) {
        for check in analysis.results.iter().flat_map(|result| &result.checks).unique_by(|check| check.name) {
            let share = analysis.describe_share(&|result| result.is_flagged(check.name));
            if let Some(([finding, consequence], share)) = describe_check(check.name).zip(share) {
                self.add_sentence(format!("{finding}{share}{consequence}."));
            }
        }
        let chance = analysis.results.iter().map(|result| format_percent(result.chance_level())).collect();
        self.add_sentence(format!("We report balanced accuracy, for which chance is {}.", join_alternatives(chance)));
        self.describe_means(analysis);
        self.describe_session_intervals(analysis);
        self.describe_tests(analysis);
    }

    fn describe_means(&mut self, analysis: &Analysis) {
        // A summary's count is that of its sessions, plus the sessions that it leaves out.
        let skipped_count = analysis.results.iter().map(|result| result.skipped_count).max().unwrap_or(0);
        let counts = analysis.summaries.iter().map(|summary| summary.skipped_count.saturating_sub(skipped_count));
        match counts.reduce(usize::saturating_add) {
            None => return,
            Some(0) => self.add_sentence("Means weight all subjects equally.".into()),
            Some(count) => self.add_sentence(format!(
                "Means weight subjects equally, and exclude {} that duplicated another or differed in \
                 classes or design.",
                format_quantity(count, "tested session")
            )),
        }
        let panels = analysis.summaries.iter().flat_map(|summary| &summary.panels);
        let (with_interval, without): (Vec<_>, Vec<_>) = panels.partition(|panel| panel.no_interval.is_none());
        let units = with_interval
            .iter()
            .map(|panel| format!("over {} in the {} split", panel.describe_sampling_unit(), panel.split));
        let units = units.unique().join(", and ");
        // Reports store "people"; the paragraph says "subjects" throughout.
        let mut add_sentence = |text: String| self.add_sentence(text.replace("people", "subjects"));
        if !units.is_empty() {
            add_sentence(format!("Their 95% confidence intervals are t intervals {units}."));
        }
        let scope = if units.is_empty() { "The means" } else { "Some means" };
        for reason in without.iter().flat_map(|panel| &panel.no_interval) {
            add_sentence(format!("{scope} have no confidence interval, since {reason}."));
        }
    }

    fn describe_session_intervals(&mut self, analysis: &Analysis) {
        let panels = analysis.results.iter().flat_map(|result| &result.panels).collect_vec();
        if panels.iter().any(|panel| panel.no_interval.is_none()) {
            self.add_sentence(
                "For a single session, 95% confidence intervals are t intervals over trials, with the variance tripled \
                 because folds share trials, and are at least as wide as the exact binomial bound."
                    .into(),
            );
        }
        for reason in panels.iter().flat_map(|panel| &panel.no_interval).unique() {
            let matching = panels.iter().filter(|panel| panel.no_interval.as_ref() == Some(reason));
            let splits = matching.map(|panel| panel.split).sorted_compact().dedup().collect_vec();
            let has_reason =
                |result: &Findings| result.panels.iter().any(|panel| panel.no_interval.as_ref() == Some(reason));
            self.add_sentence(format!(
                "In the {} split{}, single-session scores have no interval{}, since {reason}.",
                format_list(&splits),
                if splits.len() > 1 { "s" } else { "" },
                analysis.describe_share(&has_reason).unwrap_or_default()
            ));
        }
    }

    fn describe_tests(&mut self, analysis: &Analysis) {
        let mut tested = chain(&analysis.summaries, &analysis.results).filter(|result| !result.tests.is_empty());
        let Some(Findings { tests, panels, .. }) = tested.next() else { return };
        self.add_sentence(format!(
            "The accuracy of {} at {} was tested against chance (one-sided) with {} of whole trials' labels, \
             consistent with the trial order{}.",
            format_list(tests.iter().map(|test| test.method.title()).unique()),
            format_count(tests[0].shots, "shot"),
            format_quantity(tests[0].permutations, "permutation"),
            if panels[0].split == Split::Trial { " and each scored on at most 20 episodes" } else { "" }
        ));
        if tests.iter().any(|test| test.baseline.is_some()) {
            self.add_sentence(
                "For a paired difference between methods, we report the larger p-value of a two-sided permutation \
                 test and a sign-flip test."
                    .into(),
            );
        }
        self.add_sentence("P-values were not corrected for multiple comparisons.".into());
    }
}

/// Returns the finding and the consequence of a flagged check, or `None` if other sentences cover it.
fn describe_check(name: CheckName) -> Option<[&'static str; 2]> {
    use CheckName::*;
    Some(match name {
        Independence => {
            ["Some held-out trials had near copies in the calibration data", ", so those scores are optimistic"]
        }
        Copies => ["Copies of tested data were trained on", ", so trained methods' scores are optimistic"],
        Training => ["Scored data had been used to train or choose the model", ", so its scores are optimistic"],
        Giveaway => ["Some features revealed the label", ", with almost no variation within a class"],
        Duplicates => ["Some windows were duplicates", "; outside the window split, copies of a query gave no shots"],
        Smoothing => ["The features appeared to be smoothed over time", ""],
        Gap | Recordings | Blocks | Order | Trials => return None,
    })
}
