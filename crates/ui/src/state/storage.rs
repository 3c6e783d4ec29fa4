//! Work that the user has saved in IndexedDB. Each item is a file and is opened like a dropped file.

use evofa_core::worker::{ManifestEdit, UserFile};
use futures::future::LocalBoxFuture;
use leptos::{prelude::*, task::spawn_local};
use serde::{Deserialize, Serialize};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;

#[wasm_bindgen(raw_module = "./store.js")]
extern "C" {
    #[wasm_bindgen(js_name = listItems)]
    fn list_items() -> js_sys::Promise;
    #[wasm_bindgen(js_name = putItem)]
    fn put_item(key: String, title: String, name: String, bytes: Vec<u8>, edits: JsValue) -> js_sys::Promise;
    #[wasm_bindgen(js_name = getItem)]
    fn get_item(key: String) -> js_sys::Promise;
    #[wasm_bindgen(js_name = renameItem)]
    fn rename_item(key: String, label: String) -> js_sys::Promise;
    #[wasm_bindgen(js_name = deleteItem)]
    fn delete_item(key: String) -> js_sys::Promise;
    #[wasm_bindgen(js_name = restoreItem)]
    fn restore_item(key: String) -> js_sys::Promise;
    #[wasm_bindgen(js_name = requestPersistence)]
    fn request_persistence() -> js_sys::Promise;
}

/// Converts `value` to plain JavaScript objects.
pub fn to_js_value(value: &impl Serialize) -> JsValue {
    value.serialize(&serde_wasm_bindgen::Serializer::json_compatible()).unwrap_or_default()
}

/// Serialises `value` with the browser's JSON writer, so that the page need not include one.
pub fn encode_json(value: &impl Serialize) -> Vec<u8> {
    let text = js_sys::JSON::stringify_with_replacer_and_space(&to_js_value(value), &JsValue::NULL, &2.into());
    text.map(String::from).unwrap_or_default().into_bytes()
}

/// An item to save.
pub struct Item {
    pub key: String,
    pub title: String,
    /// The file name, whose extension identifies the content.
    pub name: String,
    pub bytes: Vec<u8>,
    /// The manifest's edits, which the file does not hold.
    pub edits: Vec<ManifestEdit>,
}

/// An entry in the list of saved items.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ItemInfo {
    pub key: String,
    pub title: String,
    /// The date and time, formatted for the user's locale.
    pub saved_at: String,
    /// Whether the item is held only in memory, so that its deletion can be undone.
    pub is_deleted: bool,
}

/// The list of saved items and the last storage error.
#[derive(Clone, Copy, Default)]
pub struct BrowserStorage {
    pub items: RwSignal<Vec<ItemInfo>>,
    pub error: RwSignal<Option<String>>,
    /// Whether the browser has agreed not to evict the items.
    pub is_persistent: RwSignal<bool>,
    /// The manifest edits that were saved, opened or downloaded during this visit.
    pub(super) kept_edits: StoredValue<Vec<ManifestEdit>>,
}

impl BrowserStorage {
    /// Reloads the list, which is empty if the browser denies storage access.
    pub(super) async fn refresh_items(self) {
        let items =
            JsFuture::from(list_items()).await.ok().and_then(|items| serde_wasm_bindgen::from_value(items).ok());
        self.items.set(items.unwrap_or_default());
    }

    /// Returns whether a saved item's key satisfies `predicate`.
    pub fn has_key(self, predicate: &dyn Fn(&str) -> bool) -> bool {
        self.items.read().iter().any(|item| !item.is_deleted && predicate(&item.key))
    }

    /// Loads the file and edits of the item `key`, or returns `None` if it does not exist.
    pub(super) async fn load_item(key: String) -> Result<Option<(UserFile, Vec<ManifestEdit>)>, String> {
        let item = JsFuture::from(get_item(key)).await.map_err(get_error_message)?;
        serde_wasm_bindgen::from_value(item).map_err(|error| error.to_string())
    }

    /// Returns the file and edits of the item `key`, or records an error and returns neither.
    pub fn open_item(self, key: String) -> LocalBoxFuture<'static, (Vec<UserFile>, Vec<ManifestEdit>)> {
        Box::pin(async move {
            let item =
                Self::load_item(key).await.and_then(|item| item.ok_or("That was deleted in another tab.".into()));
            self.error.set(item.clone().err());
            self.refresh_items().await;
            item.iter().for_each(|(_, edits)| self.mark_kept(edits));
            item.map(|(file, edits)| (vec![file], edits)).unwrap_or_default()
        })
    }

    /// Records that leaving the page would not lose `edits`.
    pub fn mark_kept(self, edits: &[ManifestEdit]) {
        let kept_edits = &mut *self.kept_edits.write_value();
        kept_edits.retain(|edit| !edits.contains(edit));
        kept_edits.extend_from_slice(edits);
    }

    /// Saves an item, replacing any with the same key.
    pub fn save_item(self, Item { key, title, name, bytes, edits }: Item) {
        self.mark_kept(&edits);
        self.watch_operation(put_item(key, title, name, bytes, to_js_value(&edits)));
        // Firefox settles the request only once the user answers its prompt.
        spawn_local(async move {
            self.is_persistent.set(JsFuture::from(request_persistence()).await.is_ok_and(|answer| answer.is_truthy()))
        });
    }

    /// Gives the item `key` a title that later saves keep.
    pub fn rename_item(self, key: String, label: String) {
        self.watch_operation(rename_item(key, label));
    }

    /// Deletes the item `key`, or undoes that.
    pub fn set_deleted(self, key: String, is_deleted: bool) {
        self.watch_operation(if is_deleted { delete_item(key) } else { restore_item(key) });
    }

    /// Records the error of `operation`, if any, and reloads the list.
    fn watch_operation(self, operation: js_sys::Promise) {
        spawn_local(async move {
            self.error.set(JsFuture::from(operation).await.err().map(get_error_message));
            self.refresh_items().await;
        });
    }
}

fn get_error_message(error: JsValue) -> String {
    error.unchecked_into::<js_sys::Error>().message().into()
}
