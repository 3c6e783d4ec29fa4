//! The interface of the methods that classify features directly, and the data that they may be fitted on.

use burn::tensor::Tensor;
use evofa_core::{
    FloatBuffer, Result,
    method::{Method, MethodInputs, Representation, ShotUnit},
    session::{Trial, Windows},
};
use evofa_eval::episode::Episode;
use serde::{Deserialize, Serialize};

use super::{
    batch::Batch,
    metric::{Metric, NoisePrior, compute_prior_weight},
};
use crate::representation::CombinedFeatures;

/// A fitted method, which owns its parameters and classifies any windows with the features that it was fitted on.
pub trait Classifier {
    /// Returns the logits. A query's row must not depend on any other query.
    ///
    /// The episodes' shots index `support`, and their queries index `queries`, which may be the same windows.
    ///
    /// # Shapes
    /// - output: `[episodes, queries, classes]`
    fn compute_logits(&self, batch: Batch, support: &Windows, queries: &Windows) -> Result<Tensor<3>>;

    /// Returns the `[1, 1, 1]` factor on an episode's logits before softmax. It changes no prediction.
    ///
    /// `calibration` must be the windows that the classifier was fitted on.
    fn compute_logit_scale(&self, _episode: &Episode, _calibration: &Windows) -> Option<Tensor<3>> {
        None
    }
}

/// A fold's support windows: the only data that a method may be fitted on.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Calibration {
    /// Contiguous segments of the recording, each as window indices in time order.
    pub runs: Vec<Vec<usize>>,
    /// Each run's class. Set only for a method that sees all labels.
    pub classes: Vec<usize>,
    /// `[classes, features]`: a model's linear filter for each class, for episodes with no shots.
    pub filters: Option<FloatBuffer>,
    /// The encoder's prediction of the noise, if the runs are short enough for `calibrated` to use it.
    pub prior: Option<NoisePrior>,
    /// Each class's stimulus frequency in Hz. Empty unless the class names state them.
    pub frequencies: Vec<f64>,
    pub representation: Representation,
    pub unit: ShotUnit,
    pub cached_fit: Option<CachedFit>,
}

/// What `calibrated` has fitted on a calibration's runs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum CachedFit {
    Metric(Metric),
    Combined(Box<CombinedFeatures>),
}

impl Calibration {
    /// Returns the parts of `support` that `method` is allowed to use.
    pub fn for_method(method: Method, support: &[Trial], filters: Option<&FloatBuffer>) -> Self {
        let runs = || support.iter().map(|trial| trial.windows.clone()).collect();
        let classes = || support.iter().map(|trial| trial.class).collect();
        match method.inputs() {
            MethodInputs::ShotsAndUnlabelled => Self { runs: runs(), filters: filters.cloned(), ..Self::default() },
            MethodInputs::AllLabels => Self { runs: runs(), classes: classes(), ..Self::default() },
            MethodInputs::Nothing | MethodInputs::Shots => Self::default(),
        }
    }

    /// Sets the `representation`, which is fitted on `support` without its labels.
    pub fn with_representation(self, representation: Representation, support: &[Trial]) -> Self {
        if representation == Representation::Entropy {
            return self;
        }
        Self { representation, runs: support.iter().map(|trial| trial.windows.clone()).collect(), ..self }
    }

    /// Adds `prior` if `method` would use it. It is as large as a covariance, so other tasks do not carry it.
    pub fn with_prior(self, method: Method, prior: Option<&NoisePrior>) -> Self {
        let uses_entropy = !self.representation.is_single_spatial();
        let is_used = method == Method::Calibrated && uses_entropy && compute_prior_weight(&self.runs) > 0.0;
        Self { prior: prior.filter(|_| is_used).cloned(), ..self }
    }
}
