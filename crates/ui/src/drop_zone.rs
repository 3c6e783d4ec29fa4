//! File input by drag and drop or by file picker.

use evofa_core::{require, sorting::CompactSort, worker::UserFile};
use leptos::{ev, prelude::*, task::spawn_local};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;

use crate::{
    error_message::ErrorMessage,
    state::{Page, Tab},
    when::When,
};

#[wasm_bindgen(raw_module = "./directories.js")]
extern "C" {
    #[wasm_bindgen(js_name = getDroppedFiles)]
    fn get_dropped_files(transfer: &web_sys::DataTransfer) -> js_sys::Promise;

    #[wasm_bindgen(js_name = pickDirectory)]
    async fn pick_directory() -> JsValue;
}

/// Renders the drop target and the file pickers.
#[component]
pub fn DropZone(page: Page) -> impl IntoView {
    let is_hovering = RwSignal::new(false);
    // The whole window handles drops; otherwise a drop outside the zone would navigate away and lose the results.
    window_event_listener(ev::dragover, move |event| {
        event.prevent_default();
        is_hovering.set(true);
    });
    window_event_listener(ev::dragleave, move |_| is_hovering.set(false));
    window_event_listener(ev::drop, move |event| {
        event.prevent_default();
        is_hovering.set(false);
        let Some(files) = event.data_transfer().map(|transfer| get_dropped_files(&transfer)) else { return };
        page.open_files(Box::pin(async move {
            let files = JsFuture::from(files).await.map_or(Vec::new(), |files| collect_files(&files));
            require!(!files.is_empty(), "No file was in that drop");
            Ok((files, Vec::new()))
        }));
    });
    let open_files =
        move |list: &JsValue| page.open_files(Box::pin(std::future::ready(Ok((collect_files(list), Vec::new())))));
    let prompt = move || match (page.active_tab.get(), page.workspace.has_source()) {
        (Tab::Evaluate, _) => "Drop a session's features or recordings here",
        (Tab::Label, false) => "Drop the session to calibrate on",
        (Tab::Label, true) => "Drop the recording to label",
        (Tab::Train, _) => "Drop the sessions to train on, or their folder",
        (Tab::Study, _) => "Drop a study's folder, or all its files",
    };
    view! {
        <section class="drop-zone" class:hovering=is_hovering aria-label="Open a session">
            <div>
                <p class="prompt">{prompt}</p>
                <p class="hint">"A data set, your own tables or arrays, raw EEG, or a report. Files stay on this computer."</p>
            </div>
            <div class="actions">
                <label class="button primary">
                    "Choose files"
                    <input type="file" multiple class="visually-hidden" on:change:target=move |event| {
                        event.target().files().iter().for_each(|list| open_files(list));
                        // Clearing the value makes choosing the same file again fire a change event.
                        event.target().set_value("");
                    } />
                </label>
                <button class="button" on:click=move |_| spawn_local(async move { open_files(&pick_directory().await) })>"Choose a folder"</button>
                <When condition=move || page.active_tab.get() != Tab::Study>
                    <button class="button" on:click=move |_| page.open_sample()>
                        "Try a sample" <small>" (simulated)"</small>
                    </button>
                </When>
            </div>
        </section>
        <ErrorMessage get_error=move || page.drop_error.get() />
    }
}

/// Returns the files of a JavaScript list, in natural order of their names.
fn collect_files(list: &JsValue) -> Vec<UserFile> {
    let files = js_sys::Array::from(list).into_iter().map(|file| UserFile(file.unchecked_into()));
    files.sorted_naturally_by(|file| file.0.name()).collect()
}
