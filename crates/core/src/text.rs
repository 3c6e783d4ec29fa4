//! Text formatting shared by messages and reports, and parsing of setting values.

use std::{fmt::Display, str::FromStr};

use itertools::Itertools;
use strum::IntoEnumIterator;
use unicode_normalization::UnicodeNormalization;

use crate::{Error, Result};

/// Joins the names of the two sessions of a session split.
pub const SESSION_PAIR_SEPARATOR: &str = " → ";

/// Formats a count with its noun: "1 shot", "5 shots", "2 classes".
pub fn format_count(count: usize, noun: &str) -> String {
    let suffix = match count {
        1 => "",
        _ if noun.ends_with('s') => "es",
        _ => "s",
    };
    format!("{count} {noun}{suffix}")
}

/// Formats a list: "a", "a and b", "a, b and c".
pub fn format_list(items: impl IntoIterator<Item = impl Display>) -> String {
    let items = items.into_iter().map(|item| item.to_string()).collect_vec();
    match items.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => items.concat(),
    }
}

/// Formats a fraction as a percentage with one decimal.
pub fn format_percent(fraction: f64) -> String {
    format_percent_value(fraction) + "%"
}

/// Formats a percentage without `%`, for a table whose header has the unit.
pub fn format_percent_value(fraction: f64) -> String {
    format!("{:.1}", 100.0 * fraction)
}

/// Returns " (95% interval 60.0% to 70.0%)", or an empty string if a bound is missing.
pub fn format_interval(low: Option<f64>, high: Option<f64>) -> String {
    low.zip(high).map_or(String::new(), |(low, high)| {
        format!(" (95% interval {} to {})", format_percent(low), format_percent(high))
    })
}

/// Formats a difference of two fractions as signed percentage points.
pub fn format_points(difference: f64) -> String {
    // Adding zero turns a rounded -0.0 into 0.0.
    format!("{:+.1}", (1000.0 * difference).round() / 10.0 + 0.0)
}

/// Parses a comma-separated list, skipping blank items.
pub fn parse_list(text: &str) -> Vec<String> {
    text.split(',').map(str::trim).filter(|name| !name.is_empty()).map(String::from).collect()
}

/// Converts `name` to lower case and Unicode NFD for comparison. macOS stores accents decomposed.
pub fn normalize_name(name: &str) -> String {
    name.to_lowercase().nfd().collect()
}

/// Returns whether `cell` is empty or marks a missing value.
pub fn is_missing(cell: &str) -> bool {
    ["", "na", "n/a", "nan", "#n/a"].iter().any(|word| cell.eq_ignore_ascii_case(word))
}

/// Returns `count` names such as "channel 1", "channel 2".
pub fn generate_names(prefix: &str, count: usize) -> Vec<String> {
    (1..=count).map(|number| format!("{prefix} {number}")).collect()
}

/// Parses the value of the integer setting `name`.
pub fn parse_integer<T: FromStr>(name: &str, text: &str) -> Result<T> {
    text.trim().parse().map_err(|_| Error::InvalidSetting(format!("{name} takes whole numbers, not \"{text}\"")))
}

/// Parses a decimal number, rejecting words such as `inf`.
pub fn parse_decimal(text: &str) -> Option<f64> {
    let text = Some(text.trim())
        .filter(|text| !text.is_empty() && text.bytes().all(|byte| b"0123456789+-.eE".contains(&byte)))?;
    // The standard parser's tables would add 11 KB to the UI's wasm.
    #[cfg(all(feature = "js-float-parser", target_arch = "wasm32"))]
    return Some(wasm_bindgen::JsValue::from(text).unchecked_into_f64()).filter(|value| !value.is_nan());
    #[cfg(not(all(feature = "js-float-parser", target_arch = "wasm32")))]
    text.parse().ok()
}

/// Like [`parse_integer`], but returns `None` if `text` is blank or "all".
pub fn parse_optional_integer(name: &str, text: &str) -> Result<Option<usize>> {
    (!matches!(text.trim(), "" | "all")).then(|| parse_integer(name, text)).transpose()
}

/// Parses the value of the enum setting `name`. The error lists the valid values.
pub fn parse_choice<T: FromStr + IntoEnumIterator + Display>(name: &str, text: &str) -> Result<T> {
    let to_error =
        |_| Error::InvalidSetting(format!("{name} cannot be \"{text}\"; the choices are {}", format_list(T::iter())));
    text.parse().map_err(to_error)
}
