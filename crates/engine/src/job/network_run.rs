//! Tracks one network's remaining work on one session, and batches such work from several sessions into tasks.

use std::{collections::VecDeque, iter::Peekable, ops::Range};

use evofa_core::{
    FloatBuffer,
    method::{Adaptation, Method},
    settings::Settings,
};
use evofa_eval::{episode::Episode, split::Fold};
use itertools::{Itertools, chain};

use super::{
    Task,
    batches::{FITTED_BATCH_SIZE, KeyedEpisode},
    throughput::count_episode_operations,
};
use crate::{
    fewshot::batch::NetworkBatch,
    model::{Model, ModelInputs, encoder::Embedding},
};

/// A session's embeddings, with the model and inputs that produced them.
#[derive(Clone)]
pub struct CachedEmbeddings {
    model: Model,
    inputs: FloatBuffer,
    embedding: Option<Embedding>,
    values: FloatBuffer,
}

/// Size limits for a task, which is full when it reaches any of them.
#[derive(Clone, Copy)]
pub struct TaskLimits {
    /// Multiply-adds, as `[backbone, episodes]`.
    pub operations: [f64; 2],
    /// The number of values in the task's windows or embedding table.
    pub value_count: usize,
    pub episode_count: usize,
}

/// The windows that one network has yet to embed and the episodes that it has yet to classify, for one session.
pub struct NetworkRun<'a> {
    pub model: &'a Model,
    inputs: &'a ModelInputs,
    /// The folds of the first split, which is the only one in which a method is fitted to the calibration.
    folds: &'a [Fold],
    /// The windows that are in no embedding task yet.
    pub unassigned_windows: VecDeque<Range<usize>>,
    /// The number of windows that have no embedding yet.
    pub missing_count: usize,
    /// Shape `[window_count, width]`. Empty until every window is embedded.
    embeddings: FloatBuffer,
    partial_embeddings: Vec<f32>,
    episodes: Peekable<Box<dyn Iterator<Item = KeyedEpisode> + 'a>>,
    /// Episodes of a failed task, to be retried.
    pub requeued_episodes: Vec<KeyedEpisode>,
}

impl<'a> NetworkRun<'a> {
    /// Creates a run, reusing embeddings from `cache` if it has them for this model and these inputs.
    pub fn new(
        model: &'a Model,
        inputs: &'a ModelInputs,
        folds: &'a [Fold],
        episodes: Box<dyn Iterator<Item = KeyedEpisode> + 'a>,
        cache: &[CachedEmbeddings],
    ) -> Self {
        let cached = cache.iter().find(|cached| {
            cached.inputs == inputs.windows.values && cached.embedding == inputs.embedding && cached.model == *model
        });
        let missing_count = if cached.is_some() { 0 } else { inputs.windows.window_count() };
        Self {
            model,
            inputs,
            folds,
            unassigned_windows: (missing_count > 0).then_some(0..missing_count).into_iter().collect(),
            missing_count,
            embeddings: cached.map(|cached| cached.values.clone()).unwrap_or_default(),
            partial_embeddings: Vec::new(),
            episodes: episodes.peekable(),
            requeued_episodes: Vec::new(),
        }
    }

    /// Returns whether every window is embedded and unassigned episodes remain.
    pub fn has_ready_episodes(&mut self) -> bool {
        self.missing_count == 0 && (!self.requeued_episodes.is_empty() || self.episodes.peek().is_some())
    }

    /// Stores the embeddings of `windows` from the start of `values`, and advances `values` past them.
    ///
    /// # Shapes
    /// - values: at least `[windows.len(), width]`
    pub fn store_embeddings(&mut self, windows: Range<usize>, values: &mut &[f32]) {
        let width = self.get_embedding_width();
        let rows = values.split_off(..windows.len() * width).expect("each window has an embedding");
        self.partial_embeddings.resize(self.inputs.windows.window_count() * width, 0.0);
        self.partial_embeddings[windows.start * width..windows.end * width].copy_from_slice(rows);
        self.missing_count -= windows.len();
        if self.missing_count == 0 {
            self.embeddings = std::mem::take(&mut self.partial_embeddings).into();
        }
    }

