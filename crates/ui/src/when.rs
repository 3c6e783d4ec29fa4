//! A non-generic version of Leptos's `Show`, which is compiled once and so keeps the WebAssembly binary small.

use leptos::prelude::*;

/// Renders `children` while `condition` returns true.
#[component]
pub fn When(#[prop(into)] condition: Callback<(), bool>, children: ChildrenFn) -> impl IntoView {
    let is_visible = Memo::new(move |_| condition.run(()));
    (move || is_visible.get().then(|| children())).into_any()
}
