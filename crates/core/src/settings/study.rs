//! The settings of a study.

use serde::{Deserialize, Serialize};

use super::{Protocol, Settings, TrainConfig};
use crate::{Error, Result, method::Split};

/// Every input that determines a study's results, other than its data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StudySettings {
    pub protocol: Protocol,
    pub settings: Settings,
    /// The configuration with which each network is trained.
    pub recipe: TrainConfig,
}

impl StudySettings {
    /// Validates the settings, applies the protocol's split, and disables the analyses that a study does not report.
    pub fn validate(self) -> Result<Self> {
        self.recipe.validate()?;
        let reject = |message: &str| Err(Error::InvalidSetting(message.into()));
        let split = match (self.protocol, self.settings.split) {
            (Protocol::Online, Split::Auto | Split::Online) => Split::Online,
            (Protocol::Online, _) => return reject("the online protocol has its own split"),
            (_, Split::Session) => return reject("a study tests one session at a time, so not the session split"),
            (_, split) => split,
        };
        Ok(Self { settings: Settings { split, permutations: 0, target: 0, ..self.settings }.validate()?, ..self })
    }

    /// Returns each setting that affects the results, as a (flag name, value) pair.
    pub fn to_flag_values(&self) -> Vec<(&'static str, String)> {
        let flags = self.settings.to_flag_values().into_iter().chain(self.recipe.list_flags());
        flags.filter(|(name, _)| !matches!(*name, "permutations" | "target" | "task" | "credit")).collect()
    }
}
