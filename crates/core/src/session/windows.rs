//! Feature windows without labels, which is the only session data that a method receives.

use std::collections::HashMap;

use itertools::{Itertools, iproduct, izip};
use serde::{Deserialize, Serialize};

use super::{Scale, Spectra, montage};
use crate::{Error, FloatBuffer, Result, limits, question::Question, require};

/// The band name of features without channel and band structure. Each feature counts as a channel with this band.
pub const UNNAMED_BAND: &str = "value";
/// The number of windows that are sampled to detect duplicates.
const PROBE_COUNT: usize = 24;
/// The maximum ratio of nearest to second-nearest distance for a near duplicate.
const NEAR_DUPLICATE_RATIO: f32 = 0.4;

/// The feature values of a sequence of windows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Windows {
    /// Shape: `[window_count, channel_count, band_count]`.
    pub values: FloatBuffer,
    pub channels: Vec<String>,
    /// In lower case.
    pub bands: Vec<String>,
    pub scale: Scale,
    /// The length of one window.
    pub seconds: f64,
    /// Set if the windows were computed from raw signals.
    pub spectra: Option<Spectra>,
}

/// Returns whether `value` is small enough that squared distances stay finite in `f32`. NaN is not.
pub fn is_valid_value(value: f32) -> bool {
    value.abs() <= 1e15
}

/// Returns the error for a missing value, which suggests `--drop-missing`.
pub fn missing_value_error(problem: &str) -> Error {
    Question::new("drop-missing", format!("{problem}. Repair the file, or leave out such windows")).into()
}

impl Windows {
    /// Creates windows of 1 s on an unknown scale, with no spectra.
    pub fn new(values: FloatBuffer, channels: Vec<String>, bands: Vec<String>) -> Self {
        Self { values, channels, bands, scale: Scale::Other, seconds: 1.0, spectra: None }
    }

    /// Creates windows of `width` unnamed features, in which every `band_count` consecutive ones share a channel.
    pub fn from_rows(values: FloatBuffer, width: usize, band_count: usize) -> Self {
        Self::new(values, vec![String::new(); width / band_count], vec![String::new(); band_count])
    }

    /// Validates the size limits, the names and the values.
    pub fn validate(self) -> Result<Self> {
        require!(self.feature_count() > 0 && !self.values.is_empty(), "the file holds no windows");
        if self.bands == [UNNAMED_BAND] { limits::COLUMNS } else { limits::CHANNELS }.check(self.channels.len())?;
        limits::BANDS.check(self.bands.len())?;
        limits::WINDOWS.check(self.window_count())?;
        let duplicates = self.channels.iter().duplicates_by(|name| montage::canonicalize_name(name));
        let duplicates = duplicates.chain(self.bands.iter().duplicates()).join(", ");
        require!(duplicates.is_empty(), "a channel or band is named twice: {duplicates}");
        require!(self.seconds > 0.0 && self.seconds.is_finite(), "the window length must be above 0 seconds");
        if let Some(index) = self.values.iter().position(|&value| !is_valid_value(value)) {
            let (window, feature, value) =
                (index / self.feature_count() + 1, index % self.feature_count(), self.values[index]);
            let problem = if value.is_nan() { "is missing (NaN)".to_owned() } else { format!("is {value:e}") };
            return Err(missing_value_error(&format!("{} of window {window} {problem}", self.feature_name(feature))));
        }
        Ok(self)
    }

    /// Returns the number of features per window.
    pub fn feature_count(&self) -> usize {
        self.channels.len() * self.bands.len()
    }

    /// Returns the number of windows.
    pub fn window_count(&self) -> usize {
        self.values.len() / self.feature_count()
    }

    /// Returns the number of stored values, including the spectra.
    pub fn count_values(&self) -> usize {
        self.values.len() + self.spectra.as_ref().map_or(0, |spectra| spectra.values.len())
    }

    /// Returns the features of one window, with shape `[channel_count, band_count]`.
    pub fn row(&self, window: usize) -> &[f32] {
        &self.values[window * self.feature_count()..][..self.feature_count()]
    }

    /// Returns the band values of one channel in one window.
    pub(super) fn get_bands(&self, window: usize, channel: usize) -> &[f32] {
        &self.row(window)[channel * self.bands.len()..][..self.bands.len()]
    }

    /// Returns a feature's name, such as `Fp1_alpha`.
    pub fn feature_name(&self, feature: usize) -> String {
        format!("{}_{}", self.channels[feature / self.bands.len()], self.bands[feature % self.bands.len()])
    }

    /// Returns each feature's mean over the window indices `windows`.
    pub fn compute_mean(&self, windows: &[usize]) -> Vec<f64> {
        let mut sums = vec![0.0; self.feature_count()];
        for &window in windows {
            sums.iter_mut().zip(self.row(window)).for_each(|(sum, &value)| *sum += f64::from(value));
        }
        sums.into_iter().map(|sum| sum / windows.len() as f64).collect()
    }

