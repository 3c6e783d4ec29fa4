//! A reader's question about a file, with a preview and possible answers.

use evofa_core::{Error, question::Question};
use leptos::prelude::*;

use crate::{
    error_message::{create_revealing_ref, use_failure},
    field::Field,
    page_text::replace_flags,
    state::{Control, Form, find_field},
};

/// Renders the question that ended the active tab's job, if one did.
#[component]
pub fn QuestionCard(form: Form) -> impl IntoView {
    let failure = use_failure();
    move || {
        let failure = failure.get()?;
        let Error::Question(question) = failure.error.root_cause() else { return None };
        // The field that was answered wrongly already shows the question.
        if question.options.is_empty() && failure.control == Control::Field(question.flag.clone()) {
            return None;
        }
        Some(render_question(
            form,
            format_context(&failure.error),
            (**question).clone(),
            failure.control == Control::Files,
        ))
    }
}

/// Formats the names that wrap the root cause of `error`, each followed by a colon.
fn format_context(error: &Error) -> String {
    let Error::WithContext { name, cause } = error else { return String::new() };
    format!("{name}: {}", format_context(cause))
}

/// Unless `is_alert` is set, the control that caused the question announces it.
fn render_question(
    form: Form,
    context: String,
    Question { text, flag, options, preview }: Question,
    is_alert: bool,
) -> AnyView {
    let render_button = |label: String, answer: String| {
        let flag = flag.clone();
        let on_click = move |_| {
            form.set_text(&flag, &answer);
            form.commit_control(Control::Files);
        };
        view! { <button class="button small" on:click=on_click>{label}</button> }
    };
    let answers = match &options[..] {
        _ if flag == "drop-missing" => {
            render_button("Leave out windows with missing values".into(), "true".into()).into_any()
        }
        _ if flag == "labels" => "Enter each file's class in the manifest below.".into_any(),
        [] => view! { <Field form key=flag.clone() control=Control::Files /> }.into_any(),
        _ => {
            let buttons =
                options.iter().take(200).map(|option| render_button(option.clone(), option.clone())).collect_view();
            view! { <b>{find_field(&flag).map(|field| field.label)}":"</b>{buttons} }.into_any()
        }
    };
    let mut rows = preview.into_iter();
    let render_row = |cells: Vec<String>| view! { <tr>{cells.into_iter().map(|cell| view! { <td>{cell}</td> }).collect_view()}</tr> };
    let table = rows.next().map(|headings| {
        let headings = headings.into_iter().map(|heading| view! { <th scope="col">{heading}</th> }).collect_view();
        view! {
            <div class="scrolls" tabindex="0">
                <table class="minor preview"><thead><tr>{headings}</tr></thead><tbody>{rows.map(render_row).collect_view()}</tbody></table>
            </div>
        }
    });
    let node = if is_alert { create_revealing_ref() } else { NodeRef::new() };
    view! {
        <section class="card question" data-testid="question" aria-label="A question about the file">
            <p class="sentence" role=is_alert.then_some("alert") node_ref=node>{format!("{context}{}.", replace_flags(&text))}</p>
            <div class="actions">{answers}</div>
            {table}
        </section>
    }
    .into_any()
}
