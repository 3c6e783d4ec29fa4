//! One shader for the three heads. It reads adapter outputs that are centred on the support mean, and the
//! coordinates that bypass the adapter.

use burn::tensor::Tensor;
use cubecl::prelude::*;

use super::{
    buffers::{Float4, pad_matrices, pad_rows, splat},
    layout::{Descriptor, read_descriptor},
    queue::WORKGROUP_SIZE,
};

const PROTONET: u32 = 0;
const MATCHINGNET: u32 = 1;
const RELATIONNET: u32 = 2;

/// The arguments of the `score_queries` kernel for one head.
pub struct HeadWeights {
    pub(super) settings: HeadSettings,
    pub(super) values: Vec<f32>,
}

/// A head's kind and scalar parameters.
#[derive(Clone, Copy, CubeLaunch, CubeType)]
pub struct HeadSettings {
    pub kind: u32,
    /// MatchingNet's logit scale, or RelationNet's negative slope.
    pub factor: f32,
    pub hidden_vector_count: usize,
}

/// The shape of the table of coordinates that bypass the adapter. Support means follow its `row_count` embeddings.
#[derive(Clone, Copy, CubeLaunch, CubeType)]
pub struct Bypass {
    pub row_count: usize,
    pub vector_count: usize,
}

impl HeadSettings {
    /// Returns whether the head needs each episode's support mean in the bypass table.
    pub(super) fn uses_support_mean(self) -> bool {
        self.kind == MATCHINGNET
    }

    /// Returns the number of rows that a thread reads for one logit.
    pub(super) fn count_row_passes(self, support_count: usize, class_count: usize) -> usize {
        if self.kind == MATCHINGNET {
            support_count
        } else {
            self.hidden_vector_count.max(1) * support_count.div_ceil(class_count)
        }
    }
}

impl HeadWeights {
    /// Returns the arguments for ProtoNet, which has no weights.
    pub fn for_protonet() -> Self {
        Self::without_values(PROTONET, 0.0)
    }

    /// Returns the arguments for MatchingNet, which multiplies cosines by `logit_scale`.
    pub fn for_matchingnet(logit_scale: f32) -> Self {
        Self::without_values(MATCHINGNET, logit_scale)
    }

    /// Packs RelationNet's weights.
    ///
    /// # Shapes
    /// - hidden: `[width, hidden units]`, applied to squared differences
    /// - vectors: `[4, hidden units]`, the hidden bias, the score weights, the score bias divided among the units, and
    ///   the weights of the bypass
    pub fn for_relationnet(hidden: Tensor<2>, vectors: Tensor<2>, negative_slope: f32) -> Self {
        let hidden_vector_count = hidden.dims()[1].div_ceil(4);
        Self {
            settings: HeadSettings { kind: RELATIONNET, factor: negative_slope, hidden_vector_count },
            values: [pad_rows(vectors), pad_matrices(hidden)].concat(),
        }
    }

    fn without_values(kind: u32, factor: f32) -> Self {
        // A binding cannot be empty.
        Self { settings: HeadSettings { kind, factor, hidden_vector_count: 0 }, values: vec![0.0; 4] }
    }
}

/// The row range of one class's shots.
#[derive(CubeType)]
struct ClassRows {
    first: usize,
    end: usize,
}

/// Writes each episode's `[queries, classes]` logits. `part_count` workgroups share an episode.
#[cube(launch_unchecked)]
pub fn score_queries(
    scratch: &[Float4],
    weights: &[Float4],
    indices: &[u32],
    table: &[Float4],
    logits: &mut [f32],
    head: HeadSettings,
    bypass: Bypass,
    first_workgroup: usize,
    part_count: usize,
    vector_count: usize,
) {
    let workgroup = first_workgroup + CUBE_POS_X as usize;
    let episode = read_descriptor(indices, workgroup / part_count);
    let first_entry = workgroup % part_count * WORKGROUP_SIZE + UNIT_POS as usize;
    for entry in range_stepped(first_entry, episode.query_count * episode.class_count, part_count * WORKGROUP_SIZE) {
        let query = episode.support_count + entry / episode.class_count;
        let boundary = episode.class_boundaries + entry % episode.class_count;
        let class = ClassRows { first: indices[boundary] as usize, end: indices[boundary + 1] as usize };
        let mut logit = f32::new(0.0);
        let mut bypass_distance = f32::new(0.0);
        if head.kind != MATCHINGNET {
            bypass_distance = compute_bypass_distance(table, indices, &episode, &class, query, &bypass);
        }
        if head.kind == PROTONET {
            logit -= bypass_distance;
            for column in 0..vector_count {
                logit -= square_difference(scratch, &episode, &class, query, column, vector_count).vector_sum();
            }
        } else if head.kind == MATCHINGNET {
            logit = compute_log_attention(
                scratch,
                table,
                indices,
                &episode,
                &class,
                query,
                vector_count,
                &bypass,
                head.factor,
            );
        } else {
            let stride = head.hidden_vector_count;
            for unit in 0..stride {
                let mut hidden = weights[unit] + weights[3 * stride + unit] * splat(bypass_distance);
                for column in 0..vector_count {
                    let squares = square_difference(scratch, &episode, &class, query, column, vector_count);
                    #[unroll]
                    for lane in 0..4usize {
                        hidden += weights[(4 + 4 * column + lane) * stride + unit] * splat(squares.extract(lane));
                    }
                }
                let activations = max(hidden, hidden * splat(head.factor));
                logit += (activations * weights[stride + unit] + weights[2 * stride + unit]).vector_sum();
            }
        }
        logits[episode.logits + entry] = logit;
    }
}

