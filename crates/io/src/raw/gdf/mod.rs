//! Reads GDF 1 and GDF 2 recordings, which are little-endian.

mod events;

use bytes::{Buf, Bytes};
use evofa_core::{
    Error, Result, limits,
    numeric_buffer::{ElementType, NumericBuffer},
    require,
    session::{ReadOptions, Recording, SampleLocations, Signal},
};
use itertools::Itertools;

use super::{
    calibration::calibrate_signal,
    edf::parse_text,
    triggers::{TRIGGER_NAMES, read_triggers},
};

/// The first bytes of a GDF file.
pub const MAGIC: &[u8] = b"GDF ";
const HEADER_BYTES: usize = 256;
/// The first version with the header layout of GDF 2.
const GDF_2_VERSION: f64 = 1.9;
/// The first version whose record duration may be an `f64` rather than a fraction.
const FLOAT_DURATION_VERSION: f64 = 2.21;

/// The channel headers, which store each field for all channels before the next field.
struct ChannelHeaders<'a> {
    bytes: &'a [u8],
    is_gdf_2: bool,
}

fn create_error(problem: impl AsRef<str>) -> Error {
    Error::Truncated(format!("the GDF {}", problem.as_ref()))
}

impl ChannelHeaders<'_> {
    fn get_field(&self, channel: usize, start: usize, width: usize) -> &[u8] {
        &self.bytes[start * (self.bytes.len() / HEADER_BYTES) + channel * width..][..width]
    }

    /// Returns the element type, and the number of samples in a record.
    fn parse_layout(&self, channel: usize) -> Result<(ElementType, usize)> {
        let element_type = match self.get_field(channel, 220, 4).get_u32_le() {
            1 => ElementType::Int8,
            2 => ElementType::Uint8,
            3 => ElementType::Int16,
            4 => ElementType::Uint16,
            5 => ElementType::Int32,
            6 => ElementType::Uint32,
            7 => ElementType::Int64,
            8 => ElementType::Uint64,
            16 => ElementType::Float32,
            17 => ElementType::Float64,
            279 => ElementType::Int24,
            other => {
                return Err(Error::Invalid(format!("channel {} has the unsupported GDF type {other}", channel + 1)));
            }
        };
        Ok((element_type, self.get_field(channel, 216, 4).get_u32_le() as usize))
    }

    /// Applies the channel's calibration and unit to `signal`.
    fn scale_signal(&self, channel: usize, signal: Signal) -> Result<Signal> {
        let physical_range = [104, 112].map(|start| self.get_field(channel, start, 8).get_f64_le());
        let digital_range = [120, 128].map(|start| match self.get_field(channel, start, 8) {
            mut field if self.is_gdf_2 => field.get_f64_le(),
            mut field => field.get_i64_le() as f64,
        });
        let signal = calibrate_signal(signal, physical_range, digital_range)
            .ok_or_else(|| create_error(format!("header has an invalid range for channel {}", channel + 1)))?;
        // GDF 2 has ISO 11073 unit codes.
        let unit = match self.is_gdf_2.then(|| self.get_field(channel, 102, 2).get_u16_le()) {
            None => parse_text(self.get_field(channel, 96, 8)),
            Some(0 | 512) => parse_text(self.get_field(channel, 96, 6)),
            Some(4256) => "V".into(),
            Some(4274) => "mV".into(),
            Some(4275) => "uV".into(),
            Some(4276) => "nV".into(),
            Some(code) => code.to_string(),
        };
        Ok(signal.with_unit(&unit))
    }
}

/// Reads the signals, event table and trigger events of a GDF file.
pub fn read(bytes: &Bytes, options: &ReadOptions) -> Result<Recording> {
    let header = bytes.get(..HEADER_BYTES).ok_or_else(|| create_error("header ends early"))?;
    let version_text = parse_text(&header[4..8]);
    let version: f64 = version_text.parse().unwrap_or(f64::NAN);
    require!((0.0..3.0).contains(&version), "its GDF version is \"{version_text}\", and only 1 and 2 are read");
    let (is_gdf_2, get_field) = (version >= GDF_2_VERSION, |start: usize| &header[start..]);
    let channel_count = usize::from(get_field(252).get_u16_le());
    limits::SIGNALS.check(channel_count)?;
    let data_start = if is_gdf_2 { 256 * u64::from(get_field(184).get_u16_le()) } else { get_field(184).get_u64_le() };
    let channel_headers_end = HEADER_BYTES * (channel_count + 1);
    if !(channel_headers_end as u64..=bytes.len() as u64).contains(&data_start) {
        return Err(create_error(format!("header ends early, or does not hold its {channel_count} channels")));
    }
    let channels = ChannelHeaders { bytes: &bytes[HEADER_BYTES..channel_headers_end], is_gdf_2 };
    let layouts: Vec<_> = (0..channel_count).map(|channel| channels.parse_layout(channel)).try_collect()?;
    let sizes = layouts.iter().map(|(element_type, length)| length.saturating_mul(element_type.byte_size()));
    let record_bytes = sizes.fold(0, usize::saturating_add);
    require!(record_bytes > 0, "it holds no signals");

    let (data, declared_count) = (bytes.slice(data_start as usize..), get_field(236).get_i64_le());
    let stored_count = data.len() / record_bytes;
    // A count of −1 means that the recording was not closed, and so has no event table.
    let record_count = if declared_count == -1 { Some(stored_count) } else { declared_count.try_into().ok() };
    let record_count = record_count.filter(|count| (1..=stored_count).contains(count)).ok_or_else(|| {
        create_error(format!("header declares {declared_count} records, and the file holds {stored_count}"))
    })?;
    let fraction = f64::from(get_field(244).get_u32_le()) / f64::from(get_field(248).get_u32_le());
    let durations = (version >= FLOAT_DURATION_VERSION).then(|| get_field(244).get_f64_le()).into_iter();
    let record_seconds = durations.chain([fraction]).find(|seconds| (1e-6..1e9).contains(seconds));
    let record_seconds = record_seconds.ok_or_else(|| create_error("header has an invalid record duration"))?;

    let (mut recording, mut start) = (Recording { layout: "GDF recording".into(), ..Recording::default() }, 0);
    for (channel, &(element_type, length)) in layouts.iter().enumerate().filter(|(_, (_, length))| *length > 0) {
        let size = element_type.byte_size();
        // With mixed element types, a record's size may not be a multiple of this channel's element size.
        let (bytes, run_stride) = if record_bytes % size == 0 {
            (data.slice(start..), record_bytes / size)
        } else {
            let records = data.chunks(record_bytes).take(record_count);
            (records.flat_map(|record| &record[start..][..length * size]).copied().collect(), length)
        };
        start += length * size;
        let buffer = NumericBuffer { bytes, element_type, is_big_endian: false };
        let locations = SampleLocations::strided(0, 1, length).repeat(record_count, run_stride);
        // The quotient of a rounded duration, such as 1/250 s, is inexact.
        let rate = (1e9 * length as f64 / record_seconds).round() / 1e9;
        let signal = Signal::new(&parse_text(channels.get_field(channel, 0, 16)), rate, &buffer, locations);
        recording.signals.push(channels.scale_signal(channel, signal)?);
    }
    if declared_count == -1 {
        recording.diagnostics.add_flag("The recording was not closed, so it has no event table.");
    } else {
        events::add_event_table(&mut recording, &data[record_count * record_bytes..], version)?;
    }
    let triggers = read_triggers(&mut recording, options, &TRIGGER_NAMES)?;
    recording.events.extend(triggers);
    Ok(recording)
}
