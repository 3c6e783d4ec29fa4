//! The progress of every running job, fixed to the bottom of the window so that it is always in view.

use leptos::prelude::*;

use crate::{
    state::{JobRunner, Page, Tab},
    when::When,
};

/// Renders a bar for each running job. Those of the active tab can be cancelled.
#[component]
pub fn ProgressBars(page: Page) -> impl IntoView {
    let render_job = move |tab: Tab| {
        let job = page.get_job(tab);
        // Training is stopped by its own button, which keeps the model.
        let can_cancel = Callback::new(move |()| page.active_tab.get() == tab && tab != Tab::Train);
        render_bar(tab.title(), job.runner, can_cancel, Callback::new(move |()| job.cancel_job()))
    };
    let render_reader = |runner: JobRunner| {
        render_bar("Files", runner, Callback::new(|()| true), Callback::new(move |()| runner.cancel_task()))
    };
    // Screen readers are told only of the start and end, not of every step.
    let announcement = Memo::new(move |previous: Option<&&str>| match previous {
        _ if page.get_job(page.active_tab.get()).runner.is_running() => "Working.",
        None | Some(&"") => "",
        _ => "The run has ended.",
    });
    view! {
        <p class="visually-hidden" role="status">{move || announcement.get()}</p>
        <div class="progress-bars">{[page.drop_runner, page.workspace.catalog_runner].map(render_reader)}{Tab::ALL.map(render_job)}</div>
    }
}

fn render_bar(title: &'static str, runner: JobRunner, can_cancel: Callback<(), bool>, cancel: Callback<()>) -> AnyView {
    let fraction = move || runner.progress.get().map(|progress| progress.fraction);
    let activity = move || runner.progress.get().map(|progress| format!("{title}: {}", progress.activity));
    view! {
        <div class="progress" hidden=move || !runner.is_running()>
            <progress max="1" value=fraction aria-label=format!("Progress: {title}")></progress>
            <span class="hint">{activity}</span>
            <When condition=move || runner.is_running() && can_cancel.run(())>
                <button class="button small" on:click=move |_| cancel.run(())>"Cancel"</button>
            </When>
        </div>
    }
    .into_any()
}
