//! Lays out episodes of any shapes in one index buffer and one scratch buffer.

use std::collections::HashMap;

use burn::tensor::Tensor;
use cubecl::prelude::*;
use evofa_eval::episode::Episode;
use itertools::{Itertools, chain};

use super::{
    matmul::{TILE_COLUMNS, TILE_ROWS},
    queue::MAX_BUFFER_BYTES,
};
use crate::kernels::count_step_operations;

/// The blocks of pairs stored per row at a time, so that scratch memory grows linearly with the shot count.
pub const PANEL_COLUMNS: usize = 64;
/// An episode with more rows than this in a step is split among workgroups.
pub const MAX_UNSPLIT_ROWS: usize = 256;

/// An episode whose windows are rows of the embeddings, and whether EvoFA adapts it.
pub type EpisodeInput<'a> = (&'a Episode, bool);

/// EvoFA's source embeddings, samples and hyperparameters.
#[derive(Default)]
pub struct SourceInput {
    /// `[rows, width]`, on the CPU.
    pub table: Option<Tensor<2>>,
    /// For each episode number, the table's rows as `[iterations, support then query, snapshots, sample_size]`.
    pub samples: HashMap<usize, Vec<usize>>,
    pub iteration_count: usize,
    pub snapshot_count: usize,
    pub sample_size: usize,
    /// The inner and outer learning rates.
    pub rates: [f32; 2],
}

