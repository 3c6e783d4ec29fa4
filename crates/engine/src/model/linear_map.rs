//! An affine map of rows, which is sent to workers with the rows that it applies to.

use burn::tensor::{Device, Tensor};
use evofa_core::FloatBuffer;
use faer::{Mat, MatRef};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::tensors::upload_tensor;
use crate::linalg;

/// Maps a row x to (x − centre) · matrix.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LinearMap {
    pub centre: FloatBuffer,
    /// `[inputs, outputs]`
    pub matrix: FloatBuffer,
}

impl LinearMap {
    /// Creates the input map of an adapter from `directions`, `[inputs, directions]`, that have unit noise variance.
    ///
    /// Each direction's variance is set in proportion to its entry of `weights`, with a total of `adapter_width`, so
    /// that the heads see one scale for any number of inputs. Zero columns pad the outputs to `adapter_width`.
    pub fn from_whitened(centre: &[f64], directions: MatRef<f64>, weights: &[f64], adapter_width: usize) -> Self {
        let total = weights.iter().sum::<f64>();
        let gains = weights.iter().map(|weight| (weight.max(0.0) * adapter_width as f64 / total).sqrt()).collect_vec();
        let get_entry = |i, j| gains.get(j).map_or(0.0, |gain| gain * directions[(i, j)]);
        let matrix = Mat::from_fn(centre.len(), weights.len().max(adapter_width), get_entry);
        let centre = centre.iter().map(|&value| value as f32).collect();
        Self { centre, matrix: linalg::to_row_major(matrix.as_ref()).into() }
    }

    /// Returns the number of values in an output row.
    pub fn output_width(&self) -> usize {
        self.matrix.len() / self.centre.len()
    }

    /// Applies the map on the CPU.
    ///
    /// # Shapes
    /// - rows: `[rows, inputs]`
    /// - output: `[rows, outputs]`
    pub fn map_rows(&self, rows: &[f32]) -> Tensor<2> {
        let (input_count, device) = (self.centre.len(), &Device::flex());
        let centred = upload_tensor(rows, [rows.len() / input_count, input_count], device)
            - upload_tensor(&self.centre, [1, input_count], device);
        centred.matmul(upload_tensor(&self.matrix, [input_count, self.output_width()], device))
    }
}