/// Returns the squared difference between a query and a class mean, for one vector of columns.
#[cube]
fn square_difference(
    scratch: &[Float4],
    episode: &Descriptor,
    class: &ClassRows,
    query: usize,
    column: usize,
    stride: usize,
) -> Float4 {
    let mut sum = splat(0.0);
    for row in class.first..class.end {
        sum += scratch[episode.outputs + row * stride + column];
    }
    let difference = scratch[episode.outputs + query * stride + column] - sum / splat((class.end - class.first) as f32);
    difference * difference
}

/// Returns the offset of an episode's row in the bypass table. Its queries follow its shots in the index buffer.
#[cube]
fn locate_bypass_row(indices: &[u32], episode: &Descriptor, row: usize, bypass: &Bypass) -> usize {
    indices[episode.support + row] as usize * bypass.vector_count
}

/// Returns the squared distance between a query and a class mean, over the coordinates that bypass the adapter.
#[cube]
fn compute_bypass_distance(
    table: &[Float4],
    indices: &[u32],
    episode: &Descriptor,
    class: &ClassRows,
    query: usize,
    bypass: &Bypass,
) -> f32 {
    let query_start = locate_bypass_row(indices, episode, query, bypass);
    let mut squares = splat(0.0);
    for column in 0..bypass.vector_count {
        let mut sum = splat(0.0);
        for row in class.first..class.end {
            sum += table[locate_bypass_row(indices, episode, row, bypass) + column];
        }
        let difference = table[query_start + column] - sum / splat((class.end - class.first) as f32);
        squares += difference * difference;
    }
    squares.vector_sum()
}

/// Returns the inner product of two of an episode's rows about its support mean, over the bypass coordinates.
#[cube]
fn multiply_bypass_rows(
    table: &[Float4],
    indices: &[u32],
    episode: &Descriptor,
    left: usize,
    right: usize,
    bypass: &Bypass,
) -> f32 {
    let left_start = locate_bypass_row(indices, episode, left, bypass);
    let right_start = locate_bypass_row(indices, episode, right, bypass);
    let mut products = splat(0.0);
    for column in 0..bypass.vector_count {
        let mean = table[(bypass.row_count + episode.index) * bypass.vector_count + column];
        products += (table[left_start + column] - mean) * (table[right_start + column] - mean);
    }
    products.vector_sum()
}

#[cube]
#[expect(clippy::too_many_arguments, reason = "CubeCL cannot group buffers in a struct of references")]
fn compute_log_attention(
    scratch: &[Float4],
    table: &[Float4],
    indices: &[u32],
    episode: &Descriptor,
    class: &ClassRows,
    query: usize,
    stride: usize,
    bypass: &Bypass,
    logit_scale: f32,
) -> f32 {
    let query_squares = multiply_bypass_rows(table, indices, episode, query, query, bypass);
    let query_norm = (scratch[episode.norms + query].extract(0usize) + query_squares + 1e-12).sqrt();
    let mut class_sum = f32::new(0.0);
    let mut total = f32::new(0.0);
    for row in 0..episode.support_count {
        let mut products = splat(0.0);
        for column in 0..stride {
            products +=
                scratch[episode.outputs + row * stride + column] * scratch[episode.outputs + query * stride + column];
        }
        let product = products.vector_sum() + multiply_bypass_rows(table, indices, episode, row, query, bypass);
        let squares = multiply_bypass_rows(table, indices, episode, row, row, bypass);
        let norm = (scratch[episode.norms + row].extract(0usize) + squares + 1e-12).sqrt();
        let attention = f32::exp(logit_scale * product / (norm * query_norm));
        class_sum += select(row >= class.first && row < class.end, attention, 0.0);
        total += attention;
    }
    f32::ln(class_sum / (total * (class.end - class.first) as f32))
}
