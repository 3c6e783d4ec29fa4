//! Describes a study's protocol, the splits and the episodes.

use evofa_core::{
    method::{ShotUnit, Split, count_queries_per_class},
    report::{Claim, Findings, StudyReport},
    settings::Protocol,
    sorting::CompactSort,
    text::format_list,
};
use itertools::Itertools;

use super::{
    Analysis, MethodsText,
    phrases::{format_distribution, format_quantity, format_range},
};
use crate::citations;

const CLAIM_LIMITS: [(Claim, &str); 2] = [
    (Claim::Recordings, "show that the recordings differ, not that the classes were decoded"),
    (Claim::Optimistic, "are optimistic, since shots and queries share trials"),
];

impl MethodsText {
    pub(super) fn describe_design(&mut self, analysis: &Analysis) {
        analysis.study.inspect(|study| self.describe_protocol(analysis, study));
        self.describe_episodes(analysis);
        let panels = analysis.results.iter().flat_map(|result| &result.panels);
        for split in panels.map(|panel| panel.split).sorted_compact().dedup() {
            self.describe_split(analysis, split);
        }
        if let Ok(seconds) = analysis.get_setting("calibration-seconds").parse::<usize>() {
            self.add_sentence(format!(
                "Except in the window split, calibration was limited to the first {seconds} s of each class."
            ));
        }
    }

    fn describe_protocol(&mut self, analysis: &Analysis, StudyReport { protocol, groups, .. }: &StudyReport) {
        let list_counts = |select: fn(usize, usize) -> usize| {
            let counts = groups.iter().map(|group| Some(select(group.people.len() - 1, group.training_count?)));
            counts.collect::<Option<Vec<_>>>()
        };
        let training = list_counts(|_, training_count| training_count);
        let roles = match (protocol, training.zip(list_counts(usize::saturating_sub))) {
            (Protocol::Intra, _) => {
                "each subject's first session was used for training, the second for validation and the \
                 third for testing"
                    .into()
            }
            (Protocol::Inter, Some((training, validation))) => format!(
                "each subject was tested in turn, and the others were divided at random into {} for training \
                 and {} for validation",
                format_range(&training, "subject"),
                format_range(&validation, "subject")
            ),
            (Protocol::Inter, None) => {
                "each subject was tested in turn, and the others were divided at random between training \
                 and validation"
                    .into()
            }
            (Protocol::Online, _) => "each subject was tested in turn, and all others were used for training".into(),
        };
        let paper = self.add_citation(citations::EVOFA);
        let repeats = if groups.len() > 1 { ", separately for each session number" } else { "" };
        self.add_sentence(format!(
            "Following the EvoFA paper {paper}, {roles}{repeats}. This gave {}, each with one tested session.",
            format_quantity(analysis.results.len(), "outer fold")
        ));
    }

    fn describe_split(&mut self, analysis: &Analysis, split: Split) {
        let find_panel = |result: &Findings| result.panels.iter().find(|panel| panel.split == split).cloned();
        let panels = analysis.results.iter().filter_map(|result| find_panel(result));
        let fold_counts = panels.map(|panel| panel.fold_count).collect::<Option<Vec<_>>>();
        let rule = match split {
            Split::Trial => format!(
                "we cross-validated over whole trials within a session{}: each fold held out at least one trial of \
                 every class as queries, and shots came from the remaining trials",
                fold_counts
                    .as_ref()
                    .map_or(String::new(), |counts| format!(", in {}", format_distribution(counts, "fold")))
            ),
            Split::Session => format!(
                "shots came from one session and queries from the same subject's next, \
                 which gave {} (one for each pair of sessions)",
                format_quantity(analysis.results.len(), "fold")
            ),
            Split::Online => "a session formed a single fold: shots came from each class's first trial \
                and queries from its later trials"
                .into(),
            Split::Time => "a session formed a single fold: shots came from the first half of each trial \
                and queries from the second, with a gap between them"
                .into(),
            Split::Window | Split::Auto => {
                "shots and queries were drawn from one pool of all the session's windows".into()
            }
        };
        let share = analysis.describe_share(&|result| find_panel(result).is_some()).unwrap_or_default();
        let scope = if share.is_empty() { String::new() } else { format!(", used{share}") };
        self.add_sentence(format!("In the {split} split{scope}, {rule}."));
        let episode_count = analysis.get_count("episodes");
        if fold_counts.iter().flatten().any(|&count| count > episode_count) {
            let used = format_quantity(episode_count, "fold");
            self.add_sentence(format!("The episodes covered at most {used} of a session."));
        }
        for (claim, limit) in CLAIM_LIMITS {
            let has_claim = |result: &Findings| find_panel(result).is_some_and(|panel| panel.claim == claim);
            if let Some(claim_share) = analysis.describe_share(&has_claim) {
                let scope = if claim_share == share { "" } else { &claim_share };
                self.add_sentence(format!("The scores of the {split} split{scope} {limit}."));
            }
        }
    }

    fn describe_episodes(&mut self, analysis: &Analysis) {
        let results = analysis.results.iter();
        let shots = results.clone().flat_map(|result| &result.shots).copied().sorted_compact().dedup().collect_vec();
        let query_counts = results.map(|result| count_queries_per_class(result.classes.len())).collect_vec();
        let is_incomplete = analysis.results.iter().any(|result| result.shots != shots);
        let (unit, queries) = match analysis.get_unit() {
            unit @ ShotUnit::Window => {
                (unit, format!("{} (queries) per class", format_range(&query_counts, "test window")))
            }
            unit => (unit, "held-out trials as queries, with one decision for each trial".into()),
        };
        self.add_sentence(format!(
            "Each episode had {} labelled {unit}{} per class{}, and {queries}. We drew {} at random (seed {}) \
             for each tested session, split and number of shots; all methods that use shots received the same \
             episodes.",
            format_list(&shots).replace(" and ", " or "),
            if shots == [1] { " (shot)" } else { "s (shots)" },
            if is_incomplete { ", as far as the session allowed" } else { "" },
            format_quantity(analysis.get_count("episodes"), "episode"),
            analysis.get_setting("seed"),
        ));
        if unit == ShotUnit::Trial {
            let text = "Trials of unequal length were cropped to a common one, and methods on window features took \
                        their mean over a trial.";
            self.add_sentence(text.into());
        }
    }
}
