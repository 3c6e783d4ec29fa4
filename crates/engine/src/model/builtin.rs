//! The built-in model, and the set of models that a run uses.

use std::sync::LazyLock;

use evofa_core::{Head, Result};
use itertools::{Itertools, chain};
use strum::IntoEnumIterator;

use super::Model;

impl Model {
    /// Returns the built-in encoder, set to run `head`.
    pub fn load_builtin(head: Head) -> Result<Self> {
        static PARSED: LazyLock<Result<Model>> = LazyLock::new(|| Model::from_bytes(evofa_models::ENCODER));
        Ok(Self { head, ..PARSED.clone()? })
    }

    /// Returns the first encoder among `models`, or else the built-in one.
    pub fn select_encoder<'a>(models: impl IntoIterator<Item = &'a Self>) -> Result<Self> {
        let custom = models.into_iter().find(|model| model.metadata.is_encoder());
        custom.cloned().map_or_else(|| Self::load_builtin(Head::Protonet), Ok)
    }
}

/// At most one model per head. The first is also used for calibration without labels.
#[derive(Clone, Debug, Default)]
pub struct ModelSet(pub Vec<Model>);

impl ModelSet {
    /// Returns the `custom` model, if any, and an encoder for each other head: `custom` itself, or the built-in one.
    pub fn new(custom: Option<Model>) -> Result<Self> {
        Self::for_heads(custom, Head::iter())
    }

    /// Like [`Self::new`], but adds the encoder only for `heads` and ProtoNet.
    pub fn for_heads(custom: Option<Model>, heads: impl IntoIterator<Item = Head>) -> Result<Self> {
        let encoder = Model::select_encoder(&custom)?;
        let others = chain([Head::Protonet], heads).map(|head| Model { head, ..encoder.clone() });
        Ok(Self(chain(custom, others).unique_by(|model| model.head).collect()))
    }

    /// Returns the model for `head`.
    pub fn get(&self, head: Head) -> Option<&Model> {
        self.0.iter().find(|model| model.head == head)
    }
}
