//! Runs one unit of a study: trains every method on its source sessions, and scores its test session.

use std::{slice, sync::Arc};

use evofa_core::{
    Error, Progress, Result,
    method::{Method, MethodKind},
    report::{Check, CheckName, UnitResult},
    session::{Session, SessionInfo, Windows},
    settings::{TrainConfig, ValidatedSettings},
    sorting::CompactSort,
};
use evofa_eval::outcome::SessionOutcome;
use evofa_io::SessionLoader;
use itertools::Itertools;

use super::{Study, diagnostics, load_sessions, plan::compute_checksum};
use crate::{
    fewshot::online::OnlineBaseline,
    job::{
        WorkerPool, prepared_session::PreparedSession, scheduler::score_sessions, trained_models::TrainedModels,
        training::TrainingWorker,
    },
    model::ModelSet,
    train::Corpus,
};

impl Study {
    /// Returns the worker that trains `unit_count` units fastest, given that the CPU runs `thread_count` in parallel.
    pub(super) async fn select_trainer(
        &self,
        loader: &SessionLoader,
        pool: &mut WorkerPool,
        [unit_count, thread_count]: [usize; 2],
        report_progress: &mut dyn FnMut(Progress),
    ) -> Result<TrainingWorker> {
        let is_network = |method: &Method| method.head().is_some() || method.is_supervised();
        let run_count = unit_count * self.list_trained_methods().into_iter().filter(is_network).count();
        if pool.gpu.is_none() || run_count == 0 {
            return Ok(TrainingWorker::on_cpu(pool));
        }
        let corpus = Arc::new(Corpus::new(&load_sessions(loader, &self.units[0].training[..1])?, &[])?);
        let counts = [run_count, thread_count.min(unit_count)];
        TrainingWorker::select_fastest(pool, &corpus, &self.settings.recipe, counts, report_progress).await
    }

    /// Runs the unit at `index`, training on `trainer` and scoring on `pool`. Progress is relative to this unit.
    pub(super) async fn run_unit(
        &self,
        index: usize,
        loader: &SessionLoader,
        trainer: &mut TrainingWorker,
        pool: &mut WorkerPool,
        report_progress: &mut dyn FnMut(Progress),
    ) -> Result<UnitResult> {
        let (unit, settings) = (&self.units[index], &ValidatedSettings::new(&self.settings.settings)?);
        // Class names are sorted, so that every unit's models have the same task name.
        let task = self.settings.recipe.task.clone().unwrap_or_else(|| match unit.test.has_private_classes {
            true => "these classes".into(),
            false => unit.test.classes.iter().sorted_compact().join(" / "),
        });
        let config = &TrainConfig { task: Some(task), ..self.settings.recipe.clone() };
        report_progress(Progress::Step { fraction: 0.0, activity: "reading".into() });
        let align_classes = |sessions: Vec<Session>| {
            sessions.into_iter().filter_map(|session| session.with_classes(&unit.test.classes)).collect_vec()
        };
        let load_aligned = |infos: &[SessionInfo]| self.source_cache.load_sessions(loader, infos).map(align_classes);
        let mut test = align_classes(load_sessions(loader, slice::from_ref(&unit.test))?).remove(0);
        test.subject = Some(unit.test.person.clone());
        let corpus = Arc::new(Corpus::new(&load_aligned(&unit.training)?, &load_aligned(&unit.validation)?)?);
        let mut trained = loop {
            let result = self.train_methods(&corpus, &test, config, trainer, report_progress).await;
            if let Some(trained) = trainer.fall_back_to_cpu(result, pool, report_progress)? {
                break trained;
            }
        };
        trained.source_subject_count = unit.training.iter().unique_by(|info| &info.person).count();

        let stage_count = self.list_trained_methods().len() as f64;
        let mut report_scoring = |progress| match progress {
            Progress::Step { fraction, .. } => {
                let fraction = (stage_count + fraction) / (stage_count + 1.0);
                report_progress(Progress::Step { fraction, activity: "scoring".into() });
            }
            failure @ Progress::GpuFailed(_) => report_progress(failure),
            _ => {}
        };
        let prepared =
            PreparedSession::new(&test, &trained, settings).map_err(|error| error.with_context(&test.name))?;
        let SessionOutcome { mut findings, trial_scores, .. } =
            score_sessions(&[prepared], &trained, pool, &mut report_scoring).await?.outcomes.remove(0);
        findings.checks.extend(check_for_copies(&test, &corpus));
        let (traces, maps) = diagnostics::compute_diagnostics(&test, &findings, &trained, settings, index == 0).await?;
        let device = trainer.device.name.clone();
        if pool.gpu.is_none() {
            *trainer = TrainingWorker::on_cpu(pool);
        }
        let trial_scores = serde_json::to_string(&trial_scores).expect("all map keys are strings");
        let key = self.keys[index].clone();
        let result = UnitResult { key, checksum: String::new(), device, findings, trial_scores, traces, maps };
        Ok(UnitResult { checksum: compute_checksum(&result), ..result })
    }

