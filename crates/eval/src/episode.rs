//! Samples episodes as lists of rows: windows, or under `--unit trial` the trials' means that follow them. Every method is scored on the same episodes.

use evofa_core::{
    method::count_queries_per_class,
    random::{self, Purpose},
    session::Trial,
};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::split::Fold;

/// A support set and a query set, without the queries' labels.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Episode {
    /// The episode's index within its result. It seeds EvoFA's source samples.
    pub number: usize,
    /// The number of support windows in each class.
    pub shots: Vec<usize>,
    /// Grouped by class.
    pub support: Vec<usize>,
    pub queries: Vec<usize>,
}

impl Episode {
    /// Creates an episode from each class's support windows.
    pub fn new(index: usize, support: &[Vec<usize>], queries: Vec<usize>) -> Self {
        Self { number: index, shots: support.iter().map(Vec::len).collect(), support: support.concat(), queries }
    }

    /// Returns the class of each support window.
    pub fn support_labels(&self) -> Vec<usize> {
        expand_labels(&self.shots)
    }

    /// Iterates over each class's support windows.
    pub fn group_support(&self) -> impl Iterator<Item = &[usize]> {
        self.shots.iter().scan(&self.support[..], |rest, &count| rest.split_off(..count))
    }
}

/// Expands class sizes to labels: `[2, 1]` becomes `[0, 0, 1]`.
pub fn expand_labels(sizes: &[usize]) -> Vec<usize> {
    sizes.iter().enumerate().flat_map(|(class, &size)| vec![class; size]).collect()
}

/// The windows that episodes are sampled from, by fold and then by class.
pub struct ClassPools {
    folds: Vec<Vec<ClassPool>>,
    /// The number of queries per class.
    query_count: usize,
}

struct ClassPool {
    support: Vec<usize>,
    queries: Vec<usize>,
    /// Whether the support and queries are the same windows, as in the window split.
    is_shared: bool,
    /// The class's rank by first window. It seeds the sampling, so the order of classes in a file does not matter.
    rank: usize,
}

/// Returns the window indices of each class.
pub fn list_class_windows(trials: &[Trial], class_count: usize) -> Vec<Vec<usize>> {
    let mut windows = vec![Vec::new(); class_count];
    trials.iter().for_each(|trial| windows[trial.class].extend(&trial.windows));
    windows
}

impl ClassPools {
    /// Groups each fold's windows by class.
    pub fn new(folds: &[Fold], class_count: usize) -> Self {
        let build_pools = |fold: &Fold| {
            let (order, is_shared) =
                (fold.queries.iter().map(|trial| trial.class).unique().collect_vec(), fold.support == fold.queries);
            let [support, queries] =
                [&fold.support, &fold.queries].map(|trials| list_class_windows(trials, class_count));
            let build_pool = |(class, (support, queries))| {
                let rank = order.iter().position(|&other| other == class).unwrap_or(class);
                ClassPool { support, queries, is_shared, rank }
            };
            support.into_iter().zip(queries).enumerate().map(build_pool).collect()
        };
        Self { folds: folds.iter().map(build_pools).collect(), query_count: count_queries_per_class(class_count) }
    }

    /// Lowers the query count to that of the largest pool, so that a single held-out trial is not queried repeatedly.
    pub fn limit_query_count(self) -> Self {
        let max_count = self.folds.iter().flatten().map(|pool| pool.queries.len()).max().unwrap_or(0);
        Self { query_count: self.query_count.min(max_count), ..self }
    }

    /// Returns the largest shot count that every fold can supply, and the class that limits it.
    pub fn find_max_shots(&self) -> (usize, usize) {
        let capacity = |pool: &ClassPool| {
            if pool.queries.is_empty() { 0 } else { pool.support.len() - usize::from(pool.is_shared) }
        };
        self.folds.iter().flat_map(|fold| fold.iter().map(capacity).zip(0..)).min().unwrap_or_default()
    }

    /// Samples episode `index` from fold `index % fold_count`. `shots` must not exceed [`Self::find_max_shots`].
    pub fn sample_episode(&self, index: usize, shots: usize, seed: u64) -> Episode {
        let (pools, query_count) = (&self.folds[index % self.folds.len()], self.query_count);
        let (mut support, mut queries) = (Vec::new(), Vec::new());
        for pool in pools {
            let rng = &mut random::create_rng(seed, Purpose::Episode, [index, pool.rank]);
            let available = pool.queries.len() - if pool.is_shared { shots } else { 0 };
            let sampled = if pool.is_shared {
                let mut drawn = random::sample_distinct(&pool.queries, query_count.min(available) + shots, rng);
                support.push(drawn.split_off(query_count.min(available)));
                drawn
            } else {
                let sampled = random::sample_distinct(&pool.queries, query_count.min(available), rng);
                support.push(random::sample_distinct(&pool.support, shots, rng));
                sampled
            };
            // A short trial repeats its windows, so that all episodes have the same shape.
            queries.extend(sampled.into_iter().cycle().take(query_count));
        }
        Episode::new(index, &support, queries)
    }
}
