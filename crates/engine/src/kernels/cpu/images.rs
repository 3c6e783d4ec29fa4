//! Batches of square images in channels-last layout, and the operations between convolutions.

use itertools::iproduct;

use super::{lanes::Lanes, scratch::Scratch};
use crate::kernels::geometry::get_pooling_size;

/// A batch of images, `[count, side, side, stride]`.
pub struct Images {
    pub count: usize,
    pub side: usize,
    /// The channel count, including padding.
    pub stride: usize,
    /// The images, then a pixel of zeros for out-of-bounds reads and a pixel for out-of-bounds writes.
    pub values: Scratch,
}

impl Images {
    fn new(count: usize, side: usize, stride: usize) -> Self {
        let mut values = Scratch::new((count * side * side + 2) * stride);
        values[count * side * side * stride..].fill(0.0);
        Self { count, side, stride, values }
    }

    /// Returns a batch of the same shape with unspecified values.
    pub fn empty_like(&self) -> Self {
        Self::new(self.count, self.side, self.stride)
    }

    /// Returns the offset of a pixel in `values`.
    #[inline(always)]
    pub fn offset(&self, image: usize, row: usize, column: usize) -> usize {
        ((image * self.side + row) * self.side + column) * self.stride
    }

    /// Returns the offset of the pixel of zeros, which is also the end of the images.
    pub fn zero_offset(&self) -> usize {
        self.offset(self.count, 0, 0)
    }

    /// Returns the offset of the pixel that receives out-of-bounds writes.
    pub fn discard_offset(&self) -> usize {
        self.zero_offset() + self.stride
    }

    /// Iterates over the images.
    pub fn iter(&self) -> std::slice::Chunks<'_, f32> {
        self.values[..self.zero_offset()].chunks(self.offset(1, 0, 0))
    }

    /// Returns the pooling window's size.
    pub fn pool_size(&self) -> usize {
        get_pooling_size(self.side)
    }

    /// Returns the number of rows and columns that pooling reads.
    pub fn pooled_extent(&self) -> usize {
        self.side - self.side % self.pool_size()
    }

    /// Zeroes the last row and column if `side` is odd, since no pooling window covers them.
    pub fn clear_unpooled(&mut self) {
        for (image, row) in iproduct!(0..self.count, 0..self.side) {
            let start = if row < self.pooled_extent() { self.pooled_extent() } else { 0 };
            let range = self.offset(image, row, start)..self.offset(image, row + 1, 0);
            self.values[range].fill(0.0);
        }
    }

    /// Returns the offsets of a pooling window's four pixels from its first, which are all 0 without pooling.
    pub fn pool_offsets(&self) -> [usize; 4] {
        let last = self.pool_size() - 1;
        [(0, 0), (0, last), (last, 0), (last, last)].map(|(row, column)| self.offset(0, row, column))
    }

    /// Builds the images `ReLU(row + column)` from their sides.
    ///
    /// # Shapes
    /// - sides: `[images, 2, side, stride]`
    pub fn from_sides(sides: &[f32], side: usize, stride: usize) -> Self {
        let mut images = Self::new(sides.len() / (2 * side * stride), side, stride);
        for (image, sides) in images.values.chunks_mut(side * side * stride).zip(sides.chunks(2 * side * stride)) {
            let (rows, columns) = sides.split_at(side * stride);
            image
                .chunks_mut(side * stride)
                .zip(rows.chunks(stride))
                .for_each(|(line, row)| add_relu(row, columns, line));
        }
        images
    }

    /// Applies the per-channel scale and shift, max pooling and ReLU.
    pub fn pool_and_activate(&self, scale: &[f32], shift: &[f32]) -> Self {
        let mut out = Self::new(self.count, self.side / self.pool_size(), self.stride);
        let lines = iproduct!(0..out.count, 0..out.side)
            .map(|(image, row)| &self.values[self.offset(image, row * self.pool_size(), 0)..]);
        for (input, output) in lines.zip(out.values.chunks_mut(out.side * out.stride)) {
            activate_row(input, self.pool_offsets(), self.pool_size(), scale, shift, output);
        }
        out
    }

    /// Returns each image's mean over its pixels, `[images, stride]`.
    pub fn average_pixels(&self) -> Vec<f32> {
        let (mut means, weight) = (vec![0.0; self.count * self.stride], 1.0 / (self.side * self.side) as f32);
        for (means, image) in means.chunks_mut(self.stride).zip(self.iter()) {
            image
                .chunks(self.stride)
                .for_each(|pixel| means.iter_mut().zip(pixel).for_each(|(mean, value)| *mean += weight * value));
        }
        means
    }
}

kernel! {
    fn add_relu(simd, row: &'a [f32], columns: &'a [f32], out: &'a mut [f32]) {
        for (out, column) in out.chunks_exact_mut(row.len()).zip(columns.chunks_exact(row.len())) {
            for i in (0..row.len()).step_by(S::F32_LANES) {
                (Lanes::load(simd, row, i) + Lanes::load(simd, column, i)).max(Lanes::splat(simd, 0.0)).store(out, i);
            }
        }
    }
}

kernel! {
    /// Computes one output row of [`Images::pool_and_activate`].
    fn activate_row(simd, input: &'a [f32], offsets: [usize; 4], pool_size: usize, scale: &'a [f32], shift: &'a [f32], out: &'a mut [f32]) {
        for (column, out) in out.chunks_exact_mut(scale.len()).enumerate() {
            let input = &input[column * pool_size * scale.len()..];
            for i in (0..scale.len()).step_by(S::F32_LANES) {
                let (scale, shift, mut max) = (Lanes::load(simd, scale, i), Lanes::load(simd, shift, i), Lanes::splat(simd, 0.0));
                unrolled!(for pixel in ..4 => max = Lanes::load(simd, input, offsets[pixel % 4] + i).mul_add(scale, shift).max(max));
                max.store(out, i);
            }
        }
    }
}
