//! The predicted labels of a recording.

use serde::{Deserialize, Serialize};

use crate::{
    method::Method,
    text::{format_count, format_list, format_percent},
};

/// The output of labelling a recording: one prediction per window.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Labelling {
    pub format: u32,
    pub name: String,
    /// The calibration file's name.
    pub calibration: String,
    pub method: Method,
    /// A description of all data that the method had access to.
    pub saw: String,
    /// The number of windows that each probability is averaged over.
    pub smooth: usize,
    pub classes: Vec<String>,
    /// Whether the class names come from file names, and so could be subject names.
    #[serde(default)]
    pub has_private_classes: bool,
    /// How the calibration and the recording were read, in one sentence each, without file names.
    #[serde(default)]
    pub reading: Vec<String>,
    pub warnings: Vec<String>,
    /// In file order.
    pub windows: Vec<LabelledWindow>,
}

/// The prediction for one window.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LabelledWindow {
    /// The 1-based window number.
    pub window: usize,
    /// In seconds.
    pub start: f64,
    pub label: String,
    /// In class order.
    pub probabilities: Vec<f64>,
    /// Whether the calibration data contain this same window.
    pub in_calibration: bool,
}

impl Labelling {
    /// The version of the JSON format.
    pub const FORMAT: u32 = 1;

    /// Returns a sentence that states the percentage of windows predicted as each class.
    pub fn format_headline(&self) -> String {
        let format_class = |class: &String| {
            let count = self.windows.iter().filter(|window| window.label == *class).count();
            format!("{} as {class}", format_percent(count as f64 / self.windows.len() as f64))
        };
        let windows = format_count(self.windows.len(), "window");
        let percentages = format_list(self.classes.iter().map(format_class));
        format!("Of {windows}, {} labelled {percentages}.", self.method.title())
    }
}
