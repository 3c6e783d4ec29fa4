//! Selects one session among those of the calibration or the recording.

use evofa_core::{
    Result,
    question::Question,
    session::{Session, UnvalidatedFeatures, paths},
    text::{format_count, normalize_name},
};
use itertools::Itertools;

/// A session that the user can select.
struct Candidate {
    /// Unique among the candidates.
    name: String,
    subject: Option<String>,
    session_id: Option<String>,
    /// The index of its feature set.
    set_index: usize,
    /// Its first window, if it is one of several sessions in that feature set.
    first_window: Option<usize>,
}

/// Returns the session whose name, or else subject or session ID, is `requested`. Without a request, there must be
/// only one. Otherwise asks for the flag `{role}-session`.
///
/// If `requires_labels`, a file's unlabelled sessions are not candidates beside its labelled ones.
pub fn select_session(
    mut feature_sets: Vec<UnvalidatedFeatures>,
    role: &str,
    requested: &Option<String>,
    requires_labels: bool,
) -> Result<UnvalidatedFeatures> {
    let candidates = list_candidates(&feature_sets, requires_labels);
    let (selected, text) = match requested {
        Some(name) => {
            (find_candidate(&candidates, name), format!("\"{name}\" does not identify one session of the {role}"))
        }
        None => {
            let text = format!("the {role} has {}, and one must be chosen", format_count(candidates.len(), "session"));
            (candidates.iter().exactly_one().ok(), text)
        }
    };
    let names = candidates.iter().map(|candidate| &candidate.name);
    let selected = selected.ok_or_else(|| Question::new(&format!("{role}-session"), text).with_options(names))?;
    let mut features = feature_sets.swap_remove(selected.set_index);
    if let Some(first_window) = selected.first_window {
        let key = features.get_session_key(first_window);
        let keep_mask =
            (0..features.window_count()).map(|window| features.get_session_key(window) == key).collect_vec();
        features.retain(&keep_mask);
        // Windows are numbered from the start of the session, not of the file.
        features.positions.iter_mut().zip(0..).for_each(|(position, index)| position.index = index);
    }
    Ok(UnvalidatedFeatures { name: selected.name.clone(), ..features })
}

fn list_candidates(feature_sets: &[UnvalidatedFeatures], requires_labels: bool) -> Vec<Candidate> {
    let mut candidates = Vec::new();
    for (set_index, features) in feature_sets.iter().enumerate() {
        let list_first_windows = |is_included: &dyn Fn(&usize) -> bool| {
            (0..features.window_count())
                .filter(is_included)
                .unique_by(|&window| features.get_session_key(window))
                .collect_vec()
        };
        let is_labelled = |&window: &usize| features.labels.as_ref().is_some_and(|labels| !labels[window].is_empty());
        let (all, labelled) = (list_first_windows(&|_| true), list_first_windows(&is_labelled));
        let create_candidate = |first_window: Option<usize>, key: [Option<&String>; 2]| Candidate {
            name: match first_window {
                Some(_) => format!("{} ({})", features.name, Session::format_ids(key)),
                None => features.name.clone(),
            },
            subject: key[0].or(features.subject.as_ref()).cloned(),
            session_id: key[1].or(features.session_id.as_ref()).cloned(),
            set_index,
            first_window,
        };
        if all.len() < 2 {
            candidates.push(create_candidate(None, [None; 2]));
        } else {
            let windows = if requires_labels && !labelled.is_empty() { labelled } else { all };
            candidates.extend(
                windows.into_iter().map(|window| create_candidate(Some(window), features.get_session_key(window))),
            );
        }
    }
    let name_counts = candidates.iter().counts_by(|candidate| candidate.name.clone());
    let duplicates = candidates.iter_mut().zip(1..).filter(|(candidate, _)| name_counts[&candidate.name] > 1);
    duplicates.for_each(|(candidate, number)| candidate.name += &format!(" #{number}"));
    candidates
}

fn find_candidate<'a>(candidates: &'a [Candidate], requested: &str) -> Option<&'a Candidate> {
    let is_equal = |name: &str| normalize_name(name) == normalize_name(requested);
    let is_subject = |subject: &str| paths::normalize_subject(subject) == paths::normalize_subject(requested);
    // A subject that all candidates share must not match, or `1` could not select the first session of subject 1.
    let is_subject_shared = candidates.len() > 1 && candidates.iter().map(|candidate| &candidate.subject).all_equal();
    let has_id = |candidate: &&Candidate| {
        candidate.session_id.as_deref().is_some_and(is_equal)
            || (!is_subject_shared && candidate.subject.as_deref().is_some_and(is_subject))
    };
    let by_name = candidates.iter().find(|candidate| candidate.name == requested);
    by_name.or_else(|| candidates.iter().filter(has_id).exactly_one().ok())
}
