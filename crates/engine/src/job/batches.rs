//! Builds a session's episode batches: for the accuracy curves, the calibration lengths and the permutation test.

use evofa_core::{
    method::{Method, Representation},
    session::Trial,
};
use evofa_eval::{
    episode::{Episode, list_class_windows},
    permuted_episodes::PermutedEpisodes,
    plan::ShotPlan,
    scores::ResultKey,
    split::Fold,
};
use itertools::{Itertools, iproduct};
use std::collections::BTreeMap;

use super::prepared_session::PreparedSession;
use crate::{fewshot::Calibration, representation::select_representation};

/// Episodes per batch for a method that is fitted: enough to amortise the fit, and few enough to send to a worker.
pub const FITTED_BATCH_SIZE: usize = 1500;
const UNFITTED_BATCH_SIZE: usize = 200;
/// An episode of a baseline on raw signals can take a second.
const SIGNAL_BATCH_SIZE: usize = 20;

/// An episode, with the key of the result to which it contributes.
pub type KeyedEpisode = (ResultKey, Episode);

/// Episodes that share one method and one fit.
pub struct EpisodeBatch {
    pub method: Method,
    pub calibration: Calibration,
    pub entries: Vec<KeyedEpisode>,
}

impl PreparedSession<'_> {
    /// Returns the episode batches of `method`'s curve, over every split and shot count.
    pub fn batch_curve(&self, method: Method) -> Box<dyn Iterator<Item = EpisodeBatch> + '_> {
        let (plan, episode_count) = (&self.plan, self.plan.settings.episodes);
        let shot_plans = plan.iter_shot_plans().filter(|shot_plan| shot_plan.method == method).collect_vec();
        let draw_entry = move |(shot_plan, index): (ShotPlan, usize)| {
            let pools = &plan.splits[shot_plan.split_index].pools;
            (ResultKey::Curve(shot_plan), pools.sample_episode(index, shot_plan.shots, plan.settings.seed.into()))
        };
        if !self.fits_calibration(method) {
            let batch_size = if method.needs_signals() { SIGNAL_BATCH_SIZE } else { UNFITTED_BATCH_SIZE };
            let starts = iproduct!(shot_plans, (0..episode_count).step_by(batch_size));
            return Box::new(starts.map(move |(shot_plan, start)| {
                let indices = start..episode_count.min(start + batch_size);
                self.build_batch(method, &[], indices.map(|index| draw_entry((shot_plan, index))).collect())
            }));
        }
        // A fitted method runs only in the first split, because a second split is always the window split.
        let folds = &plan.splits[0].folds;
        Box::new(folds.iter().enumerate().flat_map(move |(fold_index, fold)| {
            let pairs = iproduct!(shot_plans.clone(), (fold_index..episode_count).step_by(folds.len())).collect_vec();
            let groups = pairs.chunk_by(|(a, _), (b, _)| (a.shots == 0) == (b.shots == 0));
            let chunks =
                groups.flat_map(|group| group.chunks(FITTED_BATCH_SIZE)).map(<[_]>::to_vec).collect_vec().into_iter();
            chunks
                .map(move |chunk| self.build_batch(method, &fold.support, chunk.into_iter().map(draw_entry).collect()))
        }))
    }

    /// Returns one batch for each distinct calibration of each length. A short one is the same in most folds.
    ///
    /// A calibration's labels are known when it is recorded, so all of it is shots. Every query is scored.
    pub fn batch_lengths(&self) -> impl Iterator<Item = EpisodeBatch> {
        let (session, rows, folds) = (self.plan.session, &self.plan.rows, &self.plan.splits[0].folds);
        self.plan.list_lengths().into_iter().flat_map(move |(method, lengths)| {
            lengths.into_iter().enumerate().rev().flat_map(move |(index, seconds)| {
                let mut batches = BTreeMap::new();
                for fold in folds.iter().map(|fold| fold.truncate_support(session, seconds)) {
                    let Fold { support, queries } = rows.convert_fold(&fold);
                    let queries = queries.into_iter().flat_map(|trial| trial.windows).collect();
                    let episode = Episode::new(0, &list_class_windows(&support, session.classes.len()), queries);
                    // A length at which a class has no complete trial cannot be scored.
                    if !episode.shots.contains(&0) {
                        let runs = fold.support.iter().map(|trial| trial.windows.clone()).collect_vec();
                        batches
                            .entry(runs)
                            .or_insert((fold.support, Vec::new()))
                            .1
                            .push((ResultKey::Length(index), episode));
                    }
                }
                batches.into_values().map(move |(support, entries)| self.build_batch(method, &support, entries))
            })
        })
    }

    /// Splits the episodes of the permutation test into batches for `method`.
    pub fn batch_permutations(&self, method: Method, permuted: &PermutedEpisodes) -> Vec<EpisodeBatch> {
        let mut batches = Vec::new();
        for (runs, episodes) in permuted {
            for chunk in episodes.chunks(FITTED_BATCH_SIZE) {
                // No method that is permuted sees the calibration's labels, so its class is arbitrary.
                let support = runs.iter().map(|run| Trial { class: 0, windows: run.clone() }).collect_vec();
                let entries =
                    chunk.iter().map(|(index, episode)| (ResultKey::Permutation(method, *index), episode.clone()));
                batches.push(self.build_batch(method, &support, entries.collect()));
            }
        }
        batches
    }

    fn build_batch(&self, method: Method, support: &[Trial], entries: Vec<KeyedEpisode>) -> EpisodeBatch {
        // A model's zero-shot filters apply to band entropy.
        let (filters, representation) = match entries[0].1.support.is_empty() {
            true => (self.filters.as_ref(), Representation::Entropy),
            false => (None, select_representation(method, &self.rows)),
        };
        let calibration = Calibration::for_method(method, support, filters)
            .with_representation(representation, support)
            .with_prior(method, self.prior.as_ref());
        let (frequencies, unit) = (self.frequencies.clone(), self.plan.settings.unit);
        EpisodeBatch { method, calibration: Calibration { frequencies, unit, ..calibration }, entries }
    }
}
