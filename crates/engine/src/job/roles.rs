//! Decides which sessions train and which validate, and warns about that choice.

use evofa_core::{
    Head, Result, require,
    session::{Session, SessionInfo, SessionRole, match_classes, paths::normalize_subject},
    settings::{Backbone, select_validation_sessions},
    text::format_list,
};
use evofa_io::SessionLoader;
use itertools::{Either, Itertools};

use super::{fingerprints::describe_session, study::require_subjects, training::TrainingData};
use crate::{
    model::Model,
    train::{Corpus, EncoderCorpus, ValidationSet},
};

/// Returns the role of each of `sessions`, which are in the order of loading, given each one's `stated_roles`.
///
/// `has_other_validation` is whether validation sessions are given apart from these.
pub fn assign_roles(
    sessions: &[SessionInfo],
    stated_roles: &[Option<SessionRole>],
    has_other_validation: bool,
) -> Vec<SessionRole> {
    let stated = sessions.iter().zip(stated_roles).filter_map(|(info, role)| Some((&info.person, (*role)?)));
    let by_subject = stated.into_group_map();
    let inherit_role = |(info, role): (&SessionInfo, &Option<SessionRole>)| {
        role.or_else(|| by_subject.get(&info.person)?.iter().copied().all_equal_value().ok())
    };
    let mut roles = sessions.iter().zip(stated_roles).map(inherit_role).collect_vec();
    // A lone subject with one validation session trains on the others.
    if roles.iter().all(|role| *role == Some(SessionRole::Validate)) {
        roles = stated_roles.into();
    }
    if !has_other_validation && uses_default_rule(stated_roles) {
        let unstated = roles.iter().positions(Option::is_none).collect_vec();
        let subjects = unstated.iter().map(|&index| sessions[index].person.as_str()).collect_vec();
        // Where other subjects train, a lone unstated subject is held out entirely.
        let is_lone_subject = subjects.iter().all_equal() && subjects.len() < sessions.len();
        for (index, is_selected) in unstated.into_iter().zip(select_validation_sessions(&subjects)) {
            roles[index] = (is_selected || is_lone_subject).then_some(SessionRole::Validate);
        }
    }
    roles.into_iter().map(|role| role.unwrap_or(SessionRole::Train)).collect()
}

/// Returns whether evofa chooses the validation subjects, and therefore needs every session's subject.
pub(super) fn uses_default_rule(stated_roles: &[Option<SessionRole>]) -> bool {
    stated_roles.contains(&None) && !stated_roles.contains(&Some(SessionRole::Validate))
}

/// Returns the warnings of a training run in which each of `sessions` has its entry of `roles`.
pub fn list_training_warnings(sessions: &[SessionInfo], roles: &[SessionRole]) -> Vec<String> {
    let [training, validation] = [SessionRole::Train, SessionRole::Validate].map(|role| {
        sessions.iter().zip(roles).filter(|(_, other)| **other == role).map(|(info, _)| info).collect_vec()
    });
    let get_subject = |info: &&SessionInfo| normalize_subject(&info.person);
    let (training_subjects, mut warnings) = (training.iter().map(get_subject).collect_vec(), Vec::new());
    let known = validation.iter().copied().filter(|info| !info.is_subject_unknown()).unique_by(get_subject);
    for info in known.filter(|info| training_subjects.contains(&get_subject(info))) {
        let subject = &info.person;
        warnings.push(format!(
            "Subject {subject} both trains and validates, so the validation accuracy is not that of new people."
        ));
    }
    let has_unknown = |infos: &[&SessionInfo]| infos.iter().any(|info| info.is_subject_unknown());
    let warning = match (&training[..], &validation[..]) {
        ([], _) => Some("Every session validates, so none is left to train on."),
        (_, []) => Some("There is no session to validate on, so the last weights are kept."),
        _ if has_unknown(&validation) => {
            Some("The validation files name no subject, so evofa cannot check that they are new people's.")
        }
        _ if has_unknown(&training) => Some(
            "Some training files name no subject, so evofa cannot check that the validation files are new people's.",
        ),
        _ => None,
    };
    warnings.extend(warning.map(String::from));
    warnings
}

/// Returns a warning if the classes of `sessions` differ, which concerns only G2G: the encoder trains across tasks.
pub fn describe_class_mismatch(sessions: &[SessionInfo]) -> Option<String> {
    let other = sessions.iter().find(|info| match_classes(&sessions[0].classes, &info.classes).is_none())?;
    let [first, other] = [&sessions[0], other].map(|info| format!("{} has {}", info.name, format_list(&info.classes)));
    Some(format!("The sessions' classes differ: {first}, and {other}."))
}

/// The data of a training run, with its warnings and the names of the sessions that train and that validate.
pub struct TrainingPlan {
    pub data: TrainingData,
    pub warnings: Vec<String>,
    pub session_names: [Vec<String>; 2],
}

/// Plans the training of `backbone`. `sessions` are all those of `loader`.
///
/// `other_validation` are validation sessions from other inputs. A copy of one in `sessions` does not train.
pub fn plan_training(
    loader: &SessionLoader,
    mut sessions: Vec<Session>,
    other_validation: Vec<Session>,
    backbone: Backbone,
) -> Result<TrainingPlan> {
    for Session { name, stated_role, .. } in &other_validation {
        require!(
            *stated_role != Some(SessionRole::Train),
            "{name} is given for validation, and its `use` in the manifest is train"
        );
    }
    sessions.retain(|session| other_validation.iter().all(|other| other.windows.values != session.windows.values));
    let stated_roles = sessions.iter().map(|session| session.stated_role).collect_vec();
    let has_other_validation = !other_validation.is_empty();
    sessions.extend(other_validation);
    let infos =
        sessions.iter().enumerate().map(|(index, session)| describe_session(session, [index, 0]).1).collect_vec();
    if !has_other_validation && uses_default_rule(&stated_roles) {
        require_subjects(loader, &infos)?;
    }
    let mut roles = assign_roles(&infos[..stated_roles.len()], &stated_roles, has_other_validation);
    roles.resize(sessions.len(), SessionRole::Validate);
    let (training, validation): (Vec<_>, Vec<_>) = sessions.into_iter().zip(&roles).partition_map(|(session, role)| {
        if *role == SessionRole::Train { Either::Left(session) } else { Either::Right(session) }
    });
    let mut warnings = list_training_warnings(&infos, &roles);
    let data = match backbone {
        Backbone::G2g => {
            warnings.extend(describe_class_mismatch(&infos));
            TrainingData::G2g(Corpus::new(&training, &validation)?.into())
        }
        Backbone::Encoder | Backbone::Pretrained => {
            let base = (backbone == Backbone::Pretrained).then(|| Model::load_builtin(Head::default())).transpose()?;
            TrainingData::Encoder(EncoderCorpus::new(&training, &validation, base)?.into())
        }
    };
    // Sessions too short to validate on are refused before a worker discards its previous run.
    ValidationSet::new(&validation, 0, 0)?;
    let session_names =
        [training, validation].map(|sessions| sessions.into_iter().map(|session| session.name).collect());
    Ok(TrainingPlan { data, warnings, session_names })
}
