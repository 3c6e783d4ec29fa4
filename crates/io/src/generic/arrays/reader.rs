//! Selects the data variable among a file's arrays, and resolves its axes and channel names.

use evofa_core::{
    Error, Result,
    diagnostic::Severity,
    question::Choice,
    require,
    session::{Axis, Origin, ReadOptions, UnvalidatedFeatures, montage},
    text::format_list,
};
use itertools::{Itertools, chain};

use super::{
    axes::{AxisHints, is_valid_layout},
    variables::{Variable, Variables},
};
use crate::{containers::Array, generic::naming::LABEL_NAMES};

const TRIALS_WARNING: &str = ". Say trials only if each had a stimulus of its own: pieces of a longer recording are \
    windows, and would score far too well as trials";

/// The state of reading one file's arrays.
pub struct ArrayReader<'a> {
    pub variables: Variables,
    pub data: Variable,
    pub options: &'a ReadOptions,
    /// Accumulates the layout, the raw labels, the diagnostics and the choices.
    pub output: UnvalidatedFeatures,
}

/// Returns whether `names` are distinct and mostly electrodes.
pub fn is_electrode_list(names: &[String]) -> bool {
    names.iter().all_unique() && 2 * names.iter().filter(|name| montage::is_on_scalp(name)).count() > names.len()
}

impl<'a> ArrayReader<'a> {
    /// Selects the data variable: `--variable`, or else the only candidate among `leaves`.
    pub fn new(leaves: Vec<(String, Array)>, format: &str, options: &'a ReadOptions) -> Result<Self> {
        if leaves.is_empty() {
            return Err(Error::Truncated("it holds no variables".into()));
        }
        let variables = Variables::new(leaves);
        // FieldTrip stores each trial's sample range and metadata in matrices next to the data.
        let is_data = |variable: &&Variable| {
            variable.could_be_data()
                && !["sampleinfo", "trialinfo"].contains(&variable.base_name().as_str())
                && !LABEL_NAMES.split(' ').contains(&variable.base_name().as_str())
        };
        let candidates = variables.all.iter().filter(is_data).map(|variable| variable.name.clone()).collect_vec();
        let name = options.variable.as_ref().or(candidates.iter().exactly_one().ok());
        let data = match name.and_then(|name| variables.get(name)).filter(Variable::could_be_data) {
            Some(data) => data,
            None if candidates.is_empty() => {
                let names = format_list(variables.all.iter().take(12).map(|variable| format!("`{}`", variable.name)));
                return Err(Error::NoFeatures(format!(
                    "it has no array of numbers with two axes or more, only {names}"
                )));
            }
            None => {
                let text = "it is not known which variable holds the data";
                return Err(variables.ask_for_flag("variable", text, &candidates));
            }
        };
        let mut output = UnvalidatedFeatures { layout: format.into(), ..UnvalidatedFeatures::default() };
        let choice = Choice::new("variable", &data.name).with_options(&candidates);
        output.choices.extend((candidates.len() > 1).then_some(choice));
        output.provenance.add_columns("data", [&data.name], Origin::from_option(&options.variable, Origin::Inferred));
        Ok(Self { variables, data, options, output })
    }

    /// Returns the role of each data axis. Dimensions of size 1 are removed unless the user has named them.
    pub fn resolve_axes(&mut self, has_rate: bool) -> Result<Vec<Axis>> {
        let (member_count, mut user_axes) = (self.data.members.len(), self.options.axes.clone());
        user_axes.retain(|&axis| member_count == 1 || axis != Axis::Trials);
        if user_axes.len() != self.data.members[0].shape.len() {
            self.data.members.iter_mut().for_each(|member| member.shape = member.squeezed_shape());
        }
        let (name, members) = (&self.data.name, &self.data.members);
        let (dims, shape) = (members[0].shape.clone(), members[0].format_shape());
        let have_same_rank = members.iter().all(|member| member.shape.len() == dims.len());
        require!(have_same_rank, "the arrays of `{name}` do not have the same axes");
        let totals = (0..dims.len()).map(|axis| members.iter().map(|member| member.shape[axis]).sum()).collect_vec();
        let label_count = self.output.labels.as_ref().map(Vec::len);
        let hints = AxisHints { dims: &dims, member_count, totals: &totals, label_count, has_rate };
        let candidates = hints.list_candidates().into_iter().map(|axes| axes.iter().join(",")).collect_vec();
        let name = if name.is_empty() { "the array".into() } else { format!("`{name}`") };
        let axes = match hints.infer_axes() {
            _ if user_axes.len() == dims.len() && is_valid_layout(&user_axes) => user_axes,
            Some(axes) if user_axes.is_empty() => axes,
            _ => {
                let has_trial_axis = hints.list_candidates().iter().any(|axes| axes.contains(&Axis::Trials));
                let warning = if has_trial_axis { TRIALS_WARNING } else { "" };
                let labels = hints.label_count.map_or(String::new(), |count| format!(" and {count} labels"));
                let text =
                    format!("it is not known which axis is which in {name}, with the shape {shape}{labels}{warning}");
                return Err(self.variables.ask_for_flag("axes", &text, candidates));
            }
        };
        let is_uniform = |(index, axis): (usize, &Axis)| {
            matches!(axis, Axis::Windows | Axis::Samples)
                || members.iter().map(|member| member.shape[index]).all_equal()
        };
        require!(axes.iter().enumerate().all(is_uniform), "the arrays of {name} differ in more than their length");
        let trials = (member_count > 1).then(|| format!("each of its {member_count} arrays as a trial, with "));
        let (trials, value) = (trials.unwrap_or_default(), axes.iter().join(","));
        let text = format!("Read the data, {trials}{shape} as {}.", axes.iter().join(", "));
        self.output.diagnostics.add_named(Severity::Note, text, &name);
        self.output.choices.push(Choice::new("axes", &value).with_options(chain([&value], &candidates).unique()));
        Ok(axes)
    }

    /// Returns the only text variable that has `count` entries and satisfies `accept`.
    pub fn find_names(&self, count: Option<usize>, accept: fn(&Variable, &[String]) -> bool) -> Option<Vec<String>> {
        let texts = self.variables.all.iter().filter(|variable| !variable.members[0].is_numeric());
        let lists = texts.filter_map(|variable| {
            variable.to_entries().filter(|names| count.is_none_or(|n| n == names.len()) && accept(variable, names))
        });
        lists.unique().exactly_one().ok()
    }

    /// Returns the only list of channel names, which must have `count` entries if that is known.
    pub fn find_channel_names(&self, count: Option<usize>) -> Option<Vec<String>> {
        self.find_names(count, |variable, names| variable.base_name().starts_with("ch") || is_electrode_list(names))
    }
}
