//! A pool of workers that execute tasks on the caller's thread, on other threads or in Web Workers.

use std::{cell::RefCell, rc::Rc};

use evofa_core::{Result, report::DeviceUsed};
use futures::{
    FutureExt,
    future::{LocalBoxFuture, Shared, ready},
};

use super::{
    Engine, Task, TaskOutput, device, engine::expect_output, network_run::CachedEmbeddings, throughput::Throughput,
};

/// Executes tasks asynchronously on one engine.
pub trait TaskExecutor {
    /// Enqueues the task immediately. Tasks run in order, whether or not their outputs are awaited.
    fn submit_task(&self, task: Task) -> LocalBoxFuture<'static, Result<TaskOutput>>;
}

/// A shared handle to a task executor.
pub type Worker = Rc<dyn TaskExecutor>;

/// The CPU workers and optional GPU available to a job.
pub struct WorkerPool {
    pub cpu_workers: Vec<Worker>,
    /// Set to `None` when the GPU fails.
    pub gpu: Option<LazyGpu>,
    /// The embeddings of the last session, which a job with different settings can reuse.
    pub embedding_cache: Vec<CachedEmbeddings>,
}

/// A GPU worker that starts when `worker` is first polled.
#[derive(Clone)]
pub struct LazyGpu {
    /// Resolves to `None` if the GPU is optional and no faster than the CPU workers.
    pub worker: Shared<LocalBoxFuture<'static, Result<Option<GpuWorker>>>>,
    pub policy: GpuPolicy,
}

/// When the GPU is started, and whether a job waits for it.
#[derive(Clone, Copy, PartialEq)]
pub enum GpuPolicy {
    /// Network tasks wait for the GPU.
    Required,
    /// The GPU is already starting. The CPU runs network tasks until it is ready.
    Eager,
    /// Like `Eager`, but only a sufficiently long job starts the GPU.
    Lazy,
}

/// A started GPU worker, with its measured throughput.
#[derive(Clone)]
pub struct GpuWorker {
    pub worker: Worker,
    pub device: DeviceUsed,
    pub throughput: Throughput,
}

impl WorkerPool {
    /// Creates a pool of these CPU workers, with no GPU.
    pub fn new(cpu_workers: Vec<Worker>) -> Self {
        Self { cpu_workers, gpu: None, embedding_cache: Vec::new() }
    }

    /// Creates a pool with one CPU engine on the caller's thread.
    pub fn on_current_thread() -> Self {
        Self::new(vec![Rc::new(LocalWorker(Engine::new(device::open_cpu()).into()))])
    }

    /// Returns a GPU that is started by `start` when first polled, and then benchmarked against the CPU workers.
    pub fn prepare_gpu(&self, start: impl Future<Output = Result<Worker>> + 'static, policy: GpuPolicy) -> LazyGpu {
        let (cpu_worker, cpu_count) = (self.cpu_workers[0].clone(), self.cpu_workers.len() as f64);
        let future = async move {
            let worker = start.await?;
            let (device, throughput) = measure_worker(&worker).await?;
            let is_used = policy == GpuPolicy::Required || {
                let (_, cpu) = measure_worker(&cpu_worker).await?;
                !device.software && throughput.estimate_seconds([1.0; 2]) < cpu.estimate_seconds([1.0; 2]) / cpu_count
            };
            Ok(is_used.then_some(GpuWorker { worker, device, throughput }))
        };
        LazyGpu { worker: future.boxed_local().shared(), policy }
    }
}

pub(super) async fn measure_worker(worker: &Worker) -> Result<(DeviceUsed, Throughput)> {
    Ok(expect_output(worker.submit_task(Task::MeasureThroughput).await?.try_as_throughput()))
}

struct LocalWorker(RefCell<Engine>);

impl TaskExecutor for LocalWorker {
    fn submit_task(&self, task: Task) -> LocalBoxFuture<'static, Result<TaskOutput>> {
        let output = self.0.borrow_mut().execute_task(task).now_or_never();
        ready(output.expect("a CPU engine never waits")).boxed_local()
    }
}
