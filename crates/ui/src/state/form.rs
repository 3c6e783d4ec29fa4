//! The text of every settings field. Typed values and errors are derived from it.

use evofa_core::Error;
use leptos::prelude::*;

use super::form_values::{Flags, FormValues, is_read_option};

/// The control that started a job, beside which the job's error is shown.
#[derive(Clone, Default, PartialEq)]
pub enum Control {
    /// A drop, an answer to a question, or a change of tab.
    #[default]
    Files,
    Field(String),
    Manifest,
    RunButton,
}

/// The settings as the user typed them.
#[derive(Clone, Copy)]
pub struct Form {
    /// A key that is absent has its default value.
    texts: RwSignal<Flags>,
    defaults: StoredValue<Flags>,
    pub values: Memo<FormValues>,
    errors: Memo<Vec<(String, Error)>>,
    /// The canonical text of each valid field and the typed text of each invalid one, without defaults.
    pub flags: Memo<Flags>,
    /// The key and control of the input that is not yet committed.
    editing: RwSignal<Option<(String, Control)>>,
    /// The control that was committed last. Each commit lets the active tab run.
    pub committed: RwSignal<Control>,
}

impl Form {
    /// Creates a form with default values.
    pub fn new() -> Self {
        let (texts, defaults) = (RwSignal::new(Flags::new()), StoredValue::new(FormValues::default().to_flags()));
        let parsed = Memo::new(move |_| FormValues::parse(&texts.read()));
        let values = Memo::new(move |_| parsed.read().0.clone());
        let errors = Memo::new(move |_| parsed.read().1.clone());
        let flags = Memo::new(move |_| {
            let mut flags = values.read().to_flags();
            flags.retain(|key, text| defaults.read_value().get(key) != Some(text));
            flags.extend(errors.read().iter().map(|(key, _)| (key.clone(), texts.read()[key].clone())));
            flags
        });
        Self { texts, defaults, values, errors, flags, editing: RwSignal::new(None), committed: RwSignal::default() }
    }

    /// Returns whether there is a field `key`.
    pub fn has_field(self, key: &str) -> bool {
        self.defaults.read_value().contains_key(key)
    }

    /// Returns the text of the field `key`.
    pub fn get_text(self, key: &str) -> String {
        self.texts.read().get(key).cloned().unwrap_or_else(|| self.get_default_text(key))
    }

    /// Returns the text of the field `key` on a new page.
    pub fn get_default_text(self, key: &str) -> String {
        self.defaults.read_value().get(key).cloned().unwrap_or_default()
    }

    /// Returns whether any read option is set.
    pub fn has_read_options(self) -> bool {
        self.flags.read().keys().any(|key| is_read_option(key))
    }

    /// Returns why the text of the field `key` is invalid, unless the user is still typing it.
    pub fn get_error(self, key: &str) -> Option<Error> {
        let is_editing = self.editing.read().iter().any(|(other, _)| other == key);
        self.errors.read().iter().find(|(other, _)| other == key && !is_editing).map(|(_, error)| error.clone())
    }

    /// Sets the text of the field `key` without running anything.
    pub fn set_text(self, key: &str, text: &str) {
        self.texts.write().insert(key.into(), text.into());
    }

    /// Replaces the fields that satisfy `is_replaced` with those of `flags`, or else with their defaults.
    pub(super) fn replace_fields(self, is_replaced: &dyn Fn(&str) -> bool, flags: &Flags) {
        let mut texts = self.texts.write();
        texts.retain(|key, _| !is_replaced(key));
        texts.extend(flags.clone().into_iter().filter(|(key, _)| is_replaced(key)));
    }

    /// Records that `control` has uncommitted input, for the field `key` if it is one.
    pub fn start_edit(self, key: &str, control: Control) {
        self.editing.set(Some((key.into(), control)));
    }

    /// Commits the input of the control that is being edited, if any.
    pub fn finish_edit(self) {
        self.editing.get_untracked().into_iter().for_each(|(_, control)| self.commit_control(control));
    }

    /// Lets the active tab run, and attributes any error to `control`.
    pub fn commit_control(self, control: Control) {
        self.editing.set(None);
        self.committed.set(control);
    }
}