    /// Returns each feature's sum of squared deviations from the mean of its group of windows.
    pub fn sum_squares_within<'a>(&self, groups: impl IntoIterator<Item = &'a [usize]>) -> Vec<f64> {
        let mut squares = vec![0.0; self.feature_count()];
        for group in groups {
            let mean = self.compute_mean(group);
            for &window in group {
                izip!(&mut squares, self.row(window), &mean)
                    .for_each(|(sum, &value, mean)| *sum += (f64::from(value) - mean).powi(2));
            }
        }
        squares
    }

    /// Removes the channels in `names`.
    pub fn remove_channels(self, names: &[String]) -> Result<Self> {
        if names.is_empty() || self.values.is_empty() {
            return Ok(self);
        }
        let remaining =
            self.channels.iter().filter(|name| !montage::contains_channel(names, name)).cloned().collect_vec();
        require!(!remaining.is_empty(), "every channel is left out");
        if remaining.len() == self.channels.len() { Ok(self) } else { self.select_features(&remaining, &self.bands) }
    }

    /// Returns the channels whose features are constant.
    pub fn find_flat_channels(&self) -> Vec<&String> {
        let is_flat = |&channel: &usize| {
            (1..self.window_count()).all(|window| self.get_bands(window, channel) == self.get_bands(0, channel))
        };
        (0..self.channels.len()).filter(is_flat).map(|channel| &self.channels[channel]).collect()
    }

    /// Returns, for each window, the index of the first window with identical values.
    pub fn find_original_indices(&self) -> Vec<usize> {
        let mut first_indices = HashMap::new();
        let bits = self.values.iter().map(|value| value.to_bits()).collect_vec();
        let rows = bits.chunks(self.feature_count()).enumerate();
        rows.map(|(window, row)| *first_indices.entry(row).or_insert(window)).collect()
    }

    /// Returns whether some `candidates` duplicate `others`, up to rounding or filtering. A duplicate is much closer to
    /// its nearest neighbour than to the second nearest, which in high dimensions does not happen by chance.
    pub fn has_near_duplicates(&self, candidates: &[usize], others: &[usize]) -> bool {
        let is_duplicate = |&&window: &&usize| {
            let (mut nearest, mut second) = (f32::MAX, f32::MAX);
            for &other in others {
                let squares = self.row(window).iter().zip(self.row(other)).map(|(a, b)| (a - b) * (a - b));
                let distance: f32 = squares.sum();
                (nearest, second) = (nearest.min(distance), second.min(nearest.max(distance)));
            }
            nearest < second * NEAR_DUPLICATE_RATIO * NEAR_DUPLICATE_RATIO
        };
        let probes = candidates.iter().step_by(candidates.len().div_ceil(PROBE_COUNT).max(1));
        self.feature_count() >= 10 && others.len() > 1 && probes.filter(is_duplicate).count() >= 3
    }

    /// Returns the feature index of each pair of `channels` and `bands`. The error names a missing one.
    pub fn find_feature_indices(&self, channels: &[String], bands: &[String]) -> Result<Vec<usize>> {
        let find_indices = |kind: &str, requested: &[String], available: &[String]| -> Result<Vec<usize>> {
            let indices: HashMap<_, _> =
                available.iter().map(|name| montage::canonicalize_name(name)).zip(0..).collect();
            let find_index = |name: &String| indices.get(&montage::canonicalize_name(name)).copied();
            let to_error = |name| Error::Invalid(format!("there is no {kind} {name}"));
            requested.iter().map(|name| find_index(name).ok_or_else(|| to_error(name))).collect()
        };
        let indices =
            iproduct!(find_indices("channel", channels, &self.channels)?, find_indices("band", bands, &self.bands)?);
        Ok(indices.map(|(channel, band)| channel * self.bands.len() + band).collect())
    }

    /// Returns a copy with only `channels` and `bands`, in that order.
    pub fn select_features(&self, channels: &[String], bands: &[String]) -> Result<Self> {
        let indices = self.find_feature_indices(channels, bands)?;
        let values =
            self.values.chunks(self.feature_count()).flat_map(|row| indices.iter().map(|&index| row[index])).collect();
        let channel_indices = indices.iter().step_by(bands.len()).map(|index| index / self.bands.len()).collect_vec();
        let spectra = self.spectra.as_ref().map(|spectra| spectra.select_features(&channel_indices, bands));
        let spectra = spectra.filter(Spectra::is_valid);
        Ok(Self { values, channels: channels.into(), bands: bands.into(), spectra, ..*self })
    }

    /// Appends `later`, which must have these channels and bands and the same scale and window length.
    pub fn concat(&self, later: &Self) -> Result<Self> {
        let (expected, actual) = (self.scale, later.scale);
        require!(expected == actual, "its scale is `{actual}` and the calibration's is `{expected}`");
        let (expected, actual) = (self.seconds, later.seconds);
        require!(expected == actual, "its windows last {actual} s and the calibration's {expected} s");
        let to_error = |error| {
            let missing =
                self.channels.iter().filter(|name| !montage::contains_channel(&later.channels, name)).collect_vec();
            let has_remedy = (1..self.channels.len()).contains(&missing.len());
            let remedy = has_remedy.then(|| {
                format!("; to use the channels in common, add {} to --drop-channels", missing.iter().join(","))
            });
            Error::Invalid(format!("{error}, which the calibration has{}", remedy.unwrap_or_default()))
        };
        let later = later.select_features(&self.channels, &self.bands).map_err(to_error)?;
        let spectra = self.spectra.clone().zip(later.spectra.as_ref()).and_then(|(first, later)| first.concat(later));
        Ok(Self { values: [&*self.values, &*later.values].concat().into(), spectra, ..later })
    }

    /// Returns a copy with only the window indices `windows`, in that order.
    pub fn select(&self, windows: &[usize]) -> Self {
        let values = windows.iter().flat_map(|&window| self.row(window)).copied().collect();
        Self { values, spectra: self.spectra.as_ref().map(|spectra| spectra.select_windows(windows)), ..self.clone() }
    }

    /// Appends one row for each of `groups`: the mean of its window indices.
    pub fn append_means(mut self, groups: &[Vec<usize>]) -> Self {
        let means = groups.iter().flat_map(|group| self.compute_mean(group)).map(|mean| mean as f32).collect_vec();
        if !means.is_empty() {
            self.values.extend_from_slice(&means);
            self.spectra.iter_mut().for_each(|spectra| spectra.groups = groups.into());
        }
        self
    }
}
