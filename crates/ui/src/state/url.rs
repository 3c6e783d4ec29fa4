//! Settings in the URL's query string, named as the CLI flags: `?device=gpu&episodes=2&shots=1,5`.

use evofa_core::{Error, Result, text::format_list};
use gloo::utils::{history, window};
use itertools::Itertools;
use leptos::prelude::*;
use wasm_bindgen::JsValue;
use web_sys::UrlSearchParams;

use super::{
    form::Form,
    form_values::{Flags, RECORDING_PREFIX},
};

/// Flags whose values can name a file, subject or class. They are read from the URL, but never written to it.
const PRIVATE_FLAGS: [&str; 9] = [
    "labels",
    "events",
    "drop-classes",
    "merge-classes",
    "variable",
    "task",
    "credit",
    "session",
    "calibration-session",
];

/// Copies the URL's settings into `form`. Fails if a name is unknown, after copying the others.
pub fn read_settings(form: Form) -> Result<()> {
    let query = window().location().search().and_then(|query| UrlSearchParams::new_with_str(&query)).ok();
    let mut unknown_names = Vec::new();
    for pair in query.iter().flat_map(|query| js_sys::Array::from(query)) {
        let [name, text] = [0, 1].map(|index| js_sys::Array::from(&pair).get(index).as_string().unwrap_or_default());
        if form.has_field(&name) { form.set_text(&name, &text) } else { unknown_names.push(format!("\"{name}\"")) }
    }
    // A field shows its canonical text, since a drop-down list has no option for a blank `?drop-missing`.
    form.replace_fields(&|_| true, &form.flags.get_untracked());
    if query.is_some_and(|query| query.has("methods") && !query.has("study-methods")) {
        let values = form.values.get_untracked();
        let methods = values.protocol.iter_methods();
        form.set_text("study-methods", &methods.filter(|method| values.settings.methods.contains(method)).join(","));
    }
    if unknown_names.is_empty() {
        return Ok(());
    }
    Err(Error::InvalidSetting(format!("The address has an unknown setting: {}", format_list(unknown_names))))
}

/// Writes `flags` to the URL, so that a link reproduces them.
pub fn write_settings(flags: &Flags) {
    let Ok(query) = UrlSearchParams::new() else { return };
    for (key, text) in flags {
        if !PRIVATE_FLAGS.contains(&key.trim_start_matches(RECORDING_PREFIX)) {
            query.set(key, text);
        }
    }
    // Alone, `methods` also selects a study's methods.
    if query.has("methods") && !query.has("study-methods") {
        query.set("study-methods", "default");
    }
    let url = format!("?{}", query.to_string()).replace("%2C", ",");
    history().replace_state_with_url(&JsValue::NULL, "", Some(&url)).ok();
}
