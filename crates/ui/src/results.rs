//! The result view: summary sentence, chart, warnings and tables.

use evofa_core::report::{Findings, Report};
use evofa_report::{chart, headline::format_headline};
use itertools::Itertools;
use leptos::prelude::*;

use crate::{
    chart::Chart,
    deferred::Deferred,
    details::{Details, Warnings, render_length_advice},
    field::render_option,
    figure_settings::{FigureFields, create_figure_options},
    glossary::Terms,
    input_summary::ScalpMaps,
    result_actions::ResultActions,
    result_status::ResultNotice,
    results_table::ResultsTable,
    state::{BrowserStorage, ComparisonList, Control, EvaluationTab},
    when::When,
};

/// Renders the displayed report, once there is one.
#[component]
pub fn Results(
    evaluation: EvaluationTab,
    comparison: ComparisonList,
    storage: BrowserStorage,
    on_run: Callback<Control>,
) -> impl IntoView {
    view! {
        <div class="result">
            <ResultNotice job=evaluation.job on_run />
            <When condition=move || evaluation.job.has_result()><ResultCard evaluation comparison storage /></When>
        </div>
    }
}

#[component]
fn ResultCard(evaluation: EvaluationTab, comparison: ComparisonList, storage: BrowserStorage) -> impl IntoView {
    let form = evaluation.job.workspace.form;
    let session = Memo::new(move |_| {
        evaluation.with_report(|report| report.findings().nth(evaluation.get_selected_index()).cloned())
    });
    let session_text = move |get_text: fn(&Findings) -> Option<String>| move || get_text(session.read().as_ref()?);
    let cautions = move || {
        let notes = evaluation.with_report(|report| Some(report.notes.clone())).unwrap_or_default();
        session.with(|session| session.iter().flat_map(Findings::iter_cautions).cloned().chain(notes).collect_vec())
    };
    let options = create_figure_options(form, Callback::new(move |()| evaluation.get_title().unwrap_or_default()));
    let svg = move || {
        evaluation
            .with_report(|report| Some(chart::render_svg(report, evaluation.get_selected_index(), &options.read())))
            .unwrap_or_default()
    };
    view! {
        <section class="card" aria-label="Result">
            <div class="card-heading">
                <h2>{move || evaluation.get_title().or(session.read().as_ref().map(|session| session.name.clone()))}</h2>
                <SessionPicker evaluation />
            </div>
            <p class="sentence">{session_text(format_headline)}</p>
            <Chart svg />
            <Warnings cautions />
            <Suggestions evaluation session />
            <Deferred delay_steps=2><Terms /></Deferred>
            {move || session.with(|session| session.as_ref().map(render_length_advice))}
            <ResultsTable evaluation session />
            <Deferred delay_steps=1>
                <h3>"Figure"</h3>
                <FigureFields form options set_title=move |title| evaluation.set_title(title) />
                <ResultActions evaluation comparison storage figure=options />
            </Deferred>
            <Deferred delay_steps=3><Details evaluation session /></Deferred>
            <Deferred delay_steps=5><ScalpMaps evaluation /></Deferred>
        </section>
    }
}

#[component]
fn SessionPicker(evaluation: EvaluationTab) -> impl IntoView {
    let list_names = |report: &Report| Some(report.findings().map(|findings| findings.name.clone()).collect_vec());
    let state =
        Memo::new(move |_| (evaluation.with_report(list_names).unwrap_or_default(), evaluation.get_selected_index()));
    let render_options = move || {
        let (names, selected_index) = state.get();
        names
            .into_iter()
            .enumerate()
            .map(|(index, name)| render_option(&index.to_string(), name, index == selected_index))
            .collect_view()
    };
    view! {
        <select aria-label="Session" hidden=move || { state.read().0.len() < 2 } on:change=move |event| evaluation.select_findings(event_target_value(&event).parse().unwrap_or(0))>
            {render_options}
        </select>
    }
}

/// Renders buttons for follow-up runs that this session supports.
#[component]
fn Suggestions(evaluation: EvaluationTab, session: Memo<Option<Findings>>) -> impl IntoView {
    let (job, form) = (evaluation.job, evaluation.job.workspace.form);
    // Each suggestion is a label, a list setting and an item to add to it.
    let suggestions = Memo::new(move |_| {
        let session = session.read();
        let Some(session) = session.as_ref().filter(|_| job.workspace.has_source() && job.changes.read().is_empty())
        else {
            return Vec::new();
        };
        let drop_class = session
            .lone_class
            .iter()
            .map(|class| (format!("Leave out \"{class}\" and hold out trials"), "drop-classes", class.clone()));
        let add_shots = session
            .offers_zero_shots
            .then(|| ("The model has these classes: add the 0-shot point".into(), "shots", "0".into()));
        drop_class.chain(add_shots).collect_vec()
    });
    let render_button = move |(label, key, item): (String, &'static str, String)| {
        let on_click = move |_| {
            form.set_text(key, format!("{item},{}", form.get_text(key)).trim_end_matches(','));
            form.commit_control(Control::Files);
        };
        view! { <button class="button small" on:click=on_click>{label}</button> }
    };
    view! { <div class="actions">{move || suggestions.get().into_iter().map(render_button).collect_view()}</div> }
}