    /// Returns the methods that need training: one per network, and the baselines.
    fn list_trained_methods(&self) -> Vec<Method> {
        let methods = self.settings.settings.methods.iter().copied();
        let trained = methods.filter(|method| method.head().is_some() || method.needs_study());
        trained.dedup_by(|a, b| a.head().is_some() && a.head() == b.head()).collect()
    }

    async fn train_methods(
        &self,
        corpus: &Arc<Corpus>,
        test: &Session,
        config: &TrainConfig,
        trainer: &TrainingWorker,
        report_progress: &mut dyn FnMut(Progress),
    ) -> Result<TrainedModels> {
        let (methods, mut trained) = (self.list_trained_methods(), TrainedModels::from_models(&ModelSet::default())?);
        let add_name = |error: Error| error.with_context(&test.name);
        let convert_test =
            || corpus.space.convert_checked(&test.windows).map(|inputs| inputs.windows).map_err(add_name);
        trainer.load_corpus(corpus, config, self.settings.settings.seed.into()).await?;
        for (stage, &method) in methods.iter().enumerate() {
            let mut report_stage = |stage_fraction: f64| {
                let fraction = (stage as f64 + stage_fraction) / (methods.len() + 1) as f64;
                report_progress(Progress::Step { fraction, activity: format!("training {}", method.title()) });
            };
            report_stage(0.0);
            match method.kind() {
                MethodKind::Direct(_) | MethodKind::Signal(_) => {}
                MethodKind::Network(head) | MethodKind::Evofa(head) => {
                    trainer.start_network(head).await?;
                    while let Some(step) = trainer.train_episode().await? {
                        if step.episode.is_multiple_of(20) {
                            report_stage(step.episode as f64 / config.train_episodes as f64);
                        }
                    }
                    trained.models.0.push(trainer.export_model().await?);
                }
                MethodKind::Supervised(encoder) => {
                    trained.supervised.insert(method, trainer.train_supervised(encoder, convert_test()?).await?);
                }
                MethodKind::Online(classifier) => {
                    trained.online.insert(method, (OnlineBaseline::fit(classifier, &corpus.training), convert_test()?));
                }
            }
        }
        Ok(trained)
    }
}

/// Detects rounded, cropped or cleaned copies of `test` in `corpus`. Exact copies are rejected before the study starts.
fn check_for_copies(test: &Session, corpus: &Corpus) -> Option<Check> {
    let windows = corpus.space.convert(&test.windows).ok()?.windows;
    let test_indices = (0..windows.window_count()).collect_vec();
    let has_duplicates = |combined: Windows| {
        combined.has_near_duplicates(&test_indices, &(test_indices.len()..combined.window_count()).collect_vec())
    };
    let is_copy = |source: &Session| windows.concat(&source.windows).is_ok_and(has_duplicates);
    let text = "The tested session shares windows with one that trained or validated for it, so the scores of trained \
                methods are optimistic. Keep one version of each recording.";
    let build_check = || Check { name: CheckName::Copies, flagged: true, text: text.into() };
    corpus.training.iter().chain(&corpus.validation).any(is_copy).then(build_check)
}
