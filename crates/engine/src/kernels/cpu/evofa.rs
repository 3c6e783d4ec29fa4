//! Runs an EvoFA iteration one episode at a time, so that its working set stays in cache.

use burn::tensor::Tensor;
use itertools::{chain, izip};

use super::{
    lanes::Lanes,
    matmul::{MatrixView, matmul},
    mmd::MmdWorkspace,
    padding::{create_tensor, get_stride, pad_tensor, transpose, unpad_rows},
};
use crate::kernels::SourceSamples;

/// Buffers for one gradient step. The rows are each snapshot's sample, then the target.
#[derive(Default)]
struct Workspace {
    width: usize,
    stride: usize,
    /// Each row ends in a 1, so the bias is an extra row of the weights.
    inputs: Vec<f32>,
    hidden: Vec<f32>,
    outputs: Vec<f32>,
    hidden_grad: Vec<f32>,
    output_grad: Vec<f32>,
    /// Its size is constant, so its padding stays zero.
    w2_transposed: Vec<f32>,
}

/// Runs one EvoFA iteration on each episode's adapter, and returns the updated adapters.
///
/// # Shapes
/// - adapters, output: `[episodes, 2 * width + 1, width]`, the rows of `w1`, `b1` and `w2`
/// - target: `[episodes, shots, width]`
pub fn run_evofa_iteration(
    adapters: Tensor<3>,
    samples: SourceSamples,
    target: Tensor<3>,
    [inner_rate, outer_rate]: [f32; 2],
) -> Tensor<3> {
    let (shape @ [episode_count, _, width], SourceSamples { table, indices, snapshot_count, sample_size }) =
        (adapters.dims(), samples);
    let shot_count = target.dims()[1];
    let [mut inner_mmd, mut outer_mmd] =
        [1, snapshot_count].map(|count| MmdWorkspace::new(width, count, sample_size, shot_count));
    let (mut adapters, table, targets) =
        (pad_tensor(adapters, width), pad_tensor(table, width), pad_tensor(target, width));
    let mut workspace = Workspace { width, stride: get_stride(width), ..Workspace::default() };
    let size = adapters.len() / episode_count;
    for (slow, indices, target) in izip!(
        adapters.chunks_mut(size),
        indices.chunks(indices.len() / episode_count),
        targets.chunks(targets.len() / episode_count)
    ) {
        let ((support, query), mut fast) = (indices.split_at(indices.len() / 2), slow.to_vec());
        for sample in support.chunks(sample_size) {
            workspace.compute_grads(&fast, &table, sample, target, -inner_rate, &mut inner_mmd);
            workspace.update_weights(&mut fast);
        }
        workspace.compute_grads(&fast, &table, query, target, -outer_rate, &mut outer_mmd);
        workspace.update_weights(slow);
    }
    create_tensor(unpad_rows(adapters, width), shape)
}

impl Workspace {
    /// Stores `rate` times the mean MMD's gradient in `hidden_grad` and `output_grad`.
    fn compute_grads(
        &mut self,
        adapter: &[f32],
        table: &[f32],
        indices: &[usize],
        target: &[f32],
        rate: f32,
        mmd: &mut MmdWorkspace,
    ) {
        let (width, stride) = (self.width, self.stride);
        self.inputs.clear();
        for row in chain(indices.iter().map(|index| &table[index * stride..]), target.chunks(stride)) {
            self.inputs.extend_from_slice(&row[..width]);
            self.inputs.push(1.0);
        }
        let (source_len, (w1, w2)) = (indices.len() * stride, adapter.split_at((width + 1) * stride));
        for buffer in [&mut self.hidden, &mut self.outputs, &mut self.hidden_grad, &mut self.output_grad] {
            buffer.resize(source_len + target.len(), 0.0);
        }
        matmul(MatrixView::from_rows(&self.inputs, width + 1), w1, stride, &mut self.outputs, false);
        mask_positive(&self.outputs, &self.outputs, &mut self.hidden);
        matmul(MatrixView::from_rows(&self.hidden, stride), w2, stride, &mut self.outputs, false);
        mmd.compute_gradients(&mut self.outputs, rate, &mut self.output_grad);
        self.w2_transposed.resize(w2.len(), 0.0);
        transpose(w2, stride, width, &mut self.w2_transposed);
        matmul(MatrixView::from_rows(&self.output_grad, stride), &self.w2_transposed, stride, &mut self.outputs, false);
        mask_positive(&self.hidden, &self.outputs, &mut self.hidden_grad);
    }

    fn update_weights(&self, adapter: &mut [f32]) {
        let (w1, w2) = adapter.split_at_mut((self.width + 1) * self.stride);
        matmul(MatrixView::from_columns(&self.inputs, self.width + 1), &self.hidden_grad, self.stride, w1, true);
        matmul(MatrixView::from_columns(&self.hidden, self.stride), &self.output_grad, self.stride, w2, true);
    }
}

kernel! {
    fn mask_positive(simd, mask: &'a [f32], values: &'a [f32], out: &'a mut [f32]) {
        let zero = Lanes::splat(simd, 0.0);
        for i in (0..out.len()).step_by(S::F32_LANES) {
            Lanes::load(simd, mask, i).select_gt(zero, Lanes::load(simd, values, i), zero).store(out, i);
        }
    }
}
