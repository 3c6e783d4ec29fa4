//! Computes the weights of spherical spline interpolation (Perrin et al., 1989), with the constants of MNE.

use std::f64::consts::PI;

use evofa_core::{Error, Result, session::montage::Position};
use faer::{Mat, Side, linalg::solvers::Solve};

const STIFFNESS: i32 = 4;
const LEGENDRE_TERM_COUNT: u8 = 50;
const REGULARISATION: f64 = 1e-5;

/// Returns the weights of `sources` that give the potential at each of `targets`.
///
/// # Shapes
/// - output: `[target_count][source_count]`
pub fn compute_spline_weights(sources: &[Position], targets: &[Position]) -> Result<Vec<Vec<f64>>> {
    let gram = Mat::from_fn(sources.len(), sources.len(), |row, column| {
        evaluate_kernel(sources[row], sources[column]) + if row == column { REGULARISATION } else { 0.0 }
    });
    let to_error = |_| Error::Invalid("the electrode positions give a singular interpolation matrix".into());
    // The last column gives the spline's constant term, which makes each target's weights sum to 1.
    let mut solution = Mat::from_fn(sources.len(), targets.len() + 1, |row, column| {
        targets.get(column).map_or(1.0, |&target| evaluate_kernel(sources[row], target))
    });
    gram.llt(Side::Lower).map_err(to_error)?.solve_in_place(&mut solution);
    let constant = solution.col_as_slice(targets.len());
    let add_constant_term = |weights: &[f64]| {
        let factor = (1.0 - weights.iter().sum::<f64>()) / constant.iter().sum::<f64>();
        weights.iter().zip(constant).map(|(weight, constant)| weight + factor * constant).collect()
    };
    Ok((0..targets.len()).map(|target| add_constant_term(solution.col_as_slice(target))).collect())
}

/// Evaluates the spline's Legendre series at the cosine of the angle between `a` and `b`.
fn evaluate_kernel(a: Position, b: Position) -> f64 {
    let cosine: f64 = a.iter().zip(b).map(|(a, b)| a * b).sum();
    let (mut previous, mut legendre, mut sum) = (1.0, cosine, 0.0);
    for degree in (1..=LEGENDRE_TERM_COUNT).map(f64::from) {
        sum += (2.0 * degree + 1.0) / (degree * (degree + 1.0)).powi(STIFFNESS) * legendre;
        (previous, legendre) =
            (legendre, ((2.0 * degree + 1.0) * cosine * legendre - degree * previous) / (degree + 1.0));
    }
    sum / (4.0 * PI)
}
