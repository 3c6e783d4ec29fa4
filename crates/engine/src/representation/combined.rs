//! Joins the leading directions of every representation, for `calibrated` to weight in each episode.

use evofa_core::{Result, method::Representation, session::Windows, sorting::CompactSort};
use faer::{Mat, MatRef};
use itertools::{Itertools, izip};
use serde::{Deserialize, Serialize};

use super::{
    FeatureMap, bands::BandCovariances, check_frequencies, covariance::TangentMap, get_spectra, sources::SourceMap,
    spectrum::SpectrumMap,
};
use crate::fewshot::metric::{Metric, NoisePrior, SIGNAL_FLOOR, StandardisedFeatures};

/// The number of directions kept from each representation.
const MAX_DIRECTIONS: usize = 32;
/// Converts a spectral peak's excess power to a variance between trials.
const PEAK_VARIANCE_FACTOR: f64 = 0.5;
/// The variance between trials of a frequency without a peak.
const PEAK_VARIANCE_FLOOR: f64 = 0.002;

/// One combined feature. It is centred, and its window-to-window noise has unit variance.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Direction {
    pub representation: Representation,
    /// The variance in excess of the noise, which classes or other differences between trials may cause.
    pub variance: f32,
    /// A bit for each class whose name states this direction's frequency, or half of it.
    pub class_mask: u32,
}

/// The combined features of a session's rows, under one fold's fit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CombinedFeatures {
    pub rows: Windows,
    pub directions: Vec<Direction>,
}

/// Maps a window to the directions of all representations.
#[derive(Default)]
pub struct CombinedMap {
    parts: Vec<Part>,
    pub directions: Vec<Direction>,
}

/// One representation, and the projection onto its directions.
struct Part {
    map: Box<dyn FeatureMap>,
    centre: Vec<f64>,
    /// `[directions, features]`
    projection: Mat<f32>,
}

/// A `[directions, features]` projection, and its directions.
type Projected = (Mat<f32>, Vec<Direction>);

/// The band entropies, unchanged.
struct EntropyMap;

impl FeatureMap for EntropyMap {
    fn map_windows(&self, windows: &Windows, indices: &[usize]) -> Result<Windows> {
        Ok(Windows { spectra: None, ..windows.clone() }.select(indices))
    }
}

impl CombinedMap {
    /// Fits every representation that the spectra allow on `runs`, and returns the features of the window `indices`,
    /// as [`FeatureMap::map_rows`] would. `indices` must include `runs`. `frequencies` has each class's, or is empty.
    pub fn fit(
        windows: &Windows,
        runs: &[Vec<usize>],
        prior: Option<&NoisePrior>,
        frequencies: &[f64],
        indices: &[usize],
    ) -> Result<(Self, Windows)> {
        let spectra = get_spectra(windows)?;
        let covariances = BandCovariances::new(spectra, runs);
        let (mut combined, mut features) = (Self::default(), Vec::new());
        let mut add_part =
            |map: Box<dyn FeatureMap>, fit_directions: &dyn Fn(&Windows) -> Result<Projected>| -> Result<()> {
                let rows = map.map_rows(windows, indices)?;
                let (projection, directions) = fit_directions(&rows)?;
                combined.directions.extend(directions);
                combined.parts.push(Part { map, centre: rows.compute_mean(&runs.concat()), projection });
                features.push(rows);
                Ok(())
            };
        add_part(Box::new(EntropyMap), &|rows| fit_principal_directions(Representation::Entropy, rows, runs, prior))?;
        let map = Box::new(TangentMap::fit(&covariances)?);
        add_part(map, &|rows| fit_principal_directions(Representation::Covariance, rows, runs, None))?;
        if check_frequencies(Representation::Sources, spectra).is_ok() {
            add_part(Box::new(SourceMap::fit(&covariances)?), &|rows| Ok(select_sources(rows, runs)))?;
        }
        if check_frequencies(Representation::Spectrum, spectra).is_ok() {
            let map = SpectrumMap::fit(&covariances)?;
            let describe_peak = |(excess, class_mask): (&f64, u32)| {
                let floor = PEAK_VARIANCE_FLOOR + if class_mask > 0 { SIGNAL_FLOOR } else { 0.0 };
                let variance = (PEAK_VARIANCE_FACTOR * excess + floor) as f32;
                Direction { representation: Representation::Spectrum, variance, class_mask }
            };
            let peaks = map
                .excess_powers
                .iter()
                .zip(map.list_class_masks(spectra, frequencies))
                .map(describe_peak)
                .collect_vec();
            add_part(Box::new(map), &|rows| Ok(select_features(&StandardisedFeatures::fit(rows, runs).scale, &peaks)))?;
        }
        let rows = combined.project_features(&features);
        Ok((combined, rows))
    }

