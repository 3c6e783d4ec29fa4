//! Splits an XDF file's little-endian chunks into streams, and decodes their samples.

use bytes::{Buf, Bytes};
use evofa_core::{Error, Result, limits, numeric_buffer::NumericBuffer, session::Event};
use itertools::Itertools;

use super::{header::StreamHeader, offsets::ClockCorrection};
use crate::raw::allocation::reserve_bytes;

/// The first bytes of an XDF file.
pub const MAGIC: &[u8] = b"XDF:";
const STREAM_HEADER: u16 = 2;
const SAMPLES: u16 = 3;
const CLOCK_OFFSET: u16 = 4;
const STREAM_FOOTER: u16 = 6;

/// One stream, whose samples are decoded on demand.
#[derive(Default)]
pub struct Stream {
    id: u32,
    pub header: StreamHeader,
    /// Each chunk's sample count and encoded samples.
    chunks: Vec<(usize, Bytes)>,
    pub sample_count: usize,
    /// Times on the stream's clock, each with the offset to the recorder's clock.
    pub clock_offsets: Vec<(f64, f64)>,
    pub has_footer: bool,
}

/// Consumes an integer that is prefixed with its size in bytes.
fn take_length(bytes: &mut &[u8]) -> Option<usize> {
    let size = bytes.try_get_u8().ok().filter(|size| [1, 4, 8].contains(size))?;
    bytes.try_get_uint_le(size.into()).ok()?.try_into().ok()
}

/// Consumes a byte string that is prefixed with its length.
fn take_prefixed<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = take_length(bytes)?;
    bytes.split_off(..length)
}

/// Returns the file's streams. A name that several streams share gets the stream's ID as a suffix.
pub fn parse_streams(bytes: &Bytes) -> Result<Vec<Stream>> {
    let (mut streams, mut rest) = (Vec::<Stream>::new(), &bytes[MAGIC.len()..]);
    while !rest.is_empty() {
        let position = bytes.len() - rest.len();
        let create_error = |problem| Error::Truncated(format!("the XDF chunk at byte {position} {problem}"));
        let mut chunk = take_prefixed(&mut rest).ok_or_else(|| create_error("is incomplete"))?;
        let tag = chunk.try_get_u16_le().map_err(|_| create_error("has no tag"))?;
        if ![STREAM_HEADER, SAMPLES, CLOCK_OFFSET, STREAM_FOOTER].contains(&tag) {
            continue;
        }
        let id = chunk.try_get_u32_le().map_err(|_| create_error("has no stream ID"))?;
        match (tag, streams.iter_mut().find(|stream| stream.id == id)) {
            (STREAM_HEADER, None) => {
                let header = StreamHeader::parse(&String::from_utf8_lossy(chunk))?;
                streams.push(Stream { id, header, ..Stream::default() });
                limits::SIGNALS.check(streams.len())?;
            }
            (SAMPLES, Some(stream)) => {
                let count = take_length(&mut chunk).filter(|&count| count <= chunk.len());
                let count = count.ok_or_else(|| create_error("has an invalid sample count"))?;
                stream.sample_count += count;
                stream.chunks.push((count, bytes.slice_ref(chunk)));
            }
            (CLOCK_OFFSET, Some(stream)) => {
                let values = [(); 2].map(|()| chunk.try_get_f64_le().ok().filter(|value| value.is_finite()));
                let offset = values[0].zip(values[1]).ok_or_else(|| create_error("has an invalid clock offset"))?;
                stream.clock_offsets.push(offset);
            }
            (STREAM_FOOTER, Some(stream)) => stream.has_footer = true,
            _ => return Err(create_error("has an undeclared or repeated stream ID")),
        }
    }
    let name_counts = streams.iter().map(|stream| stream.header.name.clone()).counts();
    for stream in streams.iter_mut().filter(|stream| name_counts[&stream.header.name] > 1) {
        stream.header.name += &format!(" {}", stream.id);
    }
    Ok(streams)
}

impl Stream {
    /// Calls `visit` with each sample's time on the recorder's clock, and its values or first string.
    fn for_each_sample(&self, visit: &mut dyn FnMut(f64, &[u8]) -> Result<()>) -> Result<()> {
        let StreamHeader { name, nominal_rate, element_type, channels, .. } = &self.header;
        let create_error = || Error::Truncated(format!("the XDF stream {name} has an invalid chunk of samples"));
        let correction = ClockCorrection::fit(&self.clock_offsets).map_err(|error| error.with_context(name))?;
        let (step, mut time) = (if *nominal_rate > 0.0 { 1.0 / nominal_rate } else { 0.0 }, 0.0);
        for (count, chunk) in &self.chunks {
            let mut rest = &chunk[..];
            for _ in 0..*count {
                // A sample without a timestamp follows the previous one at the nominal rate.
                let timestamp = match rest.try_get_u8() {
                    Ok(0) => Some(time + step),
                    Ok(8) => rest.try_get_f64_le().ok(),
                    _ => None,
                };
                time = timestamp.filter(|time| time.abs() < 1e11).ok_or_else(create_error)?;
                let values = match element_type {
                    Some(element_type) => rest.split_off(..element_type.byte_size() * channels.len()),
                    None => take_prefixed(&mut rest)
                        .filter(|_| (1..channels.len()).all(|_| take_prefixed(&mut rest).is_some())),
                };
                visit(correction.correct_time(time), values.ok_or_else(create_error)?)?;
            }
            if !rest.is_empty() {
                return Err(create_error());
            }
        }
        Ok(())
    }

    fn create_buffer(&self, bytes: Vec<u8>) -> Option<NumericBuffer> {
        Some(NumericBuffer { bytes: bytes.into(), element_type: self.header.element_type?, is_big_endian: false })
    }

    /// Returns each sample's time, and the values as `[sample_count, channel_count]`.
    pub fn read_signals(&self) -> Result<(Vec<f64>, NumericBuffer)> {
        limits::VALUES.check(self.sample_count)?;
        // Optional timestamps lie between the samples, so a strided view cannot address them in the file.
        let mut bytes = reserve_bytes(self.chunks.iter().map(|(_, chunk)| chunk.len()).sum())?;
        let mut times = Vec::new();
        self.for_each_sample(&mut |time, values| {
            times.push(time);
            bytes.extend_from_slice(values);
            Ok(())
        })?;
        let string_error = || Error::Invalid(format!("the stream {} holds strings", self.header.name));
        Ok((times, self.create_buffer(bytes).ok_or_else(string_error)?))
    }

    /// Returns an event for each marker on the first channel, except for empty strings and the number 0.
    pub fn read_markers(&self) -> Result<Vec<Event>> {
        let (mut events, mut previous_code) = (Vec::new(), 0.0);
        self.for_each_sample(&mut |time, values| {
            if let Some(buffer) = self.create_buffer(values.into()) {
                let code = buffer.to_vec()[0];
                // A regularly sampled stream holds a code for as long as its trigger is high.
                let is_held = self.header.nominal_rate > 0.0 && code == previous_code;
                if code != 0.0 && code.is_finite() && !is_held {
                    events.push(Event::from_class(time, 0.0, &code.to_string()));
                }
                previous_code = code;
            } else if !values.trim_ascii().is_empty() {
                events.push(Event::new(time, 0.0, &String::from_utf8_lossy(values)));
            }
            limits::EVENTS.check(events.len())
        })?;
        Ok(events)
    }
}
