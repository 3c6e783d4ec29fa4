//! Completes a file's subject, session and class once its content has been read.

use evofa_core::{
    Result,
    session::{Field, ManifestRow, Origin, UnvalidatedFeatures, paths},
};
use itertools::Itertools;

use super::subjects;

/// Reconciles the subject and session of `row` with those in the file's content, and stores the result in both.
/// If the file `has_several` feature sets, or a column has several values, the file's values take precedence.
pub fn resolve_identity(features: &mut UnvalidatedFeatures, mut row: ManifestRow, has_several: bool) {
    let reconcile = |field: &mut Option<Field>, single: &mut Option<String>, column: &mut Option<Vec<String>>| {
        let is_constant = column.iter().flatten().all_equal();
        let content = single.clone().or_else(|| column.as_ref()?.first().cloned());
        if content.is_some() && (has_several || !is_constant) {
            *field = None;
            return Some(Origin::Format);
        }
        Field::update(field, content.map(|value| Field::new(value, Origin::Format)));
        if Field::get_user_value(field).is_some() {
            *column = None;
        }
        *single = Field::get_value(field).map(String::from);
        Field::get_origin(field)
    };
    features.provenance.subject = reconcile(&mut row.subject, &mut features.subject, &mut features.subjects);
    features.provenance.session = reconcile(&mut row.session, &mut features.session_id, &mut features.sessions);
    features.provenance.run = Field::get_origin(&row.run);
    features.manifest_rows = vec![row];
}

/// Completes features that come from a single file. Only then is the prefix of a dated name a subject, not a class.
pub fn complete_single_file(features: &mut UnvalidatedFeatures) {
    let [row] = &mut features.manifest_rows[..] else { return };
    features.stated_order = Field::get_user_value(&row.order).map(String::from);
    if features.provenance.subject.is_none() {
        features.subject = paths::parse_dated_subject(&row.path);
        row.subject = features.subject.as_ref().map(|name| Field::new(name, Origin::Inferred));
        features.provenance.subject = Field::get_origin(&row.subject);
    }
}

/// Infers a class for each of `paths`, assumed to be one subject's. Fails if the names could also encode subjects.
pub fn infer_classes(paths: &[&str], has_subject: bool) -> Result<Vec<String>> {
    let tasks: Option<Vec<String>> = paths.iter().map(|path| paths::parse_entity(path, "task")).collect();
    if let Some(tasks) = tasks.filter(|tasks| has_subject && !tasks.iter().all_equal()) {
        return Ok(tasks);
    }
    // A directory and its files may both name the class.
    let classes = paths::derive_class_names(paths).iter().map(|class| class.split(' ').dedup().join(" ")).collect_vec();
    let words = classes.iter().map(|class| class.split(' ').collect_vec()).collect_vec();
    // A name can have several words, as in `De_Souza_rest`, so positions are also counted from the end.
    let word_count = words.iter().map(Vec::len).min().unwrap_or(0);
    let list_columns = |index: usize| {
        [
            words.iter().map(|words| words[index]).collect_vec(),
            words.iter().map(|words| words[words.len() - 1 - index]).collect(),
        ]
    };
    let columns = (0..word_count).flat_map(list_columns).collect_vec();
    let could_be_subject = |column: &[&str]| !column.iter().all(|word| paths::is_condition(word));
    let are_two_factors = |(a, b): (&Vec<&str>, &Vec<&str>)| {
        a.iter().zip(b).unique().count() > a.iter().unique().count().max(b.iter().unique().count())
            && (could_be_subject(a) || could_be_subject(b))
    };
    if !has_subject && columns.iter().tuple_combinations().any(are_two_factors) {
        return Err(subjects::build_subject_question(paths, None).into());
    }
    Ok(classes)
}
