//! Matrix products within a scratch buffer, tiled in workgroup memory. Sizes count blocks of 4×4 values.

use cubecl::prelude::*;

use super::{
    buffers::{Float4, splat},
    queue::WORKGROUP_SIZE,
};

/// The rows of blocks in a tile, which has one block per thread of the workgroup.
pub const TILE_ROWS: usize = 8;
/// The columns of blocks in a tile.
pub const TILE_COLUMNS: usize = WORKGROUP_SIZE / TILE_ROWS;
/// At this depth, both operands' tiles take 12 KB of the 16 KB that WebGPU guarantees.
const TILE_DEPTH: usize = 8;
const RIGHT_TILE_START: usize = 4 * TILE_DEPTH * TILE_ROWS;
/// The vector count of both operands' tiles.
pub const TILE_VECTORS: usize = RIGHT_TILE_START + 4 * TILE_DEPTH * TILE_COLUMNS;

/// A row-major matrix in the scratch buffer. Both fields count vectors.
#[derive(CubeType)]
pub struct Matrix {
    pub start: usize,
    pub stride: usize,
}

/// The row tile at block `top` of `output = left × right`, which has `rows` by `columns` blocks.
#[derive(CubeType)]
pub struct Product {
    pub left: Matrix,
    pub right: Matrix,
    pub output: Matrix,
    pub top: usize,
    pub rows: usize,
    pub depth: usize,
    pub columns: usize,
}

/// The operation applied to a block of sums before it is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Epilogue {
    /// Applies ReLU if `operand` is not 0.
    Rectify,
    /// Adds the output's previous values if `operand` is not 0.
    Accumulate,
    /// Zeroes the entries where the matrix at offset `operand` is not positive.
    Mask,
}

/// Computes one row tile of `product`. Every thread of the workgroup must call it, and then sees the output.
#[cube]
pub fn multiply_row_tile(
    scratch: &mut [Float4],
    tiles: &mut Shared<[Float4]>,
    product: Product,
    operand: usize,
    #[comptime] transposes_left: bool,
    #[comptime] transposes_right: bool,
    #[comptime] epilogue: Epilogue,
) {
    let thread = UNIT_POS as usize;
    let (tile_row, tile_column) = (thread / TILE_COLUMNS, thread % TILE_COLUMNS);
    let row = product.top + tile_row;
    let mut sums = Array::<Float4>::new(4usize);
    for first_column in range_stepped(0, product.columns, TILE_COLUMNS) {
        let column = first_column + tile_column;
        let is_inside = row < product.rows && column < product.columns;
        #[unroll]
        for lane in 0..4usize {
            sums[lane] = splat(0.0);
        }
        for first_step in range_stepped(0, product.depth, TILE_DEPTH) {
            let step_count = min(product.depth - first_step, TILE_DEPTH);
            let (left_step, left_row) = (thread / TILE_ROWS, thread % TILE_ROWS);
            if left_step < step_count && product.top + left_row < product.rows {
                let (step, target) = (first_step + left_step, 4 * left_step * TILE_ROWS + left_row);
                stage_block(
                    &*scratch,
                    tiles,
                    &product.left,
                    product.top + left_row,
                    step,
                    target,
                    TILE_ROWS,
                    transposes_left,
                );
            }
            if tile_row < step_count && column < product.columns {
                let (step, target) =
                    (first_step + tile_row, RIGHT_TILE_START + 4 * tile_row * TILE_COLUMNS + tile_column);
                stage_block(
                    &*scratch,
                    tiles,
                    &product.right,
                    column,
                    step,
                    target,
                    TILE_COLUMNS,
                    comptime![!transposes_right],
                );
            }
            sync_cube();
            for step in 0..select(is_inside, step_count, 0) {
                #[unroll]
                for offset in 0..4usize {
                    let left = tiles[(4 * step + offset) * TILE_ROWS + tile_row];
                    let right = tiles[RIGHT_TILE_START + (4 * step + offset) * TILE_COLUMNS + tile_column];
                    #[unroll]
                    for lane in 0..4usize {
                        sums[lane] = fma(right, splat(left.extract(lane)), sums[lane]);
                    }
                }
            }
            sync_cube();
        }
        if is_inside {
            #[unroll]
            for lane in 0..4usize {
                let offset = (4 * row + lane) * product.output.stride + column;
                let mut value = sums[lane];
                if comptime![epilogue == Epilogue::Mask] {
                    value = select_many(scratch[operand + offset].greater_than(&splat(0.0)), value, splat(0.0));
                } else if operand != 0 {
                    if comptime![epilogue == Epilogue::Rectify] {
                        value = max(value, splat(0.0));
                    } else {
                        value += scratch[product.output.start + offset];
                    }
                }
                scratch[product.output.start + offset] = value;
            }
        }
    }
    sync_storage();
}

/// Copies an operand's block into the tile, with its rows along the depth axis. `outer` is its index on the other axis.
#[cube]
fn stage_block(
    scratch: &[Float4],
    tiles: &mut Shared<[Float4]>,
    matrix: &Matrix,
    outer: usize,
    step: usize,
    target: usize,
    #[comptime] tile_stride: usize,
    #[comptime] is_depth_major: bool,
) {
    let first = if is_depth_major { 4 * step * matrix.stride + outer } else { 4 * outer * matrix.stride + step };
    let mut block = Array::<Float4>::new(4usize);
    #[unroll]
    for row in 0..4usize {
        block[row] = scratch[matrix.start + first + row * matrix.stride];
    }
    #[unroll]
    for row in 0..4usize {
        let mut vector = block[row];
        if comptime![!is_depth_major] {
            #[unroll]
            for lane in 0..4usize {
                vector.insert(lane, block[lane].extract(row));
            }
        }
        tiles[target + row * tile_stride] = vector;
    }
}
