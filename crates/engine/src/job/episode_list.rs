//! Exports an evaluation's episodes, so that another tool can be scored on the same ones (docs/reports.md).

use evofa_core::{
    Head, Result,
    diagnostic::Diagnostics,
    method::{ShotUnit, Split},
    session::Session,
    settings::{Settings, ValidatedSettings},
};
use evofa_eval::{episode::Episode, plan::SessionPlan};
use evofa_report::anonymisation::Aliases;
use itertools::Itertools;
use serde::Serialize;

use super::{evaluate::prepare_sessions, fingerprints, trained_models::TrainedModels};
use crate::{fewshot::evofa::draw_source_rows, model::ModelSet};

#[derive(Serialize)]
struct EpisodeList {
    format: u32,
    sessions: Vec<SessionEpisodes>,
    models: Vec<SourceRows>,
}

#[derive(Serialize)]
struct SessionEpisodes {
    name: String,
    classes: Vec<String>,
    /// Each window's index into `classes`.
    labels: Vec<usize>,
    trials: Vec<usize>,
    /// Whether the episodes list window indices or trial indices.
    #[serde(skip_serializing_if = "ShotUnit::is_window")]
    unit: ShotUnit,
    /// The number of windows from the start of each trial that are classified.
    #[serde(skip_serializing_if = "Option::is_none")]
    trial_windows: Option<usize>,
    points: Vec<ShotEpisodes>,
}

#[derive(Serialize)]
struct ShotEpisodes {
    split: Split,
    shots: usize,
    episodes: Vec<Episode>,
}

/// The rows that EvoFA samples from a model's stored source embeddings.
#[derive(Serialize)]
struct SourceRows {
    head: Head,
    rate: f64,
    /// Indexed by episode, then by iteration.
    source_rows: Vec<Vec<Vec<usize>>>,
}

/// Returns the episodes as JSON, on one line because it consists mostly of numeric arrays.
pub fn export_episodes(
    sessions: &[Session],
    models: &ModelSet,
    settings: &Settings,
    keeps_names: bool,
) -> Result<String> {
    let infos = if keeps_names { Vec::new() } else { fingerprints::describe_sessions(sessions, settings.split) };
    let aliases = Aliases::new(&infos);
    let (settings, trained) = (&ValidatedSettings::new(settings)?, TrainedModels::from_models(models)?);
    let mut pairs = None;
    let prepared = prepare_sessions(sessions, &mut pairs, &trained, settings, &mut Diagnostics::default())?;
    let sessions = prepared.iter().map(|prepared| list_episodes(&prepared.plan, &aliases));
    let evofa_methods = settings.methods.iter().filter(|method| method.runs_evofa());
    let models =
        evofa_methods.filter_map(|method| method.head()).unique().filter_map(|head| models.get(head)).map(|model| {
            let shape = [0, 1].map(|axis| model.sources.shape[axis]);
            let draw_rows =
                |index| draw_source_rows(shape, index, settings.adaptation(), settings.seed.into()).collect();
            let source_rows = (0..settings.episodes).map(draw_rows).collect();
            SourceRows { head: model.head, rate: model.metadata.evofa_rate, source_rows }
        });
    let list = EpisodeList { format: 1, sessions: sessions.collect(), models: models.collect() };
    Ok(serde_json::to_string(&list).expect("serialization cannot fail without maps"))
}

fn list_episodes(
    SessionPlan { session, settings, splits, rows, .. }: &SessionPlan,
    aliases: &Aliases,
) -> SessionEpisodes {
    let points = splits.iter().flat_map(|split| {
        split.shots.iter().map(move |&shots| {
            let episodes = (0..settings.episodes).map(|index| {
                let mut episode = split.pools.sample_episode(index, shots, settings.seed.into());
                if settings.unit == ShotUnit::Trial {
                    episode.support.iter_mut().chain(&mut episode.queries).for_each(|row| *row = rows.get_trial(*row));
                }
                episode
            });
            ShotEpisodes { split: split.panel.split, shots, episodes: episodes.collect() }
        })
    });
    let name = aliases.find_session_alias(&session.name).unwrap_or_else(|| session.name.clone());
    let classes = session.classes.iter().map(|class| aliases.get_class_alias(class)).collect();
    let trials = session.list_window_trials();
    let labels = trials.iter().map(|&trial| session.trials[trial].class).collect();
    let trial_windows = (settings.unit == ShotUnit::Trial).then_some(rows.shot_length);
    SessionEpisodes { name, classes, labels, trials, unit: settings.unit, trial_windows, points: points.collect() }
}

/// Returns whether `content` starts like the output of [`export_episodes`].
pub fn is_episode_list(content: &[u8]) -> bool {
    content.starts_with(br#"{"format":1,"sessions":[{"name":"#)
}
