//! Computes the gradient of the MMD between a target and several samples, one block of pairs at a time. It exploits
//! symmetry, computes the target-target pairs once for all samples, and uses memory linear in the row count.

use std::ops::Range;

use itertools::{Itertools, chain, izip};

use super::{
    lanes::Lanes,
    matmul::{MatrixView, matmul},
    padding::{get_stride, transpose},
};

/// Rows per block: a multiple of every tile size, and small enough for two blocks to stay in the L1 cache.
const BLOCK_ROWS: usize = 96;
/// The exponents of the four narrower kernels, relative to the widest.
static EXPONENTS: [f32; 4] = [2.0, 4.0, 8.0, 16.0];

/// Reusable buffers for a fixed shape of points: the samples' rows, then the target's.
pub struct MmdWorkspace {
    width: usize,
    stride: usize,
    sample_count: usize,
    /// One block per sample, then the target's blocks.
    blocks: Vec<Block>,
    pairs: Vec<f32>,
}

/// A range of points. Its buffers have one column per point, and are zero-padded.
struct Block {
    rows: Range<usize>,
    /// `[width, columns]`
    transposed: Vec<f32>,
    half_norms: Vec<f32>,
    /// 1 for a row, and 0 for padding.
    mask: Vec<f32>,
    /// The sum of each row's pair weights.
    totals: Vec<f32>,
}

impl Block {
    /// Returns the range of the block's values in a matrix whose rows start `stride` apart.
    fn value_range(&self, stride: usize) -> Range<usize> {
        self.rows.start * stride..self.rows.end * stride
    }
}

/// The contribution of one sample-target comparison to the weights of a block of pairs.
#[derive(Clone, Copy)]
struct Term {
    /// The widest kernel is `exp(-precision * distance² / 2)`.
    precision: f32,
    factor: f32,
}

impl MmdWorkspace {
    /// Allocates buffers for `sample_count` samples of `sample_size` rows and a target of `target_size` rows.
    pub fn new(width: usize, sample_count: usize, sample_size: usize, target_size: usize) -> Self {
        let (target_start, end) = (sample_count * sample_size, sample_count * sample_size + target_size);
        let starts = chain((0..target_start).step_by(sample_size), (target_start..end).step_by(BLOCK_ROWS));
        let create_block = |(start, end): (usize, usize)| {
            let (zeros, mut mask) = (vec![0.0; get_stride(end - start)], vec![1.0; end - start]);
            mask.resize(zeros.len(), 0.0);
            Block { rows: start..end, transposed: zeros.repeat(width), half_norms: zeros.clone(), mask, totals: zeros }
        };
        let blocks = starts.chain([end]).tuple_windows().map(create_block).collect();
        Self { width, stride: get_stride(width), sample_count, blocks, pairs: Vec::new() }
    }

    /// Sets `gradients` to `rate` times the gradient of the samples' mean MMD, and centres `points` in place.
    ///
    /// # Shapes
    /// - points, gradients: `[sample_count * sample_size + target_size, stride]`
    pub fn compute_gradients(&mut self, points: &mut [f32], rate: f32, gradients: &mut [f32]) {
        let (stride, sample_count, sample_size) = (self.stride, self.sample_count, self.blocks[0].rows.len());
        // The target is in every comparison, so centring on its mean preserves precision in all of them.
        let target_start = sample_count * sample_size * stride;
        subtract_mean(points, target_start, stride);
        for block in &mut self.blocks {
            transpose(&points[block.value_range(stride)], stride, self.width, &mut block.transposed);
            compute_half_norms(&block.transposed, &mut block.half_norms);
            block.totals.fill(0.0);
        }

        let sum_norms = |blocks: &[Block]| 2.0 * blocks.iter().flat_map(|block| &block.half_norms).sum::<f32>();
        let (m, n) = (sample_size as f32, ((points.len() - target_start) / stride) as f32);
        let (target_norms, mut sum) = (sum_norms(&self.blocks[sample_count..]), vec![0.0; stride]);
        let mut terms = Vec::with_capacity(sample_count);
        for (sample, rows) in points[..target_start].chunks(sample_size * stride).enumerate() {
            matmul(MatrixView::from_rows(&self.blocks[sample].mask, 1), rows, stride, &mut sum, false);
            let shift = sum.iter().map(|value| value * value).sum::<f32>() / (m + n);
            let norms = sum_norms(&self.blocks[sample..=sample]) + target_norms - shift;
            let bandwidth = (2.0 * norms / (m + n - 1.0)).max(1e-12);
            terms.push(Term { precision: 0.5 / bandwidth, factor: rate / (5.0 * bandwidth * sample_count as f32) });
        }

        let divide = |term: &Term, pair_count: f32| Term { factor: term.factor / pair_count, ..*term };
        let target_terms = terms.iter().map(|term| divide(term, n * (n - 1.0))).collect_vec();
        for row_block in 0..self.blocks.len() {
            // The diagonal block goes first, since it overwrites the gradients and the others accumulate.
            for column_block in (0..=row_block).rev().filter(|&other| other == row_block || row_block >= sample_count) {
                let pair_count = if row_block < sample_count { m * (m - 1.0) } else { -m * n };
                let sample_term = terms.get(column_block).map(|term| [divide(term, pair_count)]);
                let terms = sample_term.as_ref().map_or(&target_terms[..], |term| term);
                self.add_block_pair([row_block, column_block], terms, points, gradients);
            }
        }
        for block in &self.blocks {
            let range = block.value_range(stride);
            subtract_scaled(&points[range.clone()], &block.totals, stride, &mut gradients[range]);
        }
    }

