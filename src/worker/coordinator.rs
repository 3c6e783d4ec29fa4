//! The coordinator worker, which reads the user's files and runs the page's jobs.

use evofa_core::{
    Error, Progress, Result,
    report::UnitResult,
    session::ReadOptions,
    settings::Settings,
    worker::{GpuEngine, Job, JobKind, JobOutput, Reply, TrainingJob, UserFile, WorkerChannel, worker_scope},
};
use evofa_engine::{
    job::{
        self, GpuPolicy, LazyGpu, WorkerPool, device,
        roles::plan_training,
        study::{Study, require_subjects},
        training::TrainingRun,
    },
    model::{Model, ModelSet},
};
use evofa_io::{File, SessionLoader};
use futures::{FutureExt, future::try_join};
use itertools::Itertools;
use js_sys::Date;
use wasm_bindgen_futures::spawn_local;

use super::{
    files,
    remote::{spawn_cpu_pool, spawn_worker},
    source::{OpenSource, SourceKey, open_loader},
};

const WARM_UP_ROUNDS: usize = 8;
/// The duration of one [`TrainingJob::ContinueTraining`].
const TIME_SLICE_MS: f64 = 500.0;

/// The state that persists between jobs.
struct Coordinator {
    pool: WorkerPool,
    training: Option<TrainingRun>,
    /// The source of the last job that had one.
    source: Option<OpenSource>,
}

fn report_progress(progress: Progress) {
    WorkerChannel::send_to_parent(Ok(Reply::Progress(progress)));
}

fn report_reading(fraction: f64) {
    report_progress(Progress::Step { fraction, activity: "Reading".into() });
}

/// Starts the worker pool and runs the page's jobs in order. `url` is that of this engine's script.
pub async fn serve_jobs(page: WorkerChannel, url: &str) -> Result<()> {
    let spawn_gpu_worker = async {
        let Some(GpuEngine { url, is_required }) = page.receive().await? else { return Ok(None) };
        let (task, worker) = async move { spawn_worker(&url, None).await }.remote_handle();
        spawn_local(task);
        Ok(Some((worker, if is_required { GpuPolicy::Required } else { GpuPolicy::Eager })))
    };
    let core_count = worker_scope().navigator().hardware_concurrency() as usize;
    let (gpu, pool) = try_join(spawn_gpu_worker, spawn_cpu_pool(url, core_count)).await?;
    page.send(Reply::Ready(device::open_cpu().info))?;
    let gpu = gpu.map(|(worker, policy)| pool.prepare_gpu(worker, policy)).inspect(start_gpu_in_background);
    let mut coordinator = Coordinator { pool, training: None, source: None };
    coordinator.warm_up(|| page.has_message()).await?;
    coordinator.pool.gpu = gpu;
    loop {
        let job = page.receive().await?;
        WorkerChannel::send_to_parent(coordinator.run_job(job).await.map(Reply::Finished));
    }
}

/// Starts the GPU in the background and reports the outcome, so that shaders compile while the user chooses a file.
fn start_gpu_in_background(gpu: &LazyGpu) {
    let outcome = gpu.worker.clone();
    spawn_local(async move {
        match outcome.await {
            Ok(Some(gpu)) => WorkerChannel::send_to_parent(Ok(Reply::GpuReady(gpu.device))),
            Ok(None) => {}
            Err(error) => report_progress(Progress::GpuFailed(error)),
        }
    });
}

