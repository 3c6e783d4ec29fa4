//! 3×3 convolution by Winograd's F(4×4, 3×3) (Lavin and Gray, 2016): 36 multiplications per tile instead of 144.

use itertools::{Itertools, iproduct};
use pulp::Simd;

use super::{
    images::Images,
    lanes::Lanes,
    matmul::{MatrixView, matmul},
    padding::{get_stride, transpose},
    scratch::Scratch,
};

/// The number of tiles transformed at a time.
const CHUNK_TILES: usize = 24;
/// The transforms' rounding error, relative to the largest of the nine taps.
const ROUNDING_ERROR: f32 = 1e-5;

/// The buffer offset of each entry of a tile, in rows of six.
type Offsets = [usize; 36];
/// The image index, and the row and column of a tile's first output.
type Tile = (usize, usize, usize);

/// A linear transform, applied to a tile's columns and then to its rows.
#[derive(Clone, Copy)]
enum Transform {
    Input,
    Kernel,
    Output,
    OutputGrad,
    KernelGrad,
}

/// A kernel in the Winograd domain, `[36, inputs, padded outputs]`.
pub struct Kernel(Vec<f32>);

/// Tiles in the Winograd domain, `[36, tiles, padded channels]`. An extra row after each of the 36 matrices keeps them
/// from mapping to the same cache set.
struct TileBuffer {
    values: Scratch,
    stride: usize,
}

impl Kernel {
    /// Transforms `weights`. With `is_backward`, the kernel maps output gradients to input gradients.
    ///
    /// # Shapes
    /// - weights: `[3, 3, inputs, padded outputs]`
    pub fn new(weights: &[f32], width: usize, is_backward: bool) -> Self {
        let (size, mut flipped) = (weights.len() / 9, Vec::new());
        if is_backward {
            flipped.resize(weights.len(), 0.0);
            weights
                .chunks(size)
                .rev()
                .zip(flipped.chunks_mut(size))
                .for_each(|(tap, out)| transpose(tap, get_stride(width), width, out));
        }
        Self(transform_dense(Transform::Kernel, if is_backward { &flipped } else { weights }, [3, 6], size))
    }

    /// Convolves `images`. Only the first `extent` rows and columns of each output are guaranteed to be set.
    pub fn convolve(&self, images: &Images, extent: usize) -> Images {
        let (stride, mut out) = (images.stride, images.empty_like());
        let (mut inputs, mut outputs) = (TileBuffer::new(stride), TileBuffer::new(stride));
        for tiles in list_tiles(images, extent).chunks(CHUNK_TILES) {
            inputs.load_tiles(Transform::Input, images, tiles);
            for (entry, kernel) in self.0.chunks(self.0.len() / 36).enumerate() {
                let rows = outputs.row_range(entry, tiles.len());
                let left = MatrixView::from_rows(&inputs.values[rows.clone()], stride);
                matmul(left, kernel, stride, &mut outputs.values[rows], false);
            }
            for (index, &tile) in tiles.iter().enumerate() {
                let targets = get_pixel_offsets(&out, tile, 0, out.discard_offset());
                let sources = outputs.tile_offsets(index);
                transform_tile(Transform::Output, &outputs.values, &sources, &mut out.values, &targets, stride);
            }
        }
        out
    }
}

/// Returns the weight gradients, `[3, 3, inputs, padded outputs]`, given the output gradients `grads`.
pub fn compute_weight_grads(images: &Images, grads: &Images, width: usize) -> Vec<f32> {
    let (stride, size) = (images.stride, width * images.stride);
    let (mut inputs, mut outputs, mut sums) = (TileBuffer::new(stride), TileBuffer::new(stride), vec![0.0; 36 * size]);
    for tiles in list_tiles(images, images.side).chunks(CHUNK_TILES) {
        inputs.load_tiles(Transform::Input, images, tiles);
        outputs.load_tiles(Transform::OutputGrad, grads, tiles);
        for (entry, sums) in sums.chunks_mut(size).enumerate() {
            let rows = inputs.row_range(entry, tiles.len());
            let left = MatrixView::from_columns(&inputs.values[rows.clone()], stride);
            matmul(left, &outputs.values[rows], stride, sums, true);
        }
    }
    let mut weights = transform_dense(Transform::KernelGrad, &sums, [6, 3], size);
    // A tap whose inputs were all zero gets rounding error as its gradient, which Adam would scale to a full step.
    let mut thresholds = vec![0.0_f32; size];
    for tap in weights.chunks(size) {
        thresholds.iter_mut().zip(tap).for_each(|(min, grad)| *min = min.max(ROUNDING_ERROR * grad.abs()));
    }
    for tap in weights.chunks_mut(size) {
        tap.iter_mut().zip(&thresholds).for_each(|(grad, &min)| *grad = if grad.abs() < min { 0.0 } else { *grad });
    }
    weights
}

fn list_tiles(images: &Images, extent: usize) -> Vec<Tile> {
    iproduct!(0..images.count, (0..extent).step_by(4), (0..extent).step_by(4)).collect_vec()
}

/// Transforms one contiguous tile, each of whose entries is `length` values. `sides` is `[input side, output side]`.
fn transform_dense(kind: Transform, input: &[f32], sides: [usize; 2], length: usize) -> Vec<f32> {
    let [sources, targets] = sides.map(|side| std::array::from_fn(|entry| (entry / 6 * side + entry % 6) * length));
    let mut out = vec![0.0; sides[1] * sides[1] * length];
    transform_tile(kind, input, &sources, &mut out, &targets, length);
    out
}

