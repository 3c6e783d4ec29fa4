//! Frequency bands.

use std::{fmt, str::FromStr};

use itertools::iproduct;
use serde::{Deserialize, Serialize};

use crate::{Error, Result, require, text::parse_decimal};

const MAX_FREQUENCY_HZ: f64 = 1e5;

/// The standard bands and their edges in Hz.
pub const BANDS: [(&str, [f64; 2]); 5] = [
    ("delta", [1.0, 4.0]),
    ("theta", [4.0, 8.0]),
    ("alpha", [8.0, 14.0]),
    ("beta", [14.0, 31.0]),
    ("gamma", [31.0, 50.0]),
];

/// A named frequency range in Hz that includes its lower edge and excludes its upper edge.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Band {
    pub name: String,
    pub edges: [f64; 2],
}

impl Band {
    /// Returns the standard bands.
    pub fn list_standard() -> Vec<Self> {
        BANDS.map(|(name, edges)| Self { name: name.into(), edges }).into()
    }

    /// Returns the names of the standard bands.
    pub fn list_standard_names() -> Vec<String> {
        BANDS.map(|(name, _)| name.to_owned()).into()
    }

    /// Fails if a band has the same name but different edges in `calibration` and `recording`.
    pub fn check_same_edges(calibration: &[Self], recording: &[Self]) -> Result<()> {
        for (expected, band) in iproduct!(calibration, recording).filter(|(a, b)| a.name == b.name) {
            require!(band == expected, "it has the band {band}, and the calibration has {expected}");
        }
        Ok(())
    }

    /// Returns whether `name` is a standard band, ignoring case.
    pub fn is_standard(name: &str) -> bool {
        BANDS.iter().any(|(standard_name, _)| standard_name.eq_ignore_ascii_case(name))
    }
}

/// Parses `alpha`, `mu:8-12`, `mu=8-12` or `8-12`.
impl FromStr for Band {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let text = text.trim().to_lowercase();
        let (name, range) = text.split_once([':', '=']).unwrap_or((&text, &text));
        let edges = range.split_once('-').and_then(|(low, high)| Some([parse_decimal(low)?, parse_decimal(high)?]));
        let edges = edges.or(BANDS.iter().find(|(standard_name, _)| *standard_name == text).map(|&(_, edges)| edges));
        let edges =
            edges.filter(|&[low, high]| 0.0 <= low && low < high && high <= MAX_FREQUENCY_HZ && !name.is_empty());
        let message = format!("a band is delta, theta, alpha, beta, gamma or such as mu:8-12, not \"{text}\"");
        edges.map(|edges| Self { name: name.trim().into(), edges }).ok_or(Error::InvalidSetting(message))
    }
}

impl fmt::Display for Band {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{}-{}", self.name, self.edges[0], self.edges[1])
    }
}

impl From<Band> for String {
    fn from(band: Band) -> Self {
        band.to_string()
    }
}

impl TryFrom<String> for Band {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}
