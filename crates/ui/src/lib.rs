//! The web UI. It renders the coordinator worker's results and computes none itself.
//!
//! [`state`] holds the signals and the actions that update them. The components depend on it, never the reverse.

mod app;
mod chart;
mod comparison;
mod deferred;
mod details;
mod downloads;
mod drop_zone;
mod error_message;
mod field;
mod figure_settings;
mod file_download;
mod glossary;
mod input_summary;
mod keyed_list;
mod labels;
mod manifest_table;
mod notices;
mod offline;
mod page_text;
mod progress;
mod question;
mod read_options;
mod result_actions;
mod result_status;
mod results;
mod results_table;
mod saved_items;
mod settings_form;
mod state;
mod study;
mod tabs;
mod training;
mod when;

/// Mounts the application on the document's body.
#[wasm_bindgen::prelude::wasm_bindgen(start)]
pub fn mount() {
    console_error_panic_hook::set_once();
    leptos::mount::mount_to_body(app::App);
}