    /// Converts the run into a cache entry for its embeddings.
    pub fn into_cache(self) -> CachedEmbeddings {
        let (inputs, embedding) = (self.inputs.windows.values.clone(), self.inputs.embedding.clone());
        CachedEmbeddings { model: self.model.clone(), inputs, embedding, values: self.embeddings }
    }

    fn get_embedding_width(&self) -> usize {
        self.inputs.get_embedding_width(self.model.metadata.width)
    }

    /// Returns the fold whose calibration the episode's method is fitted to, if any.
    fn find_fitted_fold(&self, (key, episode): &KeyedEpisode) -> Option<usize> {
        key.get_method().is_some_and(Method::fits_calibration).then(|| episode.number % self.folds.len())
    }
}

/// Builds one task for one model from the work of several sessions, which are identified by index.
pub struct NetworkTaskBuilder<'a> {
    model: &'a Model,
    adaptation: Adaptation,
    seed: u64,
    limits: TaskLimits,
    operations: [f64; 2],
    /// Windows to embed, or the embeddings that the episodes use.
    values: Vec<f32>,
    /// The encoder's backbone and the embedding width, which all parts of a task share.
    embedding: Option<Embedding>,
    embedding_width: usize,
    /// For EvoFA-U, the session and fold of all the episodes, and the rows of that fold's calibration.
    fitted_fold: Option<(usize, usize)>,
    calibration_runs: Vec<Vec<usize>>,
    windows: Vec<(usize, Range<usize>)>,
    window_count: usize,
    /// `[without EvoFA, with EvoFA]`: each episode as drawn, and with its windows remapped to rows of `values`.
    episodes: [Vec<((usize, KeyedEpisode), Episode)>; 2],
}

impl<'a> NetworkTaskBuilder<'a> {
    /// Creates an empty builder.
    pub fn new(model: &'a Model, settings: &Settings, limits: TaskLimits) -> Self {
        let adaptation = settings.adaptation().limit_snapshots(model.sources.shape[0]);
        Self {
            model,
            adaptation,
            seed: settings.seed.into(),
            limits,
            operations: [0.0; 2],
            values: Vec::new(),
            embedding: None,
            embedding_width: model.metadata.width,
            fitted_fold: None,
            calibration_runs: Vec::new(),
            windows: Vec::new(),
            window_count: 0,
            episodes: Default::default(),
        }
    }

    /// Returns whether the task has reached any of its limits.
    pub fn is_full(&self) -> bool {
        let episode_count = self.episodes[0].len() + self.episodes[1].len();
        // Every task repeats the fit, so one with a calibration takes enough episodes to amortise it.
        if self.fitted_fold.is_some() {
            return episode_count >= FITTED_BATCH_SIZE;
        }
        self.operations.iter().zip(self.limits.operations).any(|(&operations, limit)| operations >= limit)
            || self.count_values() >= self.limits.value_count
            || episode_count >= self.limits.episode_count
    }

    /// Returns the value count of the task's input or of its output embeddings, whichever is larger.
    fn count_values(&self) -> usize {
        self.values.len().max(self.window_count * self.embedding_width)
    }

