//! Interpolates and re-references channels. Each output sample depends only on input samples of the same instant.

use evofa_core::{
    Error, Result, require,
    session::{Signal, montage},
};
use itertools::Itertools;

use super::{ChannelRoles, splines::compute_spline_weights};

/// Fewer electrodes do not span a surface.
const MIN_SOURCE_COUNT: usize = 3;

/// A linear map from a recording's signals to its preprocessed channels.
#[derive(Clone, Default)]
pub struct SpatialFilter {
    /// The signals that interpolation or the reference reads.
    inputs: Vec<Signal>,
    /// The weights of `inputs` in each interpolated channel, and then in the reference, if there is one.
    weights: Vec<Vec<f64>>,
    /// For each output channel, its row of `weights` if it is interpolated.
    interpolation_rows: Vec<Option<usize>>,
    has_reference: bool,
}

impl SpatialFilter {
    /// Creates the map for `roles`, whose indices refer to `names` and to the argument of `get_signal`.
    pub fn new(roles: &ChannelRoles, names: &[String], get_signal: impl Fn(usize) -> Signal) -> Result<Self> {
        let ChannelRoles { features, interpolated, sources, reference, .. } = roles;
        let recorded_reference = reference.iter().filter(|index| !interpolated.contains(index));
        let inputs = sources.iter().chain(recorded_reference).copied().unique().collect_vec();
        let mut weights = compute_interpolation_weights(roles, names)?;
        weights.iter_mut().for_each(|row| row.resize(inputs.len(), 0.0));
        if !reference.is_empty() {
            let compute_weight = |(column, index): (usize, &usize)| {
                let rows = interpolated.iter().zip(&weights).filter(|(target, _)| reference.contains(target));
                let indirect_weight: f64 = rows.map(|(_, row)| row[column]).sum();
                (f64::from(u8::from(reference.contains(index))) + indirect_weight) / reference.len() as f64
            };
            weights.push(inputs.iter().enumerate().map(compute_weight).collect());
        }
        let find_row = |index: &usize| interpolated.iter().position(|target| target == index);
        Ok(Self {
            inputs: inputs.into_iter().map(get_signal).collect(),
            weights,
            interpolation_rows: features.iter().map(find_row).collect(),
            has_reference: !reference.is_empty(),
        })
    }

    /// Returns `length` samples from index `first_sample` of each interpolated channel and of the reference.
    #[inline(never)]
    pub fn compute_mixtures(&self, first_sample: usize, length: usize) -> Vec<Vec<f64>> {
        let (mut mixtures, mut samples) = (self.weights.iter().map(|_| vec![0.0; length]).collect_vec(), Vec::new());
        for (column, signal) in self.inputs.iter().enumerate() {
            samples.resize(length, 0.0);
            signal.read(first_sample, &mut samples);
            for (mixture, row) in mixtures.iter_mut().zip(&self.weights) {
                let weight = row[column];
                mixture.iter_mut().zip(&samples).for_each(|(sum, sample)| *sum += weight * sample);
            }
        }
        mixtures
    }

    /// Returns the samples of output `channel` among `mixtures`, if it is interpolated.
    pub fn find_interpolated<'a>(&self, channel: usize, mixtures: &'a [Vec<f64>]) -> Option<&'a [f64]> {
        self.interpolation_rows[channel].map(|row| &mixtures[row][..])
    }

    /// Subtracts the reference among `mixtures`, if there is one, from `samples`.
    #[inline(never)]
    pub fn subtract_reference(&self, samples: &mut [f64], mixtures: &[Vec<f64>]) {
        if let Some(reference) = mixtures.last().filter(|_| self.has_reference) {
            samples.iter_mut().zip(reference).for_each(|(sample, reference)| *sample -= reference);
        }
    }
}

/// Returns the weights of `roles.sources` for each of `roles.interpolated`.
fn compute_interpolation_weights(roles: &ChannelRoles, names: &[String]) -> Result<Vec<Vec<f64>>> {
    if roles.interpolated.is_empty() {
        return Ok(Vec::new());
    }
    let locate = |&index: &usize| {
        montage::locate_electrode(&names[index]).ok_or_else(|| {
            Error::Invalid(format!(
                "--interpolate needs the position of {}, which is not a 10-5 electrode name; rename it with \
                 --channels, or exclude it with --drop-channels",
                names[index]
            ))
        })
    };
    let targets: Vec<_> = roles.interpolated.iter().map(locate).try_collect()?;
    let sources: Vec<_> = roles.sources.iter().map(locate).try_collect()?;
    let count = sources.len();
    require!(count >= MIN_SOURCE_COUNT, "--interpolate needs {MIN_SOURCE_COUNT} good channels, and it has {count}");
    compute_spline_weights(&sources, &targets)
}
