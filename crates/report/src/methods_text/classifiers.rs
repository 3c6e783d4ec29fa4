//! Describes the methods, their inputs and their training.

use evofa_core::{
    method::{DirectMethod, Method, MethodKind, OnlineMethod, Representation, SignalMethod},
    report::{Findings, MethodRevision, ModelUsed},
    sorting::CompactSort,
    text::format_list,
};
use itertools::{Itertools, chain};

use super::{
    Analysis, MethodsText,
    phrases::{format_items, format_quantity},
};
use crate::citations::{self, Citation};

impl MethodsText {
    pub(super) fn describe_classifiers(&mut self, analysis: &Analysis) {
        let curves = analysis.results.iter().flat_map(|result| &result.curves);
        let methods = curves.map(|curve| curve.method).sorted_compact().dedup().collect_vec();
        let describe = |method: Method| {
            let mut curves = analysis.results.iter().flat_map(|result| &result.curves);
            match method == Method::NearestMean
                && curves.any(|curve| curve.method == method && curve.representation.is_some())
            {
                true => "assigned each query to the class with the nearest mean of shots",
                false => describe_method(method),
            }
        };
        for description in methods.iter().map(|&method| describe(method)).unique() {
            let matching = methods.iter().filter(|&&method| describe(method) == description);
            let names = format_list(matching.map(|&method| self.cite_method(analysis, method)));
            self.add_sentence(format!("{names} {description}."));
        }
        if methods.iter().any(|&method| method.needs_signals() && method != Method::Cca) {
            let has_range = ["bands", "band-pass"].iter().any(|flag| analysis.read_options.contains_key(*flag));
            self.add_sentence(format!(
                "The baselines' covariances were computed {}, with oracle approximating shrinkage.",
                if has_range { "over the chosen frequency range" } else { "from 8 to 30 Hz" }
            ));
        }
        methods.iter().for_each(|&method| self.describe_representation(analysis, method));
        if let Some(share) = analysis.describe_share(&|result| result.curves.iter().any(|curve| curve.uses_frequencies))
        {
            self.add_sentence(format!(
                "Calibrated prototypes also used the stimulus frequencies that the class names state{share}."
            ));
        }
        self.describe_revisions(analysis.revisions, &methods);
        if methods.iter().any(|method| method.runs_evofa()) {
            let stored_count = analysis.models.iter().filter_map(|model| model.snapshot_count).max();
            self.add_sentence(format!(
                "EvoFA ran {} per episode, each on up to {} of the training data.",
                format_quantity(analysis.get_count("iterations"), "iteration"),
                format_quantity(analysis.get_count("snapshots").min(stored_count.unwrap_or(usize::MAX)), "snapshot")
            ));
        }
        let is_encoder =
            |head| analysis.models.iter().find(|model| model.head == head).is_some_and(|model| model.is_encoder);
        let heads = methods.iter().filter_map(|method| method.head()).collect_vec();
        if !heads.iter().copied().all(is_encoder) {
            let backbone = self.add_citation(citations::G2G);
            let scope = if heads.iter().copied().any(is_encoder) { " with a custom model" } else { "" };
            self.add_sentence(format!(
                "The few-shot networks{scope} were evofa's implementation, on a G2G backbone {backbone}."
            ));
        }
        let has_prior = analysis.revisions.iter().any(|entry| entry.method == Method::Calibrated && entry.revision > 1)
            && (analysis.study.is_some() || analysis.models.iter().any(|model| model.is_encoder));
        if has_prior && methods.contains(&Method::Calibrated) {
            self.add_sentence(
                "Where a calibration had about 60 windows or fewer, calibrated prototypes also took a prior on its \
                 noise from evofa's any-montage encoder, unless that had been trained on the session."
                    .into(),
            );
        }
        if analysis.study.is_some() && methods.iter().any(|method| method.head().is_some() || method.is_supervised()) {
            let (width, steps) =
                (analysis.get_setting("width"), format_quantity(analysis.get_count("train-episodes"), "step"));
            self.add_sentence(format!("Networks were trained for {steps}, with the width parameter set to {width}."));
        }
        if analysis.results.iter().any(|result| result.shots.contains(&0)) {
            self.add_sentence("With no shots, calibrated prototypes took the classes from a trained model.".into());
        }
        analysis.iter_model_files().for_each(|model| self.describe_model(model));
        let is_interpolated = |result: &Findings| !result.interpolation_warnings.is_empty();
        if let Some(share) = analysis.describe_share(&is_interpolated) {
            let channels = analysis.results.iter().map(|result| result.interpolated_channels.clone());
            let channels = channels.filter(|names| !names.is_empty()).collect_vec();
            let channels = if channels.is_empty() { "channels".into() } else { format_items(&channels, "channel") };
            self.add_sentence(format!(
                "The networks needed {channels} that the data lacked{share}; we interpolated each from its \
                 nearest neighbours."
            ));
        }
    }

    fn describe_representation(&mut self, analysis: &Analysis, method: Method) {
        let find_representation =
            |result: &Findings| result.curves.iter().find(|curve| curve.method == method)?.representation;
        let Some(representation) = analysis.results.iter().find_map(|result| find_representation(result)) else {
            return;
        };
        let share = analysis.describe_share(&|result| find_representation(result) == Some(representation));
        self.add_sentence(format!(
            "{} used {}{}; its spatial filters were fitted without labels on the windows from which shots could be drawn.",
            get_name(method),
            describe_features(representation),
            share.unwrap_or_default()
        ));
    }

