//! Runs training on a pool's GPU where that is faster, with fallback to the CPU if the GPU fails.

use std::sync::Arc;

use evofa_core::{
    Error, Head, Progress, Result,
    method::SupervisedMethod,
    report::{DeviceKind, DeviceUsed},
    session::Windows,
    settings::{TrainConfig, TrainStep},
};
use web_time::Instant;

use super::{GpuPolicy, Task, Worker, WorkerPool, device, engine::expect_output, pool::GpuWorker};
use crate::{
    kernels::estimate_backbone_operations,
    model::Model,
    train::{Corpus, EPISODE_WINDOWS, EncoderCorpus, SupervisedOutput, TrainingOutput, TrainingTask},
};

/// The GPU is tried only if the CPU would take longer than this, since Burn compiles a shader per operation and shape.
const MIN_CPU_SECONDS: f64 = 60.0;
/// Below this many forward-pass multiply-adds no CPU needs [`MIN_CPU_SECONDS`], so the benchmark is skipped.
const MIN_MEASURED_OPERATIONS: f64 = 2e11;
/// A network with a slower forward pass stays on the CPU, since Burn cannot split a convolution across GPU submissions.
const MAX_PASS_SECONDS: f64 = 0.1;
const TIMED_EPISODE_COUNT: u32 = 3;

/// A handle to the worker that runs training tasks.
#[derive(Clone)]
pub struct TrainingWorker {
    worker: Worker,
    pub device: DeviceUsed,
}

impl TrainingWorker {
    /// Returns a handle to the pool's first CPU worker.
    pub fn on_cpu(pool: &WorkerPool) -> Self {
        Self { worker: pool.cpu_workers[0].clone(), device: device::open_cpu().info }
    }

    /// Returns the GPU if it is required, or if a benchmark shows that it would finish `run_count` training runs
    /// sooner than `thread_count` CPU threads with one run each. Otherwise returns the CPU.
    pub async fn select_fastest(
        pool: &mut WorkerPool,
        corpus: &Arc<Corpus>,
        config: &TrainConfig,
        [run_count, thread_count]: [usize; 2],
        report_progress: &mut dyn FnMut(Progress),
    ) -> Result<Self> {
        let cpu = Self::on_cpu(pool);
        let Some(lazy_gpu) = pool.gpu.clone() else { return Ok(cpu) };
        let episode_count = (config.train_episodes * run_count) as f64;
        let operations =
            EPISODE_WINDOWS as f64 * estimate_backbone_operations(corpus.space.channels.len(), config.width);
        let mut cpu_seconds = None;
        if lazy_gpu.policy != GpuPolicy::Required {
            if episode_count * operations < MIN_MEASURED_OPERATIONS {
                return Ok(cpu);
            }
            let seconds = cpu.time_episode(corpus, config).await? / thread_count.min(run_count) as f64;
            if episode_count * seconds < MIN_CPU_SECONDS {
                return Ok(cpu);
            }
            cpu_seconds = Some(seconds);
        }
        let Ok(Some(GpuWorker { worker, device, throughput })) = lazy_gpu.worker.await else { return Ok(cpu) };
        let pass_seconds = throughput.estimate_seconds([operations, 0.0]);
        if pass_seconds > MAX_PASS_SECONDS && !device.software {
            let cause =
                format!("a convolution would take it {pass_seconds:.2} s, and the limit is {MAX_PASS_SECONDS} s");
            report_progress(Progress::GpuFailed(Error::Device(cause)));
            return Ok(cpu);
        }
        let mut gpu = Self { worker, device };
        let Some(cpu_seconds) = cpu_seconds else { return Ok(gpu) };
        let timing = gpu.time_episode(corpus, config).await;
        let gpu_seconds = gpu.fall_back_to_cpu(timing, pool, report_progress)?;
        Ok(if gpu_seconds.is_some_and(|seconds| seconds < cpu_seconds) { gpu } else { cpu })
    }

    /// Passes `result` through, unless it is a GPU failure: then switches to the CPU and returns `None`, and the caller
    /// must restart its work.
    pub fn fall_back_to_cpu<T>(
        &mut self,
        result: Result<T>,
        pool: &mut WorkerPool,
        report_progress: &mut dyn FnMut(Progress),
    ) -> Result<Option<T>> {
        match result {
            Err(error @ Error::Device(_)) if self.is_on_gpu() => {
                (*self, pool.gpu) = (Self::on_cpu(pool), None);
                report_progress(Progress::GpuFailed(error));
                Ok(None)
            }
            result => result.map(Some),
        }
    }

    /// Returns whether the worker runs on a GPU.
    pub fn is_on_gpu(&self) -> bool {
        self.device.kind == DeviceKind::Webgpu
    }

    /// Sends the corpus, configuration and seed to the worker, discarding any training in progress.
    pub async fn load_corpus(&self, corpus: &Arc<Corpus>, config: &TrainConfig, seed: u64) -> Result<()> {
        self.execute_task(TrainingTask::UseCorpus(corpus.clone(), config.clone(), seed)).await.map(drop)
    }

    /// Starts training a new network with this head.
    pub async fn start_network(&self, head: Head) -> Result<()> {
        self.execute_task(TrainingTask::Start(head)).await.map(drop)
    }