    /// Adds each block's weighted points to the other's gradients. A point's pair with itself cancels against `totals`.
    fn add_block_pair(
        &mut self,
        [row_index, column_index]: [usize; 2],
        terms: &[Term],
        points: &[f32],
        gradients: &mut [f32],
    ) {
        let (stride, is_diagonal) = (self.stride, row_index == column_index);
        let [mut row_totals, mut column_totals] =
            [row_index, column_index].map(|index| std::mem::take(&mut self.blocks[index].totals));
        let (rows, columns) = (&self.blocks[row_index], &self.blocks[column_index]);
        let [row_range, column_range] = [rows, columns].map(|block| block.value_range(stride));
        let (row_points, column_points) = (&points[row_range.clone()], &points[column_range.clone()]);
        let column_count = columns.mask.len();
        self.pairs.resize(self.pairs.len().max(rows.rows.len() * column_count), 0.0);
        let pairs = &mut self.pairs[..rows.rows.len() * column_count];

        matmul(MatrixView::from_rows(row_points, stride), &columns.transposed, column_count, pairs, false);
        weigh_pairs(pairs, &rows.half_norms, columns, terms, &mut row_totals, &mut column_totals);
        matmul(
            MatrixView::from_rows(pairs, column_count),
            column_points,
            stride,
            &mut gradients[row_range],
            !is_diagonal,
        );
        if !is_diagonal {
            matmul(
                MatrixView::from_columns(pairs, column_count),
                row_points,
                stride,
                &mut gradients[column_range],
                true,
            );
            self.blocks[column_index].totals = column_totals;
        }
        self.blocks[row_index].totals = row_totals;
    }
}

kernel! {
    /// Subtracts from every row the mean of the rows in `points[start..]`.
    fn subtract_mean(simd, points: &'a mut [f32], start: usize, stride: usize) {
        let weight = -1.0 / ((points.len() - start) / stride) as f32;
        for i in (0..stride).step_by(S::F32_LANES) {
            let mut sum = Lanes::splat(simd, 0.0);
            for point in points[start..].chunks_exact(stride) {
                sum = sum + Lanes::load(simd, point, i);
            }
            for point in points.chunks_exact_mut(stride) {
                (sum * weight).add_to(point, i);
            }
        }
    }
}

kernel! {
    /// Computes half the squared norm of each column.
    fn compute_half_norms(simd, columns: &'a [f32], half_norms: &'a mut [f32]) {
        for i in (0..half_norms.len()).step_by(S::F32_LANES) {
            let mut sum = Lanes::splat(simd, 0.0);
            for row in columns.chunks_exact(half_norms.len()) {
                let values = Lanes::load(simd, row, i);
                sum = values.mul_add(values, sum);
            }
            (sum * 0.5).store(half_norms, i);
        }
    }
}

kernel! {
    fn subtract_scaled(simd, points: &'a [f32], factors: &'a [f32], stride: usize, out: &'a mut [f32]) {
        for (point, &factor, out) in izip!(points.chunks_exact(stride), factors, out.chunks_exact_mut(stride)) {
            for i in (0..stride).step_by(S::F32_LANES) {
                (Lanes::load(simd, point, i) * -factor).add_to(out, i);
            }
        }
    }
}

kernel! {
    /// Converts the pairs' inner products to weights in place, and adds them to the totals. `column_totals` may be
    /// empty.
    fn weigh_pairs(
        simd,
        pairs: &'a mut [f32],
        row_half_norms: &'a [f32],
        columns: &'a Block,
        terms: &'a [Term],
        row_totals: &'a mut [f32],
        column_totals: &'a mut [f32],
    ) {
        for (row, &half_norm, row_total) in izip!(pairs.chunks_exact_mut(columns.mask.len()), row_half_norms, row_totals) {
            let mut total = Lanes::splat(simd, 0.0);
            for i in (0..row.len()).step_by(S::F32_LANES) {
                let norms = Lanes::splat(simd, half_norm) + Lanes::load(simd, &columns.half_norms, i);
                let (exponent, mut weights) = (Lanes::load(simd, row, i) - norms, Lanes::splat(simd, 0.0));
                for term in terms {
                    let mut kernel = (exponent * term.precision).exp();
                    let mut derivative = kernel;
                    unrolled!(for k in ..4 => {
                        kernel = kernel * kernel;
                        derivative = derivative.add_scaled(&EXPONENTS[k % 4], kernel);
                    });
                    weights = derivative.mul_add(Lanes::splat(simd, term.factor), weights);
                }
                weights = weights * Lanes::load(simd, &columns.mask, i);
                weights.store(row, i);
                total = total + weights;
                if !column_totals.is_empty() {
                    weights.add_to(column_totals, i);
                }
            }
            *row_total += total.sum();
        }
    }
}
