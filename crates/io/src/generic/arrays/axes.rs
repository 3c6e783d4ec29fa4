//! Infers the role of each axis of an array from its shape.

use evofa_core::{
    limits,
    session::Axis::{self, *},
    sorting::CompactSort,
};
use itertools::Itertools;

/// The supported sets of axes, without the optional trial axis.
const LAYOUTS: [&[Axis]; 4] =
    [&[Windows, Channels, Bands], &[Windows, Features], &[Channels, Samples], &[Windows, Channels, Samples]];
const MIN_SAMPLES: usize = 32;
/// An array with one dimension of 5 and another above this may be five channels of raw samples.
const MAX_LIKELY_CHANNELS: usize = 99;

/// What is known about an array's axes. For a group, `dims` is the first member's shape, and each member is a trial.
pub struct AxisHints<'a> {
    pub dims: &'a [usize],
    pub member_count: usize,
    /// The sum of each dimension over the members.
    pub totals: &'a [usize],
    pub label_count: Option<usize>,
    pub has_rate: bool,
}

/// Returns the index of `axis` in `axes`.
pub fn find_axis(axes: &[Axis], axis: Axis) -> Option<usize> {
    axes.iter().position(|&other| other == axis)
}

/// Returns whether `axes` is a permutation of a supported layout.
pub fn is_valid_layout(axes: &[Axis]) -> bool {
    let sorted_axes = axes.iter().filter(|&&axis| axis != Trials).sorted_compact().collect_vec();
    axes.iter().all_unique()
        && LAYOUTS.iter().any(|layout| layout.iter().eq(sorted_axes.iter().copied()))
        && !(axes.contains(&Trials) && sorted_axes == [&Windows, &Channels, &Samples])
}

impl AxisHints<'_> {
    fn axis_size(&self, axes: &[Axis], axis: Axis) -> Option<usize> {
        Some(self.dims[find_axis(axes, axis)?])
    }

    /// Returns every axis order that the dimensions allow, the most likely first.
    pub fn list_candidates(&self) -> Vec<Vec<Axis>> {
        let sets = LAYOUTS.iter().flat_map(|layout| [layout.to_vec(), [&[Trials], *layout].concat()]);
        let sets = sets.filter(|set| {
            set.len() == self.dims.len() && is_valid_layout(set) && (self.member_count == 1 || !set.contains(&Trials))
        });
        let orders =
            sets.flat_map(|set| set.into_iter().permutations(self.dims.len())).filter(|axes| self.is_compatible(axes));
        orders.sorted_compact_by_key(|axes| (axes.contains(&Trials), self.axis_size(axes, Bands) != Some(5))).collect()
    }

    fn is_compatible(&self, axes: &[Axis]) -> bool {
        let axis_size = |axis| self.axis_size(axes, axis);
        let is_within = |axis, limit: limits::Limit| axis_size(axis).is_none_or(|size| size as u64 <= limit.max);
        let total_size =
            |axis| Some(self.totals[find_axis(axes, axis)?].saturating_mul(axis_size(Trials).unwrap_or(1)));
        let is_uniform = |(index, axis): (usize, &Axis)| {
            matches!(axis, Windows | Samples) || self.totals[index] == self.dims[index] * self.member_count
        };
        let member_count = (self.member_count > 1).then_some(self.member_count);
        let valid_label_counts = [axis_size(Trials), member_count, total_size(Windows).or(total_size(Samples))];
        is_within(Channels, limits::CHANNELS)
            && is_within(Bands, limits::BANDS)
            && is_within(Features, limits::COLUMNS)
            && axis_size(Samples).is_none_or(|samples| samples >= MIN_SAMPLES && Some(samples) > axis_size(Channels))
            && axes.iter().enumerate().all(is_uniform)
            && self.label_count.is_none_or(|count| valid_label_counts.contains(&Some(count)))
            && (!self.has_rate || axes.contains(&Samples))
    }

    /// Returns the axis order if it is unambiguous. A trial axis is never inferred, since a shape cannot show it.
    pub fn infer_axes(&self) -> Option<Vec<Axis>> {
        let is_likely = |axes: &Vec<Axis>| match (self.axis_size(axes, Bands), self.axis_size(axes, Features)) {
            _ if axes.contains(&Trials) => false,
            (Some(bands), _) => bands == 5 && self.axis_size(axes, Channels) <= Some(MAX_LIKELY_CHANNELS),
            (_, Some(features)) => self.label_count.is_some() || features == 310,
            _ => self.has_rate && axes.len() == 2,
        };
        self.list_candidates().into_iter().filter(is_likely).exactly_one().ok()
    }
}
