//! Reads a FIF file's sample rate, and its channels' names, kinds and calibrations.

use std::collections::HashSet;

use bytes::Buf;
use evofa_core::{
    Result, limits,
    numeric_buffer::NumericBuffer,
    session::{Recording, SampleLocations, Signal, SignalKind, Unit},
};
use itertools::Itertools;

use super::tags::{Tag, Tags, block, create_error, decode_text, kind};
use crate::signal::compute_median_change;

const CHANNEL_INFO_BYTES: usize = 96;
const EEG_KIND: i32 = 2;
const STIM_KIND: i32 = 3;
/// Volts, and the two codes for an unspecified unit. Current source density has EEG's kind and another unit.
const EEG_UNITS: [i32; 3] = [107, 0, -1];
/// A median sample-to-sample change above this many microvolts is too large for EEG.
const MAX_MEDIAN_CHANGE: f64 = 1e3;

/// The description of one channel.
#[derive(PartialEq)]
pub struct Channel {
    name: String,
    kind: SignalKind,
    pub is_stim: bool,
    /// Raw data are multiplied by `range` and `calibration`, and epochs by `calibration` alone.
    range: f64,
    calibration: f64,
}

/// The measurement info block.
#[derive(PartialEq)]
pub struct MeasurementInfo {
    pub rate: f64,
    /// In seconds since 1970.
    pub date: Option<f64>,
    pub channels: Vec<Channel>,
}

impl Channel {
    fn parse(tag: &Tag, long_name: Option<&Tag>, bad_names: &HashSet<String>) -> Result<Self> {
        let data = tag.data.get(..CHANNEL_INFO_BYTES).ok_or_else(|| create_error("has an incomplete channel info"))?;
        let [channel_kind, unit] = [8, 72].map(|offset| (&data[offset..]).get_i32());
        let [range, calibration] = [12, 16].map(|offset| f64::from((&data[offset..]).get_f32()));
        let short_name = decode_text(data[80..].split(|&byte| byte == 0).next().unwrap_or_default());
        let name = long_name.map_or_else(|| short_name.clone(), |tag| decode_text(&tag.data));
        let kind = if channel_kind != EEG_KIND || !EEG_UNITS.contains(&unit) {
            SignalKind::Other
        } else if bad_names.contains(&name) || bad_names.contains(&short_name) {
            SignalKind::Bad
        } else {
            SignalKind::Eeg
        };
        Ok(Self { name, kind, is_stim: channel_kind == STIM_KIND, range, calibration })
    }
}

impl MeasurementInfo {
    /// Reads the measurement info, which has at least one channel and a positive rate.
    pub fn read(tags: &Tags) -> Result<Self> {
        let rate = tags.find_required(block::INFO, kind::SAMPLE_RATE, "sample rate")?.to_number()?;
        let declared_count = tags.find_required(block::INFO, kind::CHANNEL_COUNT, "channel count")?.to_number()?;
        let count = tags.find_all(block::INFO, kind::CHANNEL_INFO).count();
        limits::SIGNALS.check(count)?;
        if rate <= 0.0 || count == 0 || count as f64 != declared_count {
            return Err(create_error(format!("declares {declared_count} channels at {rate} Hz and describes {count}")));
        }
        let bad_lists = tags.find_all(block::BAD_CHANNELS, kind::CHANNEL_NAMES).map(Tag::to_names);
        let bad_names = bad_lists.flatten_ok().try_collect()?;
        let mut long_names = tags.find_all(block::CHANNEL_INFO, kind::LONG_CHANNEL_NAME);
        let channels = tags.find_all(block::INFO, kind::CHANNEL_INFO);
        let channels = channels.map(|tag| Channel::parse(tag, long_names.next(), &bad_names)).try_collect()?;
        Ok(Self { rate, date: tags.read_date(block::INFO)?, channels })
    }

    /// Creates a recording without events. Channel `i` has `locations`, starting at index `i * channel_stride`.
    pub fn create_recording(
        &self,
        buffer: &NumericBuffer,
        locations: SampleLocations,
        channel_stride: usize,
        is_raw: bool,
    ) -> Recording {
        let create_signal = |(index, channel): (usize, &Channel)| {
            let locations = SampleLocations { start: index * channel_stride, ..locations };
            let signal = Signal {
                gain: channel.calibration * if is_raw { channel.range } else { 1.0 },
                kind: Some(channel.kind),
                unit: Unit::Other,
                ..Signal::new(&channel.name, self.rate, buffer, locations)
            };
            if channel.kind == SignalKind::Other { signal } else { signal.with_unit("V") }
        };
        let signals = self.channels.iter().enumerate().map(create_signal).collect_vec();
        let eeg = signals.iter().filter(|signal| signal.kind == Some(SignalKind::Eeg)).cloned().collect_vec();
        let layout = if is_raw { "FIF recording" } else { "FIF epochs" }.into();
        let mut recording = Recording { layout, signals, ..Recording::default() };
        if let Some(change) = compute_median_change(&eeg).filter(|&change| change > MAX_MEDIAN_CHANGE) {
            recording.diagnostics.add_flag(format!(
                "The file states volts, but the median change between samples is {change:.0} µV, too large for EEG. \
                 Its values are probably in another unit, which affects --reject and the models."
            ));
        }
        recording
    }
}
