//! Pairs consecutive sessions of a subject for cross-session evaluation: calibrate on one and score the next.

use itertools::Itertools;

use super::{Band, Order, Session, Spectra, Trial, TrialOrder, Windows};
use crate::{
    Error, Result, require,
    sorting::CompactSort,
    text::{SESSION_PAIR_SEPARATOR, format_list},
};

/// The subject that is used when no session specifies one.
pub const UNKNOWN_SUBJECT: &str = "";

/// Concatenates each pair of consecutive sessions of a subject. If no session has a subject, all belong to one
/// subject, in the given order.
pub fn pair_consecutive_sessions(sessions: &[Session]) -> Result<Vec<Session>> {
    let has_no_subjects = sessions.iter().all(|session| session.subject.is_none());
    let get_subject =
        |session: &Session| if has_no_subjects { UNKNOWN_SUBJECT.into() } else { session.subject_or_name().to_owned() };
    let mut pairs = Vec::new();
    for subject in sessions.iter().map(get_subject).unique() {
        let mut group = sessions.iter().filter(|session| get_subject(session) == subject).collect_vec();
        if !has_no_subjects || group.iter().all(|session| session.session_id.is_some()) {
            group = group.into_iter().sorted_naturally_by(|session| session.sort_key()).collect();
        }
        let name = &group[0].name;
        require!(
            group.len() > 1,
            "the session split needs two sessions of each person, and {name} is the only one of its person"
        );
        for pair in group.windows(2) {
            let joined = pair[0].concat(pair[1]).map_err(|error| error.with_context(&pair[1].name))?;
            pairs.push(Session { subject: Some(subject.clone()), ..joined });
        }
    }
    Ok(pairs)
}

impl Session {
    /// Appends the trials of `later`, which must have the same classes and must not be a copy of `self`.
    pub fn concat(&self, later: &Self) -> Result<Self> {
        let later = later.clone().with_classes(&self.classes).ok_or_else(|| {
            let (actual, expected) = (format_list(&later.classes), format_list(&self.classes));
            Error::Invalid(format!("its classes are {actual}, and those of {} are {expected}", self.name))
        })?;
        Band::check_same_edges(&self.band_definitions, &later.band_definitions)?;
        let windows = self.windows.clone().remove_channels(&later.bad_channels)?.concat(&later.windows)?;
        if let Some(spectra) = self.windows.spectra.as_ref().filter(|_| windows.spectra.is_none()) {
            let name = spectra.representation;
            require!(!name.is_single_spatial(), "for a pair, the representation `{name}` {}", Spectra::REQUIREMENT);
        }
        let original_indices = windows.find_original_indices();
        let is_copy = is_copied_session(&windows, &original_indices, self.windows.window_count());
        require!(!is_copy, "it is a copy of {}, perhaps rounded or cleaned, and not another session", self.name);
        let mut diagnostics = self.diagnostics.clone();
        diagnostics.extend(later.diagnostics.0.iter().cloned());
        let shifted_trials = later.trials.iter().map(|trial| Trial {
            class: trial.class,
            windows: trial.windows.iter().map(|window| window + self.windows.window_count()).collect(),
        });
        Ok(Self {
            name: format!("{}{SESSION_PAIR_SEPARATOR}{}", self.name, later.name),
            trials: self.trials.iter().cloned().chain(shifted_trials).collect(),
            earlier_trial_count: self.trials.len(),
            order: if later.order == Order::Shuffled { later.order } else { self.order },
            start_times: None,
            trial_order: if self.trial_order == TrialOrder::Unknown { self.trial_order } else { later.trial_order },
            // Only the later session's trials are scored, resampled and permuted.
            independence: later.independence,
            trial_names: later.trial_names.clone(),
            original_indices,
            windows,
            diagnostics,
            ..self.clone()
        })
    }
}

/// Returns whether the windows from `earlier_count` on duplicate the earlier ones. A few exact duplicates do not
/// count, since folds exclude them.
fn is_copied_session(windows: &Windows, original_indices: &[usize], earlier_count: usize) -> bool {
    let is_distinct = |&window: &usize| original_indices[window] >= earlier_count;
    let distinct = (earlier_count..windows.window_count()).filter(is_distinct).collect_vec();
    // With few features, only a copy that preserves row order is distinguishable from chance.
    let compute_distance =
        |a: usize, b: usize| -> f32 { windows.row(a).iter().zip(windows.row(b)).map(|(a, b)| (a - b).powi(2)).sum() };
    let pair_count = earlier_count.min(windows.window_count() - earlier_count) - 1;
    let sum_distances = |lag| (0..pair_count).map(|row| compute_distance(row + lag, earlier_count + row)).sum::<f32>();
    distinct.is_empty()
        || 4.0 * sum_distances(0) < sum_distances(1)
        || windows.has_near_duplicates(&distinct, &(0..earlier_count).collect_vec())
}
