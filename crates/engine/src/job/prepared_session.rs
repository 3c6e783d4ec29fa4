//! Selects the methods that can run on a session, and describes the data that each one uses.

use std::collections::BTreeMap;

use evofa_core::{
    Error, FloatBuffer, Head, Result, limits,
    method::{DirectMethod, Method, MethodKind, OnlineMethod, Representation, SignalMethod},
    report::{Curve, Findings},
    require,
    session::{Order, Session, Windows},
    settings::ValidatedSettings,
    text::{format_count, format_list},
};
use evofa_eval::plan::{MethodPlan, SessionPlan};
use itertools::Itertools;

use super::trained_models::TrainedModels;
use crate::{
    fewshot::{frequencies::list_frequencies, metric::NoisePrior, signal},
    model::{Model, ModelInputs},
    representation::{check_frequencies, describe_representation, get_spectra, select_representation},
};

/// A session's plan, with the model inputs that its methods need.
pub struct PreparedSession<'a> {
    pub plan: SessionPlan<'a>,
    /// The rows that episodes index: see [`evofa_eval::rows::RowLayout`].
    pub rows: Windows,
    /// The same rows in the input space of each network that runs.
    pub inputs: BTreeMap<Head, ModelInputs>,
    /// The first model's zero-shot filters, if it has the session's classes and `calibrated` runs.
    pub filters: Option<FloatBuffer>,
    /// The encoder's noise prior, if `calibrated` runs and the encoder can read the session but was not trained on it.
    pub prior: Option<NoisePrior>,
    /// Each class's stimulus frequency in Hz, if the class names state them.
    pub frequencies: Vec<f64>,
}

impl<'a> PreparedSession<'a> {
    /// Plans `session`, with a warning for each method that cannot run. Returns an error if nothing can be scored.
    pub fn new(session: &'a Session, trained: &TrainedModels, settings: &'a ValidatedSettings) -> Result<Self> {
        let plan = SessionPlan::new(session, settings)?;
        let frequencies = list_frequencies(&session.classes, session.windows.spectra.as_ref());
        let rows = session.windows.clone().append_means(&plan.rows.list_groups());
        let mut prepared = Self { plan, rows, inputs: BTreeMap::new(), filters: None, prior: None, frequencies };
        let methods = prepared.select_methods(trained)?;
        let first_model = trained.models.0.first();
        let filters = match first_model.filter(|_| methods.contains(&Method::Calibrated)) {
            Some(_) if select_representation(Method::Calibrated, &session.windows).is_single_spatial() => {
                Err(Error::Invalid("a model's filters need band entropy".into()))
            }
            Some(model) => model.select_filters(&session.classes, &session.windows),
            None => Err(Error::Invalid("it takes `calibrated` and a model".into())),
        };
        let has_zero_shots = settings.shots.contains(&0);
        if let (Err(error), true) = (&filters, has_zero_shots) {
            prepared.plan.warnings.push(format!("Left out 0 shots: {error}."));
        }
        // A prior that was trained on this session would flatter the score, so it is left out.
        if methods.contains(&Method::Calibrated) && !trained.encoder.model.was_trained_on(session) {
            prepared.prior = trained.encoder.find_prior(&session.windows, &session.band_definitions)?;
        }
        let mut method_plan = MethodPlan { allows_zero_shots: filters.is_ok(), ..MethodPlan::default() };
        for method in methods {
            let is_zero_shot = method == Method::Calibrated && has_zero_shots && filters.is_ok();
            let model =
                if is_zero_shot { first_model } else { method.head().and_then(|head| trained.models.get(head)) };
            let was_trained_on = model.map(|model| model.was_trained_on(session));
            method_plan.was_trained_on = method_plan.was_trained_on.max(was_trained_on);
            method_plan.curves.push(prepared.build_curve(method, model.zip(was_trained_on), trained));
        }
        prepared.plan.set_methods(method_plan)?;
        Ok(Self { filters: filters.ok(), ..prepared })
    }

    /// Returns whether `method`, or the representation that it uses, is fitted on all of a fold's support.
    pub fn fits_calibration(&self, method: Method) -> bool {
        method.fits_calibration() || select_representation(method, &self.rows) != Representation::Entropy
    }

