//! Adapts the messages that the page shares with the command line, which write a setting as `--name`.

use evofa_core::Error;

use crate::state::find_field;

fn get_control_name(flag: &str) -> Option<String> {
    match flag {
        "labels" => Some("the manifest's Class column".into()),
        "manifest" => Some("the manifest".into()),
        _ => find_field(flag).map(|field| format!("“{}”", field.label)),
    }
}

/// Returns `text` with each flag replaced by the name of its control.
pub fn replace_flags(text: &str) -> String {
    let mut pieces = text.split("--");
    let mut result = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (flag, rest) =
            piece.split_at(piece.find(|c: char| !c.is_ascii_lowercase() && c != '-').unwrap_or(piece.len()));
        // Inside a word, two hyphens belong to a user's name for a file or class.
        let name = get_control_name(flag).filter(|_| !result.ends_with(char::is_alphanumeric));
        result += &(name.unwrap_or_else(|| format!("--{flag}")) + rest);
    }
    result.replace('`', "")
}

/// Formats `error` as a sentence.
pub fn format_error(error: &Error) -> String {
    let text = error.to_string();
    // An invalid setting's message starts with its name.
    let starts_with_flag =
        matches!(error, Error::InvalidSetting(_)) && text.split(' ').next().and_then(find_field).is_some();
    replace_flags(&format!("{}{text}.", if starts_with_flag { "--" } else { "" }))
}
