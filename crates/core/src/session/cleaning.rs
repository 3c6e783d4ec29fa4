//! Feature preprocessing: converts band power to entropy and removes dead channels.
//!
//! A channel is dead in a window if it is stuck (constant) or silent (of far lower amplitude than usual).

use std::f32::consts::{E, PI};

use itertools::Itertools;

use super::{Scale, UNNAMED_BAND, UnvalidatedFeatures, Windows};
use crate::{Result, require, statistics::compute_median, text::format_count};

/// Band power in µV² and entropy both exceed this, so smaller values are in V².
const MAX_VOLTS_SQUARED: f32 = 1e-5;
/// An upper bound on entropy on any scale.
const MAX_ENTROPY: f32 = 50.0;
/// This drop in textbook entropy corresponds to 1/20 of the amplitude.
const DEAD_ENTROPY_DROP: f64 = 3.0;
/// The drop must also be this multiple of the channel's median change between windows.
const DEAD_STEP_RATIO: f64 = 8.0;
/// A channel that is dead in a larger fraction of windows is removed. Otherwise its dead windows are.
const MAX_DEAD_FRACTION: f64 = 0.05;

impl UnvalidatedFeatures {
    /// Converts features that can only be band power to differential entropy. Returns whether it did.
    pub(super) fn convert_band_power(&mut self) -> bool {
        if self.bands == [UNNAMED_BAND] || self.values.iter().any(|&value| value < 0.0) {
            return false;
        }
        let (max_value, feature_count) = (self.values.iter().copied().fold(0.0, f32::max), self.feature_count());
        let is_right_skewed = |&feature: &usize| {
            let column =
                self.values.iter().skip(feature).step_by(feature_count).map(|&value| f64::from(value)).collect_vec();
            column.iter().sum::<f64>() / column.len() as f64 > 1.02 * compute_median(column).unwrap_or(0.0)
        };
        let (factor, unit) = match max_value {
            0.0 => return false,
            ..MAX_VOLTS_SQUARED => (1e12, "V²"),
            MAX_ENTROPY.. if 2 * (0..feature_count).filter(is_right_skewed).count() > feature_count => (1.0, "µV²"),
            _ => return false,
        };
        // `clamp` propagates NaN, unlike `max`.
        let convert = |power: f32| 0.5 * (2.0 * PI * E * (factor * power).clamp(1e-12, f32::INFINITY)).ln();
        self.values.iter_mut().for_each(|value| *value = convert(*value));
        self.diagnostics.add_flag(format!(
            "The values are band power in {unit}, so their logarithm is taken to give differential entropy."
        ));
        true
    }

    /// Removes each dead channel, or its dead windows if they are few. Their outliers would dominate all other
    /// features, and leak the class if the channel fails in only one recording.
    pub(super) fn remove_dead_channels(&mut self, windows: Windows, is_scale_known: bool) -> Result<Windows> {
        let silent_by_channel = if is_scale_known { find_silent_windows(&windows) } else { Vec::new() };
        let dead_by_channel = (0..windows.channels.len()).map(|channel| {
            let mut dead = find_stuck_windows(&windows, channel);
            dead.extend(silent_by_channel.get(channel).into_iter().flatten());
            (&windows.channels[channel], dead.into_iter().unique().collect_vec())
        });
        let affected =
            dead_by_channel.filter(|(_, dead)| (1..windows.window_count()).contains(&dead.len())).collect_vec();
        let is_outage = affected.len() == windows.channels.len();
        // Precomputed features can drop on all channels for other reasons, such as per-trial scaling.
        if affected.is_empty() || (is_outage && !self.is_computed) {
            return Ok(windows);
        }
        let (mut keep_mask, mut removed) = (vec![true; windows.window_count()], Vec::new());
        for (name, dead) in affected {
            let count_text = format!("{} of {}", dead.len(), format_count(windows.window_count(), "window"));
            if is_outage {
                dead.into_iter().for_each(|window| keep_mask[window] = false);
            } else if dead.len() as f64 > MAX_DEAD_FRACTION * windows.window_count() as f64 {
                self.diagnostics.add_flag(format!("Left out {name}, which is flat in {count_text}."));
                removed.push(name.clone());
            } else {
                self.diagnostics.add_flag(format!("Left out {count_text} in which {name} is flat."));
                dead.into_iter().for_each(|window| keep_mask[window] = false);
            }
        }
        let removed_count = keep_mask.iter().filter(|&&keep| !keep).count();
        require!(removed_count < keep_mask.len(), "every window has a flat channel");
        if is_outage {
            let count_text = format!("{removed_count} of {}", format_count(keep_mask.len(), "window"));
            self.diagnostics
                .add_flag(format!("Left out {count_text} in which the signal fails, as it does on every channel."));
        }
        self.retain(&keep_mask);
        self.bad_channels.extend(removed.iter().cloned());
        windows.select(&keep_mask.iter().positions(|&keep| keep).collect_vec()).remove_channels(&removed)
    }
}

/// Returns the windows in which `channel` is stuck: one value in every band, repeated in consecutive windows.
fn find_stuck_windows(windows: &Windows, channel: usize) -> Vec<usize> {
    let get_values = |window| windows.get_bands(window, channel);
    let is_stuck = |&window: &usize| {
        windows.bands.len() > 2 && get_values(window).iter().all_equal() && get_values(window) == get_values(window - 1)
    };
    let Some(stuck_values) = (1..windows.window_count()).find(is_stuck).map(get_values) else { return Vec::new() };
    (0..windows.window_count()).filter(|&window| get_values(window) == stuck_values).collect()
}

/// Returns, for each channel, the windows far below both its 95th percentile and the median of all channels.
fn find_silent_windows(windows: &Windows) -> Vec<Vec<usize>> {
    let min_drop = DEAD_ENTROPY_DROP * if windows.scale == Scale::Seed { 2.0 / 2_f64.ln() } else { 1.0 };
    let compute_level = |bands: &[f32]| f64::from(bands.iter().sum::<f32>()) / bands.len() as f64;
    let list_levels = || windows.values.chunks(windows.bands.len()).map(compute_level);
    let channel_count = windows.channels.len();
    // A stride of one more than a multiple of the channel count visits every channel.
    let stride = windows.window_count() / 1000 * channel_count + 1;
    let median_level = compute_median(list_levels().step_by(stride).collect()).unwrap_or(0.0);
    let mut silent_by_channel = vec![Vec::new(); channel_count];
    for index in list_levels().positions(|level| level + min_drop < median_level) {
        silent_by_channel[index % channel_count].push(index / channel_count);
    }
    for (channel, silent) in silent_by_channel.iter_mut().enumerate().filter(|(_, silent)| !silent.is_empty()) {
        let levels = list_levels().skip(channel).step_by(channel_count).collect_vec();
        let median_step =
            compute_median(levels.windows(2).map(|pair| (pair[1] - pair[0]).abs()).collect()).unwrap_or(0.0);
        let upper_level = *levels.clone().select_nth_unstable_by(levels.len() * 19 / 20, f64::total_cmp).1;
        let drop = min_drop.max(DEAD_STEP_RATIO * median_step);
        silent.retain(|&window| levels[window] + drop < median_level.min(upper_level));
    }
    silent_by_channel
}
