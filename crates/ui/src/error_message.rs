//! Error messages, which appear beside the control that caused them.

use evofa_core::Error;
use leptos::{html, prelude::*};
use wasm_bindgen::prelude::*;

use crate::{
    page_text::format_error,
    state::{Control, Failure},
};

#[wasm_bindgen]
extern "C" {
    type Scrollable;

    #[wasm_bindgen(method, js_name = scrollIntoView)]
    fn scroll_into_view(this: &Scrollable, options: &JsValue);
}

/// Returns the error to show in the active tab, which the root component provides.
pub fn use_failure() -> Memo<Option<Failure>> {
    expect_context()
}

/// Returns a reference whose element, once mounted, is expanded and scrolled into view.
pub fn create_revealing_ref() -> NodeRef<html::P> {
    let node = NodeRef::<html::P>::new();
    node.on_load(|element| {
        request_animation_frame(move || {
            element.closest("details").into_iter().flatten().for_each(|details| _ = details.set_attribute("open", ""));
            let options = js_sys::JSON::parse(r#"{"block": "nearest"}"#).unwrap_or_default();
            element.unchecked_ref::<Scrollable>().scroll_into_view(&options);
        })
    });
    node
}

/// Renders the error that `get_error` returns, if any.
#[component]
pub fn ErrorMessage(#[prop(into)] get_error: Callback<(), Option<Error>>) -> impl IntoView {
    let text = Memo::new(move |_| get_error.run(()).as_ref().map(format_error));
    let render_text = |text| view! { <p class="message error" role="alert" node_ref=create_revealing_ref()>{text}</p> };
    (move || text.get().map(render_text)).into_any()
}

/// Returns the active tab's error if `control` caused it. A question about a drop has its own card.
pub fn get_control_error(failure: Memo<Option<Failure>>, control: &Control) -> Option<Error> {
    let error = failure.get().filter(|failure| failure.control == *control)?.error;
    (*control != Control::Files || !matches!(error.root_cause(), Error::Question(_))).then_some(error)
}

/// Renders the active tab's error if `control` caused it.
#[component]
pub fn FailureMessage(control: Control) -> impl IntoView {
    let failure = use_failure();
    view! { <ErrorMessage get_error=move || get_control_error(failure, &control) /> }
}
