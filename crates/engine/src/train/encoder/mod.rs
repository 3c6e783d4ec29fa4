//! Pretrains or fine-tunes the any-montage encoder (docs/models.md). It has few weights, so it trains on the CPU.

mod augmentation;
mod closed_form;
mod corpus;
mod loss;
mod sampler;

use std::sync::Arc;

use burn::{module::Module, tensor::Device};
use evofa_core::{
    Head, Result,
    session::match_classes,
    settings::{TrainConfig, TrainStep},
};
use itertools::{Itertools, chain};

pub use self::corpus::EncoderCorpus;
use self::{closed_form::fit_closed_form, corpus::count_subjects, loss::compute_loss, sampler::BatchSampler};
use super::{
    episodic::{compute_class_means, select_best},
    filters,
    optimizer::ScheduledOptimizer,
    snapshots::{POOL_ROWS, sample_snapshots},
    validation::ValidationSet,
};
use crate::{
    fewshot::network_runner::NetworkRunner,
    model::{
        Array, Model, ModelMetadata,
        encoder::{ADAPTER_WIDTH, Encoder},
        tensors::download_tensor,
        weights,
    },
};

/// EvoFA's candidate learning rates. The first is used if there are no validation sessions.
const EVOFA_RATES: [f64; 4] = [0.1, 0.01, 0.03, 0.3];
/// EvoFA's time is proportional to the snapshot count, and twelve did no better than four.
const MAX_SNAPSHOTS: usize = 4;

/// The state of an encoder's training run.
pub struct EncoderTraining {
    corpus: Arc<EncoderCorpus>,
    head: Head,
    config: TrainConfig,
    seed: u64,
    encoder: Encoder,
    optimizer: ScheduledOptimizer,
    sampler: BatchSampler,
    validation: ValidationSet,
    episode_count: usize,
    /// The encoder with the highest validation accuracy so far, and that accuracy.
    best: Option<(Encoder, f64)>,
}

impl EncoderTraining {
    /// Initialises the encoder from `corpus.base`, or in closed form. `head` is the one that validation scores.
    pub fn new(corpus: Arc<EncoderCorpus>, head: Head, config: &TrainConfig, seed: u64) -> Result<Self> {
        config.validate()?;
        let device = &Device::flex().autodiff();
        let encoder = match &corpus.base {
            Some(base) => base.load_encoder(device)?,
            None => fit_closed_form(&corpus, seed)?.init(device),
        };
        let sessions = corpus.groups.iter().flat_map(|group| &group.validation).cloned().collect_vec();
        Ok(Self {
            optimizer: ScheduledOptimizer::new(config.train_episodes),
            sampler: BatchSampler::new(&corpus, seed)?,
            validation: ValidationSet::new(&sessions, config.train_episodes, seed)?,
            config: config.clone(),
            episode_count: 0,
            best: None,
            corpus,
            head,
            seed,
            encoder,
        })
    }

    /// Trains on one more batch of episodes, or returns `None` after `config.train_episodes`.
    pub async fn train_episode(&mut self) -> Result<Option<TrainStep>> {
        if self.episode_count == self.config.train_episodes {
            return Ok(None);
        }
        let batch = self.sampler.sample_batch(&self.corpus, self.episode_count);
        let [loss, episode_loss] = compute_loss(&self.encoder, &batch, &Device::flex().autodiff())?;
        self.optimizer.update_weights(&mut self.encoder, loss, self.episode_count).await?;
        self.episode_count += 1;
        // The first step barely leaves the starting point, so later weights are kept only if they improve on that.
        let should_validate = self.episode_count == 1 || self.config.should_validate(self.episode_count);
        let candidate = if should_validate { self.score_encoder().await? } else { None };
        let validation_accuracy = candidate.as_ref().map(|(_, accuracy)| *accuracy);
        self.best = select_best(self.best.take(), candidate);
        let loss = download_tensor(episode_loss).await?[0];
        Ok(Some(TrainStep { episode: self.episode_count, loss, validation_accuracy }))
    }

