//! Double-precision linear algebra on `faer`, for setup computations outside the kernels.

use evofa_core::{Error, Result};
use faer::{
    Accum, Mat, MatRef, Par, Side,
    linalg::{
        matmul::triangular::{self, BlockStructure},
        solvers::{DenseSolveCore, Llt},
    },
};

const BLOCK_ROWS: usize = 512;
const SUBSPACE_ITERATIONS: usize = 5;
/// An eigenvalue below this fraction of the largest is rounding error.
const RANK_TOLERANCE: f64 = 1e-13;
/// The same, for a matrix that was accumulated in single precision.
const SINGLE_RANK_TOLERANCE: f64 = 1e-6;

/// Returns a symmetric matrix's eigenvalues in descending order, and its eigenvectors as columns.
pub fn compute_eigen(matrix: MatRef<f64>) -> Result<(Vec<f64>, Mat<f64>)> {
    let eigen = matrix.self_adjoint_eigen(Side::Lower).map_err(|_| build_singular_error())?;
    let mut vectors = eigen.U().reverse_cols().to_owned();
    // An eigenvector's sign is arbitrary and differs between platforms, so its largest entry is made positive.
    for mut vector in vectors.col_iter_mut() {
        vector *= vector.as_ref().iter().copied().max_by(|a, b| a.abs().total_cmp(&b.abs())).map_or(1.0, f64::signum);
    }
    Ok((eigen.S().column_vector().iter().rev().copied().collect(), vectors))
}

/// Like [`compute_eigen`] for a positive semi-definite matrix, of which only the first `count` results are needed.
///
/// For a large matrix it uses subspace iteration, which leaves nearly equal eigenvalues' vectors mixed.
pub fn compute_leading_eigen(matrix: MatRef<f64>, count: usize) -> Result<(Vec<f64>, Mat<f64>)> {
    let width = count.saturating_add(count / 2);
    if matrix.nrows() / 2 <= width {
        return compute_eigen(matrix);
    }
    // The shift keeps the basis at full rank.
    let shift = 1e-5 * compute_trace(matrix) + 1e-30;
    let mut basis = Mat::from_fn(matrix.nrows(), width, |i, j| ((i * i + 1) as f64 * (j + 1) as f64).sin());
    for _ in 0..SUBSPACE_ITERATIONS {
        let product = matrix * &basis + &basis * shift;
        basis = &product * compute_whitener(compute_scatter(product.as_ref()).as_ref())?;
    }
    let (values, vectors) = compute_eigen(transform_symmetric(basis.transpose(), matrix).as_ref())?;
    Ok((values, basis * vectors))
}

/// Returns a symmetric matrix's eigenvalues.
pub fn compute_eigenvalues(matrix: MatRef<f64>) -> Result<Vec<f64>> {
    matrix.self_adjoint_eigenvalues(Side::Lower).map_err(|_| build_singular_error())
}

/// Like [`compute_eigen`] for `matrix` relative to a positive-definite `reference`, which the eigenvectors whiten.
pub fn compute_generalised_eigen(matrix: MatRef<f64>, reference: MatRef<f64>) -> Result<(Vec<f64>, Mat<f64>)> {
    let whitener = compute_whitener(reference)?;
    let (values, vectors) = compute_eigen(transform_symmetric(whitener.transpose(), matrix).as_ref())?;
    Ok((values, whitener * vectors))
}

/// Applies `function` to the eigenvalues of a symmetric matrix. Fails if a result is not finite.
pub fn map_eigenvalues(matrix: MatRef<f64>, function: impl Fn(f64) -> f64) -> Result<Mat<f64>> {
    let (values, vectors) = compute_eigen(matrix)?;
    let mapped: Vec<f64> = values.into_iter().map(function).collect();
    if !mapped.iter().all(|value| value.is_finite()) {
        return Err(build_singular_error());
    }
    Ok(Mat::from_fn(mapped.len(), mapped.len(), |i, j| vectors[(i, j)] * mapped[j]) * vectors.transpose())
}

/// Returns the inverse square root of `covariance`: the ZCA whitening matrix, which preserves the feature axes.
pub fn compute_inverse_sqrt(covariance: MatRef<f64>) -> Result<Mat<f64>> {
    map_eigenvalues(covariance, |value| value.sqrt().recip())
}