/// Returns the offsets of a tile's pixels, starting `margin` before it. Out-of-bounds pixels get `fallback`.
fn get_pixel_offsets(images: &Images, (image, top, left): Tile, margin: usize, fallback: usize) -> Offsets {
    let mut offsets = [fallback; 36];
    for row in margin.saturating_sub(top)..(images.side + margin - top).min(6) {
        for column in margin.saturating_sub(left)..(images.side + margin - left).min(6) {
            offsets[6 * row + column] = images.offset(image, top + row - margin, left + column - margin);
        }
    }
    offsets
}

impl TileBuffer {
    fn new(stride: usize) -> Self {
        Self { values: Scratch::new(36 * (CHUNK_TILES + 1) * stride), stride }
    }

    fn row_range(&self, entry: usize, tile_count: usize) -> std::ops::Range<usize> {
        entry * (CHUNK_TILES + 1) * self.stride..(entry * (CHUNK_TILES + 1) + tile_count) * self.stride
    }

    fn tile_offsets(&self, tile: usize) -> Offsets {
        std::array::from_fn(|entry| (entry * (CHUNK_TILES + 1) + tile) * self.stride)
    }

    fn load_tiles(&mut self, kind: Transform, images: &Images, tiles: &[Tile]) {
        for (index, &tile) in tiles.iter().enumerate() {
            let sources =
                get_pixel_offsets(images, tile, matches!(kind, Transform::Input).into(), images.zero_offset());
            let targets = self.tile_offsets(index);
            transform_tile(kind, &images.values, &sources, &mut self.values, &targets, self.stride);
        }
    }
}

kernel! {
    /// Transforms one tile, each of whose entries is `length` values.
    fn transform_tile(simd, kind: Transform, input: &'a [f32], sources: &'a Offsets, out: &'a mut [f32], targets: &'a Offsets, length: usize) {
        // Each arm is compiled with its own constants.
        match kind {
            Transform::Input => transform_2d(simd, (Transform::Input, 6, 6), input, sources, out, targets, length),
            Transform::Kernel => transform_2d(simd, (Transform::Kernel, 3, 6), input, sources, out, targets, length),
            Transform::Output => transform_2d(simd, (Transform::Output, 6, 4), input, sources, out, targets, length),
            Transform::OutputGrad => transform_2d(simd, (Transform::OutputGrad, 4, 6), input, sources, out, targets, length),
            Transform::KernelGrad => transform_2d(simd, (Transform::KernelGrad, 6, 3), input, sources, out, targets, length),
        }
    }
}

#[inline(always)]
fn transform_2d<S: Simd>(
    simd: S,
    (kind, input_size, output_size): (Transform, usize, usize),
    input: &[f32],
    sources: &Offsets,
    out: &mut [f32],
    targets: &Offsets,
    length: usize,
) {
    let mut partial = [[Lanes::splat(simd, 0.0); 6]; 6];
    for i in (0..length).step_by(S::F32_LANES) {
        for column in 0..input_size {
            let mut line = [Lanes::splat(simd, 0.0); 6];
            unrolled!(for row in ..input_size => line[row] = Lanes::load(simd, input, sources[6 * row + column] + i));
            line = transform_1d(kind, line);
            unrolled!(for row in ..output_size => partial[row][column] = line[row]);
        }
        for (row, &line) in partial[..output_size].iter().enumerate() {
            let line = transform_1d(kind, line);
            unrolled!(for column in ..output_size => line[column].store(out, targets[6 * row + column] + i));
        }
    }
}

/// Multiplies by Bᵀ, G, Aᵀ, A or Gᵀ for the points 0, ±1, ±2 and ∞. Entries past the output size are unspecified.
#[inline(always)]
fn transform_1d<S: Simd>(kind: Transform, [a, b, c, d, e, f]: [Lanes<S>; 6]) -> [Lanes<S>; 6] {
    match kind {
        Transform::Input => {
            let (even, odd, even2, odd2) = (e.add_scaled(&-4.0, c), d.add_scaled(&-4.0, b), e - c, d - b);
            let (first, last) = (even2.add_scaled(&4.0, a - c), (f - d).add_scaled(&-4.0, odd2));
            [first, even + odd, even - odd, even2.add_scaled(&2.0, odd2), even2.add_scaled(&-2.0, odd2), last]
        }
        Transform::Kernel => {
            let (even, even2) = (a + c, a.add_scaled(&4.0, c));
            let [scale, scale2] = [-1.0 / 6.0, 1.0 / 24.0];
            [
                a * 0.25,
                (even + b) * scale,
                (even - b) * scale,
                even2.add_scaled(&2.0, b) * scale2,
                even2.add_scaled(&-2.0, b) * scale2,
                c,
            ]
        }
        Transform::Output => {
            let (even, odd, even2, odd2) = (b + c, b - c, d + e, d - e);
            [
                a + even + even2,
                odd.add_scaled(&2.0, odd2),
                even.add_scaled(&4.0, even2),
                (odd + f).add_scaled(&8.0, odd2),
                a,
                a,
            ]
        }
        Transform::OutputGrad => {
            let (even, odd, even2, odd2) = (a + c, b + d, a.add_scaled(&4.0, c), b.add_scaled(&4.0, d));
            [a, even + odd, even - odd, even2.add_scaled(&2.0, odd2), even2.add_scaled(&-2.0, odd2), d]
        }
        Transform::KernelGrad => {
            let (even, even2) = ((b + c) * (-1.0 / 6.0), (d + e) * (1.0 / 24.0));
            let middle = ((c - b) * (1.0 / 6.0)).add_scaled(&(1.0 / 12.0), d - e);
            [(even + even2).add_scaled(&0.25, a), middle, (even + f).add_scaled(&4.0, even2), a, a, a]
        }
    }
}
