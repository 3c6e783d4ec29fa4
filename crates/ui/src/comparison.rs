//! The side-by-side comparison of results that the user has selected.

use evofa_report::{ExportOptions, export_request::ExportSource};
use itertools::Itertools;
use leptos::prelude::*;

use crate::{
    chart::Chart,
    details::{Warnings, render_table},
    downloads::{Exporter, render_export_links},
    error_message::ErrorMessage,
    field::NameInput,
    figure_settings::{FigureFields, create_figure_options},
    keyed_list::KeyedList,
    saved_items::RemoveButtons,
    state::{ComparisonList, Workspace},
    when::When,
};

const LINKS: [(&str, &str); 4] = [
    ("Comparison (SVG)", "comparison.svg"),
    ("Comparison (PNG)", "comparison.png"),
    ("Comparison (CSV)", "comparison.csv"),
    ("Comparison (LaTeX)", "comparison.tex"),
];

/// Renders the comparison's entries, chart and table, once it has an entry.
#[component]
pub fn ComparisonView(comparison: ComparisonList, workspace: Workspace) -> impl IntoView {
    let (rows, error) = (comparison.rows, RwSignal::new(None));
    let current = Memo::new(move |_| comparison.get_comparison());
    let options = create_figure_options(workspace.form, Callback::new(move |()| comparison.title.get()));
    let export = Exporter::from(move || {
        Some((
            ExportSource::Comparison(current.get()),
            ExportOptions { figure: options.get().settings, ..Default::default() },
        ))
    });
    let render_item = move |key: String| {
        let index: usize = key.parse().unwrap_or_default();
        let is_removed = move || rows.read()[index].removed_as.is_some();
        let get_letter = move || {
            let position = rows.read()[..index].iter().filter(|row| row.removed_as.is_none()).count();
            current
                .read()
                .iter_with_letters()
                .nth(position)
                .filter(|_| !is_removed())
                .map(|(letter, _)| letter.to_string())
        };
        let get_text = move || {
            rows.with(|rows| {
                rows[index].removed_as.clone().unwrap_or_else(|| current.read().describe_entry(&rows[index].entry))
            })
        };
        let get_name = move || get_letter().unwrap_or_else(get_text);
        let set_text =
            move |label: String| rows.write()[index].entry.label = Some(label).filter(|label| !label.is_empty());
        view! {
            <li class:removed=is_removed>
                <span class="item" inert=is_removed><b>{get_letter}</b><NameInput label=move || format!("Name of {}", get_name()) get_text set_text /></span>
                <RemoveButtons verb="Remove" get_name is_removed set_removed=move |is_removed| error.set(comparison.set_removed(index, is_removed).err()) />
            </li>
        }
        .into_any()
    };
    view! {
        <When condition=move || !rows.read().is_empty()>
            <section class="card" id="comparison" aria-label="Comparison" data-testid="comparison">
                <h2>"Side by side"</h2>
                <ul class="items"><KeyedList keys=move || (0..rows.read().len()).map(|index| index.to_string()).collect_vec() render_item /></ul>
                <ErrorMessage get_error=move || error.get() />
                <p class="hint" hidden=move || current.read().0.len() != 1>"Now change a setting or drop another file, and add that result too."</p>
                <When condition=move || !current.read().0.is_empty()>
                    <div class="figure"><Chart svg=move || current.read().render_svg(&options.read()) /></div>
                    <FigureFields form=workspace.form options set_title=move |title| comparison.title.set(title) />
                    <Warnings cautions=move || current.read().list_cautions() />
                    {move || render_table(current.read().build_table())}
                    <div class="actions">{render_export_links(workspace, export, &LINKS)}</div>
                </When>
            </section>
        </When>
    }
}
