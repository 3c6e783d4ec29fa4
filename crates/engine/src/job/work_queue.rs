//! Splits the sessions' work into tasks on demand, and collects the task outputs into findings.

use std::{collections::BTreeMap, ops::Range};

use evofa_core::{Head, Progress, Result, method::Method, text::format_count};
use evofa_eval::{episode::Episode, outcome::SessionOutcome, scores::ResultKey};
use itertools::Itertools;

use super::{
    Task, TaskOutput,
    batches::{EpisodeBatch, KeyedEpisode},
    engine::expect_output,
    network_run::{CachedEmbeddings, NetworkRun, NetworkTaskBuilder, TaskLimits},
    prepared_session::PreparedSession,
    session_run::{EMBEDDING_COST, SessionRun, estimate_cost},
    trained_models::TrainedModels,
};

/// The work that a task covers, used to record its output. Sessions are identified by index.
pub enum Assignment {
    Windows(Head, Vec<(usize, Range<usize>)>),
    NetworkEpisodes(Head, Vec<(usize, KeyedEpisode)>),
    /// The episodes retain only their queries.
    Batch {
        session: usize,
        method: Method,
        /// The calibration runs under which to cache a fit, or empty to discard it.
        runs: Vec<Vec<usize>>,
        episodes: Vec<(usize, KeyedEpisode)>,
    },
}

/// The data that a worker must have loaded to execute a task.
#[derive(Clone, Copy, PartialEq)]
pub enum Resource {
    Session(usize),
    Model(Head),
}

/// The remaining work of all sessions in a job.
pub struct WorkQueue<'a> {
    sessions: &'a [PreparedSession<'a>],
    trained: &'a TrainedModels,
    /// Sessions are opened in order, and removed when they finish.
    open_sessions: BTreeMap<usize, SessionRun<'a>>,
    opened_count: usize,
    pub outcomes: BTreeMap<usize, SessionOutcome>,
    embedding_cache: &'a mut Vec<CachedEmbeddings>,
    pub report_progress: &'a mut dyn FnMut(Progress),
}

