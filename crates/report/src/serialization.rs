//! Reports as JSON, and settings as command-line flags.

use evofa_core::session::ReadOptions;
use itertools::Itertools;
use serde::Serialize;

/// Formats settings as command-line flags.
pub fn format_flags<'a>(settings: impl IntoIterator<Item = (&'a String, &'a String)>) -> String {
    let read_defaults = ReadOptions::default().list_flags();
    let find_default = |name: &str| read_defaults.iter().find(|(flag, _)| *flag == name).map(|(_, text)| text.as_str());
    let format_flag = |(name, value): (&String, &String)| match (find_default(name), value.as_str()) {
        // A boolean read option is a switch, which takes no value.
        (Some("false"), "true") => Some(format!("--{name}")),
        // Settings store an unset limit as "all". A read option keeps "all", which may name a column or class.
        (None, "all") => None,
        _ if value.chars().all(|c| c.is_alphanumeric() || "_,.:+-".contains(c)) => Some(format!("--{name} {value}")),
        _ => Some(format!("--{name} '{}'", value.replace('\'', r"'\''"))),
    };
    settings.into_iter().filter_map(format_flag).join(" ")
}

/// Serialises `value` as indented JSON with a final newline.
pub fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).expect("all map keys in a report are strings") + "\n"
}
