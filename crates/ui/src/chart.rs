//! An SVG figure with a tooltip for the mark under the pointer.

use leptos::{ev::PointerEvent, prelude::*};
use wasm_bindgen::JsCast;
use web_sys::Element;

/// Renders `svg` with tooltips.
#[component]
pub fn Chart(#[prop(into)] svg: Callback<(), String>) -> impl IntoView {
    let svg = Memo::new(move |_| svg.run(()));
    let tooltip = RwSignal::new(None);
    let on_hover = move |event: PointerEvent| {
        let mark = event.target().and_then(|target| target.dyn_into::<Element>().ok());
        tooltip
            .set(mark.and_then(|mark| extract_tooltip(&mark)).map(|value| (value, event.client_x(), event.client_y())));
    };
    let render_tooltip = move |(value, x, y): (String, i32, i32)| {
        view! { <div class="tip" role="tooltip" style=("--x", format!("{x}px")) style:top=format!("{y}px")>{value}</div> }
    };
    view! {
        <div class="chart" tabindex="0" inner_html=svg on:pointerover=on_hover on:pointerleave=move |event| if event.pointer_type() != "touch" { tooltip.set(None) } on:blur=move |_| tooltip.set(None)></div>
        {move || tooltip.get().map(render_tooltip)}
    }
    .into_any()
}

/// Returns a mark's tooltip text. Its `<title>` is moved to `data-value` to suppress the browser's native tooltip.
fn extract_tooltip(mark: &Element) -> Option<String> {
    let title = mark.first_element_child().filter(|child| child.tag_name() == "title" && mark.tag_name() != "svg");
    if let Some(title) = title {
        mark.set_attribute("data-value", title.text_content()?.trim()).ok()?;
        title.remove();
    }
    mark.get_attribute("data-value")
}
