//! The settings of a figure. They do not affect results, so reports do not store them.

use serde::{Deserialize, Serialize};

use crate::{
    Error, Result,
    flags::{FlagValue, declare_flags},
};

declare_flags! {
    /// The axis range and title of an accuracy figure.
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    #[serde(default)]
    pub struct FigureSettings {
        "Figures" {
            /// The range of the accuracy axis in percent, such as 40,90 [default: fitted to the data]
            axis_range: Vec<f64>, range(0.0..=100.0), arg(value_name = "LOW,HIGH"),
                form(1, "Accuracy axis, %", "Such as 40, 90; blank to fit the data");
            /// A title above the accuracy figure
            title: Option<String>, arg(value_name = "TEXT", allow_hyphen_values = true),
                form(2, "Title", "Exported as typed");
        }
    }
}

impl FigureSettings {
    /// Returns an error unless `axis_range` is empty, or two ascending percentages at least 1 apart.
    pub fn validate(&self) -> Result<()> {
        self.check_ranges()?;
        match self.axis_range[..] {
            [] => Ok(()),
            [low, high] if high >= low + 1.0 => Ok(()),
            _ => Err(Error::InvalidSetting(format!(
                "axis-range takes a low and a high percentage at least 1 apart, such as 40,90, not \"{}\"",
                self.axis_range.format("")
            ))),
        }
    }
}
