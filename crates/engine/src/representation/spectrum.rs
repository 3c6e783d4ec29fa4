//! Narrow-band amplitudes, through the spatial filters that raise each frequency furthest above its neighbours.

use std::ops::Range;

use evofa_core::{
    Result,
    session::{Spectra, Windows},
};
use faer::Mat;
use itertools::{Itertools, izip};

use super::{
    FeatureMap,
    bands::{
        BandCovariances, BandFilters, compute_scatter, filter_windows, fit_principal_filters, gather_coefficients,
        sum_powers,
    },
    get_spectra,
};
use crate::{fewshot::frequencies::HARMONICS, linalg};

const MAX_COMPONENTS: usize = 24;
/// A steady-state response differs in phase between electrodes, so it spans two real spatial patterns.
const FILTERS_PER_CELL: usize = 2;
/// The number of cells on each side that give a cell's noise.
const NEIGHBOUR_RADIUS: usize = 2;
/// The bins of long windows are grouped into cells of at least this width in Hz.
const MIN_CELL_HERTZ: f64 = 0.5;
/// Scales the amplitude of noise, which follows a Rayleigh distribution, to unit variance.
const AMPLITUDE_FACTOR: f32 = 2.16;
/// A window whose neighbouring cells have more than this multiple of the usual noise is scaled down to it. Otherwise one
/// noisy run would set the scale of every feature.
const MAX_NOISE_RATIO: f32 = 2.0;
/// The factor by which the taper's correlation between bins, and noise that is not stationary, widen the eigenvalues.
const NOISE_INFLATION: f64 = 1.25;

/// Maps a window to the amplitudes of a few spatial components at each frequency.
pub struct SpectrumMap {
    /// The bins of each cell's filters include its neighbours'.
    cells: Vec<BandFilters>,
    /// For each feature, the fraction by which its power exceeds the largest that noise alone would give.
    pub excess_powers: Vec<f64>,
}

/// Returns the bins of each cell that has adjacent neighbours on both sides, preceded and followed by theirs.
pub fn list_cells(spectra: &Spectra) -> Vec<Vec<Range<usize>>> {
    let frequencies = &spectra.frequencies;
    let spacing = frequencies.windows(2).map(|pair| pair[1] - pair[0]).fold(f64::MAX, f64::min);
    let size = ((MIN_CELL_HERTZ / spacing - 1e-6).ceil() as usize).max(1);
    let cells = (0..frequencies.len() / size).map(|cell| cell * size..(cell + 1) * size).collect_vec();
    let is_contiguous = |cells: &&[Range<usize>]| {
        let (first, last) = (cells[0].start, cells[2 * NEIGHBOUR_RADIUS].end - 1);
        frequencies[last] - frequencies[first] < ((last - first) as f64 + 0.5) * spacing
    };
    cells.windows(2 * NEIGHBOUR_RADIUS + 1).filter(is_contiguous).map(<[_]>::to_vec).collect()
}

impl SpectrumMap {
    /// Fits each cell's filters: the leading generalised eigenvectors of its covariance against its neighbours'.
    pub fn fit(BandCovariances { spectra, segments, bands }: &BandCovariances) -> Result<Self> {
        let (windows, neighbourhoods) = (segments.concat(), list_cells(spectra));
        let normalise = |(_, matrix): &(_, Mat<f64>)| matrix / linalg::compute_trace(matrix.as_ref()).max(1e-300);
        let broadband = linalg::average_matrices(&bands.iter().map(normalise).collect_vec());
        // A cell has two samples per window, and more components than windows would only fit its noise.
        let principal = fit_principal_filters(&broadband, MAX_COMPONENTS.min(windows.len()))?;
        let (size, reduction) = (principal.nrows(), BandFilters::new(0..0, principal.as_ref()).filters);
        let sample_count = (2 * neighbourhoods[0][0].len() * windows.len()) as f64;
        let compute_covariance = |bins: &Range<usize>| {
            let filtered = &reduction * gather_coefficients(spectra, &windows, bins).as_ref();
            (bins.start, compute_scatter(filtered.as_ref()) / sample_count)
        };
        let covariances: std::collections::HashMap<_, _> =
            neighbourhoods.iter().flatten().unique().map(compute_covariance).collect();
        // The upper edge of the Marchenko-Pastur distribution.
        let noise_limit = (1.0 + (NOISE_INFLATION * size as f64 / sample_count).sqrt()).powi(2);
        let (mut cells, mut excess_powers) = (Vec::new(), Vec::new());
        for mut neighbours in neighbourhoods {
            let span = neighbours[0].start..neighbours[2 * NEIGHBOUR_RADIUS].end;
            let bins = neighbours.remove(NEIGHBOUR_RADIUS);
            let neighbours = neighbours.iter().map(|bins| covariances[&bins.start].clone()).collect_vec();
            let mut noise = linalg::average_matrices(&neighbours);
            let ridge = 1e-4 * linalg::compute_trace(noise.as_ref()) / size as f64 + 1e-30;
            (0..size).for_each(|i| noise[(i, i)] += ridge);
            let (powers, filters) =
                linalg::compute_generalised_eigen(covariances[&bins.start].as_ref(), noise.as_ref())?;
            let count = FILTERS_PER_CELL.min(size);
            excess_powers.extend(powers[..count].iter().map(|power| (power / noise_limit - 1.0).max(0.0)));
            cells.push(BandFilters::new(span, (filters.subcols(0, count).transpose() * &principal).as_ref()));
        }
        Ok(Self { cells, excess_powers })
    }

    /// Returns, for each feature, a bit for each index into `frequencies` that has a harmonic in the feature's cell.
    pub fn list_class_masks(&self, spectra: &Spectra, frequencies: &[f64]) -> Vec<u32> {
        let compute_mask = |BandFilters { bins, .. }: &BandFilters| {
            let margin = bins.len() / (2 * NEIGHBOUR_RADIUS + 1) * NEIGHBOUR_RADIUS;
            let [low, high] = [bins.start + margin, bins.end - margin - 1].map(|bin| spectra.frequencies[bin]);
            let range = low - 0.5 / spectra.seconds..=high + 0.5 / spectra.seconds;
            let classes = frequencies
                .iter()
                .positions(|hertz| HARMONICS.iter().any(|multiple| range.contains(&(hertz * multiple))));
            classes.map(|class| 1 << class).sum()
        };
        self.cells.iter().flat_map(|cell| vec![compute_mask(cell); cell.filters.nrows()]).collect()
    }
}

impl FeatureMap for SpectrumMap {
    fn map_windows(&self, windows: &Windows, indices: &[usize]) -> Result<Windows> {
        let width = self.excess_powers.len();
        let mut values = vec![0.0; indices.len() * width];
        let count = width / self.cells.len();
        filter_windows(&self.cells, get_spectra(windows)?, indices, &mut |index, cell, filtered| {
            let cell_length = filtered.len() / (2 * NEIGHBOUR_RADIUS + 1);
            let centre = sum_powers(&filtered[NEIGHBOUR_RADIUS * cell_length..][..cell_length], count);
            for (value, power, total) in
                izip!(&mut values[index * width + cell * count..], centre, sum_powers(filtered, count))
            {
                // The filters give each coefficient unit noise variance in a typical window.
                let noise = (total - power) * count as f32 / (filtered.len() - cell_length) as f32;
                *value = AMPLITUDE_FACTOR * (power / 2.0 / (noise / MAX_NOISE_RATIO).max(1.0)).sqrt();
            }
        });
        Ok(Windows::from_rows(values.into(), width, 1))
    }
}
