//! The configuration and progress of a training run.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString};

use crate::{
    Error, Result,
    flags::{FlagEnum, declare_flags},
    limits,
};

const MAX_EPISODES: usize = 1_000_000;
const MAX_WIDTH: usize = limits::WIDTH.max as usize;

declare_flags! {
    /// The length, network width and metadata of a training run.
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    pub struct TrainConfig {
        "Training" {
            /// Number of training steps, of one episode or batch each
            train_episodes: usize, default(1500), range(1..=MAX_EPISODES), arg(value_name = "N"),
                form(1, "Training episodes", "Steps for each network");
            /// Number of G2G's ConvNet channels and adapter units
            width: usize, default(64), range(1..=MAX_WIDTH), arg(value_name = "N"),
                form(2, "Width", "Narrower is faster");
            /// What the labels describe, shown in charts as "trained on TEXT" [default: the class names]
            task: Option<String>, arg(value_name = "TEXT");
            /// Attribution of the training data, stored in the model's metadata
            credit: Option<String>, arg(value_name = "TEXT");
        }
    }
}

/// The backbone that a training run gives, and its starting point.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, EnumIter)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[strum(serialize_all = "lowercase")]
pub enum Backbone {
    /// The paper's network, for the channels and bands that all sessions share
    #[default]
    G2g,
    /// Fine-tunes the built-in any-montage encoder
    Pretrained,
    /// Pretrains a new any-montage encoder, across montages and classes
    Encoder,
}

impl FlagEnum for Backbone {}

/// The metrics of one training step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrainStep {
    /// The number of episodes completed.
    pub episode: usize,
    pub loss: f32,
    pub validation_accuracy: Option<f64>,
}

impl TrainConfig {
    /// Returns an error if `width` or `train_episodes` is out of range.
    pub fn validate(&self) -> Result<()> {
        let message = || format!("training takes a width from 1 to {MAX_WIDTH} and 1 to {MAX_EPISODES} episodes");
        self.check_ranges().map_err(|_| Error::InvalidSetting(message()))
    }

    /// Returns whether validation runs after `episode`. It runs up to ten times, always including the last episode.
    pub fn should_validate(&self, episode: usize) -> bool {
        episode.is_multiple_of(self.train_episodes.div_ceil(10).max(100)) || episode == self.train_episodes
    }
}

/// Returns the default validation mask, given each session's subject.
///
/// It selects every fourth subject, counting from the last, or the last session if there is only one subject.
pub fn select_validation_sessions(subjects: &[&str]) -> Vec<bool> {
    let distinct = subjects.iter().unique().collect_vec();
    let held_out = distinct.iter().rev().step_by(4).collect_vec();
    let is_held_out = |(index, subject): (usize, &&str)| match distinct.len() {
        1 => index > 0 && index == subjects.len() - 1,
        _ => held_out.contains(&&subject),
    };
    subjects.iter().enumerate().map(is_held_out).collect()
}
