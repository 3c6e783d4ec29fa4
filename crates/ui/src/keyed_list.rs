//! A non-generic version of Leptos's `For`, which is compiled once and so keeps the WebAssembly binary small.

use leptos::prelude::*;

/// Renders one item for each of `keys`. An item keeps its elements, and so its focus, while its key is listed.
#[component]
pub fn KeyedList(
    #[prop(into)] keys: Callback<(), Vec<String>>,
    #[prop(into)] render_item: Callback<(String,), AnyView>,
) -> impl IntoView {
    view! { <For each=move || keys.run(()) key=String::clone children=move |key| render_item.run((key,)) /> }.into_any()
}
