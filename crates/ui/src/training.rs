//! The training tab: trains a network on the user's sessions and plots live learning curves.

use evofa_core::{
    settings::{Backbone, TrainConfig},
    worker::UserFile,
};
use evofa_report::training_progress;
use gloo::file::File;
use leptos::prelude::*;

use crate::{
    chart::Chart,
    details::Warnings,
    downloads::Download,
    error_message::FailureMessage,
    field::{list_field_names, render_fields},
    figure_settings::watch_window_width,
    result_status::ResultNotice,
    saved_items::SaveButton,
    state::{BrowserStorage, Control, G2G_KEYS, Item, TrainingPhase, TrainingTab, describe_flags},
    when::When,
};

/// Renders the training form, controls and learning curves. `on_use` receives the model to evaluate with.
#[component]
pub fn Training(
    training: TrainingTab,
    storage: BrowserStorage,
    on_run: Callback<Control>,
    on_use: Callback<UserFile>,
) -> impl IntoView {
    let (job, workspace) = (training.job, training.job.workspace);
    let phase = Memo::new(move |_| training.get_phase());
    let state = move || <&str>::from(phase.get());
    let is_g2g = Memo::new(move |_| workspace.form.values.read().backbone == Backbone::G2g);
    let keys = move || {
        let mut keys = [vec!["head"], list_field_names(TrainConfig::FORM_FIELDS), vec!["seed", "device"]].concat();
        keys.retain(|key| is_g2g.get() || !G2G_KEYS.contains(key));
        keys
    };
    let cautions = move || {
        let Some(entry) = workspace.get_open_catalog() else { return Vec::new() };
        let class_mismatch = entry.catalog.class_mismatch.clone().filter(|_| is_g2g.get());
        entry.catalog.training_warnings.iter().cloned().chain(class_mismatch).collect()
    };
    let is_narrow = watch_window_width();
    let svg = move || {
        let render_svg =
            if is_narrow.get() { training_progress::render_narrow_svg } else { training_progress::render_svg };
        let result = training.result.read();
        result.as_ref().map(|result| render_svg(&result.value.steps, result.value.episode_count)).unwrap_or_default()
    };
    view! {
        <When condition=move || workspace.has_source() || job.has_result()>
            <section class="card" aria-label="Training" data-testid="training" data-state=state
                data-device=move || training.device.get().map(|kind| kind.to_string())>
                <h2>"Train a model"</h2>
                {render_fields(workspace.form, &["backbone"])}
                {move || render_fields(workspace.form, &keys())}
                <Warnings cautions />
                <div class="actions">
                    <button class="button primary" disabled=move || !job.can_start() on:click=move |_| on_run.run(Control::RunButton)>
                        {move || if job.has_result() { "Start over" } else { "Train" }}
                    </button>
                    <button class="button" hidden=move || phase.get() != TrainingPhase::Running on:click=move |_| training.stop_job()>"Stop"</button>
                    <button class="button" hidden=move || phase.get() != TrainingPhase::Stopped on:click=move |_| training.resume_job()>"Resume"</button>
                    <span class="hint" role="status">{move || format_status(training, phase.get())}</span>
                </div>
                <FailureMessage control=Control::RunButton />
                <ResultNotice job on_run />
                <When condition=move || job.has_result()><Chart svg /></When>
                <ModelActions training storage on_use />
            </section>
        </When>
    }
}

fn format_status(training: TrainingTab, phase: TrainingPhase) -> Option<String> {
    let result = training.result.read();
    let run = &result.as_ref()?.value;
    if phase == TrainingPhase::Stopping {
        return Some("Choosing EvoFA's rate and preparing the model.".into());
    }
    let progress =
        training_progress::format_status(&run.steps, run.episode_count, run.seconds, phase == TrainingPhase::Running);
    Some(progress + if run.has_restarted { " Its worker was lost, so it began again on a new one." } else { "" })
}

#[component]
fn ModelActions(training: TrainingTab, storage: BrowserStorage, on_use: Callback<UserFile>) -> impl IntoView {
    let key = Memo::new(move |_| {
        training.result.read().as_ref().filter(|result| result.value.model.is_some()).map(|result| result.key.clone())
    });
    let get_item = move || {
        let result = training.result.get()?;
        let is_g2g = result.request.flags.get("backbone").is_none_or(|backbone| backbone == "g2g");
        let name = if is_g2g { format!("{}.safetensors", result.value.head) } else { "encoder.safetensors".into() };
        let title = format!("Model: {name}{}", describe_flags(&[&result.request.flags]));
        Some(Item { key: result.key, title, name, bytes: result.value.model?, edits: Vec::new() })
    };
    let use_model = move |_| {
        let Some(Item { name, bytes, .. }) = get_item() else { return };
        on_use.run(UserFile(AsRef::<web_sys::File>::as_ref(&File::new(&name, bytes.as_slice())).clone()));
    };
    let content = move || {
        training.is_downloaded.set_value(true);
        get_item().map(|item| item.bytes)
    };
    view! {
        <When condition=move || key.read().is_some()>
            <p class="message">"The model file holds embeddings and class means of the training data. Share it as you would that data."</p>
            <div class="actions">
                <button class="button small" on:click=use_model>"Use this model"</button>
                <Download label="Download the model" name=move || get_item().map(|item| item.name).unwrap_or_default() content />
                <SaveButton storage key get_item />
            </div>
        </When>
    }
}
