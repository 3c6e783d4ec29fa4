//! Sizes, operation counts and helpers that the CPU and GPU kernels share.

use burn::tensor::Device;

/// The minimum side length of an image that is pooled, since a single pixel would lose the electrode positions.
pub const MIN_POOLED_SIDE: usize = 4;

/// Returns whether `device` is the CPU backend, with or without autodiff.
pub fn is_cpu(device: &Device) -> bool {
    device.clone().without_autodiff() == Device::flex()
}

/// Returns the pooling window's size for an image with this side length.
pub fn get_pooling_size(side: usize) -> usize {
    if side >= MIN_POOLED_SIDE { 2 } else { 1 }
}

/// Estimates the multiply-adds of embedding one window by direct convolution.
pub fn estimate_backbone_operations(channel_count: usize, width: usize) -> f64 {
    let (channel_count, width) = (channel_count as f64, width as f64);
    // The later blocks are quadratic in the image side and the width. The first is linear, since it convolves only the sides.
    2.75 * (channel_count * width).powi(2) + 72.0 * channel_count * width
}

/// Returns the multiply-adds of one EvoFA gradient step on `row_count` support and source rows.
pub fn count_step_operations(row_count: usize, width: usize) -> f64 {
    let (row_count, width) = (row_count as f64, width as f64);
    // Five products with the adapter's matrices, forward and backward, and two between all pairs of rows for the MMD.
    row_count * width * (5.0 * width + 2.0 * row_count)
}

/// Truncates or zero-pads each row of `old_width` values to `new_width`.
pub(super) fn resize_rows(values: &[f32], old_width: usize, new_width: usize) -> Vec<f32> {
    let mut rows = Vec::with_capacity(values.len() / old_width * new_width);
    for (row, row_count) in values.chunks(old_width).zip(1..) {
        rows.extend_from_slice(&row[..old_width.min(new_width)]);
        rows.resize(row_count * new_width, 0.0);
    }
    rows
}
