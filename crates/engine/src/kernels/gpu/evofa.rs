//! EvoFA and the adapter's forward pass as one shader. An episode is a sequence of steps, each of [`PHASE_COUNT`]
//! phases, and its state is in the scratch buffer. So one workgroup can run a small episode to completion, while a
//! large one is split among workgroups with one dispatch per phase.
//!
//! Each step compares the support with one source sample. An iteration's inner steps update the fast weights, and its
//! outer steps accumulate the first-order gradient into the slow weights. A final step embeds the support and queries.

use cubecl::prelude::*;

use super::{
    buffers::{Float4, splat},
    layout::{Descriptor, PANEL_COLUMNS, count_adapter_vectors, count_first_layer_vectors, read_descriptor},
    matmul::{Epilogue, Matrix, Product, TILE_COLUMNS, TILE_ROWS, TILE_VECTORS, multiply_row_tile},
    queue::WORKGROUP_SIZE,
};

/// The number of phases in a step.
pub const PHASE_COUNT: usize = 5;
/// The phase that computes gradients, which dominates a step with many shots. The final step ends before it.
pub const GRADIENT_PHASE: usize = 3;
const THREADS_PER_ROW: usize = WORKGROUP_SIZE / (4 * TILE_ROWS);

/// The workgroups and phases that one dispatch runs.
#[derive(CubeLaunch, CubeType)]
pub struct Schedule {
    first_workgroup: usize,
    /// The number of workgroups per episode.
    part_count: usize,
    first_phase: usize,
    end_phase: usize,
}

/// The sizes and learning rates common to all episodes.
#[derive(CubeLaunch, CubeType)]
pub struct Parameters {
    /// Vectors in an embedding.
    vector_count: usize,
    snapshot_count: usize,
    /// Rows in a source sample.
    sample_size: usize,
    inner_rate: f32,
    outer_rate: f32,
}

/// One workgroup's view of a step. Its rows are the support, then a source sample or the queries, then zeros.
#[derive(CubeType)]
struct Step {
    number: usize,
    row_count: usize,
    block_count: usize,
    vector_count: usize,
    part: usize,
    part_count: usize,
}

/// Runs the scheduled phases. `table` holds the embeddings and sources, `adapter` the trained weights, and `indices`
/// the descriptors and their index lists.
#[cube(launch_unchecked)]
pub fn adapt_episodes(
    table: &[Float4],
    adapter: &[Float4],
    indices: &[u32],
    scratch: &mut [Float4],
    schedule: Schedule,
    parameters: Parameters,
) {
    let workgroup = schedule.first_workgroup + CUBE_POS_X as usize;
    let episode = read_descriptor(indices, workgroup / schedule.part_count);
    let mut tiles = Shared::<[Float4]>::new_slice(TILE_VECTORS);
    let end_phase = min(schedule.end_phase, episode.step_count * PHASE_COUNT + GRADIENT_PHASE);
    // The loop is over steps and not phases, since a software adapter runs every branch of its body under a mask.
    for number in schedule.first_phase / PHASE_COUNT..end_phase.div_ceil(PHASE_COUNT) {
        let is_last = number == episode.step_count;
        let row_count = episode.support_count + select(is_last, episode.query_count, parameters.sample_size);
        let step = Step {
            number,
            row_count,
            block_count: row_count.div_ceil(4),
            vector_count: parameters.vector_count,
            part: workgroup % schedule.part_count,
            part_count: schedule.part_count,
        };
        let position = number % (2 * parameters.snapshot_count);
        let is_inner = position < parameters.snapshot_count;
        let first = max(schedule.first_phase, number * PHASE_COUNT) - number * PHASE_COUNT;
        let end = end_phase - number * PHASE_COUNT;
        if first == 0 {
            if position == 0 {
                reset_fast_weights(scratch, adapter, &episode, &step);
            }
            let list_offset = select(is_last, episode.queries, episode.samples + number * parameters.sample_size);
            gather_inputs(scratch, table, indices, &episode, &step, list_offset);
        }
        if first <= 1 && end > 1 {
            apply_adapter(scratch, &mut tiles, &episode, &step);
        }
        if first <= 2 && end > 2 && step.part == 0 {
            centre_outputs(scratch, &mut tiles, &episode, &step);
        }
        if first <= GRADIENT_PHASE && end > GRADIENT_PHASE {
            let outer_step = parameters.outer_rate / parameters.snapshot_count as f32;
            compute_gradients(
                scratch,
                &mut tiles,
                &episode,
                &step,
                -select(is_inner, parameters.inner_rate, outer_step),
            );
        }
        if end > 4 {
            update_weights(scratch, &mut tiles, &episode, &step, select(is_inner, episode.fast, episode.slow));
        }
    }
}

#[cube]
fn reset_fast_weights(scratch: &mut [Float4], adapter: &[Float4], episode: &Descriptor, step: &Step) {
    let first = step.part * WORKGROUP_SIZE + UNIT_POS as usize;
    for entry in range_stepped(first, count_adapter_vectors(step.vector_count), step.part_count * WORKGROUP_SIZE) {
        if step.number == 0 {
            scratch[episode.slow + entry] = adapter[entry];
        }
        scratch[episode.fast + entry] = scratch[episode.slow + entry];
    }
}

