//! The axis range and title of a figure, and its layout for the screen's width.

use evofa_core::settings::FigureSettings;
use evofa_report::FigureOptions;
use leptos::{ev, prelude::*};

use crate::{
    field::{Field, NameInput},
    state::Form,
};

/// Below this window width in pixels, a figure's panels are stacked.
const NARROW_WIDTH: f64 = 700.0;

/// Returns whether the window is narrow.
pub fn watch_window_width() -> RwSignal<bool> {
    let measure_window =
        || window().inner_width().ok().and_then(|width| width.as_f64()).is_some_and(|width| width < NARROW_WIDTH);
    let is_narrow = RwSignal::new(measure_window());
    let listener = window_event_listener(ev::resize, move |_| is_narrow.set(measure_window()));
    on_cleanup(move || listener.remove());
    is_narrow
}

/// Returns the options of a figure on screen, whose title `get_title` returns.
pub fn create_figure_options(form: Form, get_title: Callback<(), String>) -> Memo<FigureOptions> {
    let is_narrow = watch_window_width();
    Memo::new(move |_| {
        let title = Some(get_title.run(())).filter(|title| !title.is_empty());
        FigureOptions {
            settings: FigureSettings { title, ..form.values.read().figure.clone() },
            is_narrow: is_narrow.get(),
        }
    })
}

/// Renders the fields of a figure's axis range and title.
#[component]
pub fn FigureFields(
    form: Form,
    options: Memo<FigureOptions>,
    #[prop(into)] set_title: Callback<(String,)>,
) -> impl IntoView {
    let get_text = move || options.get().settings.title.unwrap_or_default();
    view! {
        <div class="fields figure-fields">
            <div class="field"><label><span>"Title"</span><NameInput label=|| "Title".to_owned() get_text set_text=set_title /><small class="hint">"Exported as typed"</small></label></div>
            <Field form key="axis-range" />
        </div>
    }
    .into_any()
}
