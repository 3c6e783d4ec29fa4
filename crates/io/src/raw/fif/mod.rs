//! Reads MNE's FIF files: raw recordings, epochs and events.

mod continuous;
mod epochs;
mod events;
mod info;
mod parts;
mod tags;

use bytes::Bytes;
pub use events::is_event_file;
use evofa_core::{
    Error, Result, require,
    session::{Recording, paths},
};
pub use parts::find_continuations;
pub use tags::is_fif;

use self::{
    info::MeasurementInfo,
    tags::{Tags, block, kind},
};
use crate::context::ReadContext;

/// Reads a raw or epoched FIF file, which may be compressed with gzip or continued in other files.
pub fn read(bytes: &Bytes, context: &ReadContext) -> Result<Recording> {
    let parts = parts::read_parts(Tags::parse(bytes)?, context)?;
    let tags = &parts[0].tags;
    let is_raw = tags.iter_raw_data().next().is_some();
    if !is_raw && tags.find_tag(block::EPOCHS, kind::EPOCH_DATA).is_none() {
        return Err(Error::NoFeatures(match tags.find_tag(block::EVENTS, kind::EVENT_LIST) {
            Some(_) => "this is a list of events; give it together with its recording".into(),
            None => "this FIF file holds neither raw data nor epochs".into(),
        }));
    }
    let info = MeasurementInfo::read(tags)?;
    for part in &parts[1..] {
        require!(
            MeasurementInfo::read(&part.tags)? == info && part.tags.iter_raw_data().next().is_some() == is_raw,
            "its part {} is from another recording: the channels, sample rate or date differ",
            paths::file_name(&part.file.path)
        );
    }
    if is_raw { continuous::read(&parts, &info, context) } else { epochs::read(&parts, &info) }
}
