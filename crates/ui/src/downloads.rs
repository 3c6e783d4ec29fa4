//! Download and export links.

use evofa_core::{
    Error, Result,
    worker::{Job, JobOutput},
};
use evofa_report::{
    ExportOptions,
    export_request::{ExportRequest, ExportSource},
};
use futures::{FutureExt, future::LocalBoxFuture};
use itertools::Itertools;
use leptos::{prelude::*, task::spawn_local};
use wasm_bindgen::prelude::*;

use crate::{
    error_message::ErrorMessage,
    file_download::download_file,
    state::{JobRunner, Workspace, to_js_value},
};

#[wasm_bindgen(raw_module = "./png.js")]
extern "C" {
    #[wasm_bindgen(catch, js_name = renderPng)]
    async fn render_png(svg: &str) -> Result<JsValue, JsValue>;
}

#[wasm_bindgen(raw_module = "./export-loader.js")]
extern "C" {
    #[wasm_bindgen(catch, js_name = renderExport)]
    async fn render_export(request: JsValue) -> Result<JsValue, JsValue>;
}

/// Renders a link that runs the task that `create_task` returns, and shows its error.
fn render_link(label: String, create_task: Callback<(), LocalBoxFuture<'static, Result<()>>>) -> AnyView {
    let error = RwSignal::new(None);
    let on_click = move |event: leptos::ev::MouseEvent| {
        event.prevent_default();
        let task = create_task.run(());
        spawn_local(async move { _ = error.try_set(task.await.err()) });
    };
    view! { <a class="button small" href="#" on:click=on_click>{label}</a><ErrorMessage get_error=move || error.get() /> }.into_any()
}

/// Downloads `content` as the file `name`. If that ends in `.png`, `content` is SVG to rasterise.
async fn download_content(name: String, content: Option<Vec<u8>>) -> Result<()> {
    let Some(mut bytes) = content else { return Ok(()) };
    if name.ends_with(".png") {
        let png = render_png(&String::from_utf8_lossy(&bytes)).await;
        let png = png.map_err(|_| Error::Invalid("This browser could not draw the PNG; take the SVG".into()))?;
        bytes = js_sys::Uint8Array::new(&png).to_vec();
    }
    download_file(&name, &bytes);
    Ok(())
}

/// Renders a link that generates its file on click.
#[component]
pub fn Download(
    #[prop(into)] label: String,
    #[prop(into)] name: Callback<(), String>,
    #[prop(into)] content: Callback<(), Option<Vec<u8>>>,
) -> impl IntoView {
    render_link(label, Callback::new(move |()| download_content(name.run(()), content.run(())).boxed_local()))
}

/// Renders a button that downloads the file that a job generates, without interrupting a tab's job.
#[component]
pub fn JobDownload(
    workspace: Workspace,
    label: &'static str,
    name: &'static str,
    #[prop(into)] create_job: Callback<(), Option<Job>>,
) -> impl IntoView {
    let (error, is_running) = (RwSignal::new(None), RwSignal::new(false));
    let on_click = move |_| {
        let Some(job) = create_job.run(()) else { return };
        is_running.set(true);
        error.set(None);
        spawn_local(async move {
            match JobRunner::execute_detached(workspace.pool, job).await {
                Ok(JobOutput::File(bytes)) => download_file(name, &bytes),
                other => _ = error.try_set(other.err()),
            }
            is_running.try_set(false);
        });
    };
    view! {
        <button class="button small" hidden=move || create_job.run(()).is_none() disabled=is_running on:click=on_click>{label}</button>
        <ErrorMessage get_error=move || error.get() />
    }
    .into_any()
}

/// Returns the result to export and its figure options.
pub type Exporter = Callback<(), Option<(ExportSource, ExportOptions)>>;

/// Renders a link to the export that `name` returns. A PNG is rasterised from the SVG with the same stem.
pub fn render_dynamic_link(workspace: Workspace, export: Exporter, label: &str, name: Callback<(), String>) -> AnyView {
    let create_task = move |()| {
        let (name, keeps_names) = (name.run(()), workspace.keeps_names.get());
        let request = export.run(()).map(|(source, options)| {
            to_js_value(&ExportRequest {
                source,
                options: ExportOptions { keeps_names, ..options },
                file_name: name.replace(".png", ".svg"),
            })
        });
        async move {
            let to_error =
                |_| Error::Invalid("The export module could not be loaded; check the connection and try again".into());
            let text = render_export(request.unwrap_or_default()).await.map_err(to_error)?;
            download_content(name, text.as_string().map(String::into_bytes)).await
        }
        .boxed_local()
    };
    render_link(label.into(), Callback::new(create_task))
}

/// Renders a link for each (label, export name) pair.
pub fn render_export_links(workspace: Workspace, export: Exporter, links: &[(&str, &str)]) -> Vec<AnyView> {
    let render_link = |&(label, name): &(&str, &str)| {
        let name = name.to_owned();
        render_dynamic_link(workspace, export, label, Callback::new(move |()| name.clone()))
    };
    links.iter().map(render_link).collect()
}

/// Renders the checkbox that keeps file names in exports, and the key to the (alias, name) pairs that replace them.
#[component]
pub fn KeepNamesCheckbox(
    workspace: Workspace,
    #[prop(into)] list_aliases: Callback<(), Vec<(String, String)>>,
) -> impl IntoView {
    let key = move || {
        let aliases = if workspace.keeps_names.get() { Vec::new() } else { list_aliases.run(()) };
        (!aliases.is_empty())
            .then(|| format!("Key: {}.", aliases.iter().map(|(alias, name)| format!("{alias} is {name}")).join("; ")))
    };
    view! {
        <p class="hint">
            "Exports name subjects by number. Stated class names stay as they are. "
            <label><input type="checkbox" bind:checked=workspace.keeps_names />"Keep the files' names in them"</label>
        </p>
        <p class="hint" data-testid="aliases">{key}</p>
    }
    .into_any()
}
