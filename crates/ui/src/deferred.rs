//! Deferred rendering, which splits a large update into short tasks to keep the page responsive.

use std::time::Duration;

use leptos::prelude::*;

/// Renders `children` after `delay_steps` times 25 ms.
#[component]
pub fn Deferred(delay_steps: u64, children: ChildrenFn) -> impl IntoView {
    let is_due = RwSignal::new(false);
    set_timeout(move || _ = is_due.try_set(true), Duration::from_millis(25 * delay_steps));
    move || is_due.get().then(|| children())
}
