//! Tests the scheduling of jobs across the CPU and a GPU, which is mocked by a CPU engine.

use std::{
    cell::RefCell,
    rc::Rc,
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering},
    },
};

use evofa_core::{
    Error, Head, Progress, Result,
    method::Method,
    report::{DeviceKind, DeviceUsed, Report, UnitResult},
    session::{ReadOptions, Session},
    settings::{Protocol, Settings, StudySettings, TrainConfig},
};
use evofa_engine::{
    job::{
        self, GpuPolicy, Task, TaskExecutor, TaskOutput, Worker, WorkerPool,
        study::{Study, index_sessions},
        training::{TrainingData, TrainingRun},
    },
    model::ModelSet,
    train::Corpus,
};
use evofa_io::{File, InputFile, SessionLoader};
use futures::{
    FutureExt,
    channel::oneshot,
    future::{LocalBoxFuture, ready},
};
use itertools::Itertools;
use pollster::block_on;

use crate::support::*;

struct MockGpu {
    worker: Worker,
    /// The factor by which the reported throughput exceeds the measured one.
    speedup: f64,
    /// The number of tasks that succeed before every later one fails.
    task_limit: usize,
    tasks: RefCell<Vec<Task>>,
}

impl MockGpu {
    fn new(speedup: f64, task_limit: usize) -> Rc<Self> {
        let worker = WorkerPool::on_current_thread().cpu_workers.remove(0);
        Rc::new(Self { worker, speedup, task_limit, tasks: RefCell::default() })
    }

    fn attach_to_pool(self: &Rc<Self>, policy: GpuPolicy, start: impl Future + 'static) -> WorkerPool {
        let (mut pool, worker) = (WorkerPool::on_threads(2), self.clone() as Worker);
        pool.gpu = Some(pool.prepare_gpu(start.map(|_| Ok(worker)), policy));
        pool
    }
}

impl TaskExecutor for MockGpu {
    fn submit_task(&self, task: Task) -> LocalBoxFuture<'static, Result<TaskOutput>> {
        self.tasks.borrow_mut().push(task.clone());
        let output = match block_on(self.worker.submit_task(task)) {
            _ if self.tasks.borrow().len() > self.task_limit => Err(Error::Device("it was lost".into())),
            Ok(TaskOutput::Throughput(_, mut throughput)) => {
                throughput.backbone *= self.speedup;
                throughput.episodes *= self.speedup;
                let device = DeviceUsed { kind: DeviceKind::Webgpu, name: "GPU".into(), software: false };
                Ok(TaskOutput::Throughput(device, throughput))
            }
            output => output,
        };
        ready(output).boxed_local()
    }
}

fn simulate_sessions() -> Vec<Session> {
    let simulate = |seed| Session {
        name: format!("sub-{seed}"),
        ..Simulation { seed, trial_length: 8 + seed as usize, ..DEFAULT_SIMULATION }.to_session()
    };
    (0..3).map(simulate).collect()
}

fn scheduling_settings() -> Settings {
    Settings { shots: vec![1, 3], episodes: 30, permutations: 9, ..Settings::default() }
}

/// Asserts that the pool's findings equal those of a CPU-only run. Returns its report and GPU failure count.
fn assert_findings_match_cpu(pool: &mut WorkerPool, mut on_progress: impl FnMut(&Progress)) -> (Report, usize) {
    let (sessions, settings, mut failure_count) = (simulate_sessions(), scheduling_settings(), 0);
    let mut report_progress = |progress| {
        failure_count += usize::from(matches!(progress, Progress::GpuFailed(_)));
        on_progress(&progress);
    };
    let report =
        block_on(job::evaluate(&sessions, &ModelSet::new(None).unwrap(), &settings, pool, &mut report_progress))
            .unwrap();
    assert_eq!(report.sessions, evaluate_all(&sessions, &settings).unwrap().sessions);
    (report, failure_count)
}

#[test]
fn faster_gpu_runs_networks_of_all_sessions_in_two_tasks() {
    let gpu = MockGpu::new(1e4, usize::MAX);
    let mut pool = gpu.attach_to_pool(GpuPolicy::Eager, ready(()));
    assert!(block_on(pool.gpu.clone().unwrap().worker).is_ok());
    let (report, _) = assert_findings_match_cpu(&mut pool, |_| {});
    assert_eq!(
        report.describe_devices(),
        "CPU for Calibrated prototypes, Nearest mean; GPU for ProtoNet, ProtoNet + EvoFA"
    );
    assert_eq!(report.device.kind, DeviceKind::Webgpu);
    let tasks = gpu.tasks.borrow();
    assert!(matches!(
        tasks[..],
        [Task::MeasureThroughput, Task::UseModel(_), Task::Embed(..), Task::ClassifyEmbeddings(..)]
    ));
}

#[test]
fn networks_run_on_cpu_if_gpu_is_slower_pending_or_not_worth_starting() {
    let [slow, pending, lazy] = [1e-4, 1e4, 1e4].map(|speedup| MockGpu::new(speedup, usize::MAX));
    for mut pool in [
        slow.attach_to_pool(GpuPolicy::Eager, ready(())),
        pending.attach_to_pool(GpuPolicy::Eager, std::future::pending::<()>()),
        lazy.attach_to_pool(GpuPolicy::Lazy, ready(())),
    ] {
        let (report, _) = assert_findings_match_cpu(&mut pool, |_| {});
        assert_eq!((report.describe_devices().as_str(), report.device.kind), ("CPU", DeviceKind::Cpu));
    }
    assert_eq!([slow, lazy].map(|gpu| gpu.tasks.borrow().len()), [1, 0]);
}

