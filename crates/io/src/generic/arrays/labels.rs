//! Finds the label and trial variables among a file's arrays.

use evofa_core::{
    Error, Result,
    diagnostic::Severity,
    question::Choice,
    session::{Axis, Origin},
    text::generate_names,
};
use itertools::{Itertools, chain};

use super::{
    reader::{ArrayReader, is_electrode_list},
    variables::Variable,
};
use crate::{
    containers::Array,
    generic::naming::{LABEL_NAMES, could_be_trials, format_constant_labels},
    ratings,
};

const TRIAL_NAMES: &str = "trial trials trial_id trial_ids";

impl ArrayReader<'_> {
    /// Returns a variable's entries. `name:3` selects its third column.
    fn read_entries(&self, name: &str) -> Result<Option<Vec<String>>> {
        match name.rsplit_once(':').and_then(|(name, number)| Some((self.variables.get(name)?, number.parse().ok()?))) {
            Some((matrix, number)) => matrix.read_column(number),
            None => Ok(self.variables.get(name).and_then(|variable| variable.to_entries())),
        }
    }

    /// Lists the variables and matrix columns with one entry per index of a data axis, or per data member.
    fn list_candidates(&self) -> Vec<String> {
        let (shape, member_count) = (&self.data.members[0].shape, self.data.members.len());
        let sums =
            (0..shape.len()).map(|axis| self.data.members.iter().filter_map(|member| member.shape.get(axis)).sum());
        let products = shape.iter().tuple_combinations().map(|(a, b): (&usize, &usize)| a * b);
        let counts = chain!(sums, products, [member_count]).collect_vec();
        let is_column =
            |entries: &[String]| entries.len() > 1 && counts.contains(&entries.len()) && !is_electrode_list(entries);
        let candidate_names = |variable: &Variable| match (variable.to_entries(), &variable.members[0].shape[..]) {
            (Some(entries), _) if is_column(&entries) => vec![variable.name.clone()],
            (None, &[rows, columns]) if variable.members.len() == 1 && counts.contains(&rows) => {
                let is_categorical = |&number: &usize| {
                    variable.read_column(number).ok().flatten().is_some_and(|cells| {
                        cells.iter().all(|cell| !cell.contains('.')) && 2 * cells.iter().unique().count() <= rows
                    })
                };
                let numbers = match variable.name == self.data.name {
                    true => [1, columns].into_iter().filter(is_categorical).collect_vec(),
                    false => (1..=columns).filter(|_| columns <= 12).collect(),
                };
                numbers.into_iter().map(|number| format!("{}:{number}", variable.name)).collect()
            }
            _ => Vec::new(),
        };
        self.variables.all.iter().take(200).flat_map(candidate_names).collect()
    }

    /// Reads the label variable that the options select, or else the one with a conventional name.
    pub(super) fn resolve_labels(&mut self) -> Result<()> {
        let (candidates, conventional) = (self.list_candidates(), self.variables.find_unique(LABEL_NAMES));
        // FieldTrip's `label` names the channels.
        let is_montage = |variable: &&Variable| variable.to_entries().is_some_and(|names| is_electrode_list(&names));
        let conventional = conventional.filter(|variable| !is_montage(variable)).map(|variable| variable.name.clone());
        let name = self.options.label_column.clone().or(conventional);
        let entries = name.as_ref().map(|name| self.read_entries(name)).transpose()?.flatten();
        let Some((name, labels)) = name.zip(entries) else {
            if self.options.ignores_labels() || (candidates.is_empty() && self.options.label_column.is_none()) {
                return Ok(());
            }
            let text = "it is not known which variable holds the labels";
            return Err(self.variables.ask_for_flag("label-column", text, chain(candidates, ["none".into()])));
        };
        let classes =
            self.variables.find_unique("classes class_names").and_then(Variable::to_entries).unwrap_or_default();
        let named_labels: Option<Vec<_>> =
            labels.iter().map(|label| classes.get(label.parse::<usize>().ok()?).cloned()).collect();
        // MATLAB indices start at 1, so the class names are used only if 0 is among the labels.
        self.output.labels = Some(named_labels.filter(|_| labels.iter().any(|label| label == "0")).unwrap_or(labels));
        self.output.diagnostics.add_named(Severity::Note, "Read the labels.", &name);
        let origin = Origin::from_option(&self.options.label_column, Origin::Inferred);
        self.output.provenance.add_columns("label", [&name], origin);
        self.output.choices.push(Choice::new("label-column", &name).with_options(chain([&name], &candidates).unique()));
        let varies = |other: &&String| {
            **other != name
                && self.read_entries(other).ok().flatten().is_some_and(|entries| !entries.iter().all_equal())
        };
        if let alternatives @ [_, ..] = &candidates.iter().filter(varies).collect_vec()[..] {
            let text = format_constant_labels(&name, "variable");
            self.output.single_class_error = Some(self.variables.ask_for_flag("label-column", &text, alternatives));
        }
        if !self.options.is_unlabelled {
            ratings::apply_threshold(&mut self.output, &name, self.options)?;
        }
        Ok(())
    }

    /// Removes the label and trial columns from the data matrix, so that they are not used as features.
    pub(super) fn remove_metadata_columns(&mut self) -> Result<()> {
        let (name, [matrix]) = (&self.data.name, &mut self.data.members[..]) else { return Ok(()) };
        let [rows, columns] = matrix.shape[..] else { return Ok(()) };
        let selectors = [&self.options.label_column, &self.options.trial_column].into_iter().flatten();
        let numbers = selectors.filter_map(|selector| selector.strip_prefix(name)?.strip_prefix(':')?.parse().ok());
        let removed = numbers.filter(|number| (1..=columns).contains(number)).unique().collect_vec();
        if !removed.is_empty() {
            let cells = matrix.to_f64_vec(name)?.into_iter().zip((1..=columns).cycle());
            let retained = cells.filter_map(|(value, number)| (!removed.contains(&number)).then_some(value));
            *matrix = Array { shape: vec![rows, columns - removed.len()], ..Array::from_vec(retained.collect()) };
        }
        Ok(())
    }

    /// Assigns a label and a trial to each window. `lengths` holds the window count of each trial that the axes define.
    pub(super) fn broadcast_labels(&mut self, lengths: &[usize]) -> Result<()> {
        let (window_count, repeat_per_window) = (lengths.iter().sum::<usize>(), |entries: Vec<String>| {
            entries.into_iter().zip(lengths).flat_map(|(entry, &n)| vec![entry; n]).collect_vec()
        });
        let broadcast = |entries: Vec<String>, noun: &str| match entries.len() {
            count if count == window_count => Ok(entries),
            count if count == lengths.len() => Ok(repeat_per_window(entries)),
            count => Err(Error::Invalid(format!("there are {count} {noun} for {window_count} windows; check --axes"))),
        };
        self.output.labels = self.output.labels.take().map(|labels| broadcast(labels, "labels")).transpose()?;
        let conventional = self.variables.find_unique(TRIAL_NAMES).map(|variable| variable.name.clone());
        let name = self.options.trial_column.clone().or(conventional.filter(|name| *name != self.data.name));
        let is_candidate = |name: &String| {
            let entries = self.read_entries(name).ok().flatten().filter(|entries| entries.len() == window_count);
            entries.zip(self.output.labels.as_ref()).is_some_and(|(entries, labels)| could_be_trials(&entries, labels))
        };
        let candidates = chain(self.list_candidates().into_iter().filter(is_candidate), ["none".into()]).collect_vec();
        let has_no_trials = name.as_deref().map_or(candidates.len() == 1, |name| name == "none");
        self.output.trials = match name.as_deref().map(|name| self.read_entries(name)).transpose()?.flatten() {
            Some(trials) => Some(broadcast(trials, "trial numbers")?),
            None if lengths.len() > 1 => Some(repeat_per_window(generate_names("trial", lengths.len()))),
            None if self.options.is_unlabelled || has_no_trials => None,
            None => {
                let text = "it is not known whether a variable numbers the trials";
                let error = self.variables.ask_for_flag("trial-column", text, &candidates);
                // If the labels are constant, the question about them comes first, unless files are joined.
                if self.output.single_class_error.is_none() || !self.output.labels.iter().flatten().all_equal() {
                    return Err(error);
                }
                self.output.label_error = Some(error);
                None
            }
        };
        let origin = Origin::from_option(&self.options.trial_column, Origin::Inferred);
        self.output.provenance.add_columns("trial", &name, origin);
        self.output.provenance.trials = self.options.axes.contains(&Axis::Trials).then_some(Origin::User);
        let to_choice = |name| Choice::new("trial-column", name).with_options(chain([name], &candidates).unique());
        self.output.choices.extend(name.as_ref().map(to_choice));
        Ok(())
    }
}
