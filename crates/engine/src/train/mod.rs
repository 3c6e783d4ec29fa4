//! Episodic training of the few-shot networks, and supervised training of the baselines. See docs/models.md.

mod corpus;
mod encoder;
mod episodic;
mod filters;
mod input_map;
mod optimizer;
mod snapshots;
mod supervised;
mod tasks;
mod trainer;
mod validation;

pub use corpus::Corpus;
pub use encoder::{EncoderCorpus, EncoderTraining};
pub use episodic::EpisodicTraining;
pub use supervised::{SupervisedOutput, train_supervised};
pub use tasks::{TrainingOutput, TrainingState, TrainingTask};
pub(crate) use trainer::EPISODE_WINDOWS;
pub(crate) use validation::ValidationSet;
