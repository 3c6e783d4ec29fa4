//! The controls that save work in the browser, and the list of saved items.

use futures::FutureExt;
use itertools::Itertools;
use leptos::{ev::MouseEvent, prelude::*, task::spawn_local};

use crate::{
    field::NameInput,
    file_download::download_blob,
    keyed_list::KeyedList,
    state::{BrowserStorage, Item, Page, ask_user},
    when::When,
};

const EVICTION_NOTE: &str = "The browser may delete saved work when space is short or after a week without a visit.";

fn download_item(storage: BrowserStorage, key: String) {
    spawn_local(async move {
        storage.open_item(key).await.0.iter().for_each(|file| download_blob(&file.0.name(), file.0.clone().into()))
    });
}

/// Renders a button that stores the item that `get_item` returns under `key`.
#[component]
pub fn SaveButton(
    storage: BrowserStorage,
    key: Memo<Option<String>>,
    #[prop(into)] get_item: Callback<(), Option<Item>>,
) -> impl IntoView {
    let saved_key = Memo::new(move |_| key.get().filter(|key| storage.has_key(&|other| other == key)));
    view! {
        <button class="button small" on:click=move |_| get_item.run(()).into_iter().for_each(|item| storage.save_item(item))>"Save in this browser"</button>
        <SavedNotice storage saved_key text="Saved. It is listed at the top of the page." />
    }
    .into_any()
}

/// Renders `text` if there is a `saved_key`, and offers that item's file unless the browser has agreed to keep it.
#[component]
pub fn SavedNotice(storage: BrowserStorage, saved_key: Memo<Option<String>>, text: &'static str) -> impl IntoView {
    view! {
        <span class="hint" role="status">
            {move || saved_key.read().is_some().then_some(text)}
            <When condition=move || saved_key.read().is_some() && !storage.is_persistent.get()>
                " "{EVICTION_NOTE}" "
                <button class="button small" on:click=move |_| download_item(storage, saved_key.get().unwrap_or_default())>"Download a copy, with file names"</button>
            </When>
        </span>
    }
    .into_any()
}

/// Renders the button that removes a list item and the one that undoes it. They do not overlap, so a double click does not undo.
#[component]
pub fn RemoveButtons(
    verb: &'static str,
    #[prop(into)] get_name: Callback<(), String>,
    #[prop(into)] is_removed: Callback<(), bool>,
    #[prop(into)] set_removed: Callback<(bool,)>,
) -> impl IntoView {
    let render_button = move |label: &'static str, removes: bool| {
        // The second click of a double click may land on another item if the first one changed the layout.
        let on_click = move |event: MouseEvent| {
            if event.detail() < 2 {
                set_removed.run((removes,))
            }
        };
        let name = move || format!("{label} {}", get_name.run(()));
        view! { <button class="button small" class:invisible=move || is_removed.run(()) == removes aria-label=name on:click=on_click>{label}</button> }
    };
    vec![render_button(verb, true), render_button("Undo", false)].into_any()
}

/// Renders the list of saved items.
#[component]
pub fn SavedWork(page: Page) -> impl IntoView {
    let storage = page.storage;
    let render_item = move |key: String| {
        let key = StoredValue::new(key);
        let item = Memo::new(move |_| {
            storage.items.get().into_iter().find(|item| item.key == *key.read_value()).unwrap_or_default()
        });
        let (get_title, is_deleted) = (move || item.get().title, move || item.read().is_deleted);
        view! {
            <li class:removed=is_deleted>
                <span class="item" inert=is_deleted>
                    <NameInput label=move || format!("Name of {}", get_title()) get_text=get_title set_text=move |label| storage.rename_item(key.get_value(), label) />
                    <small class="hint">{move || item.get().saved_at}</small>
                    <button class="button small" aria-label=move || format!("Open {}", get_title()) on:click=move |_| page.open_files(Box::pin(storage.open_item(key.get_value()).map(Ok)))>"Open"</button>
                    <button class="button small" aria-label=move || format!("Download {}", get_title()) on:click=move |_| download_item(storage, key.get_value())>"Download"</button>
                </span>
                <RemoveButtons verb="Delete" get_name=get_title is_removed=is_deleted set_removed=move |is_deleted| storage.set_deleted(key.get_value(), is_deleted) />
            </li>
        }
        .into_any()
    };
    let list_keys = move || storage.items.get().into_iter().map(|item| item.key).collect_vec();
    let delete_all = move |_| {
        if ask_user("Delete all work that is saved in this browser?") {
            list_keys().into_iter().for_each(|key| storage.set_deleted(key, true));
        }
    };
    let count_saved = move || storage.items.read().iter().filter(|item| !item.is_deleted).count();
    view! {
        {move || storage.error.get().map(|error| view! {
            <p class="message error floating" role="alert">{error}" "<button class="button small" on:click=move |_| storage.error.set(None)>"Close"</button></p>
        })}
        <When condition=move || !storage.items.read().is_empty()>
            <details class="settings" data-testid="saved">
                <summary>{move || format!("Saved in this browser ({})", count_saved())}</summary>
                <ul class="items"><KeyedList keys=list_keys render_item /></ul>
                <div class="actions">
                    <button class="button small" on:click=delete_all>"Delete all saved work"</button>
                    <span class="hint">"A deletion can be undone until you leave the page. " {move || (!storage.is_persistent.get()).then_some(EVICTION_NOTE)}</span>
                </div>
            </details>
        </When>
    }
}
