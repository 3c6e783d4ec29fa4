//! Writes the page's exports. The page loads this module on first use, so it does not delay the first result.

use evofa_report::export_request::ExportRequest;
use wasm_bindgen::prelude::*;

/// Returns the text of the file that an [`ExportRequest`] names, if its result has that file.
#[wasm_bindgen(js_name = renderFile)]
pub fn render_file(request: JsValue) -> Result<Option<String>, JsValue> {
    Ok(serde_wasm_bindgen::from_value::<ExportRequest>(request)?.render_file())
}
