//! The editable manifest: each file's subject, session, run, class, order, sample rate and use.

use evofa_core::{
    Error,
    session::{Field, ManifestRow, Origin, SessionRole},
    sorting::CompactSort,
    text::format_count,
    worker::ManifestEdit,
};
use evofa_report::format_stated_manifest;
use itertools::Itertools;
use leptos::prelude::*;
use strum::IntoEnumIterator;

use crate::{
    downloads::Download,
    error_message::{FailureMessage, use_failure},
    field::render_option,
    keyed_list::KeyedList,
    state::{BrowserStorage, Control, Tab, TabJob, Workspace},
    when::When,
};

/// The headings of [`ManifestRow::FIELD_NAMES`].
const HEADINGS: [&str; 7] = ["Subject", "Session", "Run", "Class", "Order", "Rate (Hz)", "Use"];
/// The number of rows that are rendered at a time.
const PAGE_SIZE: usize = 100;

/// A row as it is without the user's edits, and the session that it was read as.
#[derive(Clone, Default, PartialEq)]
struct TableRow {
    row: ManifestRow,
    /// Whether the file holds several sessions, each with its own row.
    has_parts: bool,
    session: String,
    role: Option<SessionRole>,
}

impl TableRow {
    fn get_name(&self) -> String {
        self.row.part.map_or(self.row.path.clone(), |part| format!("{}, part {part}", self.row.path))
    }
}

fn is_edit_of(edit: &ManifestEdit, row: &ManifestRow, column: &str) -> bool {
    edit.path == row.path && edit.part == row.part && edit.column == column
}

/// Returns the rows by path, since a row that moved when its file joined another session would lose focus.
fn list_rows(workspace: Workspace) -> Vec<TableRow> {
    let Some(entry) = workspace.get_open_catalog() else { return Vec::new() };
    let mut rows =
        entry.catalog.rows.iter().map(|row| TableRow { row: row.clone(), ..TableRow::default() }).collect_vec();
    for (index, TableRow { row, has_parts, .. }) in rows.iter_mut().enumerate() {
        *has_parts = row.part.is_none() && entry.catalog.rows.get(index + 1).is_some_and(|next| next.part.is_some());
        let is_edited =
            ManifestRow::FIELD_NAMES.map(|column| entry.job.edits.iter().any(|edit| is_edit_of(edit, row, column)));
        row.get_fields_mut().into_iter().zip(is_edited).for_each(|(field, is_edited)| _ = field.take_if(|_| is_edited));
    }
    for session in &entry.catalog.sessions {
        let info = &session.info;
        let subject = if info.is_subject_unknown() { "unknown" } else { &info.person };
        for &index in &session.row_indices {
            rows[index].session =
                format!("subject {subject}, session {}, {}", info.session, format_count(info.windows, "window"));
            rows[index].role = Some(session.role);
        }
    }
    rows.into_iter().sorted_naturally_by(TableRow::get_name).collect()
}