/// Gathers the support rows, then the rows listed at `indices[list_offset..]`. Each row ends in a 1, for the bias.
#[cube]
fn gather_inputs(
    scratch: &mut [Float4],
    table: &[Float4],
    indices: &[u32],
    episode: &Descriptor,
    step: &Step,
    list_offset: usize,
) {
    let stride = step.vector_count + 1;
    let first = select(step.number == 0, 0, episode.support_count * stride) + step.part * WORKGROUP_SIZE;
    for entry in
        range_stepped(first + UNIT_POS as usize, 4 * step.block_count * stride, step.part_count * WORKGROUP_SIZE)
    {
        let (row, column) = (entry / stride, entry % stride);
        let mut value = splat(0.0);
        if row < step.row_count {
            if column == step.vector_count {
                value.insert(0usize, 1.0f32);
            } else {
                let index = select(
                    row < episode.support_count,
                    episode.support + row,
                    list_offset + row - episode.support_count,
                );
                value = table[indices[index] as usize * step.vector_count + column];
            }
        }
        scratch[episode.inputs + entry] = value;
    }
    sync_storage();
}

/// Applies the adapter without its second bias, since MMD and the heads are invariant to a common shift.
#[cube]
fn apply_adapter(scratch: &mut [Float4], tiles: &mut Shared<[Float4]>, episode: &Descriptor, step: &Step) {
    let stride = step.vector_count;
    for top in range_stepped(step.part * TILE_ROWS, step.block_count, step.part_count * TILE_ROWS) {
        for layer in 0..2usize {
            let depth = stride + 1 - layer;
            let product = Product {
                left: Matrix { start: select(layer == 0, episode.inputs, episode.hidden), stride: depth },
                right: Matrix { start: episode.fast + layer * count_first_layer_vectors(stride), stride },
                output: Matrix { start: select(layer == 0, episode.hidden, episode.outputs), stride },
                top,
                rows: step.block_count,
                depth,
                columns: stride,
            };
            multiply_row_tile(scratch, tiles, product, 1 - layer, false, false, Epilogue::Rectify);
        }
    }
}

/// Subtracts the mean output (the support mean in the final step). Stores each row's squared norm, then their sum.
#[cube]
fn centre_outputs(scratch: &mut [Float4], partial_sums: &mut Shared<[Float4]>, episode: &Descriptor, step: &Step) {
    let (thread, stride) = (UNIT_POS as usize, step.vector_count);
    let averaged_count = select(step.number == episode.step_count, episode.support_count, step.row_count);
    for first_column in range_stepped(0, stride, TILE_COLUMNS) {
        let column = first_column + thread % TILE_COLUMNS;
        let mut sum = splat(0.0);
        for row in range_stepped(thread / TILE_COLUMNS, select(column < stride, averaged_count, 0), TILE_ROWS) {
            sum += scratch[episode.outputs + row * stride + column];
        }
        partial_sums[thread] = sum;
        sync_cube();
        let mut mean = splat(0.0);
        for group in 0..TILE_ROWS {
            mean += partial_sums[group * TILE_COLUMNS + thread % TILE_COLUMNS] / splat(averaged_count as f32);
        }
        for row in range_stepped(thread / TILE_COLUMNS, select(column < stride, step.row_count, 0), TILE_ROWS) {
            scratch[episode.outputs + row * stride + column] -= mean;
        }
        sync_storage();
    }
    let mut total = splat(0.0);
    for row in range_stepped(thread, 4 * step.block_count, WORKGROUP_SIZE) {
        let mut squares = splat(0.0);
        for column in 0..stride {
            let value = scratch[episode.outputs + row * stride + column];
            squares += value * value;
        }
        scratch[episode.norms + row] = splat(squares.vector_sum());
        total += splat(squares.vector_sum());
    }
    partial_sums[thread] = total;
    sync_cube();
    if thread == 0 {
        for other in 1..min(step.row_count, WORKGROUP_SIZE) {
            total += partial_sums[other];
        }
        scratch[episode.norms + 4 * step.block_count] = total;
    }
    sync_storage();
}