/// Returns the Cholesky factorisation of a positive-definite `covariance`.
pub fn factor_cholesky(covariance: MatRef<f64>) -> Result<Llt<f64>> {
    covariance.llt(Side::Lower).map_err(|_| build_singular_error())
}

/// Returns the inverse and the log determinant of a positive-definite `covariance`.
pub fn invert_covariance(covariance: MatRef<f64>) -> Result<(Mat<f64>, f64)> {
    let factor = factor_cholesky(covariance)?;
    Ok((factor.inverse(), factor.L().diagonal().column_vector().iter().map(|entry| 2.0 * entry.ln()).sum()))
}

/// Returns a matrix M such that rows × M has identity covariance. Much cheaper than [`compute_inverse_sqrt`].
pub fn compute_whitener(covariance: MatRef<f64>) -> Result<Mat<f64>> {
    let mut inverse = Mat::identity(covariance.nrows(), covariance.nrows());
    factor_cholesky(covariance)?.L().transpose().solve_upper_triangular_in_place(&mut inverse);
    Ok(inverse)
}

/// Like [`compute_whitener`], with one column for each principal component of the correlations, largest first. It
/// omits components without variance, such as the one that an average reference removes, but keeps at least one column.
pub fn compute_reduced_whitener(covariance: &Mat<f64>) -> Result<Mat<f64>> {
    let to_scale = |&variance: &f64| if variance > 0.0 { variance.sqrt().recip() } else { 0.0 };
    let scale: Vec<f64> = covariance.diagonal().column_vector().iter().map(to_scale).collect();
    let (values, vectors) = compute_eigen(scale_symmetric(covariance.clone(), &scale).as_ref())?;
    let rank = values.iter().filter(|&&value| value > SINGLE_RANK_TOLERANCE * values[0]).count().max(1);
    Ok(Mat::from_fn(scale.len(), rank, |i, j| scale[i] * vectors[(i, j)] * to_scale(&values[j])))
}

/// Returns `map` × `matrix` × `map`ᵀ.
pub fn transform_symmetric(map: MatRef<f64>, matrix: MatRef<f64>) -> Mat<f64> {
    map * matrix * map.transpose()
}

/// Returns the mean of one or more matrices.
pub fn average_matrices(matrices: &[Mat<f64>]) -> Mat<f64> {
    let mut sum = matrices[0].clone();
    matrices[1..].iter().for_each(|matrix| sum += matrix);
    sum / matrices.len() as f64
}

/// Returns the row, column and weight of each entry in an upper triangle. The weights preserve the Frobenius norm.
pub fn list_upper_entries(size: usize) -> impl Iterator<Item = (usize, usize, f64)> {
    (0..size).flat_map(move |i| (i..size).map(move |j| (i, j, if i == j { 1.0 } else { std::f64::consts::SQRT_2 })))
}

/// Returns a symmetric matrix's weighted upper triangle.
pub fn vectorise_symmetric(matrix: MatRef<f64>) -> Vec<f64> {
    list_upper_entries(matrix.nrows()).map(|(i, j, weight)| matrix[(i, j)] * weight).collect()
}

/// Returns the scatter matrix: the sum of the rows' outer products.
pub fn compute_scatter(rows: MatRef<f64>) -> Mat<f64> {
    let mut sum = Mat::zeros(rows.ncols(), rows.ncols());
    add_lower_scatter(&mut sum, rows);
    mirror_lower(sum)
}

/// Like [`compute_scatter`], but buffers only one block of rows, each of `width` values.
pub fn compute_scatter_blockwise(mut rows: impl Iterator<Item: IntoIterator<Item = f64>>, width: usize) -> Mat<f64> {
    let (mut sum, mut block) = (Mat::zeros(width, width), Mat::zeros(width, BLOCK_ROWS));
    while let row_count @ 1.. = fill_columns(&mut block, rows.by_ref()) {
        add_lower_scatter(&mut sum, block.subcols(0, row_count).transpose());
    }
    mirror_lower(sum)
}

/// Overwrites the matrix's first columns, and returns their count.
pub fn fill_columns(matrix: &mut Mat<f64>, columns: impl Iterator<Item: IntoIterator<Item = f64>>) -> usize {
    let mut column_count = 0;
    for column in columns.take(matrix.ncols()) {
        matrix.col_as_slice_mut(column_count).iter_mut().zip(column).for_each(|(entry, value)| *entry = value);
        column_count += 1;
    }
    column_count
}