    /// Trains one episode. Returns `None` once the configured episodes are complete.
    pub async fn train_episode(&self) -> Result<Option<TrainStep>> {
        Ok(expect_output(self.execute_task(TrainingTask::TrainEpisode).await?.try_as_step()))
    }

    /// Returns the model trained so far.
    pub async fn export_model(&self) -> Result<Model> {
        Ok(*expect_output(self.execute_task(TrainingTask::ExportModel).await?.try_as_model()))
    }

    /// Trains a supervised baseline, and classifies `test` with it.
    pub async fn train_supervised(&self, method: SupervisedMethod, test: Windows) -> Result<SupervisedOutput> {
        Ok(expect_output(self.execute_task(TrainingTask::TrainSupervised(method, test)).await?.try_as_supervised()))
    }

    /// Returns the mean seconds per episode, measured after a warm-up that compiles the shaders.
    async fn time_episode(&self, corpus: &Arc<Corpus>, config: &TrainConfig) -> Result<f64> {
        // With the default configuration, no validation runs during the first episodes.
        self.load_corpus(corpus, &TrainConfig { width: config.width, ..TrainConfig::default() }, 0).await?;
        self.start_network(Head::Protonet).await?;
        self.train_episode().await?;
        self.train_episode().await?;
        let start = Instant::now();
        for _ in 0..TIMED_EPISODE_COUNT {
            self.train_episode().await?;
        }
        Ok((start.elapsed() / TIMED_EPISODE_COUNT).as_secs_f64())
    }

    async fn execute_task(&self, task: TrainingTask) -> Result<TrainingOutput> {
        Ok(expect_output(self.worker.submit_task(Task::Train(task)).await?.try_as_training()))
    }
}

/// The sessions of a training run, prepared for its backbone.
pub enum TrainingData {
    G2g(Arc<Corpus>),
    Encoder(Arc<EncoderCorpus>),
}

/// The training of one network, which can be paused after any episode and resumed.
pub struct TrainingRun {
    pub worker: TrainingWorker,
    data: TrainingData,
    head: Head,
    config: TrainConfig,
    seed: u64,
    /// The number of episodes trained.
    episode_count: usize,
    /// Whether the worker holds the network as it is after `episode_count` episodes.
    is_on_worker: bool,
}

impl TrainingRun {
    /// Validates `config`, and selects the fastest worker, which for the encoder is the CPU.
    ///
    /// Training starts with the first episode.
    pub async fn new(
        pool: &mut WorkerPool,
        data: TrainingData,
        head: Head,
        config: &TrainConfig,
        seed: u64,
        report_progress: &mut dyn FnMut(Progress),
    ) -> Result<Self> {
        config.validate()?;
        let worker = match &data {
            TrainingData::G2g(corpus) => {
                TrainingWorker::select_fastest(pool, corpus, config, [1, 1], report_progress).await?
            }
            TrainingData::Encoder(_) => TrainingWorker::on_cpu(pool),
        };
        Ok(Self { worker, data, head, config: config.clone(), seed, episode_count: 0, is_on_worker: false })
    }

    /// Trains one episode. Returns `None` once the configured episodes are complete.
    ///
    /// After a GPU failure, training restarts from the first episode.
    pub async fn train_episode(
        &mut self,
        pool: &mut WorkerPool,
        report_progress: &mut dyn FnMut(Progress),
    ) -> Result<Option<TrainStep>> {
        loop {
            let result = self.attempt_episode().await;
            match self.worker.fall_back_to_cpu(result, pool, report_progress)? {
                Some(step) => return Ok(step),
                None => (self.episode_count, self.is_on_worker) = (0, false),
            }
        }
    }

    /// Returns the model trained so far. After a GPU failure, the completed episodes are first repeated on the CPU.
    pub async fn export_model(
        &mut self,
        pool: &mut WorkerPool,
        report_progress: &mut dyn FnMut(Progress),
    ) -> Result<Model> {
        loop {
            let result = async { self.restore_network().await?.export_model().await }.await;
            match self.worker.fall_back_to_cpu(result, pool, report_progress)? {
                Some(model) => return Ok(model),
                None => self.is_on_worker = false,
            }
        }
    }

    /// Records that other training may have used the worker. The run then repeats its episodes when it is next used.
    pub fn release_worker(&mut self) {
        self.is_on_worker = false;
    }

    async fn attempt_episode(&mut self) -> Result<Option<TrainStep>> {
        let step = self.restore_network().await?.train_episode().await?;
        self.episode_count = step.as_ref().map_or(self.episode_count, |step| step.episode);
        Ok(step)
    }

    /// Returns the worker, after it has started the network and repeated the completed episodes if necessary.
    async fn restore_network(&mut self) -> Result<&TrainingWorker> {
        if !self.is_on_worker {
            let start = match &self.data {
                TrainingData::G2g(corpus) => {
                    self.worker.load_corpus(corpus, &self.config, self.seed).await?;
                    TrainingTask::Start(self.head)
                }
                TrainingData::Encoder(corpus) => {
                    TrainingTask::StartEncoder(corpus.clone(), self.head, self.config.clone(), self.seed)
                }
            };
            self.worker.execute_task(start).await?;
            for _ in 0..self.episode_count {
                self.worker.train_episode().await?;
            }
            self.is_on_worker = true;
        }
        Ok(&self.worker)
    }
}