/// Computes `rate` times the MMD's gradient with respect to each output and hidden unit.
#[cube]
fn compute_gradients(
    scratch: &mut [Float4],
    tiles: &mut Shared<[Float4]>,
    episode: &Descriptor,
    step: &Step,
    rate: f32,
) {
    let (thread, stride) = (UNIT_POS as usize, step.vector_count);
    let panel_stride = min(step.block_count, PANEL_COLUMNS);
    for top in range_stepped(step.part * TILE_ROWS, step.block_count, step.part_count * TILE_ROWS) {
        let row = 4 * top + thread / THREADS_PER_ROW;
        let mut row_sum = splat(0.0);
        for first_block in range_stepped(0, step.block_count, PANEL_COLUMNS) {
            let block_count = min(step.block_count - first_block, PANEL_COLUMNS);
            let block_start = episode.outputs + 4 * first_block * stride;
            let inner_products = Product {
                left: Matrix { start: episode.outputs, stride },
                right: Matrix { start: block_start, stride },
                output: Matrix { start: episode.pairs, stride: panel_stride },
                top,
                rows: step.block_count,
                depth: stride,
                columns: block_count,
            };
            multiply_row_tile(scratch, tiles, inner_products, 0usize, false, true, Epilogue::Accumulate);
            let end_block = select(row < 4 * step.block_count, block_count, 0);
            for block in range_stepped(thread % THREADS_PER_ROW, end_block, THREADS_PER_ROW) {
                let entry = episode.pairs + row * panel_stride + block;
                let weights =
                    weigh_pairs(&*scratch, episode, step, scratch[entry], row, 4 * (first_block + block), rate);
                scratch[entry] = weights;
                row_sum += weights;
            }
            sync_storage();
            let weighted_sums = Product {
                left: Matrix { start: episode.pairs, stride: panel_stride },
                right: Matrix { start: block_start, stride },
                output: Matrix { start: episode.output_gradients, stride },
                top,
                rows: step.block_count,
                depth: block_count,
                columns: stride,
            };
            multiply_row_tile(scratch, tiles, weighted_sums, first_block, false, false, Epilogue::Accumulate);
        }

        tiles[thread] = row_sum;
        sync_cube();
        let mut total = splat(0.0);
        for other in 0..THREADS_PER_ROW {
            total += tiles[thread - thread % THREADS_PER_ROW + other];
        }
        for column in range_stepped(thread % THREADS_PER_ROW, select(row < step.row_count, stride, 0), THREADS_PER_ROW)
        {
            let self_term = scratch[episode.outputs + row * stride + column] * splat(total.vector_sum());
            scratch[episode.output_gradients + row * stride + column] -= self_term;
        }
        sync_storage();
        let backward = Product {
            left: Matrix { start: episode.output_gradients, stride },
            right: Matrix { start: episode.fast + count_first_layer_vectors(stride), stride },
            output: Matrix { start: episode.hidden_gradients, stride },
            top,
            rows: step.block_count,
            depth: stride,
            columns: stride,
        };
        multiply_row_tile(scratch, tiles, backward, episode.hidden, false, true, Epilogue::Mask);
    }
}

/// Returns the weights of the four rows from `first_other` in the gradient of `row`, given their inner products with
/// it.
#[cube]
fn weigh_pairs(
    scratch: &[Float4],
    episode: &Descriptor,
    step: &Step,
    inner_products: Float4,
    row: usize,
    first_other: usize,
    rate: f32,
) -> Float4 {
    let norm_sum = scratch[episode.norms + 4 * step.block_count].extract(0usize);
    let bandwidth = max(2.0 * norm_sum / (step.row_count - 1) as f32, 1e-12);
    let is_support = row < episode.support_count;
    let set_size = select(is_support, episode.support_count, step.row_count - episode.support_count) as f32;
    let mut norms = splat(0.0);
    let mut factors = splat(0.0);
    #[unroll]
    for lane in 0..4usize {
        let other = first_other + lane;
        let is_same_set = (other < episode.support_count) == is_support;
        let pair_count = set_size * (set_size - select(is_same_set, 1.0, step.row_count as f32));
        let is_pair = other != row && max(row, other) < step.row_count;
        norms.insert(lane, scratch[episode.norms + other].extract(0usize));
        factors.insert(lane, select(is_pair, rate / (5.0 * bandwidth * pair_count), 0.0));
    }
    let exponents = (inner_products - (norms + scratch[episode.norms + row]) * splat(0.5)) * splat(0.5 / bandwidth);
    let mut kernel = exponents.exp();
    let mut derivative = kernel;
    #[unroll]
    for narrower in 0..4u32 {
        kernel *= kernel;
        derivative += kernel * splat(comptime![(2 << narrower) as f32]);
    }
    derivative * factors
}

/// Adds the step's gradient to the adapter at offset `weights`.
#[cube]
fn update_weights(
    scratch: &mut [Float4],
    tiles: &mut Shared<[Float4]>,
    episode: &Descriptor,
    step: &Step,
    weights: usize,
) {
    let stride = step.vector_count;
    for layer in 0..2usize {
        let rows = stride + 1 - layer;
        for top in range_stepped(step.part * TILE_ROWS, rows, step.part_count * TILE_ROWS) {
            let product = Product {
                left: Matrix { start: select(layer == 0, episode.inputs, episode.hidden), stride: rows },
                right: Matrix { start: select(layer == 0, episode.hidden_gradients, episode.output_gradients), stride },
                output: Matrix { start: weights + layer * count_first_layer_vectors(stride), stride },
                top,
                rows,
                depth: step.block_count,
                columns: stride,
            };
            multiply_row_tile(scratch, tiles, product, 1usize, true, false, Epilogue::Accumulate);
        }
    }
}
