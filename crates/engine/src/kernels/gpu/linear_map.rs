//! Applies an affine map to rows on the GPU: the encoder's embedding, and G2G's whitening.

use burn::tensor::Device;
use cubecl::prelude::*;
use evofa_core::Result;

use super::{
    buffers::get_client,
    queue::{Buffer, Queue, ThreadRange, Workload, get_workgroup_shape},
};

/// Returns (rows − centre) · matrix, with one read-back.
///
/// # Shapes
/// - rows: `[rows, inputs]`
/// - matrix: `[inputs, outputs]`
/// - output: `[rows, outputs]`
pub async fn map_rows(rows: &[f32], centre: &[f32], matrix: &[f32], device: &Device) -> Result<Vec<f32>> {
    let mut queue = Queue::new(&get_client(device), Workload::Backbone);
    let map = [queue.upload_values(centre)?, queue.upload_values(matrix)?];
    let output = dispatch_map(&mut queue, rows, &map, [centre.len(), matrix.len() / centre.len()])?;
    queue.read_values(output.handle).await
}

/// Uploads `rows`, and returns the buffer that receives their images under `map`, which is the centre and the matrix.
pub(super) fn dispatch_map(
    queue: &mut Queue,
    rows: &[f32],
    map: &[Buffer; 2],
    [input_count, output_count]: [usize; 2],
) -> Result<Buffer> {
    let value_count = rows.len() / input_count * output_count;
    let (inputs, output) = (queue.upload_values(rows)?, queue.allocate_values(value_count)?);
    // SAFETY: `map` has `input_count` by `output_count` values, and `output` has one value per thread.
    queue.dispatch_threads(value_count, input_count, |client, grid, threads| unsafe {
        let [inputs, centre, matrix, output] = [&inputs, &map[0], &map[1], &output].map(Buffer::bind);
        let shape = get_workgroup_shape();
        multiply_centred::launch_unchecked(
            client,
            grid,
            shape,
            inputs,
            centre,
            matrix,
            output,
            threads,
            input_count,
            output_count,
        );
    })?;
    Ok(output)
}

#[cube(launch_unchecked)]
fn multiply_centred(
    rows: &[f32],
    centre: &[f32],
    matrix: &[f32],
    output: &mut [f32],
    threads: ThreadRange,
    input_count: usize,
    output_count: usize,
) {
    let index = threads.first + ABSOLUTE_POS;
    if index < threads.end {
        let (start, column) = (index / output_count * input_count, index % output_count);
        let mut sum = f32::new(0.0);
        for input in 0..input_count {
            sum += (rows[start + input] - centre[input]) * matrix[input * output_count + column];
        }
        output[index] = sum;
    }
}
