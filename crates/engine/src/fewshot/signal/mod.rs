//! The standard baselines on raw signals (docs/methods.md). Each solves a small problem per episode, so they use
//! `faer` and not tensors. Each query is classified independently.

mod cca;
mod csp;
mod logistic;
mod riemann;

use std::{cell::RefCell, collections::HashMap, ops::Range, rc::Rc};

use burn::tensor::{Device, Tensor};
pub use cca::check_class_names;
use evofa_core::{
    Result,
    method::SignalMethod,
    require,
    session::{Spectra, Windows},
};
use evofa_eval::episode::Episode;
use faer::Mat;
use itertools::Itertools;

use super::{Classifier, batch::Batch};
use crate::{
    linalg,
    model::tensors::upload_tensor,
    representation::{compute_scatter, gather_coefficients, get_spectra},
};

/// A fitted baseline, which returns the logits of a query's covariance.
type Scorer = Box<dyn Fn(&Scatter) -> Result<Vec<f64>>>;
/// Fits a baseline on each class's shots.
type Fitter = fn(&[Vec<Rc<Scatter>>]) -> Result<Scorer>;

/// The sum of the outer products of a signal's samples.
struct Scatter {
    sum: Mat<f64>,
    sample_count: usize,
}

impl Scatter {
    /// Returns the covariance, shrunk towards a scaled identity by oracle approximating shrinkage (Chen et al., 2010).
    fn estimate_covariance(&self) -> Mat<f64> {
        let (size, sample_count) = (self.sum.nrows() as f64, self.sample_count as f64);
        let covariance = &self.sum / sample_count;
        let variance = (linalg::compute_trace(covariance.as_ref()) / size).max(1e-30);
        let mean_square = covariance.squared_norm_l2() / (size * size);
        let dispersion = (sample_count + 1.0) * (mean_square - variance * variance / size);
        let shrinkage =
            if dispersion > 0.0 { ((mean_square + variance * variance) / dispersion).min(1.0) } else { 1.0 };
        let mut shrunk = covariance * (1.0 - shrinkage);
        (0..shrunk.nrows()).for_each(|i| shrunk[(i, i)] += shrinkage * variance);
        shrunk
    }
}

/// A baseline that is fitted on the covariances of each episode's shots.
struct CovarianceBaseline {
    fit: Fitter,
    bins: Range<usize>,
    /// The shots recur in many episodes.
    cache: RefCell<HashMap<usize, Rc<Scatter>>>,
}

/// Limits the cache to about 64 MB.
const MAX_CACHED_VALUES: usize = 8_000_000;

/// Returns the classifier of `method`, or the reason why it cannot run. Only CCA needs the classes' `frequencies`.
pub fn create_baseline(method: SignalMethod, spectra: &Spectra, frequencies: &[f64]) -> Result<Box<dyn Classifier>> {
    let fit: Fitter = match method {
        SignalMethod::Cca => return Ok(Box::new(cca::Cca::new(spectra, frequencies))),
        SignalMethod::CspLda => csp::fit_csp_lda,
        SignalMethod::Mdm => riemann::fit_mdm,
        SignalMethod::TangentLr => riemann::fit_tangent_regression,
    };
    let (bins, [low, high]) = (spectra.find_bins(spectra.passband), spectra.passband);
    require!(!bins.is_empty(), "it needs a band between {low} and {high} Hz, or --bands");
    Ok(Box::new(CovarianceBaseline { fit, bins, cache: RefCell::default() }))
}

impl CovarianceBaseline {
    fn compute_scatter(&self, spectra: &Spectra, row: usize) -> Scatter {
        let windows = spectra.list_windows(row).into_iter().map(|window| (window, 1.0)).collect_vec();
        let coefficients = gather_coefficients(spectra, &windows, &self.bins);
        Scatter { sum: compute_scatter(coefficients.as_ref()), sample_count: coefficients.as_ref().ncols() }
    }

    fn find_shot(&self, spectra: &Spectra, row: usize) -> Rc<Scatter> {
        let mut cache = self.cache.borrow_mut();
        if cache.len() * spectra.channel_count.pow(2) > MAX_CACHED_VALUES {
            cache.clear();
        }
        cache.entry(row).or_insert_with(|| Rc::new(self.compute_scatter(spectra, row))).clone()
    }
}

impl Classifier for CovarianceBaseline {
    fn compute_logits(&self, batch: Batch, support: &Windows, queries: &Windows) -> Result<Tensor<3>> {
        let (support, queries) = (get_spectra(support)?, get_spectra(queries)?);
        score_episodes(batch, &mut |episode, rows| {
            let find_shots = |rows: &[usize]| rows.iter().map(|&row| self.find_shot(support, row)).collect();
            let score = (self.fit)(&episode.group_support().map(find_shots).collect_vec())?;
            rows.iter().map(|&row| score(&self.compute_scatter(queries, row))).collect()
        })
    }
}

/// Returns the logits of each of an episode's distinct query rows.
type EpisodeScorer<'a> = dyn FnMut(&Episode, &[usize]) -> Result<Vec<Vec<f64>>> + 'a;

/// Returns the `[episodes, queries, classes]` logits. A short trial repeats its queries, which are scored once.
fn score_episodes(batch: Batch, score_rows: &mut EpisodeScorer) -> Result<Tensor<3>> {
    let mut logits = Vec::new();
    for episode in batch.0 {
        let rows = episode.queries.iter().copied().unique().collect_vec();
        let scores: HashMap<_, _> = rows.iter().zip(score_rows(episode, &rows)?).collect();
        logits.extend(episode.queries.iter().flat_map(|row| &scores[row]).map(|&logit| logit as f32));
    }
    Ok(upload_tensor(&logits, [batch.0.len(), batch.0[0].queries.len(), batch.shots().len()], &Device::flex()))
}
