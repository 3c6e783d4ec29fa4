//! Projects centred features onto a method's directions.

use burn::tensor::{Device, Tensor};
use evofa_core::session::Windows;
use evofa_eval::episode::Episode;
use itertools::Itertools;

use super::batch::Batch;
use crate::model::tensors::upload_tensor;

/// A linear projection. It maps class means and never every window, so its memory does not grow with the session.
pub struct Projection {
    centre: Vec<f64>,
    /// `[features, directions]`
    pub matrix: Tensor<2>,
}

impl Projection {
    /// Creates a projection from a row-major `[features, directions]` matrix.
    pub fn new(centre: Vec<f64>, matrix: &[f32]) -> Self {
        Self { matrix: upload_tensor(matrix, [centre.len(), matrix.len() / centre.len()], &Device::flex()), centre }
    }

    /// Returns the projected mean of each group of windows, `[groups, directions]`.
    pub fn project_means<'a>(&self, windows: &Windows, groups: impl Iterator<Item = &'a [usize]>) -> Tensor<2> {
        average_groups(windows, groups, &self.centre).matmul(self.matrix.clone())
    }

    /// Returns the projected mean of each class's support, `[episodes, classes, directions]`.
    pub fn project_class_means(&self, windows: &Windows, batch: Batch) -> Tensor<3> {
        let means = self.project_means(windows, batch.0.iter().flat_map(Episode::group_support));
        means.reshape([batch.0.len(), batch.shots().len(), self.matrix.dims()[1]])
    }

    /// Returns the inner product of each projected query with each vector. It maps the vectors back to feature space,
    /// since there are fewer of them than queries.
    ///
    /// # Shapes
    /// - vectors: `[episodes or 1, classes, directions]`
    /// - output: `[episodes, queries, classes]`
    pub fn multiply_queries(&self, windows: &Windows, batch: Batch, vectors: Tensor<3>) -> Tensor<3> {
        let queries = gather_centred(windows, batch.0.iter().flat_map(|episode| &episode.queries), &self.centre);
        let queries = queries.reshape([batch.0.len(), batch.0[0].queries.len(), self.centre.len()]);
        queries.matmul(multiply_shared(vectors, self.matrix.clone().transpose()).transpose())
    }
}

/// Returns each group's mean minus `centre`, `[groups, features]`.
pub fn average_groups<'a>(windows: &Windows, groups: impl Iterator<Item = &'a [usize]>, centre: &[f64]) -> Tensor<2> {
    let mut values = Vec::new();
    for group in groups {
        values.extend(windows.compute_mean(group).iter().zip(centre).map(|(mean, centre)| (mean - centre) as f32));
    }
    upload_tensor(&values, [values.len() / centre.len(), centre.len()], &Device::flex())
}

/// Returns each window at `indices` minus `centre`, `[indices, features]`.
pub fn gather_centred<'a>(windows: &Windows, indices: impl Iterator<Item = &'a usize>, centre: &[f64]) -> Tensor<2> {
    let rows = indices.map(|&window| windows.row(window)).collect_vec();
    let mut values = Vec::with_capacity(rows.len() * centre.len());
    for row in &rows {
        values.extend(row.iter().zip(centre).map(|(&value, centre)| (f64::from(value) - centre) as f32));
    }
    Tensor::from_data(burn::tensor::TensorData::new(values, [rows.len(), centre.len()]), &Device::flex())
}

/// Multiplies every episode's rows by the same matrix, as a single product.
///
/// # Shapes
/// - rows: `[episodes, rows, depth]`
/// - matrix: `[depth, columns]`
/// - output: `[episodes, rows, columns]`
pub fn multiply_shared(rows: Tensor<3>, matrix: Tensor<2>) -> Tensor<3> {
    let ([episode_count, row_count, _], [_, column_count]) = (rows.dims(), matrix.dims());
    rows.flatten::<2>(0, 1).matmul(matrix).reshape([episode_count, row_count, column_count])
}
