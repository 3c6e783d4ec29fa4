//! Labelled form controls.

use evofa_core::{flags::FormField, question::Choice};
use leptos::prelude::*;

use crate::{
    error_message::{ErrorMessage, get_control_error, use_failure},
    state::{Control, Form, find_field},
};

/// Renders the field `key` of `form`, with its error. Typing updates the form, and leaving the field commits it.
#[component]
pub fn Field(
    form: Form,
    #[prop(into)] key: String,
    /// The value that applies while the field is blank, and the values to offer.
    #[prop(optional)]
    default_choice: Option<Memo<Option<Choice>>>,
    /// Replaces the field itself as the cause of a job's error.
    #[prop(optional)]
    control: Option<Control>,
) -> impl IntoView {
    let FormField { name, label, hint, list_choices, .. } = find_field(&key)?;
    let name = key.strip_prefix("predict-").map_or(key.clone(), |_| name.into());
    let (failure, field_control) = (use_failure(), Control::Field(key.clone()));
    let control = StoredValue::new(control.unwrap_or(field_control.clone()));
    let key = StoredValue::new(key);
    let text = Memo::new(move |_| form.get_text(&key.read_value()));
    let error =
        Memo::new(move |_| form.get_error(&key.read_value()).or_else(|| get_control_error(failure, &field_control)));
    let get_choice = move || default_choice.and_then(|choice| choice.get());
    let default_text = Memo::new(move |_| get_choice().map(|choice| choice.value).unwrap_or_default());
    let options = Memo::new(move |_| {
        Some(list_choices())
            .filter(|variants| !variants.is_empty())
            .or(get_choice().map(|choice| choice.options))
            .unwrap_or_default()
    });
    let set_text = move |event| {
        form.set_text(&key.read_value(), &event_target_value(&event));
        form.start_edit(&key.read_value(), control.get_value());
    };
    let render_control = move || {
        let (name, is_invalid) = (name.clone(), move || error.read().is_some().to_string());
        if options.read().is_empty() {
            return view! {
                <input type="text" name=name prop:value=text placeholder=default_text aria-invalid=is_invalid
                    on:input=set_text on:change=move |_| form.finish_edit() on:blur=move |_| form.finish_edit() />
            }
            .into_any();
        }
        let render_options = move || {
            let (mut values, current) = (options.get(), text.get());
            values.splice(..0, form.get_default_text(&key.read_value()).is_empty().then(String::new));
            // An invalid value from the URL is shown, so that the list never displays one that is not in use.
            values.extend((!values.contains(&current)).then(|| current.clone()));
            let get_label = |value: &String| match default_text.get() {
                default if value.is_empty() && current.is_empty() && !default.is_empty() => {
                    format!("{default} (as read)")
                }
                _ if value.is_empty() => "as read".into(),
                _ => value.clone(),
            };
            values.iter().map(|value| render_option(value, get_label(value), *value == current)).collect_view()
        };
        view! { <select name=name aria-invalid=is_invalid on:change=move |event| { set_text(event); form.finish_edit() }>{render_options}</select> }.into_any()
    };
    let view = view! {
        <div class="field">
            <label><span>{label}</span>{render_control}<small class="hint">{hint}</small></label>
            <ErrorMessage get_error=move || error.get() />
        </div>
    };
    Some(view.into_any())
}

/// Renders an option of a drop-down list.
pub fn render_option(value: &str, label: String, is_selected: bool) -> AnyView {
    view! { <option value=value.to_owned() prop:selected=is_selected>{label}</option> }.into_any()
}

/// Returns the names of `fields` in the order of their positions.
pub fn list_field_names(fields: &[FormField]) -> Vec<&'static str> {
    (1..).map_while(|position| Some(fields.iter().find(|field| field.position == position)?.name)).collect()
}

/// Renders the fields `keys` of `form` in a grid.
pub fn render_fields(form: Form, keys: &[&str]) -> AnyView {
    view! { <div class="fields">{keys.iter().map(|&key| view! { <Field form key /> }.into_any()).collect_view()}</div> }
        .into_any()
}

/// Renders a text input that names a result. `label` is its accessible name.
#[component]
pub fn NameInput(
    #[prop(into)] label: Callback<(), String>,
    #[prop(into)] get_text: Callback<(), String>,
    #[prop(into)] set_text: Callback<(String,)>,
) -> impl IntoView {
    let text = Memo::new(move |_| get_text.run(()));
    view! { <input type="text" class="name" aria-label=move || label.run(()) prop:value=text on:change=move |event| set_text.run((event_target_value(&event).trim().into(),)) /> }.into_any()
}
