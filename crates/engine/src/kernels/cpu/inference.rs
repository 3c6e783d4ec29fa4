//! The ConvNet in inference mode, with batch normalisation folded in.

use burn::tensor::Tensor;
use itertools::Itertools;

use super::{
    images::Images,
    matmul::{MatrixView, matmul},
    padding::{create_tensor, get_stride, pad_tensor, transpose, unpad_rows},
    winograd::Kernel,
};
use crate::kernels::{FoldedBlocks, Layer, geometry::get_pooling_size};

/// The number of pixels processed together, small enough to stay in cache.
const CHUNK_PIXELS: usize = 3000;

/// Runs the ConvNet for inference: each block with pooling and ReLU, then the mean over pixels.
///
/// # Shapes
/// - planes: `[windows, planes, 2, side]`, the sides of the G2G image
/// - output: `[windows, width]`
pub fn forward_convnet(planes: Tensor<4>, FoldedBlocks { side_taps, side_shift, layers }: FoldedBlocks) -> Tensor<2> {
    let ([window_count, plane_count, _, length], [width]) = (planes.dims(), side_shift.dims());
    let pad_layer = |Layer { kernel, scale, shift }| {
        (Kernel::new(&pad_tensor(kernel, width), width, false), pad_tensor(scale, width), pad_tensor(shift, width))
    };
    let (layers, side) = (layers.into_iter().map(pad_layer).collect_vec(), length / get_pooling_size(length));
    let (planes, taps, shift) = (planes.into_data(), pad_tensor(side_taps, width), pad_tensor(side_shift, width));
    let (planes, mut means) = (bytemuck::cast_slice::<u8, f32>(planes.as_bytes()), Vec::new());
    for planes in planes.chunks(CHUNK_PIXELS.div_ceil(side * side) * plane_count * 2 * length) {
        let mut images = Images::from_sides(&convolve_sides(planes, length, &taps, &shift), side, get_stride(width));
        for (kernel, scale, shift) in &layers {
            images = kernel.convolve(&images, images.pooled_extent()).pool_and_activate(scale, shift);
        }
        means.extend(images.average_pixels());
    }
    create_tensor(unpad_rows(means, width), [window_count, width])
}

/// Applies the first block without its ReLU.
///
/// # Shapes
/// - planes: `[windows, planes, 2, length]`
/// - output: `[windows, 2, pooled length, stride]`
fn convolve_sides(planes: &[f32], length: usize, taps: &[f32], shift: &[f32]) -> Vec<f32> {
    let (stride, pool_size) = (shift.len(), get_pooling_size(length));
    let (plane_count, mut sides) = (taps.len() / (6 * stride), Vec::new());
    let (mut line, mut convolved) = (vec![0.0; (length + 2) * plane_count], vec![0.0; length * stride]);
    for window in planes.chunks(plane_count * 2 * length) {
        for (side, taps) in taps.chunks(3 * plane_count * stride).enumerate() {
            transpose(&window[side * length..], 2 * length, length, &mut line[plane_count..][..length * plane_count]);
            // A position's three neighbours are consecutive in `line`, so its rows overlap.
            matmul(MatrixView::from_rows(&line, plane_count), taps, stride, &mut convolved, false);
            for pool in convolved.chunks_exact(pool_size * stride) {
                let pairs = pool.iter().zip(&pool[(pool_size - 1) * stride..]);
                sides.extend(pairs.zip(shift).map(|((&a, &b), shift)| shift + if a > b { a } else { b }));
            }
        }
    }
    sides
}
