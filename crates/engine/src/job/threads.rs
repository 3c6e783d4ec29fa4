//! Workers on operating system threads.

use std::{
    panic::resume_unwind,
    rc::Rc,
    sync::mpsc,
    thread::{self, JoinHandle},
};

use evofa_core::{Error, Result, settings::DeviceChoice};
use futures::{FutureExt, channel::oneshot, future::LocalBoxFuture};
use pollster::block_on;

use super::{
    Engine, GpuPolicy, Task, TaskExecutor, TaskOutput, Worker, WorkerPool,
    device::{self, OpenDevice},
};

type Request = (Task, oneshot::Sender<Result<TaskOutput>>);

/// Field order matters: dropping `requests` ends the thread's loop, and must precede the join.
struct ThreadWorker {
    requests: mpsc::Sender<Request>,
    _thread: JoinOnDrop,
}

/// Joins a thread on drop. A GPU driver can crash if the process exits while another thread is calling it.
struct JoinOnDrop(Option<JoinHandle<()>>);

/// Returns the number of threads that this process can run in parallel.
pub fn count_cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

impl WorkerPool {
    /// Creates a pool of `thread_count` CPU workers, each on a separate thread.
    pub fn on_threads(thread_count: usize) -> Self {
        Self::new((0..thread_count).map(|_| spawn_worker(|| Ok(device::open_cpu()))).collect())
    }

    /// Adds a GPU if `choice` allows one. A required GPU starts immediately.
    pub fn with_gpu(mut self, choice: DeviceChoice) -> Self {
        let policy = match choice {
            DeviceChoice::Auto => GpuPolicy::Lazy,
            DeviceChoice::Gpu => GpuPolicy::Required,
            DeviceChoice::Cpu => return self,
        };
        let open_gpu = move || match block_on(device::open_gpu())? {
            // Benchmarking a software adapter would take seconds on the cores that it shares with the CPU workers.
            gpu if gpu.info.software && policy == GpuPolicy::Lazy => {
                Err(Error::Device("the adapter is a software adapter".into()))
            }
            gpu => Ok(gpu),
        };
        let gpu = self.prepare_gpu(async move { Ok(spawn_worker(open_gpu)) }, policy);
        if policy == GpuPolicy::Required {
            // Polls once, so that the GPU starts while the files are read.
            gpu.worker.clone().now_or_never();
        }
        self.gpu = Some(gpu);
        self
    }

    /// Blocks until a required GPU has started, and returns its error if it fails to.
    pub fn wait_for_required_gpu(&self) -> Result<()> {
        let required = self.gpu.iter().filter(|gpu| gpu.policy == GpuPolicy::Required);
        required.map(|gpu| block_on(gpu.worker.clone())).try_for_each(|result| result.map(drop))
    }
}

/// Runs `job` once on each of `thread_count` threads, each with a single-worker pool. Returns the first error.
pub fn run_in_parallel(thread_count: usize, job: impl AsyncFn(&mut WorkerPool) -> Result<()> + Sync) -> Result<()> {
    thread::scope(|scope| {
        let spawn = |_| scope.spawn(|| block_on(job(&mut WorkerPool::on_current_thread())));
        let threads = Vec::from_iter((0..thread_count).map(spawn));
        threads.into_iter().try_for_each(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic)))
    })
}

fn spawn_worker(open_device: impl FnOnce() -> Result<OpenDevice> + Send + 'static) -> Worker {
    let (requests, request_receiver) = mpsc::channel::<Request>();
    let thread = thread::spawn(move || {
        let mut engine = open_device().map(Engine::new);
        for (task, sender) in request_receiver {
            // The output's receiver is dropped when another worker fails, so the task can be skipped.
            if !sender.is_canceled() {
                let engine = engine.as_mut().map_err(|error| error.clone());
                sender.send(engine.and_then(|engine| block_on(engine.execute_task(task)))).ok();
            }
        }
    });
    Rc::new(ThreadWorker { requests, _thread: JoinOnDrop(Some(thread)) })
}

impl TaskExecutor for ThreadWorker {
    fn submit_task(&self, task: Task) -> LocalBoxFuture<'static, Result<TaskOutput>> {
        let (sender, output) = oneshot::channel();
        // If the thread has panicked, as wgpu does when memory is exhausted, this drops the sender.
        self.requests.send((task, sender)).ok();
        output.map(|output| output.map_err(|_| Error::Device("an engine thread stopped".into()))?).boxed_local()
    }
}

impl Drop for JoinOnDrop {
    fn drop(&mut self) {
        // A panic has already been reported through the task outputs.
        self.0.take().map(JoinHandle::join);
    }
}
