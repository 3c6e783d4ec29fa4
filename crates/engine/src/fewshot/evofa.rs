//! EvoFA, from "EvoFA: Evolvable Fast Adaptation for EEG Emotion Recognition": before an episode is scored, the adapter
//! is updated so that the support set matches a series of source snapshots. It uses no queries.

use burn::tensor::{Device, Tensor};
use evofa_core::{
    method::Adaptation,
    random::{self, Purpose},
};
use itertools::Itertools;

use super::{batch::Batch, mmd::Mmd};
use crate::{
    kernels::{self, SourceSamples},
    model::{
        Array, BatchedAdapter,
        tensors::{gather_rows, upload_tensor},
    },
};

/// The number of rows in a snapshot's support sample, and in its query sample.
pub const SAMPLE_ROWS: usize = 15;

/// EvoFA's inner-loop and outer-loop learning rates.
#[derive(Clone, Copy, Debug)]
pub struct LearningRates {
    pub inner: f64,
    pub outer: f64,
}

/// A model's stored embeddings of its training data, and the learning rates selected for it.
pub struct SourceSnapshots {
    /// `[snapshots * rows, embedding width]`, on the CPU.
    pub(super) table: Tensor<2>,
    /// The snapshot count, and the number of rows stored per snapshot.
    pub(super) shape: [usize; 2],
    pub rates: LearningRates,
}

impl LearningRates {
    /// Returns one adapted adapter per episode. Each iteration is the fused form of [`Self::run_iteration`].
    ///
    /// # Shapes
    /// - target: `[episodes, shots, embedding width]`, the support embeddings
    pub fn run_evofa(
        self,
        adapter: BatchedAdapter,
        iterations: impl IntoIterator<Item = SourceSamples>,
        target: &Tensor<3>,
    ) -> BatchedAdapter {
        let ([episode_count, _, width], BatchedAdapter { w1, b1, w2, b2 }) = (target.dims(), adapter);
        let packed = Tensor::cat(vec![w1, b1, w2], 1).expand([episode_count, 2 * width + 1, width]);
        let rates = [self.inner as f32, self.outer as f32];
        let run_iteration = |packed, samples| kernels::run_evofa_iteration(packed, samples, target.clone(), rates);
        let packed = iterations.into_iter().fold(packed, run_iteration);
        let [w1, b1, w2] =
            [(0, width), (width, 1), (width + 1, width)].map(|(start, length)| packed.clone().narrow(1, start, length));
        BatchedAdapter { w1, b1, w2, b2 }
    }

    /// Runs one iteration in plain Burn operations, on the output of [`gather_samples`].
    pub fn run_iteration(
        self,
        adapter: BatchedAdapter,
        [support, query]: [Vec<Tensor<3>>; 2],
        target: &Tensor<3>,
    ) -> BatchedAdapter {
        let [inner, outer] =
            [&support, &query].map(|samples| Mmd::new(samples[0].dims()[1], target.dims()[1], &target.device()));
        let mut fast = adapter.clone();
        for snapshot in support {
            let gradient = compute_gradient(&fast, vec![snapshot], target, &inner);
            fast = fast.apply_gradient(gradient, self.inner);
        }
        // First-order approximation: the gradient at the fast weights updates the slow weights.
        adapter.apply_gradient(compute_gradient(&fast, query, target, &outer), self.outer)
    }
}

/// Returns the support and the query samples, each as one `[episodes, rows, embedding width]` tensor per snapshot.
pub fn gather_samples(samples: &SourceSamples) -> [Vec<Tensor<3>>; 2] {
    let SourceSamples { table, indices, snapshot_count, sample_size } = samples;
    let gather = |index: usize| {
        let rows =
            indices.chunks(*sample_size).skip(index).step_by(2 * snapshot_count).flatten().copied().collect_vec();
        gather_rows(table, &rows, rows.len() / sample_size)
    };
    [0, 1].map(|half| (half * snapshot_count..(half + 1) * snapshot_count).map(gather).collect())
}

