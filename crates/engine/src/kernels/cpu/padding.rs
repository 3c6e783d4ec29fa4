//! Conversions between tensors and rows padded to the SIMD width.

use burn::tensor::{Device, Tensor, TensorData};

use super::lanes;
use crate::kernels::geometry::resize_rows;

/// Returns the length of a row of `width` values after padding.
pub(super) fn get_stride(width: usize) -> usize {
    width.next_multiple_of(2 * lanes::get_lane_count())
}

/// Returns the tensor's values as padded rows of `width`.
pub(super) fn pad_tensor<const D: usize>(tensor: Tensor<D>, width: usize) -> Vec<f32> {
    let data = tensor.into_data();
    pad_rows(bytemuck::cast_slice(data.as_bytes()), width)
}

pub(super) fn pad_rows(values: &[f32], width: usize) -> Vec<f32> {
    resize_rows(values, width, get_stride(width))
}

pub(super) fn unpad_rows(values: Vec<f32>, width: usize) -> Vec<f32> {
    resize_rows(&values, get_stride(width), width)
}

pub(super) fn create_tensor<const D: usize>(values: Vec<f32>, shape: [usize; D]) -> Tensor<D> {
    Tensor::from_data(TensorData::new(values, shape), &Device::flex())
}

/// Writes the first `column_count` values of each row, `stride` apart in `rows`, as a column of `out`.
pub(super) fn transpose(rows: &[f32], stride: usize, column_count: usize, out: &mut [f32]) {
    let out_stride = out.len() / column_count;
    // Copying four rows at a time needs a quarter of the bounds checks.
    let blocks = rows.chunks_exact(4 * stride);
    let (remainder, tail_start) = (blocks.remainder(), rows.len() / (4 * stride) * 4);
    for (block_index, block) in blocks.enumerate() {
        let row_at = |index: usize| &block[index * stride..][..column_count];
        for (out, a, b, c, d) in
            itertools::izip!(out.chunks_exact_mut(out_stride), row_at(0), row_at(1), row_at(2), row_at(3))
        {
            out.as_chunks_mut().0[block_index] = [*a, *b, *c, *d];
        }
    }
    for (index, row) in (tail_start..).zip(remainder.chunks(stride)) {
        out.chunks_exact_mut(out_stride).zip(row).for_each(|(out, value)| out[index] = *value);
    }
}
