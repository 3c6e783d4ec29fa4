//! Scores a network on held-out sessions during training.

use evofa_core::{
    FloatBuffer, Result,
    method::Adaptation,
    require,
    session::{Design, Session},
};
use evofa_eval::{
    episode::{ClassPools, Episode},
    prediction_counts::{PredictionCounts, Weighting},
    split,
};
use itertools::{Itertools, iproduct};

use crate::{
    fewshot::{batch::NetworkBatch, evofa::SourceSnapshots, network_runner::NetworkRunner},
    model::{
        Array,
        encoder::{Embedding, Encoder, FeatureLayout},
    },
};

const SHOTS: [usize; 2] = [1, 5];
/// Long sessions are subsampled evenly to about this many windows, so that validation stays cheap.
const WINDOW_LIMIT: usize = 300;

/// Held-out sessions with fixed episodes.
pub struct ValidationSet {
    /// Each session with its episodes, which are the same in every validation run.
    sessions: Vec<(Session, Vec<Episode>)>,
    seed: u64,
}

/// Returns the sessions subsampled to about `WINDOW_LIMIT` windows each.
pub fn subsample_sessions(sessions: &[Session]) -> Vec<Session> {
    sessions.iter().map(|session| session.subsample(WINDOW_LIMIT)).collect()
}

/// Returns the query-weighted balanced accuracy of `predictions`, each a window index and its predicted class.
pub fn score_predictions(session: &Session, predictions: impl Iterator<Item = (usize, usize)>) -> f64 {
    let (mut counts, trials) = (PredictionCounts::from_session(session), session.list_window_trials());
    predictions.for_each(|(window, class)| counts.record_prediction(trials[window], class));
    counts.compute_balanced_accuracy(Weighting::Queries)
}

/// Returns the pools of a split that holds out trials, or the second halves if a class has only one trial.
pub fn create_pools(session: &Session) -> Result<ClassPools> {
    let repeats_classes = Design::from_session(session).single_trial_classes.is_empty();
    let split = if repeats_classes { split::split_by_trial } else { split::split_by_time };
    let pools = ClassPools::new(&split(session), session.classes.len());
    require!(pools.find_max_shots().0 > 0, "{} has too few windows to hold out queries", session.name);
    Ok(pools)
}

impl ValidationSet {
    /// Samples each session's episodes, whose number grows with `train_episodes`.
    pub fn new(sessions: &[Session], train_episodes: usize, seed: u64) -> Result<Self> {
        let episode_count = (train_episodes / 3 / sessions.len().max(1)).clamp(10, 100);
        let sample_episodes = |session: Session| {
            let pools = create_pools(&session)?;
            let (max_shots, _) = pools.find_max_shots();
            let sample = |(shots, index): (usize, usize)| pools.sample_episode(index, shots.min(max_shots), seed);
            Ok((session, iproduct!(SHOTS, 0..episode_count).map(sample).collect()))
        };
        Ok(Self {
            sessions: subsample_sessions(sessions).into_iter().map(sample_episodes).collect::<Result<_>>()?,
            seed,
        })
    }

    /// Returns the mean accuracy without EvoFA, or `None` if there are no sessions. `encoder` is given if
    /// `runner` runs it, as in the other methods.
    pub async fn compute_accuracy(&self, runner: &NetworkRunner, encoder: Option<&Encoder>) -> Result<Option<f64>> {
        let total = self.sum_accuracies(runner, encoder, &[None]).await?[0];
        Ok((!self.sessions.is_empty()).then(|| total / self.sessions.len() as f64))
    }

    /// Returns the first of `rates` at which EvoFA is most accurate.
    pub async fn select_rate(
        &self,
        runner: &NetworkRunner,
        encoder: Option<&Encoder>,
        sources: &Array,
        rates: &[f64],
    ) -> Result<f64> {
        let candidates = rates.iter().map(|&rate| Some(SourceSnapshots::new(sources, rate))).collect_vec();
        let totals = self.sum_accuracies(runner, encoder, &candidates).await?;
        Ok(rates[totals.iter().position_min_by(|a, b| b.total_cmp(a)).unwrap_or(0)])
    }

    /// Returns the sum of the sessions' accuracies for each candidate.
    async fn sum_accuracies(
        &self,
        runner: &NetworkRunner,
        encoder: Option<&Encoder>,
        candidates: &[Option<SourceSnapshots>],
    ) -> Result<Vec<f64>> {
        let mut totals = vec![0.0; candidates.len()];
        let mut latest_embedding: Option<(FeatureLayout, Embedding)> = None;
        for (session, episodes) in &self.sessions {
            if let Some(encoder) = encoder {
                // Sessions of one montage are adjacent.
                let layout = FeatureLayout::new(&session.windows, &session.band_definitions)?;
                if latest_embedding.as_ref().is_none_or(|(latest, _)| *latest != layout) {
                    latest_embedding = Some((layout.clone(), encoder.compute_metric(&layout)?.compute_embedding()?));
                }
            }
            let embedding = latest_embedding.as_ref().map(|(_, embedding)| embedding);
            let embeddings = FloatBuffer::from(runner.embed_windows(&session.windows.values, embedding).await?);
            for (total, sources) in totals.iter_mut().zip(candidates) {
                let mut batch = NetworkBatch::new(embeddings.clone(), Adaptation::DEFAULT, self.seed);
                batch.bypass_width =
                    embedding.map_or(0, |embedding| embedding.map.output_width() - runner.episodes.adapter_width());
                batch.get_episodes(sources.is_some()).clone_from(episodes);
                let queries = episodes.iter().flat_map(|episode| &episode.queries).copied();
                let classes = runner.classify_queries(&batch, sources.as_ref()).await?;
                *total += score_predictions(session, queries.zip(classes.into_iter().map(usize::from)));
            }
        }
        Ok(totals)
    }
}
