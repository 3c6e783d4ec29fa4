//! The labelling tab: its settings, and the labelled recording's timeline and exports.

use evofa_core::{report::Labelling, session::ReadOptions, settings::LabellingSettings, text::format_list};
use evofa_report::{export_request::ExportSource, timeline};
use itertools::Itertools;
use leptos::prelude::*;

use crate::{
    chart::Chart,
    details::Warnings,
    downloads::{Exporter, KeepNamesCheckbox, render_export_links},
    field::{list_field_names, render_fields},
    figure_settings::watch_window_width,
    result_status::{ResultNotice, get_data_state},
    state::{Control, LabellingTab, RECORDING_PREFIX},
    when::When,
};

const LINKS: [(&str, &str); 4] = [
    ("Labels (CSV)", "labels.csv"),
    ("Timeline (SVG)", "timeline.svg"),
    ("Timeline (PNG)", "timeline.png"),
    ("Labels (JSON)", "labels.json"),
];

/// Renders the labelling settings and the recording's read options. A change reruns the labelling.
#[component]
pub fn LabellingForm(labelling: LabellingTab) -> impl IntoView {
    let (workspace, form) = (labelling.job.workspace, labelling.job.workspace.form);
    let keys = list_field_names(LabellingSettings::FORM_FIELDS)
        .into_iter()
        .map(|name| if name == "shots" { "predict-shots" } else { name });
    let names =
        list_field_names(ReadOptions::FORM_FIELDS).into_iter().filter(|name| ReadOptions::FILE_FLAGS.contains(name));
    let recording_keys = StoredValue::new(names.map(|name| format!("{RECORDING_PREFIX}{name}")).collect_vec());
    let recording_name = move || format_list(workspace.files.read().recording.iter().map(|file| file.0.name()).take(5));
    let has_options = move || recording_keys.read_value().iter().any(|key| form.flags.read().contains_key(key));
    view! {
        <section class="card labelling" aria-label="Labelling settings">
            {render_fields(form, &keys.collect_vec())}
            <When condition=move || !recording_name().is_empty() || has_options()>
                <details data-testid="recording" open=untrack(has_options)>
                    <summary>"How the recording is read"</summary>
                    <p class="hint">{recording_name}". Windows, bands and filters are the calibration's."</p>
                    {render_fields(form, &recording_keys.read_value().iter().map(String::as_str).collect_vec())}
                </details>
            </When>
            <button class="button small" hidden=move || !workspace.has_source() on:click=move |_| labelling.close_files()>"Calibrate on another session"</button>
        </section>
    }
}

/// Renders the labelled recording, if there is one.
#[component]
pub fn Labels(labelling: LabellingTab, on_run: Callback<Control>) -> impl IntoView {
    let (job, result) = (labelling.job, labelling.result);
    let get_text = move |format_text: fn(&Labelling) -> String| {
        move || result.read().as_ref().map(|result| format_text(&result.value)).unwrap_or_default()
    };
    let export = Exporter::from(move || Some((ExportSource::Labels(result.get()?.value.into()), Default::default())));
    let is_narrow = watch_window_width();
    let svg = move || get_text(if is_narrow.get() { timeline::render_narrow_svg } else { timeline::render_svg })();
    view! {
        <div class="result">
            <ResultNotice job on_run />
            <When condition=move || job.has_result()>
                <section class="card" data-testid="labels" data-state=move || get_data_state(job)>
                    <h2>{get_text(|labels| labels.name.clone())}</h2>
                    <p class="hint">{get_text(|labels| format!("Calibrated on {}. {} {}", labels.calibration, labels.saw, labels.reading.join(" ")))}</p>
                    <p class="sentence">{get_text(Labelling::format_headline)}</p>
                    <Chart svg />
                    <Warnings cautions=move || result.read().iter().flat_map(|result| result.value.warnings.clone()).collect_vec() />
                    <div class="actions">{render_export_links(job.workspace, export, &LINKS)}</div>
                    <KeepNamesCheckbox workspace=job.workspace list_aliases=Vec::new />
                </section>
            </When>
        </div>
    }
}
