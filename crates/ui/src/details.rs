//! The details below the chart: recording length, significance tests, per-class scores, method inputs and checks.

use evofa_core::report::Findings;
use evofa_report::{
    cell::Cell,
    lengths::format_length_advice,
    text_table::{Row, TextTable, build_class_tables, build_length_table, build_session_table, build_test_table},
};
use leptos::prelude::*;

use crate::{page_text::replace_flags, state::EvaluationTab};

/// Renders the detail sections of `session`.
#[component]
pub fn Details(evaluation: EvaluationTab, session: Memo<Option<Findings>>) -> impl IntoView {
    // Each section re-renders separately, so that an expanded one stays open while scores arrive.
    let section = move |render: fn(&Findings) -> AnyView| move || session.with(|session| session.as_ref().map(render));
    let is_summary = move || session.with(|session| session.as_ref().is_some_and(|session| session.read.is_none()));
    let session_table = move || evaluation.with_report(build_session_table).filter(|_| is_summary()).map(render_table);
    view! {
        {session_table}
        {section(|session| build_test_table(session).map(render_table).into_any())}
        <h3>"What each method saw"</h3>
        <dl class="saw">{section(render_method_inputs)}</dl>
        <details>
            <summary>"Macro F1, recall and confusion"</summary>
            {section(|session| build_class_tables(session).into_iter().map(render_table).collect_view().into_any())}
        </details>
        <details hidden=is_summary><summary>"Checks that passed"</summary><ul>{section(render_passed_checks)}</ul></details>
    }
}

/// Renders a list of warnings.
#[component]
pub fn Warnings(#[prop(into)] cautions: Callback<(), Vec<String>>) -> impl IntoView {
    let cautions = Memo::new(move |_| cautions.run(()));
    view! { <ul class="warnings">{move || render_messages(&cautions.read())}</ul> }.into_any()
}

/// Renders each message as a list item.
pub fn render_messages(messages: &[String]) -> AnyView {
    messages.iter().map(|message| view! { <li>{replace_flags(message)}</li> }).collect_view().into_any()
}

/// Renders the estimate of the required recording length, if there is one.
pub fn render_length_advice(session: &Findings) -> AnyView {
    let render_section = |answer| view! { <h3>"How long must I record?"</h3><p data-testid="length">{answer}</p>{build_length_table(session).map(render_table)} };
    format_length_advice(session).map(render_section).into_any()
}

fn render_method_inputs(session: &Findings) -> AnyView {
    let entries =
        session.curves.iter().map(|curve| view! { <dt>{curve.method.title()}</dt><dd>{curve.saw.clone()}</dd> });
    entries.collect_view().into_any()
}

fn render_passed_checks(session: &Findings) -> AnyView {
    let passed = session.checks.iter().filter(|check| !check.flagged);
    passed.map(|check| view! { <li>{check.text.clone()}</li> }).collect_view().into_any()
}

/// Renders a table whose first row and first column are headings.
pub fn render_table(TextTable { title, rows }: TextTable) -> AnyView {
    let mut rows = rows.into_iter();
    let headings = render_headings(rows.next().unwrap_or_default());
    let body = rows.map(|row| render_row(row, false)).collect_view();
    view! {
        <div class="scrolls" tabindex="0">
            <table class="minor"><caption>{title}</caption>{headings}<tbody>{body}</tbody></table>
        </div>
    }
    .into_any()
}

/// Renders the row of column headings.
pub fn render_headings(headings: Row) -> impl IntoView {
    let cells = headings.into_iter().map(|heading| view! { <th scope="col">{heading.to_string()}</th> });
    view! { <thead><tr>{cells.collect_view()}</tr></thead> }
}

/// Renders a row's heading and cells, with each interval below its value.
pub fn render_row(row: Row, is_difference: bool) -> impl IntoView {
    let render_cell = |cell: Cell| {
        let (value, interval) = cell.format_parts();
        view! { <td><span>{value}</span>" "<small>{interval}</small></td> }
    };
    let mut cells = row.into_iter();
    let heading = cells.next().map(|heading| heading.to_string());
    view! { <tr class:difference=is_difference><th scope="row">{heading}</th>{cells.map(render_cell).collect_view()}</tr> }
}
