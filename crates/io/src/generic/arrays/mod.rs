//! Reads user-defined arrays. Ambiguities become questions; inferred settings are reported and can be overridden.

mod axes;
mod features;
mod labels;
mod reader;
mod signals;
mod variables;

use evofa_core::{
    Result,
    session::{Axis, ReadOptions},
};

use self::reader::ArrayReader;
use crate::{containers::Array, content::FileContent};

const RATE_NAMES: &str = "fs srate sfreq fsample sample_rate sampling_rate samplerate samplingrate";

/// Reads features or signals from the `leaves` of a container that matches no known data set.
pub fn read(leaves: Vec<(String, Array)>, format: &str, options: &ReadOptions) -> Result<FileContent> {
    let mut reader = ArrayReader::new(leaves, format, options)?;
    reader.resolve_labels()?;
    reader.remove_metadata_columns()?;
    let stated_rate = reader.variables.find_unique(RATE_NAMES).and_then(|rate| rate.members[0].to_scalar());
    let rate = options.sample_rate.or(stated_rate).filter(|&rate| rate >= 1e-3 && rate.is_finite());
    let axes = reader.resolve_axes(rate.is_some())?;
    if axes.contains(&Axis::Samples) {
        reader.read_signals(&axes, rate)
    } else {
        reader.read_features(&axes).map(FileContent::from)
    }
}
