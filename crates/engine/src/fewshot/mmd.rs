//! The unbiased squared maximum mean discrepancy, under the mean of five Gaussian kernels exp(-d²/(s·w)),
//! s = 4, 2, 1, ½, ¼, where w is the mean squared distance between distinct points. The gradient holds w constant.

use burn::tensor::{Device, Tensor};
use itertools::iproduct;

use crate::model::tensors::upload_tensor;

const KERNEL_COUNT: usize = 5;

/// Estimates the MMD between the first `source_rows` rows of each `[rows, width]` matrix of a batch and the rest.
pub struct Mmd {
    /// `[1, rows, rows]`: each pair's weight in the estimate.
    weights: Tensor<3>,
}

struct KernelMatrix {
    /// The points, centred and divided by √(2w).
    points: Tensor<3>,
    /// `[batch_size, 1, 1]`: 1/√(2w).
    scale: Tensor<3>,
    /// The widest kernel. Each narrower one is the square of the previous, which saves four exponentials.
    widest: Tensor<3>,
}

impl Mmd {
    /// Creates the estimator for sets of these sizes.
    pub fn new(source_rows: usize, target_rows: usize, device: &Device) -> Self {
        let (row_count, m, n) = (source_rows + target_rows, source_rows as f32, target_rows as f32);
        let weight = |(i, j): (usize, usize)| match (i < source_rows, j < source_rows) {
            _ if i == j => 0.0,
            (true, true) => 1.0 / (m * (m - 1.0)),
            (false, false) => 1.0 / (n * (n - 1.0)),
            _ => -1.0 / (m * n),
        };
        let weights = Vec::from_iter(iproduct!(0..row_count, 0..row_count).map(weight));
        Self { weights: upload_tensor(&weights, [1, row_count, row_count], device) }
    }

    /// Returns the squared MMD.
    ///
    /// # Shapes
    /// - points: `[batch_size, rows, width]`
    /// - output: `[batch_size, 1, 1]`
    pub fn compute_value(&self, points: Tensor<3>) -> Tensor<3> {
        let mut kernel = KernelMatrix::new(points).widest;
        let mut total = kernel.clone();
        for _ in 1..KERNEL_COUNT {
            kernel = kernel.square();
            total = total + kernel.clone();
        }
        (total * self.weights.clone()).sum_dim(2).sum_dim(1) / KERNEL_COUNT as f64
    }

    /// Returns the gradient of [`Self::compute_value`] with respect to `points`, in the same shape.
    pub fn compute_gradient(&self, points: Tensor<3>) -> Tensor<3> {
        let KernelMatrix { points, scale, widest } = KernelMatrix::new(points);
        // With the widest kernel u, the five derivatives sum to u + 2u² + 4u⁴ + 8u⁸ + 16u¹⁶.
        let u2 = widest.clone() * widest.clone();
        let u4 = u2.clone() * u2.clone();
        let u8 = u4.clone() * u4.clone();
        let derivatives = (u8.clone() * 16.0 + 8.0) * u8 + u4 * 4.0 + u2 * 2.0 + widest;
        let pair_weights = derivatives * self.weights.clone();
        let gradient = pair_weights.clone().matmul(points.clone()) - points * pair_weights.sum_dim(2);
        gradient * (scale * (2.0 / KERNEL_COUNT as f64))
    }
}

impl KernelMatrix {
    fn new(points: Tensor<3>) -> Self {
        let [_, row_count, _] = points.dims();
        let mean = points.clone().mean_dim(1);
        let centred = points - mean;
        let norms = (centred.clone() * centred.clone()).sum_dim(2);
        let bandwidth = (norms.clone().sum_dim(1) * (2.0 / (row_count - 1) as f64)).clamp_min(1e-12);
        let half_norms = norms / (bandwidth.clone() * 4.0);
        let scale = (bandwidth * 2.0).sqrt().recip();
        let points = centred * scale.clone();
        let exponents = points.clone().matmul(points.clone().transpose()) - half_norms.clone() - half_norms.transpose();
        Self { points, scale, widest: exponents.exp() }
    }
}
