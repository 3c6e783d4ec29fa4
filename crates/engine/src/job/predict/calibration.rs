//! Extracts the data that a classifier is fitted to from the calibration session.

use evofa_core::{
    Result,
    method::Method,
    random::{self, Purpose},
    require,
    session::{Band, Design, Order, ReadOptions, UnlabelledRecording, UnvalidatedFeatures, Windows},
    settings::LabellingSettings,
    text::format_count,
};
use evofa_eval::episode::list_class_windows;

use crate::{fewshot::Calibration, model::Model};

/// The data extracted from the calibration file.
pub struct CalibrationData {
    pub name: String,
    pub windows: Windows,
    pub band_definitions: Vec<Band>,
    pub has_private_classes: bool,
    pub classes: Vec<String>,
    pub calibration: Calibration,
    /// The indices of each class's labelled windows.
    pub support: Vec<Vec<usize>>,
    /// The data that the method used, for [`evofa_core::report::Labelling::saw`].
    pub description: String,
    pub warnings: Vec<String>,
}

/// Draws the support set from the labelled trials of `features`, which hold one session.
pub fn calibrate_with_labels(
    features: UnvalidatedFeatures,
    options: &ReadOptions,
    method: Method,
    settings: &LabellingSettings,
) -> Result<CalibrationData> {
    let name = features.name.clone();
    let mut session = features.into_labelled_sessions(options)?.swap_remove(0);
    let has_usable_order = session.order == Order::InTime || method == Method::Lda;
    require!(has_usable_order, "{name}: calibrated needs the rows in time order; lda does not");
    require!(session.order != Order::Shuffled || settings.first_trials.is_none(), "{name}: its trials are not known");
    session.trials.truncate(settings.first_trials.unwrap_or(usize::MAX));

    let mut support = list_class_windows(&session.trials, session.classes.len());
    for (class, windows) in session.classes.iter().zip(&mut support) {
        let (available, required) = (format_count(windows.len(), "window"), settings.shots.unwrap_or(1));
        let is_enough = windows.len() >= required;
        require!(is_enough, "{name}: the calibration has {available} of \"{class}\" and needs {required}");
        if let Some(shots) = settings.shots {
            let rng = &mut random::create_rng(settings.seed.into(), Purpose::Episode, [0, windows[0]]);
            *windows = random::sample_distinct(windows, shots, rng);
        }
    }
    let duration =
        session.format_duration(session.trials.iter().map(|trial| session.compute_duration(trial.windows.len())).sum());
    let labelled = format_count(support.iter().map(Vec::len).sum(), "labelled window");
    let has_single_trial = !Design::from_session(&session).single_trial_classes.is_empty();
    let warning = "A class has only one recording in the calibration, so the labels say which recording a window is \
                 like, and the probabilities cannot allow for differences between trials.";
    let trials = format_count(session.trials.len(), "trial");
    Ok(CalibrationData {
        description: format!("{labelled} from {duration} of calibration in {trials}."),
        warnings: Vec::from_iter(has_single_trial.then(|| warning.to_owned())),
        calibration: Calibration::for_method(method, &session.trials, None),
        name,
        windows: session.windows,
        band_definitions: session.band_definitions,
        has_private_classes: session.has_private_classes,
        classes: session.classes,
        support,
    })
}

/// Takes the classes from `model`, and only unlabelled windows from `recording`.
pub fn calibrate_zero_shot(
    recording: UnlabelledRecording,
    model: &Model,
    settings: &LabellingSettings,
) -> CalibrationData {
    let UnlabelledRecording { name, windows, band_definitions, mut runs, .. } = recording;
    runs.truncate(settings.first_trials.unwrap_or(usize::MAX));
    let unlabelled = format_count(runs.iter().map(Vec::len).sum(), "unlabelled window");
    let warning = "With no labels, the calibration must hold every one of the model's classes, in time order. If it \
                   does not, the labels are wrong and still look certain.";
    CalibrationData {
        description: format!("No labels: {unlabelled} of calibration, and a model trained on {}.", model.metadata.task),
        warnings: vec![warning.into()],
        calibration: Calibration { runs, ..Calibration::default() },
        support: vec![Vec::new(); model.metadata.classes.len()],
        name,
        windows,
        band_definitions,
        has_private_classes: false,
        classes: model.metadata.classes.clone(),
    }
}