    /// Returns the methods that can run, and adds a warning for the others and for interpolated channels.
    fn select_methods(&mut self, trained: &TrainedModels) -> Result<Vec<Method>> {
        let (mut methods, mut failures) = (Vec::new(), Vec::new());
        for &method in &self.plan.settings.methods {
            match self.prepare_method(method, trained) {
                Ok(()) => methods.push(method),
                Err(error) => failures.push((method, error)),
            }
        }
        while let Some((_, error)) = failures.first().cloned() {
            let excluded = format_list(failures.extract_if(.., |(_, other)| *other == error).map(|(method, _)| method));
            require!(!methods.is_empty(), "{excluded} cannot run: {error}");
            self.plan.warnings.push(format!("Left out {excluded}: {error}."));
        }
        let interpolated = self.inputs.values().map(|inputs| &inputs.interpolated).filter(|names| !names.is_empty());
        self.plan.interpolated_channels = interpolated.clone().flatten().unique().cloned().collect();
        for names in interpolated.unique().map(format_list) {
            let warning = format!("The session lacks the model's {names}; {}", Findings::INTERPOLATION_SUFFIX);
            self.plan.warnings.push(warning.clone());
            self.plan.interpolation_warnings.push(warning);
        }
        Ok(methods)
    }

    /// Prepares the inputs of `method`, or returns the reason why it cannot run.
    fn prepare_method(&mut self, method: Method, trained: &TrainedModels) -> Result<()> {
        let (session, headline) = (self.plan.session, &self.plan.splits[0]);
        let is_trained = trained.supervised.contains_key(&method) || trained.online.contains_key(&method);
        require!(is_trained || !method.needs_study(), "it learns from source sessions, so it needs a study");
        require!(headline.panel.shows_method(method), "in the window split it would be fitted on the queries");
        let measures_noise = method == Method::Calibrated || method.is_evofa_u();
        require!(!measures_noise || session.order == Order::InTime, "it needs the rows in time order");
        if method.fits_calibration() {
            limits::FITTED_FEATURES.check(session.windows.feature_count() as u64)?;
        }
        if let Some(spectra) = &session.windows.spectra {
            check_frequencies(select_representation(method, &session.windows), spectra)?;
        }
        if let MethodKind::Signal(baseline) = method.kind() {
            let spectra = get_spectra(&session.windows)?;
            if baseline == SignalMethod::Cca {
                signal::check_class_names(session, spectra)?;
            }
            signal::create_baseline(baseline, spectra, &self.frequencies)?;
        }
        if let Some(head) = method.head().filter(|head| !self.inputs.contains_key(head)) {
            let model = trained.models.get(head).ok_or_else(|| Error::Invalid("it has no model".into()))?;
            let inputs = match model.metadata.is_encoder() {
                true => trained.encoder.prepare_inputs(&session.windows, &session.band_definitions)?,
                false => model.metadata.inputs.convert_checked(&session.windows)?,
            };
            let windows = inputs.windows.append_means(&self.plan.rows.list_groups());
            self.inputs.insert(head, ModelInputs { windows, ..inputs });
        }
        Ok(())
    }