    fn describe_revisions(&mut self, revisions: &[MethodRevision], methods: &[Method]) {
        // An earlier release's exports must regenerate unchanged, or `--out` would take them for edited files.
        if revisions.is_empty() {
            return;
        }
        let get_revision = |method: &Method| MethodRevision::get_recorded(revisions, *method);
        let describe_revision = |revision: u32| {
            let matching = methods.iter().filter(|method| get_revision(method) == revision);
            format!("revision {revision} of {}", format_list(matching.map(|method| get_name(*method))))
        };
        let phrases = methods.iter().map(get_revision).map(describe_revision).unique().join(", and ");
        self.add_sentence(format!("We used {phrases}."));
    }

    /// Returns the method's name, with its citation and the number of sessions if it did not run on all.
    fn cite_method(&mut self, analysis: &Analysis, method: Method) -> String {
        let citation = citations::find_citation(method).map(|citation| self.add_citation(citation));
        let share = analysis.describe_share(&|result| result.curves.iter().any(|curve| curve.method == method));
        let scope = share.filter(|share| !share.is_empty()).map(|share| format!("(run{share})"));
        chain!([get_name(method).to_owned()], citation, scope).join(" ")
    }

    fn describe_model(&mut self, model: &ModelUsed) {
        let ModelUsed { head, is_built_in, is_encoder, credit, task, training_people, channel_count, .. } = model;
        let details = chain!(
            training_people.map(|count| format!(" on {}", format_quantity(count, "subject"))),
            task.iter().map(|task| match is_encoder {
                true => format!(" ({task})"),
                false => format!(" to classify {task}"),
            }),
            credit.iter().map(|credit| format!(", with data from {credit}"))
        );
        let (origin, name) = (if *is_built_in { "built-in" } else { "custom" }, Method::for_head(*head)[0].title());
        let name = if *is_encoder { "any-montage encoder".into() } else { format!("{name} model") };
        self.add_sentence(format!("The {origin} {name} was pre-trained{}.", details.collect::<String>()));
        if *is_encoder {
            self.add_sentence(
                "It is evofa's own backbone, not the EvoFA paper's: an embedding of all channels and bands, \
                 computed from the electrode positions and band edges."
                    .into(),
            );
        }
        if let Some(channels) = channel_count.map(|count| format_quantity(count, "channel")) {
            self.add_sentence(format!("It took the {channels} that it was trained on, and ignored any others."));
        }
        let credit = credit.as_deref().unwrap_or_default();
        let is_credited = |citation: &Citation| credit.contains(citation.authors);
        self.citations.extend(citations::DATA_SETS.into_iter().filter(is_credited));
    }
}

fn get_name(method: Method) -> &'static str {
    if method == Method::Lda { "Shrinkage LDA" } else { method.title() }
}

fn describe_features(representation: Representation) -> &'static str {
    match representation {
        Representation::Auto => {
            "band entropy, filter-bank covariances in tangent space, source power and narrow-band amplitudes, weighted \
             in each episode by the evidence of the shots"
        }
        Representation::Entropy => "band entropy",
        Representation::Covariance => "filter-bank covariances in tangent space, and not band entropy",
        Representation::Sources => "the log power of blindly separated sources, and not band entropy",
        Representation::Spectrum => "spatially filtered narrow-band amplitudes, and not band entropy",
    }
}

/// Returns the predicate of a sentence on what `method` does and which data it uses.
fn describe_method(method: Method) -> &'static str {
    match method.kind() {
        MethodKind::Direct(DirectMethod::Calibrated) => {
            "assigned each query to the nearest class mean, in a metric that whitens the calibration data's \
             window-to-window noise and with each mean drawn towards those data's clusters. This method, evofa's \
             own, also used all windows from which shots could be drawn, without their labels, so a comparison with \
             methods that use only the shots is not like for like"
        }
        MethodKind::Direct(DirectMethod::NearestMean) => {
            "assigned each query to the class with the nearest mean of shots, and used no other data"
        }
        MethodKind::Direct(DirectMethod::Lda) => {
            "was a reference fitted on all windows from which shots could be drawn, with their labels"
        }
        MethodKind::Signal(SignalMethod::CspLda) => {
            "fitted four common spatial patterns (per class, for more than two) and shrinkage LDA to the shots' signals, and used no other data"
        }
        MethodKind::Signal(SignalMethod::Mdm) => {
            "assigned each query's covariance to the class with the nearest Riemannian mean of shots"
        }
        MethodKind::Signal(SignalMethod::TangentLr) => {
            "fitted a logistic regression to the shots' covariances, in the tangent space at their Riemannian mean"
        }
        MethodKind::Signal(SignalMethod::Cca) => {
            "correlated each query with sinusoids at the frequencies that the class names state and at their second harmonics, and used no shots"
        }
        MethodKind::Network(_) => "compared queries with the shots through a trained network",
        MethodKind::Evofa(_) if method.is_evofa_u() => {
            "adapted a trained network to the shots and, without their labels, to all windows from which shots could \
             be drawn. EvoFA-U is evofa's own extension of EvoFA, and a comparison with methods that use only the \
             shots is not like for like"
        }
        MethodKind::Evofa(_) => "adapted a trained network to the shots before classifying the queries",
        MethodKind::Supervised(_) => "used only the labelled training sessions, and no shots",
        MethodKind::Online(OnlineMethod::Ic) => "used the shots, with features scaled as in the training sessions",
        MethodKind::Online(OnlineMethod::SStm | OnlineMethod::MsSStm) => {
            "used the shots, the labelled training sessions and, without their labels, all windows from which \
             shots could be drawn"
        }
    }
}
