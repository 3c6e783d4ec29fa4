//! Executes tensor tasks on one device. Tasks carry features and window indices, never query labels.

use std::collections::BTreeMap;

use burn::tensor::activation::softmax;
use evofa_core::{Error, FloatBuffer, Head, Result, method::Method, report::DeviceUsed, session::Windows};
use evofa_eval::episode::Episode;
use serde::{Deserialize, Serialize};
use strum::EnumTryAs;

use super::{
    device::OpenDevice,
    throughput::{Throughput, measure_throughput},
};
use crate::{
    fewshot::{
        CachedFit, Calibration, FittedMethod,
        batch::{Batch, NetworkBatch},
        evofa::SourceSnapshots,
        network_runner::{NetworkRunner, predict_classes},
    },
    model::{Model, encoder::Embedding, tensors::download_tensor},
    train::{TrainingOutput, TrainingState, TrainingTask},
};

/// The number of queries that a method without a network classifies in one batch.
const QUERIES_PER_BATCH: usize = 2000;

/// A unit of work for an [`Engine`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Task {
    // `UseSession`, `Classify` and `EstimateProbabilities` run only on the CPU.
    /// Sets the session that later tasks index.
    UseSession(Windows),
    /// Outputs the predictions of a method without a network.
    Classify {
        method: Method,
        calibration: Calibration,
        episodes: Vec<Episode>,
    },
    /// Outputs class probabilities of shape `[query_count, class_count]`. The episode's queries index `queries`.
    EstimateProbabilities {
        method: Method,
        calibration: Calibration,
        episode: Episode,
        queries: Box<Windows>,
    },
    /// Loads a model, replacing any model with the same head.
    UseModel(Box<Model>),
    /// Outputs the embeddings of windows, which are in G2G's input space or come with the encoder's backbone.
    Embed(Head, FloatBuffer, Option<Embedding>),
    /// Outputs the predictions of a network.
    ClassifyEmbeddings(Head, NetworkBatch),
    MeasureThroughput,

    Train(TrainingTask),
}

/// The result of a [`Task`].
#[derive(Debug, Serialize, Deserialize, EnumTryAs)]
pub enum TaskOutput {
    Empty,
    Values(FloatBuffer),
    /// The predicted class of each query, and the `calibrated` method's fit if the task computed one.
    Predictions(Vec<u8>, Option<CachedFit>),
    Throughput(DeviceUsed, Throughput),
    Training(TrainingOutput),
}

/// Executes tasks on one device, and holds the session and models that they refer to.
pub struct Engine {
    device: OpenDevice,
    networks: BTreeMap<Head, (NetworkRunner, SourceSnapshots)>,
    windows: Option<Windows>,
    training: TrainingState,
}

impl Engine {
    /// Creates an engine with no session or model loaded.
    pub fn new(device: OpenDevice) -> Self {
        Self { device, networks: BTreeMap::new(), windows: None, training: Default::default() }
    }

    /// Executes a task of any kind.
    pub async fn execute_task(&mut self, task: Task) -> Result<TaskOutput> {
        match task {
            Task::UseSession(windows) => {
                self.windows = Some(windows);
                Ok(TaskOutput::Empty)
            }
            Task::Classify { method, mut calibration, episodes } => {
                let (had_fit, mut classes) = (calibration.cached_fit.is_some(), Vec::new());
                let FittedMethod { classifier, rows, .. } =
                    FittedMethod::fit(method, self.get_windows()?, &mut calibration, &episodes)?;
                for batch in Batch::split_episodes(&episodes, |episode| QUERIES_PER_BATCH / episode.queries.len()) {
                    let logits = download_tensor(classifier.compute_logits(batch, &rows, &rows)?).await?;
                    classes.extend(predict_classes(&logits, batch.0));
                }
                Ok(TaskOutput::Predictions(classes, calibration.cached_fit.filter(|_| !had_fit)))
            }
            Task::EstimateProbabilities { method, mut calibration, episode, queries } => {
                let fitted = FittedMethod::fit(method, self.get_windows()?, &mut calibration, &[])?;
                let (queries, FittedMethod { classifier, rows, .. }) = (fitted.map_queries(*queries)?, fitted);
                let scale = classifier.compute_logit_scale(&episode, &rows);
                let logits = classifier.compute_logits(Batch(&[episode]), &rows, &queries)?;
                let scaled = scale.into_iter().fold(logits, |logits, scale| logits * scale);
                Ok(TaskOutput::Values(download_tensor(softmax(scaled, 2)).await?.into()))
            }
            other => self.execute_network_task(other).await,
        }
    }

    /// Executes a task that can run on a GPU.
    ///
    /// The WebGPU engine calls only this function, so the methods without a network are not linked into it.
    pub async fn execute_network_task(&mut self, task: Task) -> Result<TaskOutput> {
        let device = &self.device.device;
        Ok(match task {
            Task::UseModel(model) => {
                let runner = NetworkRunner::from_model(&model, device)?;
                let sources = SourceSnapshots::new(&model.sources, model.metadata.evofa_rate);
                self.networks.insert(model.head, (runner, sources));
                TaskOutput::Empty
            }
            Task::Embed(head, inputs, embedding) => {
                TaskOutput::Values(self.get_network(head)?.0.embed_windows(&inputs, embedding.as_ref()).await?.into())
            }
            Task::ClassifyEmbeddings(head, batch) => {
                let (runner, sources) = self.get_network(head)?;
                TaskOutput::Predictions(runner.classify_queries(&batch, Some(sources)).await?, None)
            }
            Task::MeasureThroughput => {
                TaskOutput::Throughput(self.device.info.clone(), measure_throughput(device).await?)
            }
            Task::Train(task) => TaskOutput::Training(self.training.execute_task(task, device).await?),
            Task::UseSession(_) | Task::Classify { .. } | Task::EstimateProbabilities { .. } => {
                return Err(Error::Device("this task runs only on the CPU".into()));
            }
        })
    }

    fn get_network(&self, head: Head) -> Result<&(NetworkRunner, SourceSnapshots)> {
        self.networks.get(&head).ok_or_else(|| Error::Device(format!("no {head} model is loaded in the engine")))
    }

    fn get_windows(&self) -> Result<&Windows> {
        self.windows.as_ref().ok_or_else(|| Error::Device("no session is loaded in the engine".into()))
    }
}

/// Unwraps the [`TaskOutput`] variant that corresponds to the submitted task.
pub(super) fn expect_output<T>(output: Option<T>) -> T {
    output.expect("the output variant should match the task")
}
