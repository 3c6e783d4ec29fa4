//! Notices about a tab's devices, model and reopened report.

use leptos::prelude::*;

use crate::state::{Page, Tab};

/// Renders a notice with the text that `get_text` returns, if any, and a button if there is an `action`.
#[component]
pub fn Notice(
    #[prop(into)] get_text: Callback<(), Option<String>>,
    #[prop(optional)] action: Option<(&'static str, Callback<()>)>,
) -> impl IntoView {
    let text = Memo::new(move |_| get_text.run(()));
    let render_button = |(label, on_click): (&'static str, Callback<()>)| view! { <button class="button small" on:click=move |_| on_click.run(())>{label}</button> };
    (move || text.get().map(|text| view! { <p class="message" role="status">{text}" "{action.map(render_button)}</p> }))
        .into_any()
}

/// Renders the notices of `tab`.
#[component]
pub fn Notices(page: Page, tab: Tab) -> impl IntoView {
    let (runner, files) = (page.get_job(tab).runner, page.workspace.files);
    let describe_model = move || {
        files
            .read()
            .model
            .as_ref()
            .map(|model| format!("Model: {}, for measuring accuracy and labelling.", model.0.name()))
    };
    view! {
        <Notice get_text=move || runner.pool.device_notice.get() />
        <Notice get_text=move || runner.recovery_notice.get() />
        <RerunStatus page tab />
        <Notice get_text=describe_model action=("Use the built-in model", Callback::new(move |()| page.workspace.set_model(None))) />
    }
}

/// Renders the status of the report or study that is reopened in `tab`.
#[component]
fn RerunStatus(page: Page, tab: Tab) -> impl IntoView {
    let (evaluation, study, job) = (page.evaluation, page.study, page.get_job(tab));
    let status = Memo::new(move |_| {
        let verdict = match tab {
            Tab::Study if study.is_resuming.get() => {
                let text = "A saved study is open. Drop its files and run it; its finished units do not run again.";
                return Some((text.to_owned(), false));
            }
            Tab::Evaluate if evaluation.reopened.read().is_some() => evaluation.result.read().as_ref()?.verdict.clone(),
            Tab::Study if study.reopened.read().is_some() => study.result.read().as_ref()?.verdict.clone(),
            _ => return None,
        };
        Some(match verdict.filter(|_| job.changes.read().is_empty()) {
            Some(verdict) => (verdict.message, !verdict.is_reproduced),
            None if job.workspace.has_source() => {
                ("A report is open. The next result is compared with it.".into(), false)
            }
            None => ("A report is open. Drop its data to run it again.".into(), false),
        })
    });
    move || {
        status.get().map(|(message, is_mismatch)| view! {
            <p class="message" class:caution=is_mismatch role="status" data-testid="reopened">
                {message}" "<button class="button small" on:click=move |_| page.dismiss_report(tab)>"Dismiss"</button>
            </p>
        })
    }
}
