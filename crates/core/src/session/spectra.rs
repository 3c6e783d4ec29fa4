//! The Fourier coefficients of a raw recording's windows, from which covariances and narrow-band spectra are derived.

use std::{f64::consts::PI, ops::Range};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::Band;
use crate::{FloatBuffer, method::Representation};

/// The fraction of a window that the Tukey taper covers. A Hann taper would waste a third of the samples, and with no
/// taper, drift and mains would leak into every bin.
const TAPERED_FRACTION: f64 = 0.25;

/// The coefficients of every channel at the frequencies that lie within the bands.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Spectra {
    /// Shape: `[window_count, frequency_count, 2, channel_count]`, with the real part before the imaginary one. The
    /// sum of a channel's squared coefficients is its variance in µV².
    pub values: FloatBuffer,
    pub channel_count: usize,
    /// In Hz, in ascending order.
    pub frequencies: Vec<f64>,
    pub bands: Vec<Band>,
    /// The length of a window.
    pub seconds: f64,
    /// Each window's start in its recording, in seconds.
    pub starts: Vec<f64>,
    /// The frequency range in Hz of the baselines that use a single covariance.
    pub passband: [f64; 2],
    /// The value of `--representation`.
    pub representation: Representation,
    /// The windows of each row that [`super::Windows::append_means`] added.
    pub groups: Vec<Vec<usize>>,
}

impl Spectra {
    /// States the conditions of [`Self::is_valid`] for a message.
    pub const REQUIREMENT: &str = "needs raw signals with a frequency in the bands, and at most 20,000 windows and 50 million \
                                   Fourier coefficients in a session";
    const MAX_VALUES: usize = 50_000_000;
    const MAX_WINDOWS: usize = 20_000;

    /// Returns the taper's weight at `position`, from 0 at a window's start to 1 at its end.
    pub fn compute_taper(position: f64) -> f64 {
        let edge_distance = position.min(1.0 - position).min(TAPERED_FRACTION / 2.0);
        0.5 - 0.5 * (2.0 * PI * edge_distance / TAPERED_FRACTION).cos()
    }

    /// Returns the number of values per window.
    pub fn row_width(&self) -> usize {
        2 * self.frequencies.len() * self.channel_count
    }

    /// Returns whether there is a frequency, and the windows in `starts` are within the size limits.
    pub fn is_valid(&self) -> bool {
        self.row_width() > 0 && self.starts.len() <= Self::MAX_WINDOWS.min(Self::MAX_VALUES / self.row_width())
    }

    /// Returns the indices of the frequencies from `low` up to but excluding `high`.
    pub fn find_bins(&self, [low, high]: [f64; 2]) -> Range<usize> {
        let [start, end] = [low, high].map(|edge| self.frequencies.partition_point(|&hertz| hertz < edge - 1e-9));
        start..end.max(start)
    }

    /// Returns whether `hertz` lies within one of the bins.
    pub fn contains_frequency(&self, hertz: f64) -> bool {
        self.frequencies.iter().any(|centre| (hertz - centre).abs() * self.seconds <= 0.5)
    }

    /// Returns the coefficients of `window` in `bins`, with shape `[2 * bins.len(), channel_count]`.
    pub fn get_coefficients(&self, window: usize, bins: &Range<usize>) -> &[f32] {
        &self.values[window * self.row_width()..]
            [2 * bins.start * self.channel_count..2 * bins.end * self.channel_count]
    }

    /// Returns the windows that `row` stands for: itself, or those of which it is the mean.
    pub fn list_windows(&self, row: usize) -> Vec<usize> {
        row.checked_sub(self.starts.len()).map_or_else(|| vec![row], |group| self.groups[group].clone())
    }

    /// Returns a copy with only the window indices `windows`, in that order.
    pub fn select_windows(&self, windows: &[usize]) -> Self {
        let bins = 0..self.frequencies.len();
        let values = windows.iter().map(|&window| self.get_coefficients(window, &bins)).collect_vec().concat().into();
        Self { values, starts: windows.iter().map(|&window| self.starts[window]).collect(), ..self.clone() }
    }

    /// Returns a copy with only the channel indices `channels`, in that order, and the bands named in `band_names`.
    pub fn select_features(&self, channels: &[usize], band_names: &[String]) -> Self {
        let bands = self.bands.iter().filter(|band| band_names.contains(&band.name)).cloned().collect_vec();
        let is_in_band = |bin: &usize| bands.iter().any(|band| self.find_bins(band.edges).contains(bin));
        let bins = (0..self.frequencies.len()).filter(is_in_band).collect_vec();
        Self { bands, ..self.select_coefficients(channels, &bins) }
    }

    /// Appends the windows of `later`, which must have the same channels and window length. Only the frequencies that
    /// both have remain. Returns `None` if the result would not be valid.
    pub fn concat(self, later: &Self) -> Option<Self> {
        let (mut joined, later) = (self.intersect_frequencies(later), later.intersect_frequencies(&self));
        // Without another reference to it, the buffer grows in place.
        drop(self);
        joined.starts.extend(&later.starts);
        joined.is_valid().then(|| {
            joined.values.extend_from_slice(&later.values);
            joined
        })
    }

    /// Returns a copy with only the frequencies that `other` has too. Another sample rate may lack the highest.
    pub fn intersect_frequencies(&self, other: &Self) -> Self {
        let bins = self.frequencies.iter().positions(|hertz| other.frequencies.contains(hertz)).collect_vec();
        self.select_coefficients(&(0..self.channel_count).collect_vec(), &bins)
    }

    fn select_coefficients(&self, channels: &[usize], bins: &[usize]) -> Self {
        if bins.len() == self.frequencies.len() && channels.iter().copied().eq(0..self.channel_count) {
            return self.clone();
        }
        let mut values = Vec::with_capacity(self.starts.len() * 2 * bins.len() * channels.len());
        for (window, &bin) in (0..self.starts.len()).cartesian_product(bins) {
            for part in self.get_coefficients(window, &(bin..bin + 1)).chunks(self.channel_count) {
                values.extend(channels.iter().map(|&channel| part[channel]));
            }
        }
        let frequencies = bins.iter().map(|&bin| self.frequencies[bin]).collect();
        Self { values: values.into(), channel_count: channels.len(), frequencies, ..self.clone() }
    }
}
