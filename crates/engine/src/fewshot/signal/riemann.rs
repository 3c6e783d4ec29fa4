//! Minimum distance to the Riemannian mean, and logistic regression in tangent space (Barachant et al., 2012).

use std::rc::Rc;

use evofa_core::Result;
use faer::Mat;
use itertools::Itertools;

use super::{Scatter, Scorer, logistic::LogisticRegression};
use crate::linalg;

const MAX_ITERATIONS: usize = 50;
/// The Riemannian mean has converged when its gradient's Frobenius norm is below this.
const TOLERANCE: f64 = 1e-3;

/// Fits each class's mean on its `shots`.
pub(super) fn fit_mdm(shots: &[Vec<Rc<Scatter>>]) -> Result<Scorer> {
    let fit_class =
        |class: &Vec<Rc<Scatter>>| Ok(fit_mean(&class.iter().map(|shot| shot.estimate_covariance()).collect_vec())?.0);
    let whiteners = shots.iter().map(fit_class).collect::<Result<Vec<_>>>()?;
    Ok(Box::new(move |query| {
        let covariance = query.estimate_covariance();
        let score_class = |whitener: &Mat<f64>| {
            let values = linalg::compute_eigenvalues(
                linalg::transform_symmetric(whitener.as_ref(), covariance.as_ref()).as_ref(),
            )?;
            Ok(-values.iter().map(|value| value.ln().powi(2)).sum::<f64>())
        };
        whiteners.iter().map(score_class).collect()
    }))
}

/// Fits the tangent space and the regression on each class's `shots`.
pub(super) fn fit_tangent_regression(shots: &[Vec<Rc<Scatter>>]) -> Result<Scorer> {
    let (whitener, logarithms) =
        fit_mean(&shots.iter().flatten().map(|shot| shot.estimate_covariance()).collect_vec())?;
    let vectors = logarithms.iter().map(|logarithm| linalg::vectorise_symmetric(logarithm.as_ref())).collect_vec();
    let regression = LogisticRegression::fit(&vectors, &shots.iter().map(Vec::len).collect_vec())?;
    Ok(Box::new(move |query| {
        let logarithm = compute_logarithm(&whitener, &query.estimate_covariance())?;
        Ok(regression.compute_logits(&linalg::vectorise_symmetric(logarithm.as_ref())))
    }))
}

fn compute_logarithm(whitener: &Mat<f64>, covariance: &Mat<f64>) -> Result<Mat<f64>> {
    linalg::map_eigenvalues(linalg::transform_symmetric(whitener.as_ref(), covariance.as_ref()).as_ref(), f64::ln)
}

/// Returns a matrix that whitens the Riemannian mean of `covariances`, and their logarithms after that whitening.
fn fit_mean(covariances: &[Mat<f64>]) -> Result<(Mat<f64>, Vec<Mat<f64>>)> {
    let mut whitener = linalg::compute_whitener(linalg::average_matrices(covariances).as_ref())?.transpose().to_owned();
    let (mut step, mut previous) = (1.0, None::<Mat<f64>>);
    for iteration in 1.. {
        let logarithms: Vec<_> = covariances.iter().map(|matrix| compute_logarithm(&whitener, matrix)).try_collect()?;
        let gradient = linalg::average_matrices(&logarithms);
        if gradient.norm_l2() < TOLERANCE || iteration == MAX_ITERATIONS {
            return Ok((whitener, logarithms));
        }
        // The Barzilai-Borwein step. A unit step overshoots when the covariances are far apart.
        if let Some(previous) = previous {
            let change = &previous - &gradient;
            let product = linalg::compute_trace((&previous * &change).as_ref());
            step = (step * product / change.squared_norm_l2()).clamp(0.05, 1.0);
        }
        whitener = linalg::map_eigenvalues(gradient.as_ref(), |value| (-0.5 * step * value).exp())? * whitener;
        previous = Some(gradient);
    }
    unreachable!("the last iteration returns")
}
