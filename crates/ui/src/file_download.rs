//! Saves bytes as a file through the browser's download manager.

use gloo::file::{Blob, ObjectUrl};
use leptos::prelude::*;
use wasm_bindgen::JsCast;

/// Starts a browser download of `content` as the file `name`.
pub fn download_file(name: &str, content: &[u8]) {
    download_blob(name, Blob::new_with_options(content, Some("application/octet-stream")).into());
}

/// Starts a browser download of `blob` as the file `name`.
pub fn download_blob(name: &str, blob: web_sys::Blob) {
    let url = ObjectUrl::from(blob);
    let Ok(element) = document().create_element("a") else { return };
    let link: web_sys::HtmlAnchorElement = element.unchecked_into();
    link.set_href(&url);
    link.set_download(name);
    link.click();
    // The URL must stay valid until the browser has started the download.
    set_timeout(move || drop(url), std::time::Duration::from_secs(10));
}
