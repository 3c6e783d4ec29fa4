//! The fields of the read options, which every tab shows beside its results.

use evofa_core::{session::ReadOptions, worker::JobKind};
use leptos::prelude::*;

use crate::{
    downloads::JobDownload,
    field::{Field, list_field_names},
    state::{Tab, TabJob},
};

/// The options that apply to every file type.
const COMMON_FLAGS: [&str; 5] = ["person", "merge-classes", "drop-bands", "drop-channels", "drop-classes"];

/// Renders the options that apply to the open files, and on request all the others.
#[component]
pub fn ReadOptionFields(job: TabJob) -> impl IntoView {
    let (workspace, form, shows_all) = (job.workspace, job.workspace.form, RwSignal::new(false));
    let choices = Memo::new(move |_| workspace.get_open_catalog().map(|entry| entry.catalog.choices.clone()));
    // Any option may be the one that a refused file needs.
    let is_refused =
        Memo::new(move |_| workspace.get_open_catalog().is_some_and(|entry| entry.catalog.error.is_some()));
    let render_field = move |key: &'static str| {
        let default_choice = Memo::new(move |_| choices.get()?.into_iter().find(|choice| choice.flag == key));
        let is_unused = move || {
            let applies =
                default_choice.read().is_some() || COMMON_FLAGS.contains(&key) || shows_all.get() || is_refused.get();
            // The manifest's Class column replaces `labels`, which only a URL or a report can set.
            !form.flags.read().contains_key(key) && (!applies || key == "labels")
        };
        view! { <div class:unused=is_unused><Field form key default_choice /></div> }
    };
    let create_job =
        move || workspace.has_source().then(|| workspace.get_request(Tab::Evaluate).create_job(JobKind::SaveFeatures));
    view! {
        <section data-testid="reading">
            <h2>{if job.tab == Tab::Label { "How the calibration is read" } else { "How the files are read" }}</h2>
            <div class="fields">{list_field_names(ReadOptions::FORM_FIELDS).into_iter().map(render_field).collect_view()}</div>
            <p><label><input type="checkbox" bind:checked=shows_all />"Show all reading options"</label></p>
            <JobDownload workspace label="Save the features (.npz)" name="features.npz" create_job />
        </section>
    }
}
