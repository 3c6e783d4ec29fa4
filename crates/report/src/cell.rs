//! The cells of a table. Numbers stay numeric until a renderer formats them.

use std::fmt;

use evofa_core::{
    report::{Difference, Findings, Score},
    text::{format_percent_value, format_points},
};

/// One cell of a [`TextTable`](crate::text_table::TextTable).
#[derive(Clone, Debug, PartialEq)]
pub enum Cell {
    Text(String),
    /// A value that was not measured.
    Missing,
    /// A fraction, displayed as a percentage.
    Percent(Estimate),
    /// A difference of fractions, displayed as signed percentage points.
    Points(Estimate),
}

/// A measured value with its uncertainty.
#[derive(Clone, Debug, PartialEq)]
pub struct Estimate {
    pub value: f64,
    /// The standard deviation over subjects.
    pub sd: Option<f64>,
    /// The bounds of the 95% confidence interval.
    pub interval: Option<(f64, f64)>,
    /// The footnote mark, which is empty unless the value is void.
    pub mark: &'static str,
}

impl Estimate {
    /// Creates an estimate with no standard deviation or interval.
    pub(crate) fn new(value: f64, mark: &'static str) -> Self {
        Self { value, sd: None, interval: None, mark }
    }
}

impl Cell {
    /// Creates the cell of `score`, with the statistics that `spread` selects.
    pub(crate) fn from_score(findings: &Findings, score: Option<&Score>, spread: Spread) -> Self {
        let Some(score) = score else { return Self::Missing };
        let sd = score.sd.filter(|_| matches!(spread, Spread::Sd | Spread::Both));
        let interval = score.low.zip(score.high).filter(|_| matches!(spread, Spread::Interval | Spread::Both));
        let mark = findings.get_mark(score.method, score.shots);
        Self::Percent(Estimate { value: score.accuracy, sd, interval, mark })
    }

    /// Creates the cell of a paired difference, with its interval.
    pub(crate) fn from_difference(findings: &Findings, difference: &Difference) -> Self {
        let &Difference { method, shots, difference, low, high, .. } = difference;
        let mark = findings.get_mark(method, shots);
        Self::Points(Estimate { interval: low.zip(high), ..Estimate::new(difference, mark) })
    }

    /// Formats the value and the interval separately, such as "80.0 ± 5.0" and "70.0 to 90.0".
    pub fn format_parts(&self) -> (String, Option<String>) {
        let (estimate, format_number): (_, fn(f64) -> String) = match self {
            Self::Text(text) => return (text.clone(), None),
            Self::Missing => return ("–".into(), None),
            Self::Percent(estimate) => (estimate, format_percent_value),
            Self::Points(estimate) => (estimate, format_points),
        };
        let sd = estimate.sd.map(|sd| format!(" ± {}", format_percent_value(sd))).unwrap_or_default();
        let interval =
            estimate.interval.map(|(low, high)| format!("{} to {}", format_number(low), format_number(high)));
        (format_number(estimate.value) + &sd + estimate.mark, interval)
    }
}

/// The measures of uncertainty that a score's cell displays.
#[derive(Clone, Copy)]
pub(crate) enum Spread {
    Omitted,
    Sd,
    Interval,
    Both,
}

impl<T: Into<String>> From<T> for Cell {
    fn from(text: T) -> Self {
        Self::Text(text.into())
    }
}

impl PartialEq<str> for Cell {
    fn eq(&self, other: &str) -> bool {
        matches!(self, Self::Text(text) if text == other)
    }
}

impl fmt::Display for Cell {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.format_parts() {
            (value, Some(interval)) => write!(formatter, "{value} ({interval})"),
            (value, None) => formatter.write_str(&value),
        }
    }
}
