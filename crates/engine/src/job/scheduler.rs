//! Schedules a job's tasks on a worker pool. The CPU runs the methods without a network, and also the networks while
//! no GPU is ready. Tasks that fail on the GPU are retried on the CPU.

use evofa_core::{
    Progress, Result,
    report::{DeviceUsed, Placement},
};
use evofa_eval::outcome::SessionOutcome;
use futures::{FutureExt, StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};

use super::{
    GpuPolicy, LazyGpu, Task, TaskOutput, Worker, WorkerPool, device,
    network_run::TaskLimits,
    pool::{GpuWorker, measure_worker},
    prepared_session::PreparedSession,
    throughput::count_episode_operations,
    trained_models::TrainedModels,
    work_queue::{Assignment, Resource, WorkQueue},
};

/// Limits a CPU task to tens of milliseconds, so that the workers finish at about the same time.
const CPU_LIMITS: TaskLimits = TaskLimits { operations: [4e9, 1.5e9], value_count: 1 << 20, episode_count: 400 };
/// Limits the number of workers by memory: threads share a session, but each Web Worker needs a copy.
const MAX_COPIED_VALUES: usize = if cfg!(target_arch = "wasm32") { 200_000_000 } else { usize::MAX };
/// The target duration of a GPU task, which bounds the interval between progress updates.
const GPU_TASK_SECONDS: f64 = 0.25;
/// Enough episodes to saturate a software adapter, on which [`GPU_TASK_SECONDS`] would allow only one.
const MIN_GPU_TASK_OPERATIONS: f64 = 2e8;
/// The next task is prepared while one runs.
const MAX_PENDING_GPU_TASKS: usize = 2;
/// The assumed time to open a GPU and compile its shaders in the CLI, which cannot be measured in advance.
const GPU_START_SECONDS: f64 = 1.5;
/// Below this many multiply-adds no CPU needs [`GPU_START_SECONDS`], so the benchmark is skipped.
const MIN_MEASURED_OPERATIONS: f64 = 1e10;

/// The outcome of each scored session, and the devices that were used.
pub struct ScoredSessions {
    pub outcomes: Vec<SessionOutcome>,
    /// The device that ran the networks last.
    pub device: DeviceUsed,
    pub placements: Vec<Placement>,
}

enum Event {
    GpuStarted(Result<Option<GpuWorker>>),
    /// The first field is the CPU worker's index, or `None` for the GPU.
    TaskEnded(Option<usize>, Assignment, Result<TaskOutput>),
}

/// The session, models and pending tasks that a worker has received during this job.
#[derive(Clone, Default)]
struct WorkerState {
    /// At most one session, and any number of models.
    resources: Vec<Resource>,
    pending_count: usize,
}

