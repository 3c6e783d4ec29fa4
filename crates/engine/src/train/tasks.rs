//! The training tasks that an engine executes, and the state that it holds between them.

use std::sync::Arc;

use burn::tensor::Device;
use evofa_core::{
    Error, Head, Result,
    method::SupervisedMethod,
    session::Windows,
    settings::{TrainConfig, TrainStep},
};
use serde::{Deserialize, Serialize};
use strum::EnumTryAs;

use super::{Corpus, EncoderCorpus, EncoderTraining, EpisodicTraining, SupervisedOutput, train_supervised};
use crate::model::Model;

/// A training command for an engine.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum TrainingTask {
    UseCorpus(Arc<Corpus>, TrainConfig, u64),
    /// Starts a G2G network on the corpus in use.
    Start(Head),
    StartEncoder(Arc<EncoderCorpus>, Head, TrainConfig, u64),
    TrainEpisode,
    ExportModel,
    /// Trains a supervised baseline, and classifies these windows with it.
    TrainSupervised(SupervisedMethod, Windows),
}

/// The result of a [`TrainingTask`].
#[derive(Debug, Serialize, Deserialize, EnumTryAs)]
pub enum TrainingOutput {
    Empty,
    Step(Option<TrainStep>),
    Model(Box<Model>),
    Supervised(SupervisedOutput),
}

/// The training state that an engine holds between tasks.
#[derive(Default)]
pub struct TrainingState {
    /// The corpus, with the training configuration and seed.
    corpus: Option<(Arc<Corpus>, TrainConfig, u64)>,
    training: Option<Training>,
}

enum Training {
    G2g(Box<EpisodicTraining>),
    Encoder(Box<EncoderTraining>),
}

impl TrainingState {
    /// Executes a training task on `device`.
    pub async fn execute_task(&mut self, task: TrainingTask, device: &Device) -> Result<TrainingOutput> {
        Ok(match (task, &self.corpus, &mut self.training) {
            (TrainingTask::UseCorpus(corpus, config, seed), ..) => {
                *self = Self { corpus: Some((corpus, config, seed)), training: None };
                TrainingOutput::Empty
            }
            (TrainingTask::Start(head), Some((corpus, config, seed)), training) => {
                *training =
                    Some(Training::G2g(EpisodicTraining::new(corpus.clone(), head, config, *seed, device)?.into()));
                TrainingOutput::Empty
            }
            (TrainingTask::StartEncoder(corpus, head, config, seed), ..) => {
                let training = Training::Encoder(EncoderTraining::new(corpus, head, &config, seed)?.into());
                *self = Self { corpus: None, training: Some(training) };
                TrainingOutput::Empty
            }
            (TrainingTask::TrainSupervised(method, test), Some((corpus, config, seed)), _) => {
                TrainingOutput::Supervised(train_supervised(method, corpus, &test, config, *seed, device).await?)
            }
            (TrainingTask::TrainEpisode, _, Some(training)) => TrainingOutput::Step(match training {
                Training::G2g(training) => training.train_episode().await?,
                Training::Encoder(training) => training.train_episode().await?,
            }),
            (TrainingTask::ExportModel, _, Some(training)) => TrainingOutput::Model(Box::new(match training {
                Training::G2g(training) => training.export_model().await?,
                Training::Encoder(training) => training.export_model().await?,
            })),
            _ => return Err(Error::TrainingLost),
        })
    }
}
