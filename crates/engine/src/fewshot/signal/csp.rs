//! Common spatial patterns (Ramoser et al., 2000) with shrinkage LDA.

use std::rc::Rc;

use evofa_core::{Result, session::Windows, sorting::CompactSort};
use faer::{ColRef, Mat};
use itertools::Itertools;

use super::{Scatter, Scorer};
use crate::{fewshot::lda::compute_lda_whitener, linalg};

/// The number of filters for two classes, and for each class against the rest if there are more. MNE's default.
const FILTER_COUNT: usize = 4;

/// Fits the filters and the discriminant on each class's `shots`.
pub(super) fn fit_csp_lda(shots: &[Vec<Rc<Scatter>>]) -> Result<Scorer> {
    let filters = fit_filters(shots)?;
    let width = filters.len();
    let compute_features = move |scatter: &Scatter| {
        let compute_power = |filter: &Mat<f64>| (filter.transpose() * &scatter.sum * filter)[(0, 0)];
        filters.iter().map(|filter| (compute_power(filter) / scatter.sample_count as f64).max(1e-12).ln()).collect_vec()
    };
    let values = shots.iter().flatten().flat_map(|shot| compute_features(shot)).map(|value| value as f32);
    let (rows, mut indices) = (Windows::from_rows(values.collect(), width, 1), 0..);
    let class_rows = shots.iter().map(|class| indices.by_ref().take(class.len()).collect_vec()).collect_vec();
    let whitener = compute_lda_whitener(&rows, &class_rows)?;
    let means = class_rows.iter().map(|class| whitener.transpose() * ColRef::from_slice(&rows.compute_mean(class)));
    let means = means.collect_vec();
    Ok(Box::new(move |query| {
        let whitened = whitener.transpose() * ColRef::from_slice(&compute_features(query));
        Ok(means.iter().map(|mean| -0.5 * (&whitened - mean).squared_norm_l2()).collect())
    }))
}

/// Returns the filters, each `[channels, 1]`, whose share of variance in a class is furthest from a half.
fn fit_filters(shots: &[Vec<Rc<Scatter>>]) -> Result<Vec<Mat<f64>>> {
    let estimate_class = |class: &Vec<Rc<Scatter>>| {
        let sum = class[1..].iter().fold(class[0].sum.clone(), |sum, shot| sum + &shot.sum);
        Scatter { sum, sample_count: class.iter().map(|shot| shot.sample_count).sum() }.estimate_covariance()
    };
    let (covariances, mut filters) = (shots.iter().map(estimate_class).collect_vec(), Vec::new());
    // With two classes, the second gives the same filters as the first.
    for class in 0..if shots.len() == 2 { 1 } else { shots.len() } {
        let mut others = covariances.clone();
        let covariance = others.remove(class);
        let total = &covariance + linalg::average_matrices(&others);
        let (shares, vectors) = linalg::compute_generalised_eigen(covariance.as_ref(), total.as_ref())?;
        let order =
            (0..shares.len()).sorted_compact_by(|&a, &b| (shares[b] - 0.5).abs().total_cmp(&(shares[a] - 0.5).abs()));
        filters.extend(order.take(FILTER_COUNT).map(|index| vectors.subcols(index, 1).to_owned()));
    }
    Ok(filters)
}
