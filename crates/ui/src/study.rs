//! The study tab: runs one of the EvoFA paper's protocols on the user's sessions and shows its tables and figures.

use evofa_core::{method::Method, report::StudyReport, settings::Protocol, text::format_count};
use evofa_report::{
    ExportOptions,
    anonymisation::list_study_aliases,
    export_request::ExportSource,
    exports::ExportFile,
    study::{
        build_inputs_table, build_subject_tables, build_summary_tables, list_study_cautions, render_study_figures,
    },
    text_table::TextTable,
};
use leptos::prelude::*;

use crate::{
    chart::Chart,
    details::{Warnings, render_table},
    downloads::{Exporter, KeepNamesCheckbox, render_export_links},
    error_message::FailureMessage,
    field::render_fields,
    figure_settings::{FigureFields, create_figure_options},
    glossary::Terms,
    result_status::{ResultNotice, get_data_state},
    saved_items::{SaveButton, SavedNotice},
    settings_form::MethodCheckboxes,
    state::{Control, Item, StudyTab, describe_flags, encode_json},
    when::When,
};

const FIELDS: [&str; 11] = [
    "protocol",
    "train-episodes",
    "width",
    "shots",
    "episodes",
    "split",
    "calibration-seconds",
    "iterations",
    "snapshots",
    "seed",
    "device",
];
const TEXT_EXPORTS: [&str; 5] = ["tables.md", "tables.tex", "results.csv", "report.html", "report.json"];

fn describe_protocol(protocol: Protocol) -> &'static str {
    match protocol {
        Protocol::Intra => "intra: each subject's session 1 trains, session 2 validates and session 3 is tested.",
        Protocol::Inter => {
            "inter: for each session number, each subject is tested in turn; up to 12 others train and the rest validate."
        }
        Protocol::Online => {
            "online: each subject is tested in turn; all others train, and the shots come from each class's first trial."
        }
    }
}

/// Renders the study form and report.
#[component]
pub fn Study(study: StudyTab, on_run: Callback<Control>) -> impl IntoView {
    let (job, workspace, form) = (study.job, study.job.workspace, study.job.workspace.form);
    let protocol = Memo::new(move |_| form.values.read().protocol);
    // Each protocol has its own baselines.
    let reset_methods = move |event| {
        if event_target::<web_sys::Element>(&event).get_attribute("name").is_some_and(|name| name == "protocol") {
            form.set_text("study-methods", "default");
        }
    };
    let cache_note = move || {
        let count = Some(study.units.read().unit_count()).filter(|&count| count > 0)?;
        Some(format!(
            "{} kept in this tab. With the same data and settings, they do not run again.",
            format_count(count, "finished unit")
        ))
    };
    let saved_key = Memo::new(move |_| study.find_saved_key(&workspace.get_open_catalog()?.catalog));
    let is_available = move |method: Method| protocol.get().iter_methods().any(|other| other == method);
    view! {
        <When condition=move || workspace.has_source() || job.has_result() || study.is_resuming.get()>
            <section class="card" aria-label="Study" on:change=reset_methods>
                <h2>"Run a study"</h2>
                <p class="hint">{move || describe_protocol(protocol.get())}" A unit is the training and scoring for one tested session."</p>
                {render_fields(form, &FIELDS)}
                <MethodCheckboxes form key="study-methods" is_available get_selected=move || form.values.read().list_study_methods() />
                <div class="actions">
                    <button class="button primary" disabled=move || !job.can_start() on:click=move |_| on_run.run(Control::RunButton)>"Run the study"</button>
                    <button class="button" disabled=move || !workspace.has_source() || workspace.has_pending_drop() on:click=move |_| study.save_progress()>"Save its progress"</button>
                    <span class="hint" role="status">{cache_note}</span>
                    <SavedNotice storage=study.storage saved_key text="Each unit is saved in this browser as it ends." />
                </div>
                <FailureMessage control=Control::RunButton />
            </section>
        </When>
        <When condition=move || job.has_result()><div class="result"><ResultNotice job on_run /><StudyResults study /></div></When>
    }
}

#[component]
fn StudyResults(study: StudyTab) -> impl IntoView {
    let (job, workspace, result) = (study.job, study.job.workspace, study.result);
    let options = create_figure_options(workspace.form, Callback::new(move |()| study.title.get()));
    let export = Exporter::from(move || {
        Some((
            ExportSource::Study(result.get()?.value.into()),
            ExportOptions { figure: options.get().settings, ..Default::default() },
        ))
    });
    let render_links = move |names: &[&str]| {
        render_export_links(workspace, export, &Vec::from_iter(names.iter().map(|&name| (name, name))))
    };
    let render_figure = move |(name, svg): ExportFile| {
        view! { <div class="figure"><Chart svg=move || svg.clone() /><div class="actions">{render_links(&[&name, &name.replace(".svg", ".png")])}</div></div> }
    };
    let figures = move || {
        result
            .read()
            .iter()
            .flat_map(|result| render_study_figures(&result.value, &options.read()))
            .map(render_figure)
            .collect_view()
    };
    let render_tables = move |build: fn(&StudyReport) -> Vec<TextTable>| {
        move || result.read().iter().flat_map(|result| build(&result.value)).map(render_table).collect_view()
    };
    let get_heading = move || {
        let result = result.read();
        let (title, result) = (study.title.get(), result.as_ref()?);
        Some(
            if title.is_empty() { result.value.protocol.title().to_owned() } else { title }
                + &describe_flags(&[&result.request.flags]),
        )
    };
    let get_item = move || {
        let result = result.get()?;
        let (bytes, edits) = (encode_json(&result.value), result.request.files.edits);
        Some(Item {
            key: result.key,
            title: format!("Report: {}", get_heading()?),
            name: "report.json".into(),
            bytes,
            edits,
        })
    };
    let key = Memo::new(move |_| result.read().as_ref().map(|result| result.key.clone()));
    view! {
        <section class="card study" data-testid="study" data-state=move || get_data_state(job)>
            <h2>{get_heading}</h2>
            <Warnings cautions=move || result.read().as_ref().map(|result| list_study_cautions(&result.value)).unwrap_or_default() />
            {render_tables(build_summary_tables)}
            <details><summary>"Each subject's scores"</summary>{render_tables(build_subject_tables)}</details>
            <details><summary>"What each method saw"</summary>{render_tables(|report| vec![build_inputs_table(report)])}</details>
            <Terms />
            <FigureFields form=workspace.form options set_title=move |title| study.title.set(title) />
            {figures}
            <div class="actions">{render_links(&TEXT_EXPORTS)}<SaveButton storage=study.storage key get_item /></div>
            <KeepNamesCheckbox workspace list_aliases=move || result.read().as_ref().map(|result| list_study_aliases(&result.value)).unwrap_or_default() />
        </section>
    }
}