/// Runs all the work of `sessions` on `pool`, and returns their outcomes in order.
pub async fn score_sessions(
    sessions: &[PreparedSession<'_>],
    trained: &TrainedModels,
    pool: &mut WorkerPool,
    report_progress: &mut dyn FnMut(Progress),
) -> Result<ScoredSessions> {
    let (mut gpu, mut awaits_gpu, mut events) = (None::<GpuWorker>, false, FuturesUnordered::new());
    if let Some(LazyGpu { worker, policy }) = select_gpu(sessions, trained, pool).await? {
        gpu = worker.peek().cloned().and_then(|result| result.ok()?);
        awaits_gpu = policy == GpuPolicy::Required;
        events.push(worker.map(Event::GpuStarted).boxed_local());
    }
    report_progress(Progress::Started { device: device::open_cpu().info });

    let max_value_count = sessions.iter().map(|session| session.rows.count_values()).max().unwrap_or(1);
    let cpu_count = (MAX_COPIED_VALUES / max_value_count).clamp(1, pool.cpu_workers.len());
    let mut queue = WorkQueue::new(sessions, trained, &mut pool.embedding_cache, report_progress);
    let (mut cpu_states, mut gpu_state) = (vec![WorkerState::default(); cpu_count], WorkerState::default());
    let (mut placements, mut gpu_device) = (Vec::new(), None);
    loop {
        let network_limits = (gpu.is_none() && !awaits_gpu).then_some(CPU_LIMITS);
        for (index, state) in cpu_states.iter_mut().enumerate().filter(|(_, state)| state.pending_count == 0) {
            let Some((task, assignment)) = queue.take_cpu_task(network_limits) else { break };
            events.push(state.submit_task(&pool.cpu_workers[index], Some(index), task, assignment, &queue));
        }
        while let Some(gpu) = gpu.as_ref().filter(|_| gpu_state.pending_count < MAX_PENDING_GPU_TASKS)
            && let Some((task, assignment)) = queue.take_gpu_task(compute_gpu_limits(gpu))
        {
            if gpu_device.replace(gpu.device.clone()).is_none() {
                (queue.report_progress)(Progress::DeviceSelected(gpu.device.clone()));
            }
            events.push(gpu_state.submit_task(&gpu.worker, None, task, assignment, &queue));
        }
        if queue.finish_sessions()? && !awaits_gpu {
            break;
        }
        if awaits_gpu && gpu.is_none() && events.len() == 1 {
            queue.report_step("Starting the GPU".into());
        }
        match events.next().await.expect("an unfinished session has a task or waits for the GPU") {
            Event::GpuStarted(result) => (gpu, awaits_gpu) = (result.ok().flatten(), false),
            Event::TaskEnded(None, assignment, Err(error)) => {
                queue.requeue_assignment(assignment);
                if gpu.take().is_some() {
                    pool.gpu = None;
                    (queue.report_progress)(Progress::GpuFailed(error));
                    (queue.report_progress)(Progress::DeviceSelected(device::open_cpu().info));
                }
            }
            Event::TaskEnded(worker, assignment, output) => {
                worker.map_or(&mut gpu_state, |index| &mut cpu_states[index]).pending_count -= 1;
                let device = gpu_device.clone().filter(|_| worker.is_none()).unwrap_or_else(|| device::open_cpu().info);
                Placement::add_methods(&mut placements, &device.name, assignment.list_methods());
                queue.record_output(assignment, output?);
            }
        }
    }
    let device = gpu.and(gpu_device).unwrap_or_else(|| device::open_cpu().info);
    Ok(ScoredSessions { outcomes: queue.outcomes.into_values().collect(), device, placements })
}

impl WorkerState {
    /// Submits the task, preceded by its session or model if the worker does not have that yet.
    fn submit_task(
        &mut self,
        worker: &Worker,
        index: Option<usize>,
        task: Task,
        assignment: Assignment,
        queue: &WorkQueue,
    ) -> LocalBoxFuture<'static, Event> {
        let resource = assignment.get_resource();
        let setup = (!self.resources.contains(&resource)).then(|| {
            // Loading a session replaces the previous one.
            self.resources.retain(|loaded| !matches!((loaded, resource), (Resource::Session(_), Resource::Session(_))));
            self.resources.push(resource);
            queue.build_setup_task(resource)
        });
        self.pending_count += 1;
        let (setup, output) = (setup.map(|task| worker.submit_task(task)), worker.submit_task(task));
        let output = async {
            if let Some(setup) = setup {
                setup.await?;
            }
            output.await
        };
        output.map(move |output| Event::TaskEnded(index, assignment, output)).boxed_local()
    }
}

/// Returns the limits of a GPU task. Its values fit in a quarter of WebGPU's default maximum buffer size.
fn compute_gpu_limits(GpuWorker { throughput, .. }: &GpuWorker) -> TaskLimits {
    let operations =
        [throughput.backbone, throughput.episodes].map(|rate| (rate * GPU_TASK_SECONDS).max(MIN_GPU_TASK_OPERATIONS));
    TaskLimits { operations, value_count: 1 << 23, episode_count: 1 << 14 }
}

/// Returns the pool's GPU, unless it has not started and the CPU would finish the networks within its start-up time.
async fn select_gpu(
    sessions: &[PreparedSession<'_>],
    trained: &TrainedModels,
    pool: &WorkerPool,
) -> Result<Option<LazyGpu>> {
    let is_lazy = |gpu: &&LazyGpu| gpu.policy == GpuPolicy::Lazy && gpu.worker.peek().is_none();
    let Some(gpu) = pool.gpu.as_ref().filter(is_lazy) else { return Ok(pool.gpu.clone()) };
    let mut operations = [0.0; 2];
    for (PreparedSession { plan, inputs, .. }, model) in itertools::iproduct!(sessions, &trained.models.0) {
        let (head, width, settings) = (model.head, model.metadata.width, plan.settings);
        let Some(inputs) = inputs.get(&head) else { continue };
        operations[0] += inputs.windows.window_count() as f64 * inputs.estimate_operations(width);
        for shot_plan in plan.iter_shot_plans().filter(|shot_plan| shot_plan.method.head() == Some(head)) {
            let adaptation =
                shot_plan.method.runs_evofa().then(|| settings.adaptation().limit_snapshots(model.sources.shape[0]));
            let shot_count = shot_plan.shots * plan.session.classes.len();
            operations[1] += settings.episodes as f64
                * count_episode_operations(shot_count, [width, inputs.get_embedding_width(width)], adaptation);
        }
    }
    let operations = operations.map(|operations| operations / pool.cpu_workers.len() as f64);
    let is_long = operations[0] + operations[1] > MIN_MEASURED_OPERATIONS
        && measure_worker(&pool.cpu_workers[0]).await?.1.estimate_seconds(operations) > GPU_START_SECONDS;
    Ok(is_long.then(|| gpu.clone()))
}
