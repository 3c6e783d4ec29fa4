//! Converts a session's windows to the channels, bands and scale that a model was trained on.

use evofa_core::{
    Error, Result, require,
    session::{Scale, Session, Windows, montage},
    sorting::CompactSort,
    statistics::compute_median,
    text::format_list,
};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::encoder::Embedding;
use crate::kernels::estimate_backbone_operations;

const NEIGHBOUR_COUNT: usize = 3;
/// A missing channel is interpolated only if a recorded one is within this angle.
const MAX_NEIGHBOUR_DEGREES: f64 = 60.0;

/// The channels, bands, scale and value range that a model was trained on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InputSpace {
    pub channels: Vec<String>,
    pub bands: Vec<String>,
    pub scale: Scale,
    /// The 0.1 and 99.9 percentiles of the training values.
    pub range: [f32; 2],
}

/// A session's windows as a model reads them.
pub struct ModelInputs {
    pub windows: Windows,
    /// A summary of the channels used, such as "19 of 62 channels".
    pub coverage: String,
    pub interpolated: Vec<String>,
    /// The encoder's embedding of these channels and bands. A G2G network has none.
    pub embedding: Option<Embedding>,
}

impl ModelInputs {
    /// Returns the number of values in a window's embedding, given the width of the model's adapter.
    pub fn get_embedding_width(&self, adapter_width: usize) -> usize {
        self.embedding.as_ref().map_or(adapter_width, |embedding| embedding.map.output_width())
    }

    /// Estimates the multiply-adds of embedding one window.
    pub fn estimate_operations(&self, adapter_width: usize) -> f64 {
        let estimate_g2g = || estimate_backbone_operations(self.windows.channels.len(), adapter_width);
        self.embedding.as_ref().map_or_else(estimate_g2g, |embedding| embedding.map.matrix.len() as f64)
    }
}

impl InputSpace {
    /// Sets the range to that of `sessions`, which are in this space.
    pub fn fit_range(&mut self, sessions: &[Session]) {
        let mut values = sessions.iter().flat_map(|session| session.windows.values.iter().copied()).collect_vec();
        let tail_count = values.len() / 1000;
        self.range = [tail_count, values.len() - 1 - tail_count]
            .map(|rank| *values.select_nth_unstable_by(rank, f32::total_cmp).1);
    }

    /// Converts `windows`, and fails if over a quarter of the values are far outside the training range.
    pub fn convert_checked(&self, windows: &Windows) -> Result<ModelInputs> {
        let inputs = self.convert(windows)?;
        let [low, high] = self.range;
        let valid_range = low - (high - low) / 4.0..=high + (high - low) / 4.0;
        let values = &inputs.windows.values;
        if values.iter().filter(|value| !valid_range.contains(value)).count() > values.len() / 4 {
            let cause = match &windows.find_flat_channels()[..] {
                [] => format!("the scale, which was taken as `{}`", windows.scale),
                flat => format!("that these channels are flat: {}", format_list(flat)),
            };
            let median = compute_median(values.iter().map(|&value| value.into()).collect()).unwrap_or_default();
            return Err(Error::Invalid(format!(
                "the values (median {median:.1}) lie far outside the model's training range, {low:.1} to {high:.1}; \
                 the likely cause is {cause}"
            )));
        }
        Ok(inputs)
    }

    /// Selects the model's channels and bands from `windows`, interpolates missing channels and converts the scale.
    pub fn convert(&self, windows: &Windows) -> Result<ModelInputs> {
        let bands: Vec<_> = self.bands.iter().map(|band| self.find_band(band, windows)).try_collect()?;
        let weights =
            self.channels.iter().map(|channel| find_channel_weights(channel, &windows.channels)).collect_vec();
        let missing = self.channels.iter().zip(&weights).filter(|(_, terms)| terms.is_empty()).map(|(name, _)| name);
        require!(
            weights.iter().all(|terms| !terms.is_empty()),
            "the model reads channels by their 10-10 names, and the session has none at or near {}",
            format_list(missing)
        );

        let mut values = Vec::with_capacity(windows.window_count() * weights.len() * bands.len());
        for row in windows.values.chunks(windows.feature_count()) {
            for terms in &weights {
                values.extend(bands.iter().map(|&(band, factor, offset)| {
                    let weighted = terms
                        .iter()
                        .map(|&(channel, weight)| weight * f64::from(row[channel * windows.bands.len() + band]));
                    (factor * weighted.sum::<f64>() + offset) as f32
                }));
            }
        }
        let is_recorded = |name: &&String| windows.channels.iter().any(|other| is_same_channel(name, other));
        let interpolated = self.channels.iter().filter(|name| !is_recorded(name)).cloned().collect_vec();
        let (used_count, total) =
            (weights.iter().flatten().unique_by(|(channel, _)| channel).count(), windows.channels.len());
        let coverage = match interpolated.len() {
            0 if used_count == total => format!("all {used_count} channels"),
            0 => format!("{used_count} of {total} channels"),
            count => format!("{count} of its {} channels interpolated", self.channels.len()),
        };
        let (channels, bands) = (self.channels.clone(), self.bands.clone());
        let windows =
            Windows { scale: self.scale, seconds: windows.seconds, ..Windows::new(values.into(), channels, bands) };
        Ok(ModelInputs { windows, coverage, interpolated, embedding: None })
    }

    /// Returns the band's index in the session, and the factor and offset that convert it to the model's scale.
    pub(super) fn find_band(&self, band: &str, windows: &Windows) -> Result<(usize, f64, f64)> {
        let index = windows.bands.iter().position(|other| other == band);
        let index = index.ok_or_else(|| Error::Invalid(format!("the model needs a band named {band}")))?;
        let conversion = match self.scale {
            Scale::Textbook => windows.scale.to_textbook(band, windows.seconds),
            scale => (scale == windows.scale).then_some((1.0, 0.0)),
        };
        let (factor, offset) = conversion.ok_or_else(|| {
            Error::Invalid(format!("the scale `{}` cannot be converted to the model's `{}`", windows.scale, self.scale))
        })?;
        Ok((index, factor, offset))
    }
}

/// Returns whether both names denote the same electrode.
pub fn is_same_channel(a: &str, b: &str) -> bool {
    montage::canonicalize_name(a) == montage::canonicalize_name(b)
}

/// Returns the indices and weights of the recorded channels that give `target`: itself, its neighbours, or none.
fn find_channel_weights(target: &str, recorded: &[String]) -> Vec<(usize, f64)> {
    let exact = recorded
        .iter()
        .position(|name| name == target)
        .or_else(|| recorded.iter().position(|name| is_same_channel(name, target)));
    if let Some(channel) = exact {
        return vec![(channel, 1.0)];
    }
    let distances = recorded.iter().enumerate().filter_map(|(channel, name)| {
        let degrees = montage::compute_angle(montage::find_position(target)?, montage::find_position(name)?);
        // Rounded and then sorted by name, so that ties break identically on every platform and for any column order.
        Some(((100.0 * degrees).round().max(1.0) as u32, montage::canonicalize_name(name), channel))
    });
    let nearest = distances
        .sorted_compact()
        .take(NEIGHBOUR_COUNT)
        .map(|(distance, _, channel)| (channel, f64::from(distance) / 100.0));
    let nearest = nearest.collect_vec();
    if nearest.first().is_none_or(|&(_, degrees)| degrees > MAX_NEIGHBOUR_DEGREES) {
        return Vec::new();
    }
    let total: f64 = nearest.iter().map(|(_, degrees)| degrees.recip()).sum();
    nearest.into_iter().map(|(channel, degrees)| (channel, degrees.recip() / total)).collect()
}
