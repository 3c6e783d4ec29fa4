//! Concatenates the features of one session's files.

use evofa_core::{
    Result,
    diagnostic::{Diagnostics, Severity},
    question::Choice,
    require,
    session::{Field, Origin, ReadOptions, TrialOrder, UnvalidatedFeatures, is_same_class},
    sorting::CompactSort,
    text::{format_list, normalize_name},
};
use itertools::{Itertools, chain};

use crate::{manifest::order::find_time_order, signal::preprocessing::PREPROCESSING_FLAGS};

/// Flags that are applied to a session after its files are concatenated.
const SESSION_FLAGS: [&str; 3] = ["drop-classes", "drop-bands", "columns"];
/// Flags that are applied to each recording, but to feature files only after concatenation.
const FEATURE_FLAGS: [&str; 4] = ["drop-channels", "channels", "scale", "window-seconds"];

/// The features of a file, and the start time in its header.
pub type TimedFeatures = (UnvalidatedFeatures, Option<f64>);

/// Concatenates `parts` in time order where that is known, after applying each one's `--merge-classes`.
pub fn concat_parts(mut parts: Vec<TimedFeatures>, options: &ReadOptions) -> Result<UnvalidatedFeatures> {
    let name = match parts.iter().map(|(features, _)| &features.name).unique().collect_vec()[..] {
        [first] => first.clone(),
        [first, second] => format!("{first} + {second}"),
        ref names => format!("{} + {} more", names[0], names.len() - 1),
    };
    let merge_flags = check_session_flags(&parts).and_then(|()| merge_classes(&mut parts, options));
    let merge_flags = merge_flags.map_err(|error| error.with_context(&name))?;
    let preprocessing = list_differing_preprocessing(&parts);
    let mut joined = if parts.len() == 1 { parts.remove(0).0 } else { concat_in_time_order(parts)? };
    joined.diagnostics.extend(merge_flags.0);
    if !preprocessing.is_empty() {
        let flags = format_list(preprocessing.iter().map(|choice| format!("--{}", choice.flag)).unique());
        joined.diagnostics.add_flag(format!(
            "The files of this session differ in {flags}. A method can tell them apart by that alone, which inflates \
             its accuracy if their classes differ."
        ));
        joined.choices.retain(|choice| !preprocessing.contains(choice));
        joined.choices.extend(preprocessing);
    }
    Ok(UnvalidatedFeatures { name, ..joined })
}

/// Groups `items` by key, in order of first occurrence.
pub fn group_in_order<T, K: Eq + std::hash::Hash>(items: Vec<T>, get_key: impl Fn(usize, &T) -> K) -> Vec<Vec<T>> {
    let groups = items.into_iter().enumerate().into_group_map_by(|(index, item)| get_key(*index, item));
    let groups = groups.into_values().sorted_compact_by_key(|group| group[0].0);
    groups.map(|group| group.into_iter().map(|(_, item)| item).collect()).collect()
}

/// Returns the manifest's value of `flag` for the file that `features` came from.
fn find_override(features: &UnvalidatedFeatures, flag: &str) -> Option<(String, String)> {
    features.manifest_rows[0].options.iter().rfind(|(name, _)| name == flag).cloned()
}

/// Fails if the manifest gives `parts` different values of a flag that cannot be applied to one of them alone.
fn check_session_flags(parts: &[TimedFeatures]) -> Result<()> {
    let has_feature_file = parts.iter().any(|(features, _)| !features.is_computed);
    for flag in chain(SESSION_FLAGS, FEATURE_FLAGS.into_iter().filter(|_| has_feature_file)) {
        let is_shared = parts.iter().map(|(features, _)| find_override(features, flag)).all_equal();
        require!(is_shared, "in the manifest, the files of one session need the same `{flag}`");
    }
    Ok(())
}

