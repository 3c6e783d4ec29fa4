//! Tracks one session's remaining work and partial scores.

use std::{cell::OnceCell, iter::Peekable, rc::Rc};

use evofa_core::{method::Method, sorting::CompactSort};
use evofa_eval::{
    plan::SessionPlan,
    scores::{ResultKey, ScoreAccumulator},
};

use super::{
    batches::EpisodeBatch,
    network_run::{CachedEmbeddings, NetworkRun},
    prepared_session::PreparedSession,
    trained_models::TrainedModels,
};
use crate::fewshot::CachedFit;

/// The approximate cost of embedding one window. Costs are used only for the progress bar.
pub const EMBEDDING_COST: u64 = 10;

type Batches<'a> = Peekable<Box<dyn Iterator<Item = EpisodeBatch> + 'a>>;

/// The state of a session that is being scored.
pub struct SessionRun<'a> {
    pub scores: ScoreAccumulator<'a>,
    /// Curve batches of the methods without a network. They run first, so that the chart has points early.
    pub curve_batches: Batches<'a>,
    /// Calibration-length and permutation-test batches of the methods without a network.
    pub check_batches: Batches<'a>,
    pub networks: Vec<NetworkRun<'a>>,
    /// The fits of the curves, keyed by calibration runs. The permutation test reuses most of them.
    pub cached_fits: Vec<(Vec<Vec<usize>>, CachedFit)>,
    /// The number of episodes and window ranges that are assigned to unfinished tasks.
    pub pending_count: usize,
    pub completed_cost: u64,
    pub total_cost: u64,
}

impl<'a> SessionRun<'a> {
    /// Creates the run for `session`. Its episodes are drawn lazily.
    pub fn new(session: &'a PreparedSession<'a>, trained: &'a TrainedModels, cache: &[CachedEmbeddings]) -> Self {
        let (plan, permuted) = (&session.plan, Rc::new(OnceCell::new()));
        let batch_test =
            move |method| session.batch_permutations(method, permuted.get_or_init(|| plan.draw_permuted_episodes()));
        let list_methods = |head| plan.iter_methods().filter(move |method| method.head() == head);
        let list_tested = |head| plan.list_permuted_methods().into_iter().filter(move |method| method.head() == head);

        let mut networks = Vec::new();
        for (&head, inputs) in &session.inputs {
            let curves = list_methods(Some(head)).flat_map(|method| session.batch_curve(method));
            let batches = curves.chain(list_tested(Some(head)).flat_map(batch_test.clone()));
            let episodes = Box::new(batches.flat_map(|batch| batch.entries));
            networks.push(NetworkRun::new(trained.get_model(head), inputs, &plan.splits[0].folds, episodes, cache));
        }
        let methods = list_methods(None).filter(|method| !method.needs_study());
        let methods =
            methods.sorted_compact_by_key(|&method| (method.needs_signals(), session.fits_calibration(method)));
        let checks = session.batch_lengths().chain(list_tested(None).flat_map(batch_test));
        let batches: [Box<dyn Iterator<Item = EpisodeBatch>>; 2] =
            [Box::new(methods.flat_map(|method| session.batch_curve(method))), Box::new(checks)];
        let [curve_batches, check_batches] = batches.map(Iterator::peekable);
        let window_count: usize = networks.iter().map(|network| network.missing_count).sum();
        let total_cost = window_count as u64 * EMBEDDING_COST + sum_episode_costs(plan);
        let (scores, (cached_fits, pending_count, completed_cost)) = (ScoreAccumulator::new(plan), Default::default());
        Self { scores, curve_batches, check_batches, networks, cached_fits, pending_count, completed_cost, total_cost }
    }

    /// Returns whether all of the session's work has been assigned and completed.
    pub fn is_finished(&mut self) -> bool {
        self.pending_count == 0
            && self.networks.iter_mut().all(|network| network.missing_count == 0 && !network.has_ready_episodes())
            && self.curve_batches.peek().is_none()
            && self.check_batches.peek().is_none()
    }
}

/// Returns the approximate cost of one episode for `key`.
pub fn estimate_cost(key: ResultKey) -> u64 {
    match key {
        ResultKey::Curve(shot_plan) if shot_plan.method.runs_evofa() => 30 + 6 * shot_plan.shots as u64,
        ResultKey::Curve(shot_plan) if shot_plan.method.needs_signals() => 50 * shot_plan.shots as u64,
        ResultKey::Length(_) => 1000,
        _ => 2,
    }
}

fn sum_episode_costs(plan: &SessionPlan) -> u64 {
    let length_count = plan.list_lengths().map_or(0, |(_, lengths)| lengths.len() * plan.splits[0].folds.len());
    let permuted_count =
        plan.list_permuted_methods().len() * (plan.settings.permutations + 1) * plan.count_test_episodes();
    plan.settings.episodes as u64
        * plan.iter_shot_plans().map(|shot_plan| estimate_cost(ResultKey::Curve(shot_plan))).sum::<u64>()
        + length_count as u64 * estimate_cost(ResultKey::Length(0))
        + permuted_count as u64 * estimate_cost(ResultKey::Permutation(Method::NearestMean, 0))
}
