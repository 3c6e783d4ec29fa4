//! The table of the scores that the chart plots.

use evofa_core::report::{Findings, Panel};
use evofa_report::text_table::{build_difference_rows, build_score_rows, build_shot_headings, get_score_caption};
use leptos::prelude::*;

use crate::{
    details::{render_headings, render_row},
    result_status::get_data_state,
    state::EvaluationTab,
};

/// Renders the scores and paired differences of `session`.
#[component]
pub fn ResultsTable(evaluation: EvaluationTab, session: Memo<Option<Findings>>) -> impl IntoView {
    let device = move || evaluation.with_report(|report| Some(report.device.kind.to_string()));
    view! {
        <div class="scrolls" tabindex="0">
            <table data-testid="results" data-state=move || get_data_state(evaluation.job) data-device=device>
                <caption>{move || session.with(|session| session.as_ref().map(get_score_caption))} ", and paired differences in points"</caption>
                {move || session.with(|session| session.as_ref().map(render_table))}
            </table>
        </div>
    }
}

fn render_table(session: &Findings) -> AnyView {
    let sections = session.panels.iter().map(|panel| render_section(session, panel)).collect_view();
    (render_headings(build_shot_headings("Method", &session.shots)), sections).into_any()
}

fn render_section(session: &Findings, panel: &Panel) -> AnyView {
    let (column_count, details) =
        (session.shots.len() + 1, panel.describe_intervals(session) + &session.format_footnotes());
    let scores = build_score_rows(session, panel).map(|row| render_row(row, false));
    let differences = build_difference_rows(session, panel).map(|row| render_row(row, true));
    let rows = scores.chain(differences).collect_view();
    view! {
        <tbody data-split=panel.split.to_string()>
            <tr class="section"><th scope="rowgroup" colspan=column_count>{panel.title()}<small>{details}</small></th></tr>
            {rows}
        </tbody>
    }
    .into_any()
}
