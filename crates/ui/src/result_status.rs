//! Marks a result that is out of date or incomplete.

use evofa_core::text::format_list;
use leptos::prelude::*;

use crate::{
    state::{Control, ResultStatus, Tab, TabJob},
    when::When,
};

/// Returns the `data-state` attribute of the result of `job`.
pub fn get_data_state(job: TabJob) -> &'static str {
    job.get_result_status().into()
}

/// Renders why the result of `job` is not that of the files and settings on screen, with buttons that resolve it.
#[component]
pub fn ResultNotice(job: TabJob, on_run: Callback<Control>) -> impl IntoView {
    let is_outdated = move || !job.changes.read().is_empty();
    let is_idle = move || job.get_result_status() != ResultStatus::Running;
    // A training run has its own buttons.
    let is_rerunnable = job.tab != Tab::Train;
    let text = Memo::new(move |_| match job.get_result_status() {
        _ if is_outdated() => {
            Some(format!("Out of date: {} changed after this result.", format_list(job.changes.get())))
        }
        ResultStatus::Stopped if is_rerunnable && job.has_result() => {
            Some("This run was stopped. The points shown are final; the rest are missing.".into())
        }
        ResultStatus::Stopped if job.is_cancelled() && !job.tab.trains_networks() => {
            Some("This run was stopped.".into())
        }
        _ => None,
    });
    let control = if job.tab.trains_networks() { Control::RunButton } else { Control::Files };
    let control = StoredValue::new(control);
    // Leaving a field commits it, which would remove these buttons before the click ends.
    let keep_focus = |event: leptos::ev::MouseEvent| event.prevent_default();
    view! {
        <When condition=move || text.read().is_some()>
            <p class="message caution result-notice" role="status" data-testid="outdated" on:mousedown=keep_focus>
                <span>{move || text.get()}</span>
                <When condition=move || is_rerunnable && is_idle() && job.workspace.has_source()>
                    <button class="button small" on:click=move |_| on_run.run(control.get_value())>"Run it again"</button>
                </When>
                <When condition=move || is_outdated() && is_idle()>
                    <button class="button small" on:click=move |_| job.restore_inputs()>"Restore its inputs"</button>
                </When>
            </p>
        </When>
    }
    .into_any()
}