/// Returns every value of each preprocessing flag in which `parts` differ.
fn list_differing_preprocessing(parts: &[TimedFeatures]) -> Vec<Choice> {
    let list_values = |flag: &str| {
        let choices = parts.iter().flat_map(|(features, _)| &features.choices).filter(|choice| choice.flag == flag);
        choices.unique_by(|choice| &choice.value).cloned().collect_vec()
    };
    PREPROCESSING_FLAGS.into_iter().map(list_values).filter(|choices| choices.len() > 1).flatten().collect()
}

/// Renames the labels of `parts`. Returns a flag for labels that no part with that `--merge-classes` has.
fn merge_classes(parts: &mut [TimedFeatures], options: &ReadOptions) -> Result<Diagnostics> {
    let labelled = parts.iter_mut().map(|(features, _)| features).filter(|features| features.labels.is_some());
    let mut flags = Diagnostics::default();
    for group in group_in_order(labelled.collect(), |_, features| find_override(features, "merge-classes")) {
        let options = group[0].get_file_options(options)?;
        let renames = options.parse_class_merges()?;
        let present = group.iter().flat_map(|features| features.labels.iter().flatten()).dedup().unique().collect_vec();
        let is_absent = |name: &&str| !present.iter().any(|label| is_same_class(label, name));
        if let absent @ [_, ..] = &renames.iter().map(|(label, _)| *label).filter(is_absent).collect_vec()[..] {
            let (names, present) = (format_list(absent), format_list(&present));
            require!(absent.len() < renames.len(), "there is no label {names} to merge; it has {present}");
            flags.add_named(Severity::Flag, "Some labels to merge are absent.", &names);
        }
        for label in group.into_iter().flat_map(|part| part.labels.iter_mut().flatten().chain(&mut part.classes)) {
            if let Some((_, class)) = renames.iter().find(|(name, _)| is_same_class(name, label)) {
                *label = (*class).into();
            }
        }
    }
    Ok(flags)
}

fn concat_in_time_order(mut parts: Vec<TimedFeatures>) -> Result<UnvalidatedFeatures> {
    let (rows, start_times): (Vec<_>, Vec<_>) =
        parts.iter().map(|(features, time)| (&features.manifest_rows[0], *time)).unzip();
    let is_single_file = rows.iter().map(|row| &row.path).all_equal();
    let order = if is_single_file { None } else { find_time_order(&rows, &start_times)? };
    // The order changes nothing if there is only one class, or if each file has one class of its own.
    let list_classes = |(features, _): &TimedFeatures| {
        features.labels.iter().flatten().dedup().map(|label| normalize_name(label)).unique().collect_vec()
    };
    let classes = parts.iter().flat_map(list_classes).collect_vec();
    let has_one_file_per_class = classes.len() <= parts.len() && classes.iter().all_unique();
    let is_order_needed = !is_single_file && !classes.iter().all_equal() && !has_one_file_per_class;
    let origin = order.as_ref().map(|(_, origin)| *origin).or((!is_order_needed).then_some(Origin::Inferred));
    let indices = order.map_or_else(|| (0..parts.len()).collect(), |(indices, _)| indices);
    let mut joined = UnvalidatedFeatures::default();
    for (index, rank) in indices.into_iter().zip(1..) {
        let mut features = std::mem::take(&mut parts[index].0);
        let part_name = features.name.clone();
        let flags = features.diagnostics.0.iter_mut().filter(|diagnostic| diagnostic.severity == Severity::Flag);
        flags.for_each(|flag| flag.names.push(part_name.clone()));
        let row = &mut features.manifest_rows[0];
        row.order = row.order.take().or(origin.filter(|_| !is_single_file).map(|origin| Field::new(rank, origin)));
        joined.append(features).map_err(|error| error.with_context(&part_name))?;
    }
    joined.provenance.order = origin;
    if origin.is_none() {
        joined.trial_order = TrialOrder::Unknown;
    }
    Ok(joined)
}
