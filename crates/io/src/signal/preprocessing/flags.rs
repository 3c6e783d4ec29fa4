//! Parses and validates the preprocessing flags.

use evofa_core::{Error, Result, question::Choice, session::ReadOptions, text::parse_decimal};

/// The flags that select or transform a recording's samples.
pub const PREPROCESSING_FLAGS: [&str; 8] =
    ["epoch-start", "epoch-end", "pick-channels", "interpolate", "reference", "notch", "band-pass", "resample"];
/// The value of `--reference` that stands for all selected channels.
pub const AVERAGE_KEYWORD: &str = "average";
/// The item of `--interpolate` that stands for the channels that are marked bad.
pub const BADS_KEYWORD: &str = "bads";

/// The cutoff frequencies of `--band-pass` in Hz.
#[derive(Clone, Copy)]
pub enum PassBand {
    Above(f64),
    Below(f64),
    Between(f64, f64),
}

impl PassBand {
    /// Parses `8-30`, `1-` (high-pass), or `0-30` or `-30` (low-pass).
    pub fn parse(text: &str) -> Result<Self> {
        let parse_edge = |edge: &str, default: f64| match edge.trim() {
            "" => Some(default),
            edge => parse_decimal(edge),
        };
        let edges = text.split_once(['-', '–']);
        match edges.and_then(|(low, high)| parse_edge(low, 0.0).zip(parse_edge(high, f64::INFINITY))) {
            Some((0.0, high)) if 0.0 < high && high.is_finite() => Ok(Self::Below(high)),
            Some((low, f64::INFINITY)) if 0.0 < low && low.is_finite() => Ok(Self::Above(low)),
            Some((low, high)) if 0.0 < low && low < high => Ok(Self::Between(low, high)),
            _ => Err(Error::InvalidSetting(format!(
                "band-pass takes ascending frequencies in Hz, such as 8-30, 1- (high-pass) or 0-30 (low-pass), \
                 not \"{text}\""
            ))),
        }
    }

    /// Returns the lower and upper edge. An absent one is 0 or infinite.
    pub fn get_edges(self) -> [f64; 2] {
        match self {
            Self::Above(low) => [low, f64::INFINITY],
            Self::Below(high) => [0.0, high],
            Self::Between(low, high) => [low, high],
        }
    }
}

/// Returns whether `names` contains `keyword`, ignoring case.
pub fn contains_keyword(names: &[String], keyword: &str) -> bool {
    names.iter().any(|name| name.eq_ignore_ascii_case(keyword))
}

/// Fails if a preprocessing flag is invalid for every recording.
pub fn check_preprocessing_flags(options: &ReadOptions) -> Result<()> {
    options.band_pass.as_deref().map(PassBand::parse).transpose()?;
    let start = options.epoch_start.unwrap_or(0.0);
    let message = match (options.epoch_end, options.trial_seconds) {
        (Some(_), Some(_)) => "epoch-end and trial-seconds both set the end of a trial; give only one".into(),
        (Some(end), _) | (_, Some(end)) if end <= start => {
            format!("a trial must end after epoch-start, which is {start} s from its event, not at {end} s")
        }
        _ if options.reference.len() > 1 && contains_keyword(&options.reference, AVERAGE_KEYWORD) => {
            "reference takes either \"average\" or channel names, not both".into()
        }
        _ => return Ok(()),
    };
    Err(Error::InvalidSetting(message))
}

/// Returns whether preprocessing with `options` could conceal a dead channel or mix it into the others.
pub fn requires_screening(options: &ReadOptions) -> bool {
    options.band_pass.is_some() || !options.reference.is_empty() || !options.interpolate.is_empty()
}

/// Returns each preprocessing flag with its value in `options`, which is empty if it is not set.
pub fn list_preprocessing_choices(options: &ReadOptions) -> impl Iterator<Item = Choice> + use<> {
    let flags = options.list_flags().into_iter().filter(|(flag, _)| PREPROCESSING_FLAGS.contains(flag));
    flags.map(|(flag, value)| Choice::new(flag, value))
}
