//! Multiplies matrices that are small enough to need no packing.

use super::lanes::Lanes;

/// Output rows accumulated in registers, two vectors each. WebAssembly reserves more of the 16 registers.
const TILE_ROWS: usize = if cfg!(target_arch = "wasm32") { 4 } else { 6 };

/// A strided view of the left operand: entry `(row, k)` is at `row * strides[0] + k * strides[1]`.
#[derive(Clone, Copy)]
pub struct MatrixView<'a> {
    values: &'a [f32],
    strides: [usize; 2],
}

impl<'a> MatrixView<'a> {
    /// Views `values` as rows that start `stride` apart.
    pub fn from_rows(values: &'a [f32], stride: usize) -> Self {
        Self { values, strides: [stride, 1] }
    }

    /// Views `values` as columns that start `stride` apart: the transpose of [`Self::from_rows`].
    pub fn from_columns(values: &'a [f32], stride: usize) -> Self {
        Self { values, strides: [1, stride] }
    }
}

kernel! {
    /// Sets `out` to `left × right`, or adds the product to it if `accumulate` is set.
    ///
    /// # Shapes
    /// - left: `[row_count, depth]`
    /// - right: `[depth, stride]`
    /// - out: `[row_count, stride]`
    pub fn matmul(simd, left: MatrixView<'a>, right: &'a [f32], stride: usize, out: &'a mut [f32], accumulate: bool) {
        let (row_count, depth, lanes, [row_step, k_step]) = (out.len() / stride, right.len() / stride, S::F32_LANES, left.strides);
        assert!(stride.is_multiple_of(2 * lanes) && row_count > 0 && depth > 0);
        assert!((row_count - 1) * row_step + (depth - 1) * k_step < left.values.len());
        for column in (0..stride).step_by(2 * lanes) {
            for top in (0..row_count).step_by(TILE_ROWS) {
                let (mut sums, mut starts) = ([[Lanes::splat(simd, 0.0); 2]; 6], [left.values.as_ptr(); 6]);
                // Rows past the end recompute the last row, and are not stored.
                unrolled!(for row in ..TILE_ROWS => starts[row] = starts[row].wrapping_add((top + row).min(row_count - 1) * row_step));
                let mut pointer = right.as_ptr().wrapping_add(column);
                for _ in 0..depth {
                    // SAFETY: the assertions cover every row at every depth, and each row of `right` has both vectors.
                    unsafe {
                        let pair = [Lanes::read(simd, pointer), Lanes::read(simd, pointer.add(lanes))];
                        pointer = pointer.wrapping_add(stride);
                        unrolled!(for row in ..TILE_ROWS => {
                            let factor = Lanes::splat(simd, *starts[row]);
                            starts[row] = starts[row].wrapping_add(k_step);
                            sums[row] = [pair[0].mul_add(factor, sums[row][0]), pair[1].mul_add(factor, sums[row][1])];
                        });
                    }
                }
                unrolled!(for row in ..TILE_ROWS.min(row_count - top) => {
                    let out = &mut out[(top + row) * stride + column..][..2 * lanes];
                    unrolled!(for half in ..2 => if accumulate { sums[row][half % 2].add_to(out, half * lanes) } else { sums[row][half % 2].store(out, half * lanes) });
                });
            }
        }
    }
}