#[test]
fn cpu_methods_report_scores_while_required_gpu_starts() {
    let (sender, start) = oneshot::channel();
    let (mut pool, mut sender) =
        (MockGpu::new(1.0, usize::MAX).attach_to_pool(GpuPolicy::Required, start), Some(sender));
    let (report, _) = assert_findings_match_cpu(&mut pool, |progress| {
        if let Progress::Partial { findings: session, .. } = progress
            && session.results.iter().any(|score| score.method == Method::Calibrated)
        {
            sender.take().map(|sender| sender.send(()));
        }
    });
    assert_eq!(report.placements[1].methods, [Method::Protonet, Method::ProtonetEvofa]);
}

#[test]
fn evaluation_falls_back_to_cpu_on_gpu_failure() {
    // At this throughput the job needs many tasks, and two are in flight when one fails.
    for task_limit in [1, 2, 3, 5, 9] {
        let mut pool = MockGpu::new(1e-2, task_limit).attach_to_pool(GpuPolicy::Required, ready(()));
        let (report, failure_count) = assert_findings_match_cpu(&mut pool, |_| {});
        assert_eq!((report.device.kind, failure_count, pool.gpu.is_none()), (DeviceKind::Cpu, 1, true), "{task_limit}");
    }
}

#[test]
fn training_matches_cpu_model_after_gpu_failure() {
    let train = |mut pool: WorkerPool| {
        let (data, config) = (
            TrainingData::G2g(Corpus::new(&simulate_sessions(), &[]).unwrap().into()),
            TrainConfig { train_episodes: 3, width: 4, ..TrainConfig::default() },
        );
        let mut run = block_on(TrainingRun::new(&mut pool, data, Head::Protonet, &config, 0, &mut drop)).unwrap();
        while block_on(run.train_episode(&mut pool, &mut drop)).unwrap().is_some() {}
        (block_on(run.export_model(&mut pool, &mut drop)).unwrap(), run.worker.is_on_gpu())
    };
    let (expected, _) = train(WorkerPool::on_current_thread());
    // The GPU fails while loading the corpus, in the second episode, while exporting, and never.
    for task_limit in [1, 4, 7, 8] {
        let pool = MockGpu::new(1e4, task_limit).attach_to_pool(GpuPolicy::Required, ready(()));
        assert_eq!(train(pool), (expected.clone(), task_limit == 8), "{task_limit}");
    }
}

#[test]
fn study_unit_is_retrained_on_cpu_after_gpu_failure() {
    let create_file = |seed| {
        InputFile::File(File::new(
            &format!("sub-{seed}.csv"),
            bytes::Bytes::from(Simulation { seed, trial_length: 6, ..DEFAULT_SIMULATION }.to_csv()),
        ))
    };
    let loader =
        SessionLoader::new((0..3).map(create_file).collect_vec(), Vec::new(), &ReadOptions::default()).unwrap();
    let config = TrainConfig { train_episodes: 3, width: 4, ..TrainConfig::default() };
    let settings = StudySettings {
        protocol: Protocol::Inter,
        settings: create_settings(&[Method::ProtonetEvofa, Method::Gcn], &[1], 5),
        recipe: config,
    };
    let run_unit = |mut pool: WorkerPool| {
        let study = Study::new(&index_sessions(&loader, drop).unwrap(), settings.clone()).unwrap();
        let (failure_count, results) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
        let count_failures = |progress| {
            failure_count.fetch_add(matches!(progress, Progress::GpuFailed(_)).into(), Ordering::Relaxed);
        };
        let save_result = |unit, result: &UnitResult| {
            results.lock().unwrap().push((unit, result.clone()));
            Ok(())
        };
        block_on(study.run_units(&[1], &loader, &mut pool, &count_failures, &save_result)).unwrap();
        assert_eq!(study.list_missing(&[0, 1, 2]), [0, 2]);
        (results.into_inner().unwrap(), failure_count.into_inner())
    };
    let (expected, _) = run_unit(WorkerPool::on_current_thread());
    assert_eq!(run_unit(MockGpu::new(1e4, 5).attach_to_pool(GpuPolicy::Required, ready(()))), (expected, 1));
}

#[test]
fn training_resumes_after_another_run_has_used_its_worker() {
    let train = |is_interrupted: bool| {
        let pool = &mut WorkerPool::on_current_thread();
        let config = TrainConfig { train_episodes: 4, width: 4, ..TrainConfig::default() };
        let [mut run, mut other] = [0, 1].map(|seed| {
            let data = TrainingData::G2g(Corpus::new(&simulate_sessions(), &[]).unwrap().into());
            block_on(TrainingRun::new(pool, data, Head::Protonet, &config, seed, &mut drop)).unwrap()
        });
        while block_on(run.train_episode(pool, &mut drop)).unwrap().is_some() {
            if is_interrupted {
                run.release_worker();
                other.release_worker();
                block_on(other.train_episode(pool, &mut drop)).unwrap();
            }
        }
        block_on(run.export_model(pool, &mut drop)).unwrap()
    };
    assert_eq!(train(true), train(false));
}

#[test]
fn custom_model_replaces_the_head_of_the_default_methods_only() {
    let resolve_methods = |methods: Vec<Method>| {
        let mut settings = Settings { methods, ..Settings::default() };
        job::resolve_models(&mut settings, Some(load_eegmat_model(Head::Relationnet))).unwrap();
        settings.methods
    };
    let reversed_default = Settings::default().methods.into_iter().rev().collect();
    assert_eq!(resolve_methods(reversed_default)[..2], [Method::RelationnetEvofa, Method::Relationnet]);
    assert_eq!(resolve_methods(vec![Method::Protonet]), [Method::Protonet]);
}
