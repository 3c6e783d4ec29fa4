//! The tab bar.

use leptos::prelude::*;

use crate::state::{Page, Tab};

/// Renders one button per tab.
#[component]
pub fn Tabs(page: Page) -> impl IntoView {
    let render_tab = move |tab: Tab| {
        let is_active = move || (page.active_tab.get() == tab).to_string();
        let is_running = move || page.get_job(tab).runner.is_running();
        view! { <button aria-pressed=is_active class:running=is_running on:click=move |_| page.select_tab(tab)>{tab.title()}</button> }
    };
    view! { <nav class="tabs">{Tab::ALL.map(render_tab)}</nav> }
}
