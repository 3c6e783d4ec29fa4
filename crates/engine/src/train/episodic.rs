//! Episodic training of a G2G network, which can be paused after any episode and resumed.

use std::sync::Arc;

use burn::tensor::Device;
use evofa_core::{
    Head, Result,
    session::Session,
    settings::{TrainConfig, TrainStep},
};
use itertools::Itertools;

use super::{Corpus, filters, snapshots, trainer::Trainer, validation::ValidationSet};
use crate::{
    fewshot::network_runner::NetworkRunner,
    model::{Array, Model, ModelMetadata, Network, NetworkConfig, weights},
};

/// EvoFA's candidate learning rates. The first is used if there are no validation sessions.
const EVOFA_RATES: [f64; 5] = [0.03, 0.003, 0.01, 0.1, 0.3];

/// The state of an episodic training run.
pub struct EpisodicTraining {
    corpus: Arc<Corpus>,
    config: TrainConfig,
    seed: u64,
    device: Device,
    trainer: Trainer,
    validation: ValidationSet,
    episode_count: usize,
    /// The network with the highest validation accuracy so far, and that accuracy.
    best: Option<(Network, f64)>,
}

impl EpisodicTraining {
    /// Validates `config` and initialises the network.
    pub fn new(corpus: Arc<Corpus>, head: Head, config: &TrainConfig, seed: u64, device: &Device) -> Result<Self> {
        config.validate()?;
        let network_config = NetworkConfig { inputs: &corpus.space, head, width: config.width, seed };
        let trainer = Trainer::new(&network_config, &corpus, config.train_episodes, device);
        let validation = ValidationSet::new(&corpus.validation, config.train_episodes, seed)?;
        let (config, device) = (config.clone(), device.clone());
        Ok(Self { corpus, config, seed, device, trainer, validation, episode_count: 0, best: None })
    }

    /// Trains one more episode, or returns `None` after `config.train_episodes`.
    pub async fn train_episode(&mut self) -> Result<Option<TrainStep>> {
        if self.episode_count == self.config.train_episodes {
            return Ok(None);
        }
        let loss = self.trainer.train_episode(&self.corpus.training, self.episode_count).await?;
        self.episode_count += 1;
        let candidate =
            if self.config.should_validate(self.episode_count) { self.score_network().await? } else { None };
        let validation_accuracy = candidate.as_ref().map(|(_, accuracy)| *accuracy);
        self.best = select_best(self.best.take(), candidate);
        Ok(Some(TrainStep { episode: self.episode_count, loss, validation_accuracy }))
    }

    /// Returns the current network and its validation accuracy, or `None` without validation sessions.
    async fn score_network(&self) -> Result<Option<(Network, f64)>> {
        let network = self.trainer.export_network(&self.corpus).await?;
        let accuracy =
            self.validation.compute_accuracy(&NetworkRunner::new(network.clone(), &self.device)?, None).await?;
        Ok(accuracy.map(|accuracy| (network, accuracy)))
    }

    /// Returns the best network so far (the latest without validation), with EvoFA's snapshots and best rate.
    ///
    /// Exporting does not affect later episodes.
    pub async fn export_model(&self) -> Result<Model> {
        let corpus = &self.corpus;
        let latest = if self.config.should_validate(self.episode_count) { None } else { self.score_network().await? };
        let (network, validation_accuracy) = select_best(self.best.clone(), latest).unzip();
        let network = if let Some(network) = network { network } else { self.trainer.export_network(corpus).await? };
        let runner = NetworkRunner::new(network.clone(), &self.device)?;
        let sources = snapshots::embed_snapshots(&corpus.training, &runner, self.seed).await?;
        let count_subjects =
            |sessions: &[Session]| sessions.iter().unique_by(|session| session.subject_or_name()).count();
        let classes = corpus.training.iter().flat_map(|session| &session.classes).unique().cloned().collect_vec();
        let filters = filters::fit_filters(&corpus.training, &classes)?;
        let metadata = ModelMetadata {
            format: ModelMetadata::G2G.1,
            architecture: ModelMetadata::G2G.0.into(),
            head: network.head,
            width: self.config.width,
            inputs: corpus.space.clone(),
            task: self.config.task.clone().unwrap_or_else(|| classes.join(" / ")),
            credit: self.config.credit.clone(),
            classes,
            training_people: count_subjects(&corpus.training),
            validation_people: count_subjects(&corpus.validation),
            train_episodes: self.episode_count,
            validation_accuracy,
            evofa_rate: self.validation.select_rate(&runner, None, &sources, &EVOFA_RATES).await?,
            seed: self.seed,
        };
        let weights = weights::save_weights(&network).await?;
        let class_means = vec![compute_class_means(&corpus.training, &corpus.validation)];
        Ok(Model { metadata, head: network.head, weights, sources, other_inputs: Vec::new(), class_means, filters })
    }
}

/// Returns the candidate with the higher score, or `later` on a tie.
pub(super) fn select_best<T>(earlier: Option<(T, f64)>, later: Option<(T, f64)>) -> Option<(T, f64)> {
    earlier.into_iter().chain(later).max_by(|a, b| a.1.total_cmp(&b.1))
}

/// Returns the mean of each class of each session, `[classes of all sessions, features]`.
pub(super) fn compute_class_means(training: &[Session], validation: &[Session]) -> Array {
    let sessions = training.iter().chain(validation);
    let classes = sessions.flat_map(|session| (0..session.classes.len()).map(move |class| (session, class)));
    let means =
        classes.map(|(session, class)| session.windows.compute_mean(&session.list_class_windows(class))).collect_vec();
    let values = means.iter().flatten().map(|&mean| mean as f32).collect();
    Array { shape: vec![means.len(), means[0].len()], values }
}
