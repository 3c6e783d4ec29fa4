//! Says in words how each entry of a comparison differs from the others.

use std::collections::BTreeMap;

use evofa_core::{
    method::Method,
    report::{Report, collect_settings},
    session::ReadOptions,
    settings::Settings,
    text::{format_list, parse_decimal},
};
use itertools::{Itertools, chain};

use super::{Comparison, ComparisonEntry};

/// The key under which the digests of custom models are compared, as if they were a setting.
const MODEL_KEY: &str = "model";
/// A setting with more items is identified by a number.
const MAX_LISTED_ITEMS: usize = 8;
const MAX_LISTED_SUBJECTS: usize = 4;

/// Returns the report's settings and read options, and the digests of its custom models if it used any model.
pub(super) fn collect_run_settings(report: &Report) -> BTreeMap<String, String> {
    let digests = report.models.iter().filter(|model| !model.is_built_in).map(|model| &model.digest).dedup().join(",");
    let models = (!report.models.is_empty()).then(|| (MODEL_KEY.to_owned(), digests));
    collect_settings(chain!(report.settings.clone(), report.reading.clone(), models))
}

/// Formats a setting with its label in the page's form, such as "Seed 3" or "Bands to leave out: beta, gamma".
fn format_setting(name: &str, value: &str) -> String {
    let field = chain(Settings::FORM_FIELDS, ReadOptions::FORM_FIELDS).find(|field| field.name == name);
    let format_name = || {
        name.get(..1).unwrap_or_default().to_ascii_uppercase() + &name.get(1..).unwrap_or_default().replace('-', " ")
    };
    let label = field.map_or_else(format_name, |field| field.label.into());
    match value {
        "true" if name == "drop-missing" => label,
        _ if label.contains('…') => label.replace('…', value),
        _ if parse_decimal(value).is_some() && !label.ends_with('%') => format!("{label} {value}"),
        _ => format!("{label}: {value}"),
    }
}

impl ComparisonEntry {
    /// Returns whether the entries are known to come from different recordings.
    fn has_other_data(&self, other: &Self) -> bool {
        // A digest covers the data as read, so read options change it too.
        let is_same_source =
            self.original.reading != other.original.reading && self.list_source_names() == other.list_source_names();
        self.list_digests() != other.list_digests() && !is_same_source
    }

    fn list_source_names(&self) -> Vec<&String> {
        self.list_data(&self.original).into_iter().map(|session| &session.name).collect()
    }

    fn list_subjects(&self) -> Vec<&String> {
        self.list_data(&self.displayed).into_iter().map(|session| &session.person).dedup().collect()
    }
}

impl Comparison {
    /// Returns the entry's label if it has one, or else its name and how its data and settings differ from the others'.
    pub fn describe_entry(&self, entry: &ComparisonEntry) -> String {
        if let Some(label) = entry.label.as_ref().filter(|label| !label.trim().is_empty()) {
            return label.clone();
        }
        chain!([entry.name.clone()], self.describe_data(entry), self.describe_settings(entry)).join("; ")
    }

    /// Numbers the data sets among the entries with this name, and lists the subjects that not all of them have.
    fn describe_data(&self, entry: &ComparisonEntry) -> Option<String> {
        let mut data_sets: Vec<&ComparisonEntry> = Vec::new();
        for other in self.0.iter().filter(|other| other.name == entry.name) {
            if data_sets.iter().all(|first| first.has_other_data(other)) {
                data_sets.push(other);
            }
        }
        let index = data_sets.iter().position(|first| !first.has_other_data(entry)).filter(|_| data_sets.len() > 1)?;
        let (mut text, mut subjects) = (format!("data set {}", index + 1), entry.list_subjects());
        subjects.retain(|subject| data_sets.iter().any(|other| !other.list_subjects().contains(subject)));
        if !subjects.is_empty() {
            let hidden_count = subjects.len().saturating_sub(MAX_LISTED_SUBJECTS);
            let listed = subjects.iter().take(MAX_LISTED_SUBJECTS).map(ToString::to_string);
            let names = format_list(chain(listed, (hidden_count > 0).then(|| format!("{hidden_count} more"))));
            text += &format!(", with subject{} {names}", if subjects.len() > 1 { "s" } else { "" });
        }
        Some(text)
    }

    fn describe_settings(&self, entry: &ComparisonEntry) -> Vec<String> {
        let all_settings = self.0.iter().map(|other| collect_run_settings(&other.original)).collect_vec();
        let (displayed, mut parts) = (collect_run_settings(&entry.displayed), Vec::new());
        for (name, value) in &collect_run_settings(&entry.original) {
            if all_settings.iter().all(|other| other.get(name) == Some(value)) {
                continue;
            }
            let variants = all_settings.iter().filter_map(|other| other.get(name)).filter(|other| !other.is_empty());
            let variants = variants.unique().collect_vec();
            let index = variants.iter().position(|&other| other == value).filter(|_| variants.len() > 1);
            let number = index.map_or(String::new(), |index| format!(" {}", index + 1));
            // Anonymisation removes a value that holds names.
            let items = displayed.get(name).map(|value| value.split(',').collect_vec());
            parts.push(match (name.as_str(), items) {
                (MODEL_KEY, _) if value.is_empty() && variants.is_empty() => continue,
                (MODEL_KEY, _) if value.is_empty() => "Built-in model".into(),
                (MODEL_KEY, _) => format!("Own model{number}"),
                ("methods", Some(items)) => format_setting(
                    name,
                    &items.iter().map(|&item| item.parse().map_or(item, |method| Method::title(method))).join(", "),
                ),
                (_, Some(items)) if items.len() <= MAX_LISTED_ITEMS => format_setting(name, &items.join(", ")),
                _ => format_setting(name, &format!("custom list{number}")),
            });
        }
        parts
    }
}