/// Returns the gradient of the MMD between each snapshot and the target after the adapter, averaged over snapshots. It
/// is in closed form, since autodiff would cost more than the arithmetic. A test compares the two.
pub fn compute_gradient(
    adapter: &BatchedAdapter,
    snapshots: Vec<Tensor<3>>,
    target: &Tensor<3>,
    mmd: &Mmd,
) -> BatchedAdapter {
    let (count, [batch_size, rows, _], [_, shots, _]) = (snapshots.len(), snapshots[0].dims(), target.dims());
    let inputs = Tensor::cat(snapshots.into_iter().chain([target.clone()]).collect(), 1);
    let hidden = adapter.forward_hidden(inputs.clone());
    // MMD is invariant to a common shift, so the second bias has no effect.
    let outputs = hidden.clone().matmul(adapter.w2.clone());
    let [_, _, width] = outputs.dims();

    let output_grad = if count == 1 {
        mmd.compute_gradient(outputs)
    } else {
        // The target passes through the adapter once, and is then paired with each snapshot.
        let sources = outputs.clone().narrow(1, 0, count * rows).reshape([batch_size, count, rows, width]);
        let targets = outputs.narrow(1, count * rows, shots).unsqueeze_dim::<4>(1).repeat_dim(1, count);
        let paired = Tensor::cat(vec![sources, targets], 2).reshape([batch_size * count, rows + shots, width]);
        let grads = mmd.compute_gradient(paired).reshape([batch_size, count, rows + shots, width]);
        let source_grad = grads.clone().narrow(2, 0, rows).reshape([batch_size, count * rows, width]);
        let target_grad = grads.narrow(2, rows, shots).sum_dim(1).reshape([batch_size, shots, width]);
        Tensor::cat(vec![source_grad, target_grad], 1) / count as f64
    };
    let hidden_grad = output_grad.clone().matmul(adapter.w2.clone().transpose()) * hidden.clone().sign();
    let (w1, w2) = (inputs.transpose().matmul(hidden_grad.clone()), hidden.transpose().matmul(output_grad));
    BatchedAdapter { w1, b1: hidden_grad.sum_dim(1), w2, b2: adapter.b2.zeros_like() }
}

impl SourceSnapshots {
    /// Loads a model's `[snapshots, rows, width]` embeddings, with `rate` as both learning rates.
    pub fn new(embeddings: &Array, rate: f64) -> Self {
        let (snapshot_count, pool_size, width) = (embeddings.shape[0], embeddings.shape[1], embeddings.shape[2]);
        let table = upload_tensor(&embeddings.values, [snapshot_count * pool_size, width], &Device::flex());
        Self { table, shape: [snapshot_count, pool_size], rates: LearningRates { inner: rate, outer: rate } }
    }

    /// Returns the snapshots with `map` applied to the table of their rows.
    pub fn map_rows(&self, map: impl FnOnce(Tensor<2>) -> Tensor<2>) -> Self {
        Self { table: map(self.table.clone()), ..*self }
    }

    /// Draws each iteration's source samples for the episodes of `batch`.
    pub fn draw_samples(&self, batch: Batch, adaptation: Adaptation, seed: u64) -> impl Iterator<Item = SourceSamples> {
        let mut draws =
            batch.0.iter().map(|episode| draw_source_rows(self.shape, episode.number, adaptation, seed)).collect_vec();
        let snapshot_count = adaptation.snapshots.min(self.shape[0]);
        (0..adaptation.iterations).map(move |_| {
            let indices = draws.iter_mut().filter_map(Iterator::next).collect_vec().concat();
            let sample_size = indices.len() / (batch.0.len() * 2 * snapshot_count);
            SourceSamples { table: self.table.clone(), indices, snapshot_count, sample_size }
        })
    }
}

/// Returns the number of rows in one sample of a snapshot that stores `pool_size` rows.
pub fn count_sample_rows(pool_size: usize) -> usize {
    SAMPLE_ROWS.min(pool_size / 2)
}

/// Draws the source row indices of each iteration of an episode: every snapshot's support sample, then every snapshot's
/// query sample. If fewer snapshots are used than stored, they are evenly spaced.
pub fn draw_source_rows(
    [snapshot_count, pool_size]: [usize; 2],
    episode_index: usize,
    adaptation: Adaptation,
    seed: u64,
) -> impl Iterator<Item = Vec<usize>> {
    let (sample_size, used_count) = (count_sample_rows(pool_size), adaptation.snapshots.min(snapshot_count));
    let (mut rng, pool) =
        (random::create_rng(seed, Purpose::SourceRows, [episode_index, 0]), (0..pool_size).collect_vec());
    (0..adaptation.iterations).map(move |_| {
        let mut indices = vec![0; 2 * used_count * sample_size];
        for step in 0..used_count {
            for (position, row) in random::sample_distinct(&pool, 2 * sample_size, &mut rng).into_iter().enumerate() {
                indices[(usize::from(position >= sample_size) * (used_count - 1) + step) * sample_size + position] =
                    step * snapshot_count / used_count * pool_size + row;
            }
        }
        indices
    })
}
