//! Splits unvalidated features into sessions, and groups each session's windows into trials.

use itertools::Itertools;

use super::{
    Independence, Order, Origin, Provenance, ReadOptions, Session, Trial, TrialOrder, TrialResiduals,
    UnvalidatedFeatures, Windows, is_same_class,
    trials::{self, OrderEvidence},
};
use crate::{
    Error, Result, limits,
    question::Question,
    require,
    sorting::CompactSort,
    statistics::compute_median,
    text::{format_list, normalize_name},
};

/// Thresholds on [`TrialResiduals::score_near_duplicates`]. Explicit trials need much stronger counter-evidence.
const INFERRED_VIOLATED_Z: f64 = 2.5;
const INFERRED_REFUTED_Z: f64 = 4.0;
const EXPLICIT_VIOLATED_Z: f64 = 6.0;

impl UnvalidatedFeatures {
    pub(super) fn split_sessions(&self, all_windows: &Windows, options: &ReadOptions) -> Result<Vec<Session>> {
        let single_class_error = self.single_class_error.as_ref();
        let single_class_error =
            single_class_error.filter(|_| options.merge_classes.is_empty() && self.has_one_class_per_session());
        single_class_error.or(self.label_error.as_ref()).cloned().map_or(Ok(()), Err)?;
        let cause = "each window needs a class, in a `label` column, a `labels` array or one that --label-column names";
        let labels = self.labels.as_deref().ok_or(Error::NoLabels(cause.into()))?;
        for name in &options.drop_classes {
            let is_known = labels.iter().dedup().any(|label| is_same_class(name, label));
            let present = labels.iter().unique();
            require!(is_known, "there is no class \"{name}\" to leave out; it has {}", format_list(present));
        }
        let is_included =
            |label: &str| !label.is_empty() && !options.drop_classes.iter().any(|name| is_same_class(name, label));
        let included = (0..all_windows.window_count()).filter(|&window| is_included(&labels[window]));
        let groups = included.into_group_map_by(|&window| self.get_session_key(window));
        require!(!groups.is_empty(), "every class is left out");

        let has_several = groups.len() > 1;
        let mut sessions = Vec::new();
        for ([subject, session_id], rows) in groups.into_iter().sorted_compact() {
            let description = Session::format_ids([subject, session_id]);
            let session = self.build_session(all_windows, labels, &rows, options);
            let mut session =
                session.map_err(|error| if has_several { error.with_context(&description) } else { error })?;
            if has_several {
                session.name = format!("{} ({description})", self.name);
            }
            session.subject = subject.or(self.subject.as_ref()).cloned();
            session.session_id = session_id.or(self.session_id.as_ref()).cloned();
            session.provenance.subject = subject.map(|_| Origin::Format).or(self.provenance.subject);
            session.provenance.session = session_id.map(|_| Origin::Format).or(self.provenance.session);
            sessions.push(session);
        }
        Ok(sessions.into_iter().sorted_naturally_by(|session| session.name.clone()).collect())
    }

    fn has_one_class_per_session(&self) -> bool {
        let labelled = self.labels.iter().flatten().enumerate().filter(|(_, label)| !label.is_empty());
        let pairs = labelled.map(|(window, label)| (self.get_session_key(window), label)).dedup().unique();
        self.labels.is_some() && pairs.map(|(key, _)| key).all_unique()
    }

