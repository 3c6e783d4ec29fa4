//! Caches the page for offline use and shows the status.

use leptos::prelude::*;
use wasm_bindgen::prelude::*;

use crate::state::{EnginePool, Form};

#[wasm_bindgen(raw_module = "./offline.js")]
extern "C" {
    #[wasm_bindgen(js_name = registerServiceWorker)]
    fn register_service_worker(with_webgpu: bool, on_status: JsValue);
}

/// Starts offline caching and renders its status.
#[component]
pub fn OfflineStatus(pool: EnginePool, form: Form) -> impl IntoView {
    let status = RwSignal::new(String::new());
    // Caching waits until the engine has loaded, so that the two do not compete for bandwidth.
    let requested_device = Memo::new(move |_| pool.cpu.with(Option::is_some).then(|| form.values.read().device));
    Effect::new(move || {
        let Some(device) = requested_device.get() else { return };
        leptos::task::spawn_local(async move {
            let with_webgpu = pool.select_gpu(device).await.is_some();
            let on_status = Closure::<dyn Fn(String)>::new(move |new_status| status.set(new_status));
            register_service_worker(with_webgpu, on_status.into_js_value());
        });
    });
    let status_text = move || match status.get().as_str() {
        "ready" => "Works offline",
        "update" => "A new version starts once all evofa tabs are closed",
        "unavailable" if !window().is_secure_context() => "Offline use and WebGPU need HTTPS",
        "unavailable" => "Not stored for offline use",
        _ => "Preparing for offline use",
    };
    view! { <span class="chip" role="status" data-testid="offline" data-state=status>{status_text}</span> }
}
