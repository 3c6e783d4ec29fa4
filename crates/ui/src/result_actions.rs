//! The export, save and compare actions of a finished result.

use std::ops::Range;

use evofa_core::report::Report;
use evofa_report::{
    ExportOptions, FigureOptions, anonymisation::list_aliases, export_request::ExportSource, exports::get_figure_stem,
};
use leptos::prelude::*;

use crate::{
    downloads::{Exporter, JobDownload, KeepNamesCheckbox, render_dynamic_link, render_export_links},
    error_message::ErrorMessage,
    saved_items::SaveButton,
    state::{BrowserStorage, ComparisonList, EvaluationTab, Item, describe_flags, encode_json},
};

const TEXT_EXPORTS: [(&str, &str); 4] = [
    ("Table (CSV)", "results.csv"),
    ("Tables (LaTeX)", "tables.tex"),
    ("Report (HTML)", "report.html"),
    ("Report (JSON)", "report.json"),
];

/// Renders the export links and the save and compare buttons, while the report is complete.
#[component]
pub fn ResultActions(
    evaluation: EvaluationTab,
    comparison: ComparisonList,
    storage: BrowserStorage,
    figure: Memo<FigureOptions>,
) -> impl IntoView {
    let workspace = evaluation.job.workspace;
    let key = Memo::new(move |_| {
        evaluation.result.read().as_ref().filter(|result| result.is_complete).map(|result| result.key.clone())
    });
    let export = Exporter::from(move || {
        let options = ExportOptions {
            figure: figure.get().settings,
            selected_index: Some(evaluation.get_selected_index()),
            keeps_names: false,
        };
        evaluation.with_report(|report| Some((ExportSource::Report(report.clone().into()), options)))
    });
    let render_figure_link = move |(label, extension): (&str, &'static str)| {
        let get_stem =
            move || evaluation.with_report(|report| Some(get_figure_stem(report, evaluation.get_selected_index())));
        render_dynamic_link(
            workspace,
            export,
            label,
            Callback::new(move |()| get_stem().unwrap_or_default() + extension),
        )
    };
    let get_item = move || {
        let result = evaluation.result.get()?;
        let name = evaluation.get_title().unwrap_or(result.value.findings().next()?.name.clone());
        let title = format!("Report: {name}{}", describe_flags(&[&result.request.flags]));
        let (bytes, edits) = (encode_json(&result.value), result.request.files.edits);
        Some(Item { key: result.key, title, name: "report.json".into(), bytes, edits })
    };
    // The last attempt to add to the comparison, and the key of the report that it was for.
    let attempt = RwSignal::new(None);
    let get_attempt =
        move || attempt.get().filter(|(attempt_key, _)| *attempt_key == key.get()).map(|(_, result)| result);
    let compare = move |get_range: &dyn Fn(&Report) -> Range<usize>, label| {
        let result = evaluation.with_report(|report| Some(comparison.add_results(report, get_range(report), label)));
        attempt.set(result.map(|result| (key.get(), result)));
    };
    let add_selected = move |_| {
        compare(&|_| evaluation.get_selected_index()..evaluation.get_selected_index() + 1, evaluation.get_title())
    };
    let has_one_session = move || evaluation.with_report(|report| Some(report.sessions.len() > 1)) != Some(true);
    let with_complete = move |get_text: fn(&Report) -> String| {
        move || key.get().and(evaluation.with_report(|report| Some(get_text(report))))
    };
    view! {
        <div hidden=move || key.read().is_none()>
            <p class="hint" data-testid="placements">"Ran on: " {with_complete(Report::describe_devices)}</p>
            <h3>"Export"</h3>
            <div class="actions">
                {[("Figure (SVG)", ".svg"), ("Figure (PNG)", ".png")].map(render_figure_link)}
                {render_export_links(workspace, export, &TEXT_EXPORTS)}
                <JobDownload workspace label="Episodes (JSON)" name="episodes.json" create_job=move || evaluation.create_episodes_job() />
            </div>
            <KeepNamesCheckbox workspace list_aliases=move || evaluation.with_report(|report| Some(list_aliases(report))).unwrap_or_default() />
            <div class="actions">
                <button class="button small" on:click=add_selected>"Add to the comparison"</button>
                <button class="button small" hidden=has_one_session on:click=move |_| compare(&Report::session_indices, None)>"Compare the sessions"</button>
                <a href="#comparison" hidden=move || get_attempt() != Some(Ok(()))>"Go to the comparison"</a>
                <SaveButton storage key get_item />
            </div>
            <ErrorMessage get_error=move || get_attempt()?.err() />
        </div>
    }
}
