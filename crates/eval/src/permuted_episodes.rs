//! Draws the episodes of the permutation test.

use std::collections::BTreeMap;

use evofa_core::{
    method::{Method, Split, count_queries_per_class},
    random::{self, Purpose},
    report::select_headline_shots,
    session::Shuffle,
};
use itertools::Itertools;

use crate::{
    episode::{Episode, list_class_windows},
    permutation::permute_labels,
    plan::{SessionPlan, SplitPlan},
    split::{self, Fold},
};

/// Episodes per label permutation, including the identity.
const TEST_EPISODE_COUNT: usize = 20;
/// With few folds, each trial is scored in several episodes, which stabilises the statistic, and few fits are needed.
const MIN_FOLDS: usize = 5;

/// Episodes with their permutation indices, keyed by the calibration runs that they share.
pub type PermutedEpisodes = BTreeMap<Vec<Vec<usize>>, Vec<(usize, Episode)>>;

impl SessionPlan<'_> {
    /// Returns the shot count of the permutation test, or `None` if the design or settings allow no test.
    pub fn find_tested_shots(&self) -> Option<usize> {
        let SplitPlan { panel, shots, .. } = &self.splits[0];
        select_headline_shots(shots)
            .filter(|&shots| shots > 0 && panel.no_interval.is_none() && self.settings.permutations > 0)
    }

    /// Returns the methods that are rerun under each permutation. EvoFA, LDA and the baselines on raw
    /// signals are excluded as too slow.
    pub fn list_permuted_methods(&self) -> Vec<Method> {
        let is_rerun = self.splits[0].panel.split == Split::Trial && self.find_tested_shots().is_some();
        let is_fast = |method: &Method| {
            !(method.runs_evofa() || method.needs_study() || method.needs_signals() || method.ignores_shots())
        };
        self.iter_methods().filter(|method| is_rerun && is_fast(method)).collect()
    }

    /// Returns the number of episodes per permutation.
    pub fn count_test_episodes(&self) -> usize {
        TEST_EPISODE_COUNT.min(self.settings.episodes)
    }

    /// Returns the classes of the scored trials under each permutation, starting with the true classes.
    pub(crate) fn get_permutations(&self) -> &[Vec<u8>] {
        self.permutations.get_or_init(|| {
            let classes = self.session.list_trial_classes().split_off(self.session.earlier_trial_count);
            let permute =
                |index| Some(permute_labels(&classes, self.design.shuffle?, self.settings.seed.into(), index));
            let permutations = (0..=self.settings.permutations).map_while(permute);
            permutations.map(|labels| labels.iter().map(|&class| class as u8).collect()).collect()
        })
    }

    /// Draws the episodes of every permutation, grouped by calibration runs so that they share a fit.
    ///
    /// The folds and queries are the same under every permutation.
    pub fn draw_permuted_episodes(&self) -> PermutedEpisodes {
        let (session, seed, mut permuted) = (self.session, self.settings.seed.into(), PermutedEpisodes::new());
        let Some(shots) = self.find_tested_shots() else { return permuted };
        let mut folds = match self.design.shuffle {
            // These are the same folds as the curves use, so their fits are reused.
            Some(Shuffle::WithinRounds) => split::split_by_index(session, session.classes.len(), split::MAX_FOLDS),
            _ => {
                // No fold may be large enough to hold out every trial of a class.
                let fold_count = session.trials.len().div_ceil(self.design.min_trial_count - 1);
                split::split_by_index(session, 1, fold_count.clamp(MIN_FOLDS, split::MAX_FOLDS))
            }
        };
        let fold_count = folds.len();
        let draw_queries = |index| self.draw_queries(&self.rows.convert_fold(&folds[index % fold_count]), index);
        let queries = (0..self.count_test_episodes()).map(draw_queries).collect_vec();
        for (permutation_index, classes) in self.get_permutations().iter().enumerate() {
            let support_trials = folds.iter_mut().flat_map(|fold| &mut fold.support);
            support_trials.for_each(|trial| trial.class = classes[self.rows.get_trial(trial.windows[0])].into());
            for (fold_index, fold) in self.truncate_folds(folds.clone()).into_iter().enumerate() {
                let pools = list_class_windows(&self.rows.list_shots(&fold.support), session.classes.len());
                let shots = pools.iter().map(Vec::len).fold(shots, usize::min);
                let draw_episode = |index: usize| {
                    // A pool's first window identifies its class in the seed, so class order does not matter.
                    let create_rng = |first_window| random::create_rng(seed, Purpose::Episode, [index, first_window]);
                    let support =
                        pools.iter().map(|pool| random::sample_distinct(pool, shots, &mut create_rng(pool[0])));
                    (permutation_index, Episode::new(index, &support.collect_vec(), queries[index].clone()))
                };
                if shots > 0 {
                    let runs = fold.support.into_iter().map(|trial| trial.windows).collect();
                    let episodes = (fold_index..queries.len()).step_by(fold_count).map(draw_episode);
                    permuted.entry(runs).or_default().extend(episodes);
                }
            }
        }
        permuted
    }

    /// Draws as many queries as a curve's episode has, distributed evenly over the held-out trials.
    fn draw_queries(&self, fold: &Fold, episode_index: usize) -> Vec<usize> {
        let class_count = self.session.classes.len();
        let query_count = class_count * count_queries_per_class(class_count);
        let rng = &mut random::create_rng(self.settings.seed.into(), Purpose::Relabelling, [episode_index, 2]);
        let trials =
            random::sample_distinct(&fold.queries.iter().collect_vec(), fold.queries.len().min(query_count), rng);
        let windows_per_trial = query_count.div_ceil(trials.len());
        let draw_windows =
            |windows: &Vec<usize>| random::sample_distinct(windows, windows_per_trial.min(windows.len()), rng);
        let drawn = trials.iter().map(|trial| &trial.windows).map(draw_windows).collect_vec();
        let get_query = |index: usize| {
            let windows = &drawn[index % drawn.len()];
            windows[index / drawn.len() % windows.len()]
        };
        (0..query_count).map(get_query).collect()
    }
}