/// Declares a struct of `usize` fields, how the host writes it into the index buffer, and how a kernel reads it.
macro_rules! declare_descriptor {
    ($($(#[$documentation:meta])* $field:ident = $offset:literal),* $(,)?) => {
        /// An episode's sizes and buffer offsets.
        #[derive(CubeType)]
        pub struct Descriptor { $($(#[$documentation])* pub $field: usize),* }

        const DESCRIPTOR_LENGTH: usize = [$($offset),*].len();

        impl Descriptor {
            fn write_fields(&self, fields: &mut [u32]) {
                $(fields[$offset] = self.$field as u32;)*
            }
        }

        /// Reads the descriptor of `episode` from the index buffer.
        #[cube]
        pub fn read_descriptor(indices: &[u32], episode: usize) -> Descriptor {
            Descriptor { $($field: indices[episode * DESCRIPTOR_LENGTH + $offset] as usize),* }
        }
    };
}

declare_descriptor! {
    support_count = 0,
    query_count = 1,
    class_count = 2,
    /// The number of EvoFA steps, excluding the final forward pass.
    step_count = 3,
    /// This and the next three are offsets in the index buffer.
    support = 4,
    queries = 5,
    class_boundaries = 6,
    samples = 7,
    /// An offset in the output.
    logits = 8,
    /// This and the next eight fields are offsets in the scratch buffer, in vectors.
    fast = 9,
    slow = 10,
    inputs = 11,
    hidden = 12,
    outputs = 13,
    norms = 14,
    output_gradients = 15,
    hidden_gradients = 16,
    pairs = 17,
    /// The episode's index among those given, which locates its support mean in the bypass table.
    index = 18,
}

/// Consecutive descriptors whose episodes use the scratch buffer at the same time.
pub struct Group {
    pub first_episode: usize,
    pub episode_count: usize,
    /// This and the next two fields describe the first episode, which is the largest.
    pub row_count: usize,
    pub step_count: usize,
    /// The query, class and support counts.
    pub head_shape: [usize; 3],
    pub scratch_vectors: usize,
    /// The multiply-adds of one step of every episode.
    pub step_operations: f64,
}

/// Returns the vector count of an adapter's first layer, whose bias is an extra block of rows.
#[cube]
pub fn count_first_layer_vectors(vector_count: usize) -> usize {
    4 * (vector_count + 1) * vector_count
}

/// Returns the vector count of both layers of an adapter.
#[cube]
pub fn count_adapter_vectors(vector_count: usize) -> usize {
    count_first_layer_vectors(vector_count) + 4 * vector_count * vector_count
}

/// Returns a step's multiply-adds, counting each partial tile as a full one, since it takes as long.
pub fn count_padded_operations(row_count: usize, width: usize) -> f64 {
    count_step_operations(row_count.next_multiple_of(4 * TILE_ROWS), width.next_multiple_of(4 * TILE_COLUMNS))
}

/// Returns the index buffer, which starts with the descriptors, and their groups. The largest episodes go first, so
/// that small ones fill the device at the end of a dispatch.
pub fn lay_out_episodes(
    width: usize,
    episodes: &[EpisodeInput],
    sources: &SourceInput,
    first_source_row: usize,
) -> (Vec<u32>, Vec<Group>) {
    let vector_count = width.div_ceil(4);
    let (mut indices, mut groups) = (vec![0; episodes.len() * DESCRIPTOR_LENGTH], Vec::<Group>::new());
    let mut sample_offsets = HashMap::new();
    let logit_offsets = episodes.iter().scan(0, |end, episode| Some(reserve_range(end, count_logits(episode))));
    let ordered = episodes.iter().zip(logit_offsets.enumerate());
    let ordered = ordered.sorted_by_key(|((episode, is_adapted), _)| (*is_adapted, episode.support.len())).rev();
    for (position, (&(Episode { number, shots, support, queries }, is_adapted), (index, logits))) in ordered.enumerate()
    {
        let sample_key = is_adapted.then_some(*number);
        let step_count = sample_key.map_or(0, |_| sources.iteration_count * 2 * sources.snapshot_count);
        let step_rows = if step_count > 0 { (support.len() + sources.sample_size).next_multiple_of(4) } else { 0 };
        let forward_rows = (support.len() + queries.len()).next_multiple_of(4).max(step_rows);
        let sizes = [
            count_adapter_vectors(vector_count),
            if step_count > 0 { count_adapter_vectors(vector_count) } else { 0 },
            forward_rows * (vector_count + 1),
            forward_rows * vector_count,
            forward_rows * vector_count,
            forward_rows + 1,
            step_rows * vector_count,
            step_rows * vector_count,
            step_rows * (step_rows / 4).min(PANEL_COLUMNS),
        ];
        let (size, row_count) = (sizes.iter().sum::<usize>(), if step_count > 0 { step_rows } else { forward_rows });
        let can_append = |group: &Group| {
            16 * (group.scratch_vectors + size) <= MAX_BUFFER_BYTES
                && group.step_count == step_count
                && (group.row_count > MAX_UNSPLIT_ROWS) == (row_count > MAX_UNSPLIT_ROWS)
        };
        if !groups.last().is_some_and(can_append) {
            groups.push(Group {
                first_episode: position,
                episode_count: 0,
                row_count,
                step_count,
                head_shape: [queries.len(), shots.len(), support.len()],
                scratch_vectors: 0,
                step_operations: 0.0,
            });
        }
        let group = groups.last_mut().expect("a group was pushed");
        let [fast, slow, inputs, hidden, outputs, norms, output_gradients, hidden_gradients, pairs] =
            sizes.map(|size| reserve_range(&mut group.scratch_vectors, size));
        group.episode_count += 1;
        group.step_operations += count_padded_operations(row_count, width);

        let mut append = |values: &mut dyn Iterator<Item = usize>| {
            let offset = indices.len();
            indices.extend(values.map(|value| value as u32));
            offset
        };
        let class_starts = shots.iter().scan(0, |end, &count| Some(reserve_range(end, count)));
        let descriptor = Descriptor {
            support_count: support.len(),
            query_count: queries.len(),
            class_count: shots.len(),
            step_count,
            support: append(&mut support.iter().copied()),
            queries: append(&mut queries.iter().copied()),
            class_boundaries: append(&mut chain(class_starts, [support.len()])),
            samples: sample_key.map_or(0, |key| {
                *sample_offsets
                    .entry(key)
                    .or_insert_with(|| append(&mut sources.samples[&key].iter().map(|row| first_source_row + row)))
            }),
            logits,
            fast,
            // Without EvoFA one copy of the weights serves as both.
            slow: if step_count > 0 { slow } else { fast },
            inputs,
            hidden,
            outputs,
            norms,
            output_gradients,
            hidden_gradients,
            pairs,
            index,
        };
        descriptor.write_fields(&mut indices[position * DESCRIPTOR_LENGTH..]);
    }
    (indices, groups)
}

/// Returns the number of logits of `episode`: one per query and class.
pub fn count_logits((episode, _): &EpisodeInput) -> usize {
    episode.queries.len() * episode.shots.len()
}

/// Advances `end` by `length`, and returns its earlier value.
fn reserve_range(end: &mut usize, length: usize) -> usize {
    std::mem::replace(end, *end + length)
}
