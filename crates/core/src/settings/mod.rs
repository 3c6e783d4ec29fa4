//! The settings of each job, under the same names in every front end.

mod evaluation;
mod figure;
mod labelling;
mod protocol;
mod study;
mod training;
mod validated;

pub use evaluation::{DeviceChoice, Settings};
pub use figure::FigureSettings;
pub use labelling::{LabellingMethod, LabellingSettings};
pub use protocol::Protocol;
pub use study::StudySettings;
pub use training::{Backbone, TrainConfig, TrainStep, select_validation_sessions};
pub use validated::ValidatedSettings;
