//! The three evaluation protocols of the EvoFA paper.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString, IntoEnumIterator};

use crate::{flags::FlagEnum, method::Method};

/// The rule that assigns sessions to training, validation and test.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, EnumIter)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Protocol {
    /// Cross-session: each subject's session 1 is for training, 2 for validation and 3 for testing
    Intra,
    /// Cross-subject: per session number, each subject is tested in turn; up to 12 others train and the rest validate
    #[default]
    Inter,
    /// Leave-one-subject-out: all other subjects train, and the shots come from each class's first trial
    Online,
}

impl FlagEnum for Protocol {}

impl Protocol {
    /// Returns the display name.
    pub fn title(self) -> &'static str {
        match self {
            Self::Intra => "Within people, across sessions",
            Self::Inter => "Across people",
            Self::Online => "Online calibration",
        }
    }

    /// Returns the paper's methods for this protocol, plus calibrated prototypes and nearest mean.
    pub fn default_methods(self) -> Vec<Method> {
        self.iter_methods().filter(|method| !method.is_evofa_u() && !method.needs_signals()).collect()
    }

    /// Returns the default methods, EvoFA-U and the baselines on raw signals, among which the page offers a choice.
    pub fn iter_methods(self) -> impl Iterator<Item = Method> {
        let is_applicable =
            move |method: &Method| !method.needs_study() || method.is_supervised() != (self == Self::Online);
        Method::iter().filter(|&method| method != Method::Lda).filter(is_applicable)
    }
}