    fn build_session(
        &self,
        all_windows: &Windows,
        labels: &[String],
        rows: &[usize],
        options: &ReadOptions,
    ) -> Result<Session> {
        let present = rows.iter().map(|&row| &labels[row]).unique().collect_vec();
        let declared = self.classes.iter().filter(|class| present.contains(class));
        let classes = declared.chain(present.iter().copied()).unique_by(|c| normalize_name(c)).cloned().collect_vec();
        limits::CLASSES.check(classes.len())?;
        require!(classes.len() > 1, "every window is labelled \"{}\"; two classes or more are needed", classes[0]);
        let find_class = |&row: &usize| classes.iter().position(|class| is_same_class(class, &labels[row]));
        let class_indices = rows.iter().filter_map(find_class).collect_vec();
        let windows =
            if rows.len() == all_windows.window_count() { all_windows.clone() } else { all_windows.select(rows) };

        let (names, start_times) = (select_rows(&self.trials, rows), select_rows(&self.start_times, rows));
        let (mut trials, mut order, evidence) = trials::group_windows(&trials::WindowColumns {
            classes: &classes,
            labels: &class_indices,
            trials: names.as_deref(),
            start_times: start_times.as_deref(),
            has_event_trials: self.is_computed || self.trial_order == TrialOrder::Randomised,
            window_seconds: all_windows.seconds,
        })?;
        let mut diagnostics = self.diagnostics.clone();
        if present.len() > classes.len() {
            diagnostics
                .add_note("Labels that differ only in letter case, or in how an accent is stored, count as one class.");
        }
        if order != Order::Shuffled && evidence == OrderEvidence::LabelRuns {
            diagnostics.add_note("The file does not group its windows into trials, so each run of one label is one.");
        }
        if order == Order::ShuffledInTrials {
            diagnostics.add_note("A trial's rows do not follow each other. If its number is used again, as in another run, give each trial its own.");
        }
        let is_chronological = order != Order::Shuffled && self.trial_order == TrialOrder::Chronological;
        if let Some(blocks) = is_chronological.then(|| trials::merge_into_blocks(&trials, &windows)).flatten() {
            let (trial_count, block_count) = (trials.len(), blocks.len());
            diagnostics.add_note(format!("The {trial_count} trials come in {block_count} runs of one class, like pieces of blocks, so each run is one trial."));
            trials = blocks;
        }
        let shared_times = start_times.clone().filter(|starts| trials::has_shared_time_axis(starts));
        let independence = match assess_independence(&windows, &trials, evidence) {
            Some(independence) => independence,
            None if options.trial_column.as_deref() == Some("none") => {
                (trials, order) = (trials::merge_by_class(&class_indices, classes.len()), Order::Shuffled);
                Independence::Supported
            }
            None => {
                let text = "rows that lie apart are near copies, as when trials are cut into epochs and shuffled, so \
                            they cannot be held out as trials. Name the column with each window's original trial, or \
                            `none` for the optimistic window split alone";
                return Err(Question::new("trial-column", text).into());
            }
        };

        let steps = start_times.iter().filter(|_| order == Order::InTime).flat_map(|starts| {
            trials.iter().flat_map(|trial| trial.windows.windows(2)).map(|pair| starts[pair[1]] - starts[pair[0]])
        });
        if let flat @ [_, ..] = &windows.find_flat_channels()[..] {
            diagnostics.add_flag(format!("Flat throughout: {}.", format_list(flat)));
        }
        // The trial names of computed features depend on how their files were joined.
        let names = names.filter(|_| !self.is_computed && evidence != OrderEvidence::LabelRuns);
        let get_name = |(trial, number): (&Trial, usize)| {
            names.as_ref().map_or(number.to_string(), |names| names[trial.windows[0]].clone())
        };
        let trial_origin = match evidence {
            OrderEvidence::LabelRuns => Origin::Inferred,
            _ => self.provenance.trials.unwrap_or(Origin::from_option(&options.trial_column, Origin::Format)),
        };
        let order_origin = if order == Order::InTime { Origin::Format } else { Origin::Inferred };
        Ok(Session {
            name: self.name.clone(),
            subject: None,
            session_id: None,
            stated_order: self.stated_order.clone(),
            stated_role: None,
            sources: Vec::new(),
            layout: self.layout.clone(),
            columns: self.is_flat.then(|| options.columns.unwrap_or_default()),
            step_seconds: compute_median(steps.filter(|&step| step > 0.0).collect())
                .map_or(windows.seconds, |step| step.min(windows.seconds)),
            history_seconds: self.history_seconds,
            original_indices: windows.find_original_indices(),
            earlier_trial_count: 0,
            trial_order: self.trial_order,
            trial_names: trials.iter().zip(1..).map(get_name).collect(),
            has_private_classes: self.has_private_classes,
            band_definitions: self.band_definitions.clone(),
            bad_channels: self.bad_channels.clone(),
            provenance: Provenance {
                trials: (order != Order::Shuffled).then_some(trial_origin),
                order: is_chronological.then(|| self.provenance.order.unwrap_or(order_origin)),
                ..self.provenance.clone()
            },
            choices: self.choices.clone(),
            start_times: shared_times,
            windows,
            classes,
            trials,
            order,
            independence,
            diagnostics,
        })
    }
}

/// Assesses the trials' independence. Returns `None` if the features refute inferred trials.
fn assess_independence(windows: &Windows, trials: &[Trial], evidence: OrderEvidence) -> Option<Independence> {
    if trials.iter().map(|trial| trial.class).all_unique() {
        return Some(Independence::Supported);
    }
    let residuals = TrialResiduals::new(windows, trials);
    match (evidence, residuals.score_near_duplicates()) {
        (OrderEvidence::Explicit, EXPLICIT_VIOLATED_Z..) => Some(Independence::Violated),
        (OrderEvidence::Explicit, _) => Some(Independence::Supported),
        (_, INFERRED_REFUTED_Z..) => None,
        (_, INFERRED_VIOLATED_Z..) => Some(Independence::Violated),
        (OrderEvidence::LabelRuns, _) if !residuals.has_trial_offsets(windows, trials) => {
            Some(Independence::Unverified)
        }
        _ => Some(Independence::Supported),
    }
}

fn select_rows<T: Clone>(column: &Option<Vec<T>>, rows: &[usize]) -> Option<Vec<T>> {
    column.as_ref().map(|column| rows.iter().map(|&row| column[row].clone()).collect())
}
