//! The glossary below a chart.

use evofa_report::glossary::list_terms;
use leptos::prelude::*;

/// Renders the axis terms, and the other terms in a collapsed section.
#[component]
pub fn Terms() -> impl IntoView {
    let render_list = |terms: &[(&'static str, &'static str)]| {
        let entries = terms.iter().map(|&(term, definition)| view! { <dt><dfn>{term}</dfn></dt><dd>{definition}</dd> });
        view! { <dl class="saw terms">{entries.collect_view()}</dl> }
    };
    let terms = list_terms(true);
    let (axis_terms, other_terms) = terms.split_at(3);
    view! { {render_list(axis_terms)}<details class="terms"><summary>"Trial, query, episode and other terms"</summary>{render_list(other_terms)}</details> }
}
