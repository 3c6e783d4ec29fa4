//! Parses the XML header of an XDF stream.

use evofa_core::{Error, Result, limits, numeric_buffer::ElementType};
use quick_xml::{Reader, escape::unescape, events::Event};

/// The description of one channel. A field that the header omits is empty.
#[derive(Clone, Default)]
pub struct Channel {
    pub label: String,
    pub kind: String,
    pub unit: String,
}

/// The description of a stream.
#[derive(Default)]
pub struct StreamHeader {
    pub name: String,
    pub kind: String,
    /// In Hz, or 0 for an irregular stream.
    pub nominal_rate: f64,
    /// `None` for a stream of strings.
    pub element_type: Option<ElementType>,
    pub channels: Vec<Channel>,
    /// The number of channel descriptions, which should be 0 or the channel count.
    pub description_count: usize,
}

fn create_error(problem: impl std::fmt::Display) -> Error {
    Error::Truncated(format!("an XDF stream header is invalid: {problem}"))
}

fn parse_format(format: &str) -> Result<Option<ElementType>> {
    Ok(Some(match format {
        "string" => return Ok(None),
        "int8" => ElementType::Int8,
        "int16" => ElementType::Int16,
        "int32" => ElementType::Int32,
        "int64" => ElementType::Int64,
        "float32" => ElementType::Float32,
        "double64" => ElementType::Float64,
        _ => return Err(create_error(format!("channel_format is \"{format}\""))),
    }))
}

impl StreamHeader {
    /// Parses `xml`. Channels without a label are numbered.
    pub fn parse(xml: &str) -> Result<Self> {
        let (mut header, mut channel) = (Self::default(), Channel::default());
        let [mut count, mut rate, mut format] = [const { String::new() }; 3];
        let (mut reader, mut path, mut content_start) = (Reader::from_str(xml), Vec::new(), 0);
        loop {
            let position = reader.buffer_position() as usize;
            match reader.read_event().map_err(create_error)? {
                Event::Start(element) => {
                    path.push(element.name().as_ref().to_owned());
                    limits::NESTING.check(path.len())?;
                    content_start = reader.buffer_position() as usize;
                }
                Event::End(_) => {
                    let content = xml.get(content_start..position).unwrap_or_default().trim();
                    let text = unescape(content).map_or_else(|_| content.into(), String::from);
                    match path.iter().skip(1).map(String::as_str).collect::<Vec<_>>()[..] {
                        ["name"] => header.name = text,
                        ["type"] => header.kind = text,
                        ["channel_count"] => count = text,
                        ["nominal_srate"] => rate = text,
                        ["channel_format"] => format = text,
                        ["desc", "channels", "channel", "label"] => channel.label = text,
                        ["desc", "channels", "channel", "name"] if channel.label.is_empty() => channel.label = text,
                        ["desc", "channels", "channel", "type"] => channel.kind = text,
                        ["desc", "channels", "channel", "unit"] => channel.unit = text,
                        ["desc", "channels", "channel"] => header.channels.push(std::mem::take(&mut channel)),
                        _ => {}
                    }
                    path.pop();
                    content_start = reader.buffer_position() as usize;
                    limits::SIGNALS.check(header.channels.len())?;
                }
                Event::Eof => break,
                _ => {}
            }
        }
        let channel_count = count.parse().ok().filter(|&count: &usize| count > 0);
        let channel_count = channel_count.ok_or_else(|| create_error(format!("channel_count is \"{count}\"")))?;
        limits::SIGNALS.check(channel_count)?;
        let nominal_rate = rate.parse().ok().filter(|&rate| rate == 0.0 || (1e-6..1e9).contains(&rate));
        header.nominal_rate = nominal_rate.ok_or_else(|| create_error(format!("nominal_srate is \"{rate}\"")))?;
        header.element_type = parse_format(&format)?;
        header.description_count = header.channels.len();
        header.channels.resize(channel_count, Channel::default());
        for (channel, number) in header.channels.iter_mut().zip(1..).filter(|(channel, _)| channel.label.is_empty()) {
            channel.label = format!("channel {number}");
        }
        Ok(header)
    }

    /// Returns whether the stream holds markers rather than signals.
    pub fn has_markers(&self) -> bool {
        let kind = self.kind.to_lowercase();
        self.element_type.is_none() || ["marker", "event", "trigger", "stim"].iter().any(|word| kind.starts_with(word))
    }
}
