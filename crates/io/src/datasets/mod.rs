//! Reads published emotion data sets, each detected by its variable names and shapes.

pub mod bnci;
mod common;
mod deap;
mod dreamer;
mod faced;
pub mod seed;
mod seed_signals;
pub mod seed_v;
mod seed_vii;

pub use common::split_names;
use evofa_core::Result;

use crate::{containers::Container, content::FileContent, context::ReadContext};

/// Reads `container` as a published data set, or returns `None` if it matches none.
pub(super) fn read(container: &Container, context: &ReadContext) -> Result<Option<FileContent>> {
    let (path, options) = (&context.file.path, context.options);
    if let Some(features) = seed_vii::read(container, path, options)? {
        return Ok(Some(features.into()));
    }
    if let Some(features) = seed::read(container, options)? {
        return Ok(Some(features.into()));
    }
    if let Some(features) = seed_signals::read(container, options)? {
        return Ok(Some(features.into()));
    }
    if let Some(root) = container.roots.iter().find(|root| root.name == "DREAMER") {
        return dreamer::read(root, options).map(|subjects| Some(FileContent::Features(subjects)));
    }
    if let Some(recording) = deap::read(container, options)? {
        return Ok(Some(recording.into()));
    }
    faced::read(container, path, options)
}
