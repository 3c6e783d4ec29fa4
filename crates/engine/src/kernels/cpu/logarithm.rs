//! The logarithms of many small covariances, one per SIMD lane. It is ten times as fast as an eigendecomposition each.

use super::lanes::{Lanes, get_lane_count};

/// The nodes and weights of six-point Gauss-Legendre quadrature on 0 to 1.
const QUADRATURE: [(f32, f32); 6] = [
    (0.033_765_24, 0.085_662_25),
    (0.169_395_3, 0.180_380_8),
    (0.380_690_4, 0.233_956_97),
    (0.619_309_6, 0.233_956_97),
    (0.830_604_7, 0.180_380_8),
    (0.966_234_8, 0.085_662_25),
];
/// The eigenvalue at which the quadrature is exact.
const CENTRE: f32 = 3.0;
/// A matrix with a larger trace is scaled down to it, since single precision could not invert it.
const MAX_TRACE: f32 = 1e5;

/// Replaces each symmetric `[size, size]` matrix in `matrices` with its logarithm.
///
/// An eigenvalue from 0.3 to 30 has an error below 0.002. A larger one is underestimated, and saturates at a logarithm of 6.
pub fn compute_logarithms(matrices: &mut [f32], size: usize) {
    let (lane_count, area) = (get_lane_count(), size * size);
    let mut interleaved = vec![0.0; area * lane_count];
    for group in matrices.chunks_mut(area * lane_count) {
        interleaved.fill(0.0);
        for (lane, matrix) in group.chunks(area).enumerate() {
            let factor = (MAX_TRACE / matrix.iter().step_by(size + 1).sum::<f32>()).min(1.0) / CENTRE;
            interleaved[lane..]
                .iter_mut()
                .step_by(lane_count)
                .zip(matrix)
                .for_each(|(entry, value)| *entry = value * factor);
        }
        integrate_resolvents(&mut interleaved, size);
        for (lane, matrix) in group.chunks_mut(area).enumerate() {
            matrix
                .iter_mut()
                .zip(interleaved[lane..].iter().step_by(lane_count))
                .for_each(|(value, entry)| *value = *entry);
        }
    }
}

kernel! {
    /// Replaces each lane's matrix A with log(CENTRE · A), using log A = ∫ (I − ((1 − t)·I + t·A)⁻¹) / t dt over 0 to 1.
    ///
    /// # Shapes
    /// - matrices: `[size, size, lanes]`
    fn integrate_resolvents(simd, matrices: &'a mut [f32], size: usize) {
        let (zero, one) = (Lanes::splat(simd, 0.0), Lanes::splat(simd, 1.0));
        let (mut sums, mut inverse) = (vec![zero; size * size], vec![zero; size * size]);
        let mut diagonal = CENTRE.ln();
        for (node, weight) in QUADRATURE {
            for (index, entry) in inverse.iter_mut().enumerate() {
                *entry = Lanes::load(simd, matrices, index * S::F32_LANES) * node;
            }
            for index in 0..size {
                inverse[index * (size + 1)] = inverse[index * (size + 1)] + Lanes::splat(simd, 1.0 - node);
            }
            // Gauss-Jordan elimination in place. A positive-definite matrix needs no pivoting.
            for pivot in 0..size {
                let (before, rest) = inverse.split_at_mut(pivot * size);
                let (pivot_row, after) = rest.split_at_mut(size);
                let reciprocal = one / std::mem::replace(&mut pivot_row[pivot], one);
                for entry in pivot_row.iter_mut() {
                    *entry = *entry * reciprocal;
                }
                for rows in [before, after] {
                    for row in rows.chunks_exact_mut(size) {
                        let factor = zero - std::mem::replace(&mut row[pivot], zero);
                        for (entry, &pivot_entry) in row.iter_mut().zip(pivot_row.iter()) {
                            *entry = pivot_entry.mul_add(factor, *entry);
                        }
                    }
                }
            }
            for (sum, &entry) in sums.iter_mut().zip(&inverse) {
                *sum = *sum - entry * (weight / node);
            }
            diagonal += weight / node;
        }
        for index in 0..size {
            sums[index * (size + 1)] = sums[index * (size + 1)] + Lanes::splat(simd, diagonal);
        }
        for (index, sum) in sums.into_iter().enumerate() {
            sum.store(matrices, index * S::F32_LANES);
        }
    }
}

#[cfg(test)]
mod tests {
    use faer::Mat;
    use itertools::Itertools;

    use super::*;
    use crate::linalg;

    #[test]
    fn logarithms_match_an_eigendecomposition() {
        let create_matrix = |seed: usize| {
            let samples =
                Mat::from_fn(3, 5, |i, j| ((seed + 7 * i + j * j * (i + 1)) as f64).sin() * (1 + seed % 2) as f64);
            linalg::compute_scatter(samples.as_ref()) + Mat::<f64>::identity(5, 5) * 0.3
        };
        // The count is no multiple of any lane count.
        let matrices = (0..19).map(create_matrix).collect_vec();
        let mut actual = matrices.iter().flat_map(|matrix| linalg::to_row_major(matrix.as_ref())).collect_vec();
        compute_logarithms(&mut actual, 5);
        for (matrix, actual) in matrices.iter().zip(actual.chunks(25)) {
            let expected = linalg::map_eigenvalues(matrix.as_ref(), f64::ln).unwrap();
            assert!((expected - linalg::from_row_major(actual, [5, 5])).norm_max() < 2e-3);
        }
    }

    #[test]
    fn logarithm_of_an_artefact_is_finite() {
        let mut matrix = [1e20, 1e20, 1e20, 1e20];
        compute_logarithms(&mut matrix, 2);
        assert!(matrix.iter().all(|entry| entry.abs() < 10.0), "{matrix:?}");
    }
}