impl<'a> WorkQueue<'a> {
    /// Creates a queue with no session opened.
    pub fn new(
        sessions: &'a [PreparedSession<'a>],
        trained: &'a TrainedModels,
        embedding_cache: &'a mut Vec<CachedEmbeddings>,
        report_progress: &'a mut dyn FnMut(Progress),
    ) -> Self {
        let (open_sessions, outcomes) = Default::default();
        Self { sessions, trained, open_sessions, opened_count: 0, outcomes, embedding_cache, report_progress }
    }

    /// Returns the next CPU task of the earliest session that has one.
    ///
    /// If `network_limits` is `None`, network tasks are left to the GPU.
    pub fn take_cpu_task(&mut self, network_limits: Option<TaskLimits>) -> Option<(Task, Assignment)> {
        (self.find_first_unfinished()..self.sessions.len()).find_map(|session| {
            let run = self.open_session(session)?;
            let batch = run.curve_batches.next();
            if let Some(limits) = network_limits.filter(|_| batch.is_none())
                && let Some(task) = self.take_network_task(session..session + 1, limits)
            {
                return Some(task);
            }
            let run = self.open_session(session)?;
            let EpisodeBatch { method, mut calibration, entries } = batch.or_else(|| run.check_batches.next())?;
            // Episodes without shots use band entropy alone, so their fit differs from the others' on the same runs.
            let is_cached = method == Method::Calibrated && !entries[0].1.support.is_empty();
            let fitted = run.cached_fits.iter().find(|(runs, _)| is_cached && *runs == calibration.runs);
            calibration.cached_fit = fitted.map(|(_, fit)| fit.clone());
            run.pending_count += entries.len();
            let is_curve = matches!(entries[0].0, ResultKey::Curve(_));
            let runs = if is_cached && is_curve { calibration.runs.clone() } else { Vec::new() };
            let drop_support = |episode: &Episode| Episode::new(episode.number, &[], episode.queries.clone());
            let episodes = entries.iter().map(|(key, episode)| (session, (*key, drop_support(episode)))).collect();
            let task =
                Task::Classify { method, calibration, episodes: entries.into_iter().map(|entry| entry.1).collect() };
            Some((task, Assignment::Batch { session, method, runs, episodes }))
        })
    }

    /// Returns the next GPU task, which spans as many sessions as `limits` allows.
    pub fn take_gpu_task(&mut self, limits: TaskLimits) -> Option<(Task, Assignment)> {
        self.take_network_task(self.find_first_unfinished()..self.sessions.len(), limits)
    }

    fn take_network_task(&mut self, sessions: Range<usize>, limits: TaskLimits) -> Option<(Task, Assignment)> {
        let (models, settings) = (&self.trained.models.0, self.sessions[0].plan.settings);
        // Episodes take priority over windows. An unopened session has no ready episodes unless it is cached.
        for (takes_episodes, model) in [true, false, true].into_iter().cartesian_product(models) {
            let (head, mut builder) = (model.head, NetworkTaskBuilder::new(model, settings, limits));
            for session in sessions.clone() {
                let is_used = self.sessions[session].inputs.contains_key(&head);
                if builder.is_full() || (takes_episodes && session >= self.opened_count) {
                    break;
                }
                let Some(network) = is_used.then(|| self.find_network(session, head)).flatten() else { continue };
                if !takes_episodes {
                    builder.add_windows(session, network);
                } else if network.has_ready_episodes() {
                    builder.add_episodes(session, network);
                }
            }
            let (task, assignment) = if takes_episodes {
                let (task, episodes) = builder.into_episode_task();
                (task, Assignment::NetworkEpisodes(head, episodes))
            } else {
                let (task, windows) = builder.into_embedding_task();
                (task, Assignment::Windows(head, windows))
            };
            let sessions = assignment.list_sessions();
            if !sessions.is_empty() {
                sessions.into_iter().for_each(|session| self.get_run(session).pending_count += 1);
                return Some((task, assignment));
            }
        }
        None
    }

    /// Requeues the work of a failed network task.
    pub fn requeue_assignment(&mut self, assignment: Assignment) {
        assignment.list_sessions().into_iter().for_each(|session| self.get_run(session).pending_count -= 1);
        match assignment {
            Assignment::Windows(head, windows) => {
                for (session, range) in windows {
                    self.get_network(session, head).unassigned_windows.push_front(range);
                }
            }
            Assignment::NetworkEpisodes(head, episodes) => {
                for (session, episode) in episodes.into_iter().rev() {
                    self.get_network(session, head).requeued_episodes.push(episode);
                }
            }
            Assignment::Batch { .. } => unreachable!("only GPU tasks are retried"),
        }
    }

    /// Records a task's output and reports progress.
    pub fn record_output(&mut self, assignment: Assignment, output: TaskOutput) {
        assignment.list_sessions().into_iter().for_each(|session| self.get_run(session).pending_count -= 1);
        let activity = match assignment {
            Assignment::Windows(head, windows) => {
                let values = expect_output(output.try_as_values());
                let mut remaining = &values[..];
                for (session, range) in windows {
                    self.get_run(session).completed_cost += range.len() as u64 * EMBEDDING_COST;
                    self.get_network(session, head).store_embeddings(range, &mut remaining);
                }
                "Embedding the windows".into()
            }
            Assignment::NetworkEpisodes(_, episodes) => {
                self.record_predictions(&episodes, &expect_output(output.try_as_predictions()).0)
            }
            Assignment::Batch { session, runs, episodes, .. } => {
                let (classes, fit) = expect_output(output.try_as_predictions());
                self.get_run(session).cached_fits.extend(fit.filter(|_| !runs.is_empty()).map(|fit| (runs, fit)));
                self.record_predictions(&episodes, &classes)
            }
        };
        self.report_step(activity);
    }

    /// Reports the completed fraction of the job, with `activity` as its label.
    pub fn report_step(&mut self, activity: String) {
        let fractions = self.open_sessions.values().map(|run| run.completed_cost as f64 / run.total_cost as f64);
        let fraction = (self.outcomes.len() as f64 + fractions.sum::<f64>()) / self.sessions.len() as f64;
        (self.report_progress)(Progress::Step { fraction, activity });
    }

    /// Records the predictions, and returns the activity label for the progress bar.
    fn record_predictions(&mut self, episodes: &[(usize, KeyedEpisode)], mut classes: &[u8]) -> String {
        let mut changed_sessions = Vec::new();
        for (session, (key, episode)) in episodes {
            let predictions = classes.split_off(..episode.queries.len()).expect("each query has a prediction");
            let run = self.get_run(*session);
            run.completed_cost += estimate_cost(*key);
            if run.scores.record_episode(*key, &episode.queries, predictions) && !changed_sessions.contains(session) {
                changed_sessions.push(*session);
            }
        }
        changed_sessions.into_iter().for_each(|session| self.report_partial(session));
        match episodes[episodes.len() - 1].1.0 {
            ResultKey::Curve(shot_plan) => {
                format!("{}, {}", shot_plan.method.title(), format_count(shot_plan.shots, "shot"))
            }
            ResultKey::Length(_) => "Shorter calibrations".into(),
            ResultKey::Permutation(..) => "Permutation test".into(),
        }
    }

    /// Finalises each session whose work is complete. Returns whether all sessions are now finished.
    pub fn finish_sessions(&mut self) -> Result<bool> {
        for (index, mut run) in self.open_sessions.extract_if(.., |_, run| run.is_finished()) {
            self.trained.score_baselines(&self.sessions[index].plan, &mut run.scores)?;
            *self.embedding_cache = run.networks.into_iter().map(NetworkRun::into_cache).collect();
            let outcome = run.scores.into_outcome();
            (self.report_progress)(Progress::Partial { index, findings: Box::new(outcome.findings.clone()) });
            self.outcomes.insert(index, outcome);
        }
        Ok(self.outcomes.len() == self.sessions.len())
    }

    /// Returns the task that loads `resource` into a worker.
    pub fn build_setup_task(&self, resource: Resource) -> Task {
        match resource {
            Resource::Session(index) => Task::UseSession(self.sessions[index].rows.clone()),
            Resource::Model(head) => Task::UseModel(Box::new(self.trained.get_model(head).clone())),
        }
    }

    fn find_first_unfinished(&self) -> usize {
        self.open_sessions.keys().next().copied().unwrap_or(self.opened_count)
    }

    /// Opens every session up to index `session`, and returns its run, or `None` if it has finished.
    fn open_session(&mut self, session: usize) -> Option<&mut SessionRun<'a>> {
        for index in self.opened_count..=session {
            let run = SessionRun::new(&self.sessions[index], self.trained, self.embedding_cache);
            self.open_sessions.insert(index, run);
            self.opened_count += 1;
            self.report_partial(index);
        }
        self.open_sessions.get_mut(&session)
    }

    fn find_network(&mut self, session: usize, head: Head) -> Option<&mut NetworkRun<'a>> {
        self.open_session(session)?.networks.iter_mut().find(|network| network.model.head == head)
    }

    fn get_network(&mut self, session: usize, head: Head) -> &mut NetworkRun<'a> {
        self.find_network(session, head).expect("an assignment's network is running")
    }

    fn get_run(&mut self, session: usize) -> &mut SessionRun<'a> {
        self.open_sessions.get_mut(&session).expect("an assignment's session is open")
    }

    fn report_partial(&mut self, index: usize) {
        let findings = Box::new(self.get_run(index).scores.build_findings());
        (self.report_progress)(Progress::Partial { index, findings });
    }
}

impl Assignment {
    /// Returns the session or model that the task needs.
    pub fn get_resource(&self) -> Resource {
        match *self {
            Self::Batch { session, .. } => Resource::Session(session),
            Self::Windows(head, _) | Self::NetworkEpisodes(head, _) => Resource::Model(head),
        }
    }

    /// Returns the session index of each window range or episode.
    fn list_sessions(&self) -> Vec<usize> {
        match self {
            Self::Windows(_, windows) => windows.iter().map(|entry| entry.0).collect(),
            Self::NetworkEpisodes(_, episodes) | Self::Batch { episodes, .. } => {
                episodes.iter().map(|entry| entry.0).collect()
            }
        }
    }

    /// Returns the methods for which the task yields predictions.
    pub fn list_methods(&self) -> Vec<Method> {
        match self {
            Self::Windows(..) => Vec::new(),
            Self::NetworkEpisodes(_, episodes) => {
                episodes.iter().filter_map(|(_, (key, _))| key.get_method()).dedup().collect()
            }
            Self::Batch { method, .. } => vec![*method],
        }
    }
}
