//! The settings for labelling a recording.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString};

use crate::{
    Error, Result,
    flags::{FlagEnum, declare_flags},
    text::parse_optional_integer,
};

declare_flags! {
    /// The settings of `evofa predict` and the web UI's labelling form.
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    pub struct LabellingSettings {
        "Labelling" {
            /// The classifier to use
            method: LabellingMethod, default(LabellingMethod::Calibrated), form(4, "Method", "");
            /// Labelled windows to draw per class; 0 uses the model's classes and no labels [default: all]
            shots: Option<usize>, parse(parse_optional_integer), arg(value_name = "N"),
                form(2, "Labels per class", "Blank for all; 0 takes the model's classes");
            /// Calibrate on only the first N trials [default: all]
            first_trials: Option<usize>, range(1..=100_000), parse(parse_optional_integer), arg(value_name = "N"),
                form(1, "Calibrate on the first … trials", "Blank for all");
            /// Smooth the probabilities with a trailing moving average over this many windows [default: none]
            smooth: Option<usize>, range(1..=100_000), parse(parse_optional_integer), arg(value_name = "WINDOWS"),
                form(3, "Smooth over … windows", "Past windows only; blank for none");
            /// The session to calibrate on, if there are several: its name, subject or session ID
            calibration_session: Option<String>, arg(value_name = "NAME"),
                form(5, "Calibration session", "If there are several");
            /// The session to label, if there are several: its name, subject or session ID
            recording_session: Option<String>, arg(value_name = "NAME"),
                form(6, "Recording session", "If there are several");
            /// Random seed for drawing the shots
            seed: u32, default(0), arg(value_name = "S"), form(7, "Seed", "For drawing the labels");
        }
    }
}

/// The methods available for labelling: those that yield temperature-scaled probabilities.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, EnumIter)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[strum(serialize_all = "lowercase")]
pub enum LabellingMethod {
    #[default]
    Calibrated,
    Lda,
}

impl FlagEnum for LabellingMethod {}

impl LabellingSettings {
    /// Returns an error if a setting is out of range or conflicts with the method.
    pub fn validate(&self) -> Result<()> {
        if self.method == LabellingMethod::Lda && self.shots.is_some() {
            return Err(Error::InvalidSetting("lda uses every label, so it takes no shot count".into()));
        }
        self.check_ranges()
    }
}