/// Adds the rows' outer products to the lower triangle of `sum`.
pub fn add_lower_scatter(sum: &mut Mat<f64>, rows: MatRef<f64>) {
    let [lower, full] = [BlockStructure::TriangularLower, BlockStructure::Rectangular];
    triangular::matmul(sum, lower, Accum::Add, rows.transpose(), full, rows, full, 1.0, Par::Seq);
}

/// Copies the lower triangle to the upper one.
pub fn mirror_lower(mut matrix: Mat<f64>) -> Mat<f64> {
    (0..matrix.ncols()).for_each(|j| (0..j).for_each(|i| matrix[(i, j)] = matrix[(j, i)]));
    matrix
}

/// Multiplies each row by its entry of `scale`.
pub fn scale_rows(mut matrix: Mat<f64>, scale: &[f64]) -> Mat<f64> {
    for j in 0..matrix.ncols() {
        matrix.col_as_slice_mut(j).iter_mut().zip(scale).for_each(|(entry, factor)| *entry *= factor);
    }
    matrix
}

/// Returns the covariance of the features after each is multiplied by its entry of `scale`.
pub fn scale_symmetric(mut covariance: Mat<f64>, scale: &[f64]) -> Mat<f64> {
    covariance.col_iter_mut().zip(scale).for_each(|(mut column, &factor)| column *= factor);
    scale_rows(covariance, scale)
}

/// Returns the sum of the diagonal.
pub fn compute_trace(matrix: MatRef<f64>) -> f64 {
    matrix.diagonal().column_vector().sum()
}

/// Returns the entries as `f32` in row-major order.
pub fn to_row_major(matrix: MatRef<f64>) -> Vec<f32> {
    matrix.row_iter().flat_map(|row| row.iter().map(|&value| value as f32)).collect()
}

/// Returns the matrix of this shape with the row-major `values`.
pub fn from_row_major(values: &[f32], [row_count, column_count]: [usize; 2]) -> Mat<f64> {
    Mat::from_fn(row_count, column_count, |i, j| f64::from(values[i * column_count + j]))
}

fn build_singular_error() -> Error {
    Error::Invalid("the features do not vary from window to window".into())
}

/// Returns the eigenvalues and eigenvectors of the covariance of `columns`, from their smaller Gram matrix. An
/// eigenvector outside their span is returned as zeros.
pub fn find_spanned_directions(columns: &Mat<f64>) -> Result<(Vec<f64>, Mat<f64>)> {
    let (values, mut vectors) = compute_eigen(compute_scatter(columns.as_ref()).as_ref())?;
    for (mut vector, &value) in vectors.col_iter_mut().zip(&values) {
        vector *= if value > RANK_TOLERANCE * values[0] { value.sqrt().recip() } else { 0.0 };
    }
    Ok((values.iter().map(|value| value / columns.ncols() as f64).collect(), columns * vectors))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn leading_eigenvectors_match_the_full_decomposition() {
        let rows = Mat::from_fn(90, 60, |i, j| ((i * i * (j + 2) + j) as f64).sin() * 0.7_f64.powi(j as i32).max(0.01));
        let matrix = compute_scatter(rows.as_ref());
        let (values, vectors) = compute_leading_eigen(matrix.as_ref(), 8).unwrap();
        let (expected_values, expected_vectors) = compute_eigen(matrix.as_ref()).unwrap();
        assert_eq!(vectors.ncols(), 12);
        for index in 0..8 {
            assert!((values[index] / expected_values[index] - 1.0).abs() < 1e-4);
            assert!((vectors.col(index).transpose() * expected_vectors.col(index)).abs() > 0.999);
        }
    }

    #[test]
    fn gram_matrix_matches_covariance_eigendecomposition() {
        // The last column repeats the first, so they span three directions.
        let columns = Mat::from_fn(7, 4, |i, j| ((i * i + 3) as f64 * (j % 3 + 1) as f64).sin());
        let (values, vectors) = find_spanned_directions(&columns).unwrap();
        let (expected_values, expected_vectors) =
            compute_eigen((&columns * columns.transpose() / 4.0).as_ref()).unwrap();
        for index in 0..3 {
            assert!((values[index] - expected_values[index]).abs() < 1e-12);
            assert!(((vectors.col(index).transpose() * expected_vectors.col(index)).abs() - 1.0).abs() < 1e-12);
        }
        assert_eq!(vectors.col(3).norm_l2(), 0.0);
    }
}
