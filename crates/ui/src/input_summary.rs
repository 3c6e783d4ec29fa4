//! Describes how the input of the displayed result was interpreted.

use evofa_core::report::{Inspection, TrialSummary};
use evofa_report::{drawing::get_class_colour, scalp};
use leptos::prelude::*;

use crate::{details::render_messages, downloads::Download, state::EvaluationTab};

/// Returns the inspection of the displayed findings. A summary has none, so the first session's is used.
fn create_inspection(evaluation: EvaluationTab) -> Memo<Option<Inspection>> {
    Memo::new(move |_| {
        evaluation.with_report(|report| {
            report.findings().skip(evaluation.get_selected_index()).find_map(|findings| findings.read.clone())
        })
    })
}

/// Renders the input's properties, classes and trials.
#[component]
pub fn InputSummary(evaluation: EvaluationTab) -> impl IntoView {
    let inspection = create_inspection(evaluation);
    let is_outdated = move || !evaluation.job.changes.read().is_empty();
    view! { <section class:outdated=is_outdated>{move || inspection.read().as_ref().map(render_inspection)}</section> }
}

fn render_inspection(inspection: &Inspection) -> AnyView {
    let render_fact = |(heading, text): (&'static str, String)| view! { <dt>{heading}</dt><dd>{text}</dd> };
    let render_class = |(class_index, name): (usize, &String)| {
        view! { <li><span class="swatch" style:background=get_class_colour(class_index)></span><b>{name.clone()}</b>": "{inspection.describe_class_size(name)}</li> }
    };
    let render_trial = |trial: &TrialSummary| {
        let class_index = inspection.classes.iter().position(|class| *class == trial.class).unwrap_or(0);
        view! { <span style:background=get_class_colour(class_index) style:flex-grow=trial.windows.to_string() title=trial.class.clone()></span> }
    };
    view! {
            <h2>"What was read"</h2>
            <p class="hint">{inspection.name.clone()}</p>
            <dl>{inspection.list_properties().into_iter().map(render_fact).collect_view()}</dl>
            <h3>"Classes and trials"</h3>
            <div class="timeline" role="img" aria-label="Trials in order, coloured by class" hidden=inspection.shuffled>
                {inspection.trials.iter().map(render_trial).collect_view()}
            </div>
            <ul class="classes">{inspection.classes.iter().enumerate().map(render_class).collect_view()}</ul>
            <ul class="warnings" data-testid="flags">{render_messages(&inspection.flags)}</ul>
            <ul class="notes">{render_messages(&inspection.notes)}</ul>
    }
    .into_any()
}

/// Renders each class's scalp maps, if the input has any.
#[component]
pub fn ScalpMaps(evaluation: EvaluationTab) -> impl IntoView {
    let inspection = create_inspection(evaluation);
    let content = move || scalp::render_svg(inspection.read_untracked().as_ref()?).map(String::into_bytes);
    let render_link =
        move |(label, name): (&str, &'static str)| view! { <Download label name=move || name.to_owned() content /> };
    let render_maps = |inspection: &Inspection| Some((inspection.name.clone(), scalp::render_svg(inspection)?));
    move || {
        let (name, maps) = inspection.read().as_ref().and_then(render_maps)?;
        Some(view! {
            <h3>"On the scalp"</h3>
            <p class="hint">"Each class's mean, less the mean of all classes, in " {name} ". It describes the data and tests nothing."</p>
            <div class="chart scalp" data-testid="scalp" tabindex="0" inner_html=maps></div>
            <div class="actions">{[("Scalp maps (SVG)", "scalp.svg"), ("Scalp maps (PNG)", "scalp.png")].map(render_link)}</div>
        })
    }
}