    /// Returns the current encoder and its validation accuracy, or `None` without validation sessions.
    async fn score_encoder(&self) -> Result<Option<(Encoder, f64)>> {
        let encoder = self.encoder.valid();
        let runner = NetworkRunner::from_encoder(&encoder, self.head, &Device::flex())?;
        let accuracy = self.validation.compute_accuracy(&runner, Some(&encoder)).await?;
        Ok(accuracy.map(|accuracy| (encoder, accuracy)))
    }

    /// Returns the best encoder so far (the latest without validation), with EvoFA's snapshots and best rate.
    ///
    /// A fine-tuned model also keeps its base's credit and class means. Exporting does not affect later episodes.
    pub async fn export_model(&self) -> Result<Model> {
        let (groups, base) = (&self.corpus.groups, self.corpus.base.as_ref());
        let latest = if self.config.should_validate(self.episode_count) { None } else { self.score_encoder().await? };
        let (encoder, validation_accuracy) = select_best(self.best.clone(), latest).unzip();
        let encoder = encoder.unwrap_or_else(|| self.encoder.valid());
        let runner = NetworkRunner::from_encoder(&encoder, self.head, &Device::flex())?;
        let sources = self.embed_snapshots(&encoder).await?;

        // Zero-shot filters are for the first session's montage and classes.
        let classes = groups[0].training[0].classes.clone();
        let matching = groups[0].training.iter().filter(|other| match_classes(&classes, &other.classes).is_some());
        let filters = filters::fit_filters(&matching.cloned().collect_vec(), &classes)?;
        let iter_training = || groups.iter().flat_map(|group| &group.training);
        let list_classes = || iter_training().flat_map(|session| &session.classes).unique().join(" / ");
        let (task, base_metadata) =
            (self.config.task.clone().unwrap_or_else(list_classes), base.map(|base| &base.metadata));
        let credit = chain(&self.config.credit, base_metadata.and_then(|base| base.credit.as_ref())).join("; ");
        let is_in_base = |session| base.is_some_and(|base| base.was_trained_on(session));
        let metadata = ModelMetadata {
            format: ModelMetadata::ENCODER.1,
            architecture: ModelMetadata::ENCODER.0.into(),
            head: self.head,
            width: ADAPTER_WIDTH,
            inputs: groups[0].space.clone(),
            task: chain([&task], base_metadata.map(|base| &base.task)).join(", after "),
            credit: Some(credit).filter(|credit| !credit.is_empty()),
            classes,
            training_people: count_subjects(iter_training().filter(|session| !is_in_base(session)))
                + base_metadata.map_or(0, |base| base.training_people),
            validation_people: count_subjects(groups.iter().flat_map(|group| &group.validation)),
            train_episodes: self.episode_count,
            validation_accuracy,
            evofa_rate: self.validation.select_rate(&runner, Some(&encoder), &sources, &EVOFA_RATES).await?,
            seed: self.seed,
        };
        let base_inputs = base.into_iter().flat_map(Model::iter_input_spaces);
        let other_inputs = chain(groups[1..].iter().map(|group| &group.space), base_inputs).cloned().collect();
        let class_means = groups.iter().map(|group| compute_class_means(&group.training, &group.validation));
        let class_means = chain(class_means, base.into_iter().flat_map(|base| base.class_means.clone())).collect();
        let weights = weights::save_weights(&encoder).await?;
        Ok(Model { metadata, head: self.head, weights, sources, other_inputs, class_means, filters })
    }

    /// Returns the adapter's inputs for up to `MAX_SNAPSHOTS` snapshots, spread evenly over those of all montages.
    async fn embed_snapshots(&self, encoder: &Encoder) -> Result<Array> {
        let snapshots = self.corpus.iter_training_groups().flat_map(|group| {
            sample_snapshots(&group.training, self.seed).into_iter().map(move |windows| (group, windows))
        });
        let snapshots = snapshots.collect_vec();
        let (count, mut values) = (snapshots.len().min(MAX_SNAPSHOTS), Vec::new());
        for (group, windows) in (0..count).map(|index| &snapshots[index * snapshots.len() / count]) {
            let embeddings = encoder.compute_metric(&group.layout)?.compute_embedding()?.embed_windows(windows);
            values.extend(download_tensor(embeddings.narrow(1, 0, ADAPTER_WIDTH)).await?);
        }
        Ok(Array { shape: vec![count, POOL_ROWS, ADAPTER_WIDTH], values: values.into() })
    }
}
