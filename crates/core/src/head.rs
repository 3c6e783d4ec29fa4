//! The kinds of classification head.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString};

/// Maps support and query embeddings to class scores. Each model is trained for one head.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    EnumIter,
)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Head {
    #[default]
    #[cfg_attr(feature = "cli", value(alias = "protonet+evofa"))]
    Protonet,
    #[cfg_attr(feature = "cli", value(alias = "matchingnet+evofa"))]
    Matchingnet,
    #[cfg_attr(feature = "cli", value(alias = "relationnet+evofa"))]
    Relationnet,
}
