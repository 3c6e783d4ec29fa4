//! Fits the classifier of a method that needs no trained model, on the representation that it uses.

use evofa_core::{
    Error, Result,
    method::{DirectMethod, Method, MethodKind, Representation},
    session::Windows,
    sorting::CompactSort,
};
use evofa_eval::episode::Episode;
use itertools::{Itertools, chain};

use super::{
    CachedFit, Calibration, calibrated::CalibratedPrototypes, classifier::Classifier, combined::CombinedPrototypes,
    lda::Lda, nearest_mean::NearestMean, signal::create_baseline,
};
use crate::representation::{self, CombinedFeatures, CombinedMap, FeatureMap, get_spectra};

/// A classifier, with the features that it classifies.
pub struct FittedMethod {
    pub classifier: Box<dyn Classifier>,
    /// The fitted session's rows in the method's representation.
    pub rows: Windows,
    /// `None` if the rows are the session's own, or came from a cached fit.
    map: Option<Box<dyn FeatureMap>>,
}

impl FittedMethod {
    /// Fits `method` on `calibration`, and caches the fit there if it can serve later episodes. Of the `rows`, only
    /// those of the calibration and of `episodes` are sure to be valid.
    pub fn fit(method: Method, windows: &Windows, calibration: &mut Calibration, episodes: &[Episode]) -> Result<Self> {
        let (representation, runs) = (calibration.representation, &calibration.runs);
        if representation == Representation::Entropy {
            return Ok(Self {
                classifier: fit_classifier(method, windows, calibration)?,
                rows: windows.clone(),
                map: None,
            });
        }
        if let Some(CachedFit::Combined(features)) = &calibration.cached_fit {
            let CombinedFeatures { rows, directions } = &**features;
            let classifier = Box::new(CombinedPrototypes::new(rows, directions, calibration));
            return Ok(Self { classifier, rows: rows.clone(), map: None });
        }
        let spectra = get_spectra(windows)?;
        let used_rows = episodes.iter().flat_map(|episode| &episode.queries).unique();
        let used = chain(runs.concat(), used_rows.flat_map(|&row| spectra.list_windows(row))).sorted_compact().dedup();
        let mut indices = used.collect_vec();
        // Mapping the few remaining windows costs little, and lets other episodes reuse the fit.
        let is_complete = 2 * indices.len() > spectra.starts.len();
        if is_complete {
            indices = (0..spectra.starts.len()).collect();
        }
        if representation.is_single_spatial() {
            let map = representation::fit_map(representation, windows, runs)?;
            let rows = map.map_rows(windows, &indices)?;
            return Ok(Self { classifier: fit_classifier(method, &rows, calibration)?, rows, map: Some(map) });
        }
        let (map, rows) =
            CombinedMap::fit(windows, runs, calibration.prior.as_ref(), &calibration.frequencies, &indices)?;
        let classifier = Box::new(CombinedPrototypes::new(&rows, &map.directions, calibration));
        let features = CombinedFeatures { rows: rows.clone(), directions: map.directions.clone() };
        calibration.cached_fit = is_complete.then_some(CachedFit::Combined(Box::new(features)));
        Ok(Self { classifier, rows, map: Some(Box::new(map)) })
    }

    /// Returns the windows of another recording in the method's representation.
    pub fn map_queries(&self, queries: Windows) -> Result<Windows> {
        let Some(map) = &self.map else { return Ok(queries) };
        map.map_rows(&queries, &(0..get_spectra(&queries)?.starts.len()).collect_vec())
    }
}

/// Fits `method` on the features in `windows`, and caches its metric in `calibration` for later episodes.
pub fn fit_classifier(method: Method, windows: &Windows, calibration: &mut Calibration) -> Result<Box<dyn Classifier>> {
    Ok(match method.kind() {
        MethodKind::Direct(DirectMethod::Calibrated) => Box::new(CalibratedPrototypes::fit(windows, calibration)?),
        MethodKind::Direct(DirectMethod::NearestMean) => Box::new(NearestMean),
        MethodKind::Direct(DirectMethod::Lda) => Box::new(Lda::fit(windows, calibration)?),
        MethodKind::Signal(baseline) => create_baseline(baseline, get_spectra(windows)?, &calibration.frequencies)?,
        MethodKind::Network(_) | MethodKind::Evofa(_) | MethodKind::Supervised(_) | MethodKind::Online(_) => {
            return Err(Error::InvalidSetting(format!("{method} needs a trained model")));
        }
    })
}