/// Renders the manifest of the open files, expanded where the tab of `job` depends on it most.
#[component]
pub fn ManifestTable(job: TabJob, storage: BrowserStorage) -> impl IntoView {
    let (workspace, failure, lists_sessions) = (job.workspace, use_failure(), job.tab.trains_networks());
    let catalog_rows = Memo::new(move |_| list_rows(workspace));
    let (is_open, row_limit) = (RwSignal::new(lists_sessions), RwSignal::new(PAGE_SIZE));
    Effect::new(move || {
        let needs_manifest = |error: &Error| match error.root_cause() {
            Error::Question(question) => ["labels", "person"].contains(&question.flag.as_str()),
            cause => matches!(cause, Error::NoLabels(_)),
        };
        if failure.read().iter().any(|failure| needs_manifest(&failure.error) || failure.control == Control::Manifest) {
            is_open.set(true);
        }
    });
    let summary = move || {
        let (rows, files) = (catalog_rows.read(), workspace.files.read());
        let file_count = format_count(rows.iter().filter(|row| row.row.part.is_none()).count(), "file");
        match files.edits.iter().filter(|edit| rows.iter().any(|row| row.row.path == edit.path)).count() {
            0 => format!("Manifest: {file_count}"),
            edit_count => format!("Manifest: {file_count}, {}", format_count(edit_count, "edit")),
        }
    };
    let render_row = move |name: String| {
        let key = name.clone();
        let row = Memo::new(move |_| {
            catalog_rows.read().iter().find(|row| row.get_name() == key).cloned().unwrap_or_default()
        });
        let cells =
            (0..HEADINGS.len()).map(|index| view! { <td>{render_cell(job, row, &name, index)}</td> }).collect_view();
        view! { <tr><th scope="row">{name}</th>{cells}<td class="hint" hidden=!lists_sessions>{move || row.read().session.clone()}</td></tr> }.into_any()
    };
    let content = move || {
        let rows = catalog_rows.read().iter().map(|row| row.row.clone()).collect_vec();
        storage.mark_kept(&workspace.files.read().edits);
        Some(format_stated_manifest(&rows, &workspace.files.read().edits).into_bytes())
    };
    view! {
        <details class="settings" data-testid="manifest" hidden=move || catalog_rows.read().is_empty() prop:open=is_open
            on:toggle=move |event| is_open.set(event_target::<web_sys::Element>(&event).has_attribute("open"))>
            <summary>{summary}</summary>
            <When condition=move || is_open.get()>
                <p class="hint">"Plain values come from each file's content or name. Bold ones are yours, and apply in every tab. Clear a cell to undo its edit."</p>
                <div class="scrolls manifest" tabindex="0">
                    <table>
                        <thead><tr><th>"File"</th>{HEADINGS.map(|heading| view! { <th>{heading}</th> })}<th hidden=!lists_sessions>"Read as"</th></tr></thead>
                        <tbody><KeyedList keys=move || catalog_rows.read().iter().take(row_limit.get()).map(TableRow::get_name).collect_vec() render_item=render_row /></tbody>
                    </table>
                </div>
                <div class="actions">
                    <button class="button small" hidden=move || catalog_rows.read().len() <= row_limit.get() on:click=move |_| *row_limit.write() += PAGE_SIZE>"Show more files"</button>
                    <Download label="Manifest (CSV)" name=|| "manifest.csv".to_owned() content />
                    <span class="hint">"It holds your values, for the command line or a later visit."</span>
                </div>
            </When>
            <FailureMessage control=Control::Manifest />
        </details>
    }
}

/// Renders the control of the column at `index` of the row called `name`.
fn render_cell(job: TabJob, row: Memo<TableRow>, name: &str, index: usize) -> AnyView {
    let (workspace, form, column) = (job.workspace, job.workspace.form, ManifestRow::FIELD_NAMES[index]);
    let label = format!("{} of {name}", HEADINGS[index]);
    let get_found = move || row.read().row.get_fields()[index].clone();
    let cell = Memo::new(move |_| {
        let edit = workspace.files.read().edits.iter().find(|edit| is_edit_of(edit, &row.read().row, column)).cloned();
        edit.map(|edit| Field::new(edit.text, Origin::User)).or_else(get_found)
    });
    let text = move || cell.get().map(|field| field.value).unwrap_or_default();
    let is_stated = move || Field::get_user_value(&cell.read()).is_some();
    let set_text = move |text: String, is_kept: bool| {
        let ManifestRow { path, part, .. } = row.get_untracked().row;
        workspace.set_edit(ManifestEdit { path, part, column: column.into(), text }, is_kept);
        form.start_edit("", Control::Manifest);
    };
    let on_input = move |event| {
        let text = event_target_value(&event);
        let is_found = text == get_found().map(|field| field.value).unwrap_or_default();
        set_text(text, !is_found);
    };
    let commit = move || {
        if is_stated() && text().trim().is_empty() {
            set_text(String::new(), false);
        }
        form.finish_edit();
    };
    if column == "use" {
        let render_options = move || {
            let (current, role) = (text(), row.read().role.filter(|_| job.tab == Tab::Train));
            let automatic =
                role.filter(|_| current.is_empty()).map_or("automatic".into(), |role| format!("{role} (automatic)"));
            let roles = SessionRole::iter()
                .map(|role| role.to_string())
                .map(|role| render_option(&role, role.clone(), role == current));
            [render_option("", automatic, current.is_empty())].into_iter().chain(roles).collect_view()
        };
        return view! { <select aria-label=label class:stated=is_stated on:change=move |event| { on_input(event); commit() }>{render_options}</select> }.into_any();
    }
    // A part has a subject and session of its own, and its file has the rest.
    let is_hidden = move || if index < 2 { row.read().has_parts } else { row.read().row.part.is_some() };
    view! {
        <input type="text" aria-label=label class:stated=is_stated hidden=is_hidden prop:value=text
            on:input=on_input on:change=move |_| commit() on:blur=move |_| commit() />
    }
    .into_any()
}