    /// Returns the directions of the rows, given each part's `features` for them.
    fn project_features(&self, features: &[Windows]) -> Windows {
        let project = |(part, rows): (&Part, &Windows)| {
            let centred = rows.values.iter().zip(part.centre.iter().cycle());
            let centred = centred.map(|(&value, mean)| (f64::from(value) - mean) as f32).collect_vec();
            &part.projection * MatRef::from_column_major_slice(&centred, rows.feature_count(), rows.window_count())
        };
        let projected = self.parts.iter().zip(features).map(project).collect_vec();
        let columns =
            (0..features[0].window_count()).flat_map(|row| projected.iter().map(move |part| part.col_as_slice(row)));
        Windows::from_rows(columns.collect_vec().concat().into(), self.directions.len(), 1)
    }
}

impl FeatureMap for CombinedMap {
    fn map_windows(&self, windows: &Windows, indices: &[usize]) -> Result<Windows> {
        let features: Vec<_> = self.parts.iter().map(|part| part.map.map_windows(windows, indices)).try_collect()?;
        Ok(self.project_features(&features))
    }
}

/// Returns the leading directions of the metric of `calibrated`.
fn fit_principal_directions(
    representation: Representation,
    rows: &Windows,
    runs: &[Vec<usize>],
    prior: Option<&NoisePrior>,
) -> Result<Projected> {
    let Metric { map, signal, .. } = Metric::fit_leading(rows, runs, prior, MAX_DIRECTIONS)?;
    let count = signal.len().min(MAX_DIRECTIONS);
    let projection = MatRef::from_column_major_slice(&map, signal.len(), rows.feature_count()).subrows(0, count);
    let directions = signal[..count].iter().map(|&variance| Direction { representation, variance, class_mask: 0 });
    Ok((projection.to_owned(), directions.collect()))
}

/// Returns the source powers that vary most beyond their noise.
fn select_sources(rows: &Windows, runs: &[Vec<usize>]) -> Projected {
    let (scale, indices) = (StandardisedFeatures::fit(rows, runs).scale, runs.concat());
    let describe_source = |(squares, scale): (f64, &f64)| {
        let variance = ((squares * scale * scale / indices.len() as f64 - 1.0).max(0.0) + SIGNAL_FLOOR) as f32;
        Direction { representation: Representation::Sources, variance, class_mask: 0 }
    };
    select_features(&scale, &izip!(rows.sum_squares_within([&indices[..]]), &scale).map(describe_source).collect_vec())
}

/// Returns the `candidates` that belong to a class or have the largest variance, each a feature times its `scale`.
///
/// They are not rotated: a task changes only a few sources or frequencies, and a rotation would mix those with the rest.
fn select_features(scale: &[f64], candidates: &[Direction]) -> Projected {
    let get_priority =
        |feature: usize| if candidates[feature].class_mask > 0 { f32::MAX } else { candidates[feature].variance };
    let order = (0..scale.len()).sorted_compact_by(|&a, &b| get_priority(b).total_cmp(&get_priority(a)));
    let named_count = candidates.iter().filter(|candidate| candidate.class_mask > 0).count();
    let selected = order.take(MAX_DIRECTIONS.max(named_count)).collect_vec();
    let get_entry =
        |direction: usize, feature| if selected[direction] == feature { scale[feature] as f32 } else { 0.0 };
    (
        Mat::from_fn(selected.len(), scale.len(), get_entry),
        selected.iter().map(|&feature| candidates[feature]).collect(),
    )
}
