//! Batches of episodes: those of one network task, and equally shaped ones that are stacked on a leading axis.

use burn::tensor::Tensor;
use evofa_core::{FloatBuffer, method::Adaptation};
use evofa_eval::episode::{Episode, expand_labels};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::model::tensors::{gather_rows, upload_tensor};

/// Episodes of any shapes and sessions, whose windows are rows of one table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NetworkBatch {
    /// `[rows, adapter width + bypass width]`
    pub embeddings: FloatBuffer,
    /// The number of trailing coordinates that bypass the adapter.
    pub bypass_width: usize,
    /// For EvoFA-U, the rows of the unlabelled calibration that every episode shares, as runs in time order.
    pub calibration_runs: Vec<Vec<usize>>,
    pub plain_episodes: Vec<Episode>,
    /// The episodes in which EvoFA updates the adapter first.
    pub adapted_episodes: Vec<Episode>,
    pub adaptation: Adaptation,
    pub seed: u64,
}

impl NetworkBatch {
    /// Creates a batch with no episodes, no bypass and no calibration.
    pub fn new(embeddings: FloatBuffer, adaptation: Adaptation, seed: u64) -> Self {
        let (bypass_width, calibration_runs, plain_episodes, adapted_episodes) = Default::default();
        Self { embeddings, bypass_width, calibration_runs, plain_episodes, adapted_episodes, adaptation, seed }
    }

    /// Returns the adapted episodes if `runs_evofa` is set, and otherwise the plain ones.
    pub fn get_episodes(&mut self, runs_evofa: bool) -> &mut Vec<Episode> {
        if runs_evofa { &mut self.adapted_episodes } else { &mut self.plain_episodes }
    }
}

/// Episodes with the same shot and query counts.
#[derive(Clone, Copy)]
pub struct Batch<'a>(pub &'a [Episode]);

impl<'a> Batch<'a> {
    /// Splits `episodes` into batches. `batch_size` gives the maximum size for episodes of a given shape.
    pub fn split_episodes(
        episodes: &'a [Episode],
        batch_size: impl Fn(&Episode) -> usize,
    ) -> impl Iterator<Item = Self> {
        let groups = episodes.chunk_by(|a, b| a.shots == b.shots && a.queries.len() == b.queries.len());
        groups.flat_map(move |group| group.chunks(batch_size(&group[0]).max(1))).map(Self)
    }

    /// Gathers the support rows.
    ///
    /// # Shapes
    /// - table: `[windows, width]`
    /// - output: `[episodes, shots of all classes, width]`
    pub fn gather_support(self, table: &Tensor<2>) -> Tensor<3> {
        gather_rows(table, &self.0.iter().flat_map(|episode| &episode.support).copied().collect_vec(), self.0.len())
    }

    /// Gathers the query rows.
    ///
    /// # Shapes
    /// - table: `[windows, width]`
    /// - output: `[episodes, queries, width]`
    pub fn gather_queries(self, table: &Tensor<2>) -> Tensor<3> {
        gather_rows(table, &self.0.iter().flat_map(|episode| &episode.queries).copied().collect_vec(), self.0.len())
    }

    /// Returns the number of shots in each class.
    pub fn shots(self) -> &'a [usize] {
        &self.0[0].shots
    }
}

/// Returns the mean of each class, whose `shots[class]` rows are consecutive.
///
/// # Shapes
/// - support: `[episodes, rows, width]`
/// - output: `[episodes, classes, width]`
pub fn compute_class_means(support: Tensor<3>, shots: &[usize]) -> Tensor<3> {
    let labels = expand_labels(shots);
    let get_weight = |(class, &label): (usize, &usize)| if class == label { 1.0 / shots[class] as f32 } else { 0.0 };
    let weights = (0..shots.len()).cartesian_product(&labels).map(get_weight).collect_vec();
    upload_tensor(&weights, [1, shots.len(), labels.len()], &support.device()).matmul(support)
}