    /// Describes `method`'s curve. `model` is the model that it uses, and whether that was trained on the session.
    fn build_curve(&self, method: Method, model: Option<(&Model, bool)>, trained: &TrainedModels) -> Curve {
        let (SessionPlan { session, settings, .. }, folds) = (&self.plan, &self.plan.splits[0].folds);
        let total_seconds = folds.iter().flat_map(|fold| fold.sum_support_seconds(session)).sum::<f64>();
        let duration = session.format_duration(total_seconds / folds.len() as f64);
        let format_subjects = |count: usize| if count == 1 { "1 person".to_owned() } else { format!("{count} people") };
        let model_text = model.map(|(Model { metadata, .. }, was_trained_on)| match method.head() {
            _ if was_trained_on => format!("trained on {}, this session included: optimistic", metadata.task),
            Some(head) => format!("trained on {}; {}", metadata.task, self.inputs[&head].coverage),
            None => format!("trained on {}", metadata.task),
        });
        let source_text = format!("the labelled sessions of {}", format_subjects(trained.source_subject_count));
        let representation =
            Some(select_representation(method, &session.windows)).filter(|&used| used != Representation::Entropy);
        let uses_frequencies = representation == Some(Representation::Auto) && !self.frequencies.is_empty();
        let (mut detail, mut saw) = match method.kind() {
            MethodKind::Direct(DirectMethod::Calibrated) => {
                let suffix = model_text.map_or(String::new(), |text| format!("; at 0 shots a model {text}"));
                let mut saw = format!(
                    "The shots, and {duration} of unlabelled calibration in time order{suffix}. This is not a \
                     like-for-like comparison with methods that get only the shots."
                );
                if self.prior.is_some() {
                    let task = &trained.encoder.model.metadata.task;
                    saw += &format!(
                        " With about a minute of calibration or less, it also uses a prior trained on {task}."
                    );
                }
                (Some(format!("also sees the unlabelled calibration{suffix}")), saw)
            }
            MethodKind::Direct(DirectMethod::NearestMean) if representation.is_some() => (
                Some("also sees the unlabelled calibration".into()),
                format!("The shots, and {duration} of unlabelled calibration for its spatial filters."),
            ),
            MethodKind::Direct(DirectMethod::NearestMean) => (None, "The shots, and nothing else.".into()),
            MethodKind::Signal(SignalMethod::Cca) => (
                Some("sees no shots; uses the frequencies in the class names".into()),
                "No shots; only the frequencies that the class names state.".into(),
            ),
            MethodKind::Signal(_) => {
                let spectra = session.windows.spectra.as_ref().expect("`prepare_method` found the spectra");
                let frequencies = &spectra.frequencies[spectra.find_bins(spectra.passband)];
                let edges = [frequencies[0], frequencies[frequencies.len() - 1] + spectra.seconds.recip()];
                let [low, high] = edges.map(|hertz| (100.0 * hertz).round() / 100.0);
                (None, format!("The shots' signals from {low} up to {high} Hz, and nothing else."))
            }
            MethodKind::Direct(DirectMethod::Lda) => (
                Some("a reference: sees every calibration label".into()),
                format!("All {duration} of calibration with its labels, whatever the shot count."),
            ),
            MethodKind::Network(_) | MethodKind::Evofa(_) => {
                let (Model { metadata, sources, .. }, _) = model.expect("`prepare_method` found the network's model");
                let subjects = format_subjects(metadata.training_people);
                let mut saw = format!("The shots, through a network trained on {} from {subjects}.", metadata.task);
                if method.runs_evofa() {
                    let snapshots = format_count(settings.snapshots.min(sources.shape[0]), "snapshot");
                    saw += &format!(" It also saw {snapshots} of that source data, stored in the model.");
                }
                if !method.is_evofa_u() {
                    return Curve { method, detail: model_text, saw, representation, uses_frequencies };
                }
                saw += &format!(
                    " Its adapter was also fitted to {duration} of unlabelled calibration in time order, so this is \
                     not a like-for-like comparison with methods that get only the shots."
                );
                (model_text.map(|text| format!("also sees the unlabelled calibration; {text}")), saw)
            }
            MethodKind::Supervised(_) => {
                (Some("supervised; sees no shots".into()), format!("No shots; only {source_text}."))
            }
            MethodKind::Online(OnlineMethod::Ic) => {
                (None, "The shots, with features scaled as in the source data.".into())
            }
            MethodKind::Online(OnlineMethod::SStm | OnlineMethod::MsSStm) => (
                Some("also sees source data and the unlabelled calibration".into()),
                format!("The shots, {duration} of unlabelled calibration, and {source_text}."),
            ),
        };
        saw += &describe_representation(representation.unwrap_or_default(), uses_frequencies);
        if uses_frequencies {
            detail = detail.map(|text| format!("uses the frequencies in the class names; {text}"));
        }
        if let Some(single) = representation.filter(|used| used.is_single_spatial()) {
            detail = detail.map(|text| format!("representation: {single}; {text}"));
        }
        Curve { method, detail, saw, representation, uses_frequencies }
    }
}