impl Coordinator {
    async fn run_job(&mut self, Job { source, model, options, edits, kind }: Job) -> Result<JobOutput> {
        let Self { pool, training, source: cached_source } = self;
        let key = SourceKey::new(&source, &options, &edits);
        let open_source = |pool| OpenSource::reuse_or_open(cached_source, &source, key, pool);
        Ok(match kind {
            JobKind::ReadFiles { lists_sessions } => {
                JobOutput::Catalog(open_source(pool).await.read_catalog(lists_sessions, report_reading).into())
            }
            JobKind::CheckModel => load_user_model(model).map(|_| JobOutput::Done)?,
            JobKind::Evaluate(mut settings) => {
                let sessions = open_source(pool).await.load_sessions()?;
                let models = job::resolve_models(&mut settings, load_user_model(model)?)?;
                let report = job::evaluate(sessions, &models, &settings, pool, &mut report_progress).await?;
                JobOutput::Report(report.with_read_options(&options).into())
            }
            JobKind::ListEpisodes { mut settings, keeps_names } => {
                let sessions = open_source(pool).await.load_sessions()?;
                let models = job::resolve_models(&mut settings, load_user_model(model)?)?;
                JobOutput::File(job::export_episodes(sessions, &models, &settings, keeps_names)?.into_bytes().into())
            }
            JobKind::Label { recording, recording_options, settings } => {
                let (calibration, model) = (open_source(pool).await.get_loader()?, load_user_model(model)?);
                let open_recording = async |options: &ReadOptions| match recording.is_empty() {
                    true => open_loader(&source, options, &edits).await.map_err(|failure| failure.error),
                    false => SessionLoader::new(files::prefetch_inputs(&recording).await, Vec::new(), options),
                };
                let labelling =
                    job::predict(calibration, open_recording, &options, &recording_options, model, &settings, pool);
                JobOutput::Labelling(labelling.await?.into())
            }
            JobKind::SaveFeatures => {
                let features = open_source(pool).await.get_loader()?.load_all_features()?;
                JobOutput::File(evofa_io::encode_npz(features, &options)?.0.into())
            }
            JobKind::Train(TrainingJob::Study { sessions, settings, completed }) => {
                let source = open_source(pool).await;
                // The report lists the files that gave no session, which only a pass over all of them finds.
                source.read_catalog(true, report_reading).error.map_or(Ok(()), Err)?;
                let loader = source.get_loader()?;
                require_subjects(loader, &sessions)?;
                let study = Study::new(&sessions, settings)?;
                completed.into_iter().for_each(|result| study.restore_result(result));
                let save_result = |_, result: &UnitResult| {
                    report_progress(Progress::UnitDone(Box::new(result.clone())));
                    Ok(())
                };
                let units = (0..study.keys.len()).collect_vec();
                training.iter_mut().for_each(TrainingRun::release_worker);
                study.run_units(&units, loader, pool, &report_progress, &save_result).await?;
                JobOutput::Study(study.build_report(&options)?.into())
            }
            JobKind::Train(TrainingJob::StartTraining { backbone, head, config, seed }) => {
                config.validate()?;
                let source = open_source(pool).await;
                let sessions = source.take_sessions()?;
                let data = plan_training(source.get_loader()?, sessions, Vec::new(), backbone)?.data;
                // The earlier run is replaced only once this one has trained.
                training.iter_mut().for_each(TrainingRun::release_worker);
                let mut run = TrainingRun::new(pool, data, head, &config, seed.into(), &mut report_progress).await?;
                let output = train_time_slice(&mut run, pool).await?;
                *training = Some(run);
                output
            }
            JobKind::Train(TrainingJob::ContinueTraining) => {
                train_time_slice(training.as_mut().ok_or(Error::TrainingLost)?, pool).await?
            }
            JobKind::Train(TrainingJob::ExportModel) => {
                let run = training.as_mut().ok_or(Error::TrainingLost)?;
                JobOutput::File(run.export_model(pool, &mut report_progress).await?.to_bytes()?.into())
            }
        })
    }

    /// Evaluates simulated data until `is_interrupted`, because browsers optimise WebAssembly only after it has run.
    async fn warm_up(&mut self, is_interrupted: impl Fn() -> bool) -> Result<()> {
        let sample = evofa_io::generate_sample().into_sessions(&ReadOptions::default())?;
        let sessions = sample.iter().map(|session| session.subsample(120)).collect_vec();
        let settings = Settings { shots: vec![5], episodes: 5, permutations: 0, target: 0, ..Settings::default() };
        for _ in (0..WARM_UP_ROUNDS).take_while(|_| !is_interrupted()) {
            job::evaluate(&sessions, &ModelSet::for_heads(None, [])?, &settings, &mut self.pool, &mut drop).await?;
        }
        Ok(())
    }
}

async fn train_time_slice(run: &mut TrainingRun, pool: &mut WorkerPool) -> Result<JobOutput> {
    let (start, mut steps) = (Date::now(), Vec::new());
    while Date::now() - start < TIME_SLICE_MS
        && let Some(step) = run.train_episode(pool, &mut report_progress).await?
    {
        steps.push(step);
    }
    report_progress(Progress::DeviceSelected(run.worker.device.clone()));
    Ok(JobOutput::Steps(steps, (Date::now() - start) / 1000.0))
}

fn load_user_model(model_file: Option<UserFile>) -> Result<Option<Model>> {
    let load_model = |file: File| {
        file.read_all().and_then(|bytes| Model::from_bytes(&bytes)).map_err(|error| error.with_context(&file.path))
    };
    model_file.map(|UserFile(file)| load_model(files::open_file(&file, None))).transpose()
}