    /// Moves unassigned windows from `run` into the task until it is full.
    pub fn add_windows(&mut self, session: usize, run: &mut NetworkRun) {
        if run.unassigned_windows.is_empty() || (!self.windows.is_empty() && self.embedding != run.inputs.embedding) {
            return;
        }
        let (inputs, width) = (&run.inputs.windows, run.get_embedding_width());
        let (feature_count, operations) =
            (inputs.feature_count(), run.inputs.estimate_operations(self.model.metadata.width));
        (self.embedding, self.embedding_width) = (run.inputs.embedding.clone(), width);
        while !self.is_full()
            && let Some(windows) = run.unassigned_windows.pop_front()
        {
            let max_by_operations = ((self.limits.operations[0] - self.operations[0]) / operations).ceil() as usize;
            let max_by_size = (self.limits.value_count - self.count_values()).div_ceil(feature_count.max(width));
            let end = windows.start + windows.len().min(max_by_operations).min(max_by_size);
            if end < windows.end {
                run.unassigned_windows.push_front(end..windows.end);
            }
            self.values.extend_from_slice(&inputs.values[windows.start * feature_count..end * feature_count]);
            self.operations[0] += (end - windows.start) as f64 * operations;
            self.window_count += end - windows.start;
            self.windows.push((session, windows.start..end));
        }
    }

    /// Moves episodes from `run` into the task until it is full, or the next needs another width or calibration.
    pub fn add_episodes(&mut self, session: usize, run: &mut NetworkRun) {
        // Each window's row index plus one, or 0 if it has no row yet. A task carries only the rows that it uses.
        let (width, mut row_ends) = (run.get_embedding_width(), vec![0_u32; run.inputs.windows.window_count()]);
        while !self.is_full()
            && let Some(entry) = run.requeued_episodes.pop().or_else(|| run.episodes.next())
        {
            let (fold, is_first) = (run.find_fitted_fold(&entry), self.values.is_empty());
            let shared = (width, fold.map(|fold| (session, fold)));
            if !is_first && shared != (self.embedding_width, self.fitted_fold) {
                return run.requeued_episodes.push(entry);
            }
            (self.embedding_width, self.fitted_fold) = shared;
            let (key, episode) = entry;
            let mut find_row = |&window: &usize| {
                if row_ends[window] == 0 {
                    self.values.extend_from_slice(&run.embeddings[window * width..][..width]);
                    row_ends[window] = (self.values.len() / width) as u32;
                }
                row_ends[window] as usize - 1
            };
            if let Some(fold) = fold.filter(|_| is_first) {
                let runs =
                    run.folds[fold].support.iter().map(|trial| trial.windows.iter().map(&mut find_row).collect());
                self.calibration_runs = runs.collect();
            }
            let (support, queries) =
                (episode.support.iter().map(&mut find_row).collect(), episode.queries.iter().map(find_row).collect());
            let remapped = Episode { number: episode.number, shots: episode.shots.clone(), support, queries };
            let runs_evofa = key.get_method().is_some_and(Method::runs_evofa);
            self.operations[1] += count_episode_operations(
                episode.support.len(),
                [self.model.metadata.width, width],
                runs_evofa.then_some(self.adaptation),
            );
            self.episodes[usize::from(runs_evofa)].push(((session, (key, episode)), remapped));
        }
    }

    /// Returns the embedding task, and the session index and window range of each part of its output.
    pub fn into_embedding_task(self) -> (Task, Vec<(usize, Range<usize>)>) {
        (Task::Embed(self.model.head, self.values.into(), self.embedding), self.windows)
    }

    /// Returns the classification task, and its episodes in the order of its predictions.
    pub fn into_episode_task(self) -> (Task, Vec<(usize, KeyedEpisode)>) {
        let [(plain, plain_episodes), (adapted, adapted_episodes)]: [(Vec<_>, Vec<_>); 2] =
            self.episodes.map(|episodes| episodes.into_iter().unzip());
        let batch = NetworkBatch {
            bypass_width: self.embedding_width - self.model.metadata.width,
            calibration_runs: self.calibration_runs,
            plain_episodes,
            adapted_episodes,
            ..NetworkBatch::new(self.values.into(), self.adaptation, self.seed)
        };
        (Task::ClassifyEmbeddings(self.model.head, batch), chain(plain, adapted).collect_vec())
    }
}
