//! The models and study baselines that are trained on source data before a session is scored.

use std::collections::BTreeMap;

use evofa_core::{Head, Result, method::Method, session::Windows};
use evofa_eval::{
    plan::SessionPlan,
    scores::{ResultKey, ScoreAccumulator},
};
use itertools::Itertools;

use super::encoder_cache::EncoderCache;
use crate::{
    fewshot::online::OnlineBaseline,
    model::{Model, ModelSet},
    train::SupervisedOutput,
};

/// The networks and baselines available for scoring a session.
pub struct TrainedModels {
    pub models: ModelSet,
    /// The encoder among `models`, or else the built-in one, which `calibrated` takes its prior from.
    pub encoder: EncoderCache,
    /// Each supervised baseline's predictions and embeddings for the test session.
    pub supervised: BTreeMap<Method, SupervisedOutput>,
    /// Each online baseline, with the test session's windows in its input space.
    pub online: BTreeMap<Method, (OnlineBaseline, Windows)>,
    /// The number of subjects that the baselines were trained on.
    pub source_subject_count: usize,
}

impl TrainedModels {
    /// Returns `models` with no baselines.
    pub fn from_models(models: &ModelSet) -> Result<Self> {
        let (supervised, online, source_subject_count) = Default::default();
        Ok(Self {
            models: models.clone(),
            encoder: EncoderCache::new(&models.0)?,
            supervised,
            online,
            source_subject_count,
        })
    }

    /// Returns the model with this head, which a planned method needs.
    pub fn get_model(&self, head: Head) -> &Model {
        self.models.get(head).expect("a plan admits only the methods that have a model")
    }

    /// Records the baselines' predictions for `plan` in `scores`.
    pub fn score_baselines(&self, plan: &SessionPlan, scores: &mut ScoreAccumulator) -> Result<()> {
        for shot_plan in plan.iter_shot_plans() {
            let split = &plan.splits[shot_plan.split_index];
            if let Some(supervised) = self.supervised.get(&shot_plan.method) {
                scores.record_all(shot_plan, &supervised.classes);
            }
            let Some((online, windows)) = self.online.get(&shot_plan.method) else { continue };
            let rows = &windows.clone().append_means(&plan.rows.list_groups());
            for (index, fold) in (0..plan.settings.episodes).zip(split.folds.iter().cycle()) {
                let episode = split.pools.sample_episode(index, shot_plan.shots, plan.settings.seed.into());
                let calibration = fold.support.iter().flat_map(|trial| trial.windows.iter().copied()).collect_vec();
                let classes = online.predict(rows, &calibration, &episode)?.into_iter().map(|class| class as u8);
                scores.record_episode(ResultKey::Curve(shot_plan), &episode.queries, &classes.collect_vec());
            }
        }
        Ok(())
    }
}
