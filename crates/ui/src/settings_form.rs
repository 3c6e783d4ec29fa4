//! The fields of the evaluation settings.

use evofa_core::{method::Method, settings::Settings};
use itertools::Itertools;
use leptos::prelude::*;
use strum::IntoEnumIterator;

use crate::{
    error_message::{ErrorMessage, get_control_error, use_failure},
    field::{list_field_names, render_fields},
    state::{Control, Form},
};

/// Renders the evaluation settings in a collapsible section. A change reruns the evaluation.
#[component]
pub fn SettingsForm(form: Form) -> impl IntoView {
    let is_available = |method: Method| !method.needs_study();
    view! {
        <details class="settings">
            <summary>"Settings"</summary>
            <MethodCheckboxes form key="methods" is_available get_selected=move || form.values.read().settings.methods.clone() />
            {render_fields(form, &[list_field_names(Settings::FORM_FIELDS), vec!["device"]].concat())}
            <p class="hint">"To use a model that you trained, drop its .safetensors file on the page."</p>
        </details>
    }
}

/// Renders the field `key` as a checkbox for each method that is available or selected.
#[component]
pub fn MethodCheckboxes(
    form: Form,
    key: &'static str,
    #[prop(into)] is_available: Callback<(Method,), bool>,
    #[prop(into)] get_selected: Callback<(), Vec<Method>>,
) -> impl IntoView {
    let selected = Memo::new(move |_| if form.get_error(key).is_some() { Vec::new() } else { get_selected.run(()) });
    let is_checked = move |method| selected.read().contains(&method);
    let render_checkbox = move |method: Method| {
        let toggle = move |_| {
            form.set_text(key, &Method::iter().filter(|&other| is_checked(other) != (other == method)).join(","));
            form.commit_control(Control::Field(key.into()));
        };
        let is_hidden = move || !is_available.run((method,)) && !is_checked(method);
        view! { <label hidden=is_hidden><input type="checkbox" value=method.to_string() prop:checked=move || is_checked(method) on:change=toggle />{method.title()}</label> }
    };
    let failure = use_failure();
    view! {
        <fieldset><legend>"Methods"</legend>{Method::iter().map(render_checkbox).collect_view()}</fieldset>
        <ErrorMessage get_error=move || form.get_error(key).or_else(|| get_control_error(failure, &Control::Field(key.into()))) />
    }
    .into_any()
}
