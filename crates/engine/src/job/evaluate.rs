//! Evaluates sessions: plans each one, schedules the work on a pool, and assembles the report.

use evofa_core::{
    Progress, Result,
    diagnostic::{Diagnostic, Diagnostics, Severity},
    method::Split,
    report::{MethodRevision, Report},
    session::{Session, pair_consecutive_sessions, paths},
    settings::{Settings, ValidatedSettings},
    text::format_count,
};
use evofa_eval::summary::summarise_subjects;
use futures::future::join;
use itertools::Itertools;

use super::{
    WorkerPool, fingerprints,
    prepared_session::PreparedSession,
    scheduler::{ScoredSessions, score_sessions},
    trained_models::TrainedModels,
};
use crate::model::{Model, ModelSet};

/// Returns the models that `settings` needs, after switching the default methods to the head of `custom_model`.
///
/// Any other list of methods is the user's choice, and is not changed.
pub fn resolve_models(settings: &mut Settings, custom_model: Option<Model>) -> Result<ModelSet> {
    if let Some(model) = &custom_model
        && ValidatedSettings::new(settings)?.has_default_methods()
    {
        settings.set_head(model.metadata.head);
    }
    load_models(settings, custom_model)
}

/// Returns `custom_model`, and an encoder for the other heads in `settings`.
pub fn load_models(settings: &Settings, custom_model: Option<Model>) -> Result<ModelSet> {
    ModelSet::for_heads(custom_model, settings.methods.iter().filter_map(|method| method.head()))
}

/// Scores `sessions` on `pool` and returns the report.
pub async fn evaluate(
    sessions: &[Session],
    models: &ModelSet,
    settings: &Settings,
    pool: &mut WorkerPool,
    report_progress: &mut dyn FnMut(Progress),
) -> Result<Report> {
    let (settings, trained) = (&ValidatedSettings::new(settings)?, &TrainedModels::from_models(models)?);
    let (mut pairs, mut diagnostics) = (None, Diagnostics::default());
    let prepared = prepare_sessions(sessions, &mut pairs, trained, settings, &mut diagnostics)?;
    let skipped =
        sessions.iter().flat_map(|session| &session.diagnostics.0).filter(|item| item.severity == Severity::Skipped);
    diagnostics.extend(skipped.cloned());
    // The sessions are hashed while the workers run their first tasks.
    let hashing = async { fingerprints::describe_sessions(sessions, settings.split) };
    let (scored, data) = join(score_sessions(&prepared, trained, pool, report_progress), hashing).await;
    let ScoredSessions { mut outcomes, device, placements } = scored?;
    let revisions = MethodRevision::list_current(&settings.methods);
    let mut report = Report { data, revisions, placements, ..Report::new(settings.to_flag_values(), device) };
    let is_used = |&(index, model): &(usize, &Model)| {
        prepared.iter().any(|PreparedSession { plan, inputs, .. }| {
            let uses_zero_shot = index == 0 && plan.iter_shot_plans().any(|shot_plan| shot_plan.shots == 0);
            uses_zero_shot || inputs.contains_key(&model.head)
        })
    };
    let mut used_models = trained.models.0.iter().enumerate().filter(is_used).map(|(_, model)| model).collect_vec();
    let has_encoder = used_models.iter().any(|model| model.metadata.is_encoder());
    let uses_prior = prepared.iter().any(|prepared| prepared.prior.is_some());
    used_models.extend((uses_prior && !has_encoder).then_some(&trained.encoder.model));
    report.models = used_models.into_iter().map(fingerprints::describe_model).try_collect()?;
    let skipped_count = diagnostics.list_skipped_names().count();
    outcomes.iter_mut().for_each(|outcome| outcome.findings.skipped_count = skipped_count);
    let distinct_indices = list_distinct_indices(&prepared, &mut diagnostics);
    let distinct_outcomes = distinct_indices.iter().map(|&index| &outcomes[index]).collect_vec();
    report.summary = summarise_subjects(&distinct_outcomes, settings, &mut diagnostics);
    if let Some(summary) = &mut report.summary {
        summary.skipped_count += outcomes.len() - distinct_outcomes.len();
        summary.subject_sessions.iter_mut().flatten().for_each(|index| *index = distinct_indices[*index]);
    }
    diagnostics.extend(note_directory_subject(sessions).map(|text| Diagnostic::new(Severity::Note, text)));
    (report.notes, report.diagnostics) = (diagnostics.format_all(), diagnostics);
    report.sessions = outcomes.into_iter().map(|outcome| outcome.findings).collect();
    Ok(report)
}

/// Returns the indices of the sessions that do not repeat an earlier one's data, and flags the others.
fn list_distinct_indices(prepared: &[PreparedSession], diagnostics: &mut Diagnostics) -> Vec<usize> {
    let sessions = prepared.iter().map(|prepared| prepared.plan.session).collect_vec();
    let is_distinct = |&index: &usize| {
        let original = sessions[..index].iter().find(|other| other.windows.values == sessions[index].windows.values);
        let text = "Two sessions hold the same data, so the second is not averaged.";
        let describe = |original: &&Session| {
            Diagnostic::new(Severity::Flag, text).with_names([&original.name, &sessions[index].name])
        };
        diagnostics.extend(original.map(describe));
        original.is_none()
    };
    (0..sessions.len()).filter(is_distinct).collect()
}

/// Returns a note if the subject comes only from a directory name: `p2` could mean a pilot study, not a subject.
fn note_directory_subject(sessions: &[Session]) -> Option<String> {
    let subject = paths::parse_explicit_subject(paths::parent_directory(&sessions.get(1)?.name))?;
    let is_from_directory = |session: &Session| {
        session.subject.as_ref() == Some(&subject) && paths::infer_subject(paths::file_name(&session.name)).is_none()
    };
    let note = "All sessions are taken as one person's, from their folder's name. If they are not, say what names the \
                person (--person).";
    sessions.iter().all(is_from_directory).then(|| note.into())
}

/// Returns a plan for each session, or under the session split for each consecutive pair, stored in `pairs`.
///
/// Under the default split, a session that is too short for `settings` is skipped and listed in `diagnostics`.
pub(super) fn prepare_sessions<'a>(
    sessions: &'a [Session],
    pairs: &'a mut Option<Vec<Session>>,
    trained: &TrainedModels,
    settings: &'a ValidatedSettings,
    diagnostics: &mut Diagnostics,
) -> Result<Vec<PreparedSession<'a>>> {
    *pairs = (settings.split == Split::Session).then(|| pair_consecutive_sessions(sessions)).transpose()?;
    let build_plan =
        |session| PreparedSession::new(session, trained, settings).map_err(|error| error.with_context(&session.name));
    let (plans, mut errors): (Vec<_>, Vec<_>) =
        pairs.as_deref().unwrap_or(sessions).iter().map(build_plan).partition_result();
    if errors.is_empty() {
        return Ok(plans);
    } else if plans.is_empty() || settings.split != Split::Auto {
        return Err(errors.remove(0));
    }
    let text = format!("Skipped {} that these settings cannot score.", format_count(errors.len(), "session"));
    diagnostics.extend([Diagnostic::new(Severity::Skipped, text).with_names(errors.iter().map(ToString::to_string))]);
    Ok(plans)
}
