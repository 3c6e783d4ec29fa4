//! Embeds windows on the GPU: whitening, G2G, the first block on the image's sides, and the later blocks.

use burn::tensor::{Device, Tensor};
use cubecl::prelude::*;
use evofa_core::Result;
use itertools::Itertools;

use super::{
    buffers::{Float4, get_client, get_values, pad_matrices, pad_rows, splat},
    linear_map::dispatch_map,
    queue::{Buffer, MAX_BUFFER_BYTES, Queue, ThreadRange, Workload, get_workgroup_shape, upload_values},
};
use crate::kernels::{
    FoldedBlocks, Layer,
    geometry::{get_pooling_size, resize_rows},
};

/// A backbone's weights on the CPU, with its batch norms folded in.
pub struct BackboneWeights {
    /// `[features]`
    pub centre: Tensor<1>,
    /// `[features, features]`
    pub whitener: Tensor<2>,
    pub g2g: G2gWeights,
    pub blocks: FoldedBlocks,
}

/// G2G's weights on the CPU, with its batch norm and position encoding folded in.
pub struct G2gWeights {
    /// `[bands, node units]`
    pub node_weights: Tensor<2>,
    /// `[channels, node units]`
    pub node_biases: Tensor<2>,
    /// `[planes, 2, head width]`: the scorers of each plane's two sides.
    pub scorers: Tensor<3>,
    /// `[planes]`
    pub plane_shifts: Tensor<1>,
    /// `[2, channels]`: the channel at each position of the two electrode orders.
    pub orders: Vec<usize>,
}

/// A backbone whose weights are on the GPU.
pub struct Backbone {
    client: Client,
    sizes: PlaneSizes,
    width: usize,
    whitening: [Buffer; 2],
    g2g: [Buffer; 5],
    /// Each block's kernel and shift.
    first_block: [Buffer; 2],
    later_blocks: Vec<[Buffer; 2]>,
}

impl Backbone {
    /// Uploads `weights` to `device`.
    pub fn new(weights: BackboneWeights, device: &Device) -> Result<Self> {
        let client = get_client(device);
        let upload_tensor = |values: Vec<f32>| upload_values(&client, &values);
        let upload_layer = |Layer { kernel, scale, shift }| -> Result<_> {
            Ok([upload_tensor(pad_matrices(kernel * scale.unsqueeze()))?, upload_tensor(pad_rows(shift))?])
        };
        let [plane_count, _, head_width] = weights.g2g.scorers.dims();
        let ([channel_count, _], [band_count, _]) = (weights.g2g.node_biases.dims(), weights.g2g.node_weights.dims());
        Ok(Self {
            sizes: PlaneSizes { channel_count, band_count, plane_count, head_width },
            width: weights.blocks.side_shift.dims()[0],
            whitening: [upload_tensor(get_values(weights.centre))?, upload_tensor(get_values(weights.whitener))?],
            g2g: [
                upload_tensor(get_values(weights.g2g.node_weights))?,
                upload_tensor(get_values(weights.g2g.node_biases))?,
                upload_tensor(get_values(weights.g2g.scorers))?,
                upload_tensor(get_values(weights.g2g.plane_shifts))?,
                upload_values(&client, &weights.g2g.orders.iter().map(|&channel| channel as u32).collect_vec())?,
            ],
            first_block: [
                upload_tensor(pad_rows(weights.blocks.side_taps))?,
                upload_tensor(pad_rows(weights.blocks.side_shift))?,
            ],
            later_blocks: weights.blocks.layers.into_iter().map(upload_layer).try_collect()?,
            client,
        })
    }

    /// Embeds `windows`, with one read-back.
    ///
    /// # Shapes
    /// - windows: `[windows, features]`
    /// - output: `[windows, width]`
    pub async fn embed_windows(&self, windows: &[f32]) -> Result<Vec<f32>> {
        let PlaneSizes { channel_count, band_count, plane_count, .. } = self.sizes;
        let (feature_count, stride) = (channel_count * band_count, self.width.next_multiple_of(4));
        let mut queue = Queue::new(&self.client, Workload::Backbone);
        let embeddings = queue.allocate_values(windows.len() / feature_count * stride)?;
        let largest_image = (channel_count.div_ceil(4).pow(2).max(9) + channel_count) * stride;
        let window_bytes = 4 * largest_image.max(feature_count).max(2 * channel_count * plane_count);
        let chunk_size = (MAX_BUFFER_BYTES / 2 / window_bytes).max(1);
        for (index, chunk) in windows.chunks(chunk_size * feature_count).enumerate() {
            let window_count = chunk.len() / feature_count;
            let (mut images, mut side) = self.compute_sides(&mut queue, chunk)?;
            for (depth, block) in self.later_blocks.iter().enumerate() {
                (images, side) = self.convolve_block(&mut queue, block, &images, [window_count, side], depth == 0)?;
            }
            let (pixel_count, vector_count) = (side * side, stride / 4);
            let offset = index * chunk_size * vector_count;
            // SAFETY: `embeddings` has a row per window, and `images` has `pixel_count` rows per window of the chunk.
            queue.dispatch_threads(window_count * vector_count, 4 * pixel_count, |client, grid, threads| unsafe {
                let (images, output, shape) = (images.bind(), embeddings.bind(), get_workgroup_shape());
                average_pixels::launch_unchecked(
                    client,
                    grid,
                    shape,
                    images,
                    output,
                    threads,
                    pixel_count,
                    vector_count,
                    offset,
                );
            })?;
        }
        Ok(resize_rows(&queue.read_values(embeddings.handle).await?, stride, self.width))
    }

    /// Returns the first block's pooled sides, `[windows, 2, side, width]`, and their length `side`.
    fn compute_sides(&self, queue: &mut Queue, windows: &[f32]) -> Result<(Buffer, usize)> {
        let PlaneSizes { channel_count, band_count, plane_count, head_width } = self.sizes;
        let (feature_count, vector_count) = (channel_count * band_count, self.width.div_ceil(4));
        let (window_count, shape) = (windows.len() / feature_count, get_workgroup_shape());
        let whitened = dispatch_map(queue, windows, &self.whitening, [feature_count; 2])?;

        let create_sizes = || PlaneSizesLaunch::new(channel_count, band_count, plane_count, head_width);
        let score_count = window_count * channel_count * plane_count;
        let planes = queue.allocate_values(2 * score_count)?;
        // SAFETY: in this and the next dispatch, each buffer has the shape that its kernel documents.
        queue.dispatch_threads(score_count, head_width * (band_count + 2), |client, grid, threads| unsafe {
            let [weights, biases, scorers, shifts, orders] = self.g2g.each_ref().map(Buffer::bind);
            let (inputs, output, sizes) = (whitened.bind(), planes.bind(), create_sizes());
            score_nodes::launch_unchecked(
                client, grid, shape, inputs, weights, biases, scorers, shifts, orders, output, threads, sizes,
            );
        })?;

        let pool_size = get_pooling_size(channel_count);
        let side = channel_count / pool_size;
        let thread_count = window_count * 2 * side * vector_count;
        let sides = queue.allocate_values(4 * thread_count)?;
        queue.dispatch_threads(thread_count, 12 * pool_size * plane_count, |client, grid, threads| unsafe {
            let [taps, shift] = self.first_block.each_ref().map(Buffer::bind);
            let (inputs, output) = (planes.bind(), sides.bind());
            convolve_sides::launch_unchecked(
                client,
                grid,
                shape,
                inputs,
                taps,
                shift,
                output,
                threads,
                create_sizes(),
                pool_size,
                vector_count,
            );
        })?;
        Ok((sides, side))
    }

    /// Applies a block after the first, and returns its output images and their side length.
    fn convolve_block(
        &self,
        queue: &mut Queue,
        block: &[Buffer; 2],
        images: &Buffer,
        [window_count, side]: [usize; 2],
        reads_sides: bool,
    ) -> Result<(Buffer, usize)> {
        let (vector_count, output_side) = (self.width.div_ceil(4), side / get_pooling_size(side));
        let square_count = if output_side < side { output_side } else { side.div_ceil(2) };
        let output = queue.allocate_values(window_count * output_side * output_side * 4 * vector_count)?;
        let thread_count = window_count * square_count * square_count * vector_count;
        // SAFETY: the kernel clamps each pixel to `side`, and the buffers were allocated with these sizes.
        queue.dispatch_threads(thread_count, 9 * 64 * vector_count, |client, grid, threads| unsafe {
            let ([kernel, shift], shape) = (block.each_ref().map(Buffer::bind), get_workgroup_shape());
            let sizes = ImageSizesLaunch::new(side, output_side, square_count, vector_count);
            let (inputs, output) = (images.bind(), output.bind());
            convolve_images::launch_unchecked(
                client,
                grid,
                shape,
                inputs,
                kernel,
                shift,
                output,
                threads,
                sizes,
                reads_sides,
            );
        })?;
        Ok((output, output_side))
    }
}

#[derive(Clone, Copy, CubeLaunch, CubeType)]
struct PlaneSizes {
    channel_count: usize,
    band_count: usize,
    plane_count: usize,
    head_width: usize,
}

#[derive(CubeLaunch, CubeType)]
struct ImageSizes {
    side: usize,
    output_side: usize,
    /// The number of 2×2 pixel squares along a side.
    square_count: usize,
    vector_count: usize,
}

/// Computes G2G's sides.
///
/// # Shapes
/// - windows: `[windows, channels, bands]`
/// - output: `[windows, 2, channels, planes]`
#[cube(launch_unchecked)]
fn score_nodes(
    windows: &[f32],
    weights: &[f32],
    biases: &[f32],
    scorers: &[f32],
    shifts: &[f32],
    orders: &[u32],
    output: &mut [f32],
    threads: ThreadRange,
    sizes: PlaneSizes,
) {
    let index = threads.first + ABSOLUTE_POS;
    if index < threads.end {
        let side_length = sizes.channel_count * sizes.plane_count;
        let window = index / side_length;
        let plane = index % sizes.plane_count;
        let head_count = sizes.plane_count / 2;
        let unit_count = head_count * sizes.head_width;
        let channel =
            orders[plane / head_count * sizes.channel_count + index % side_length / sizes.plane_count] as usize;
        let first_feature = (window * sizes.channel_count + channel) * sizes.band_count;
        let mut row_score = shifts[plane];
        let mut column_score = shifts[plane];
        for offset in 0..sizes.head_width {
            let unit = plane % head_count * sizes.head_width + offset;
            let mut node = biases[channel * unit_count + unit];
            for band in 0..sizes.band_count {
                node += windows[first_feature + band] * weights[band * unit_count + unit];
            }
            row_score += max(node, 0.0) * scorers[2 * plane * sizes.head_width + offset];
            column_score += max(node, 0.0) * scorers[(2 * plane + 1) * sizes.head_width + offset];
        }
        output[index + window * side_length] = row_score;
        output[index + (window + 1) * side_length] = column_score;
    }
}

/// Applies the first block without its ReLU.
///
/// # Shapes
/// - planes: `[windows, 2, channels, planes]`
/// - output: `[windows, 2, channels / pool_size, width]`
#[cube(launch_unchecked)]
fn convolve_sides(
    planes: &[f32],
    taps: &[Float4],
    shift: &[Float4],
    output: &mut [Float4],
    threads: ThreadRange,
    sizes: PlaneSizes,
    pool_size: usize,
    vector_count: usize,
) {
    let index = threads.first + ABSOLUTE_POS;
    if index < threads.end {
        let side = sizes.channel_count / pool_size;
        let line = index / (vector_count * side);
        let vector = index % vector_count;
        let mut maximum = splat(-3e38);
        for offset in 0..pool_size {
            let position = index / vector_count % side * pool_size + offset;
            let mut sum = shift[vector];
            for neighbour in max(position, 1) - 1..min(position + 2, sizes.channel_count) {
                let first_input = (line * sizes.channel_count + neighbour) * sizes.plane_count;
                let first_tap = (line % 2 * 3 + neighbour + 1 - position) * sizes.plane_count;
                for plane in 0..sizes.plane_count {
                    sum += taps[(first_tap + plane) * vector_count + vector] * splat(planes[first_input + plane]);
                }
            }
            maximum = max(maximum, sum);
        }
        output[index] = maximum;
    }
}

/// Applies convolution, shift, pooling and ReLU. Each thread computes 2×2 pixels of four channels.
///
/// # Shapes
/// - images: `[windows, side, side, width]`, or with `reads_sides` `[windows, 2, side, width]`, whose image
///   `ReLU(row + column)` is never stored
/// - output: `[windows, output_side, output_side, width]`
#[cube(launch_unchecked)]
fn convolve_images(
    images: &[Float4],
    kernel: &[Float4],
    shift: &[Float4],
    output: &mut [Float4],
    threads: ThreadRange,
    sizes: ImageSizes,
    #[comptime] reads_sides: bool,
) {
    let index = threads.first + ABSOLUTE_POS;
    if index >= threads.end {
        terminate!();
    }
    let (side, vector_count) = (sizes.side, sizes.vector_count);
    // Adjacent threads take adjacent channels, so their weight reads coalesce.
    let vector = index % vector_count;
    let square = index / vector_count;
    let image = square / (sizes.square_count * sizes.square_count);
    let top = square / sizes.square_count % sizes.square_count * 2;
    let left = square % sizes.square_count * 2;
    let mut sums = Array::<Float4>::new(4usize);
    let mut rows = Array::<usize>::new(4usize);
    let mut columns = Array::<usize>::new(4usize);
    #[unroll]
    for step in 0..4usize {
        sums[step] = shift[vector];
        rows[step] = min(max(top + step, 1) - 1, side - 1);
        columns[step] = min(max(left + step, 1) - 1, side - 1);
    }

    let mut patch = Array::<Float4>::new(16usize);
    for input in 0..vector_count {
        #[unroll]
        for row in 0..4usize {
            #[unroll]
            for column in 0..4usize {
                let value = if reads_sides {
                    let row_value = images[(image * 2 * side + rows[row]) * vector_count + input];
                    let column_value = images[((image * 2 + 1) * side + columns[column]) * vector_count + input];
                    max(row_value + column_value, splat(0.0))
                } else {
                    images[((image * side + rows[row]) * side + columns[column]) * vector_count + input]
                };
                let is_inside = rows[row] + 1 == top + row && columns[column] + 1 == left + column;
                patch[4 * row + column] = select(is_inside, value, splat(0.0));
            }
        }
        #[unroll]
        for tap in 0..9usize {
            #[unroll]
            for lane in 0..4usize {
                let weights = kernel[((tap * vector_count + input) * 4 + lane) * vector_count + vector];
                #[unroll]
                for pixel in 0..4usize {
                    let value = patch[4 * (tap / 3 + pixel / 2) + tap % 3 + pixel % 2].extract(lane);
                    sums[pixel] = fma(weights, splat(value), sums[pixel]);
                }
            }
        }
    }

    if sizes.output_side < side {
        output[index] = max(max(max(sums[0], sums[1]), max(sums[2], sums[3])), splat(0.0));
    } else {
        #[unroll]
        for pixel in 0..4usize {
            if top + pixel / 2 < side && left + pixel % 2 < side {
                let position = (image * side + top + pixel / 2) * side + left + pixel % 2;
                output[position * vector_count + vector] = max(sums[pixel], splat(0.0));
            }
        }
    }
}

/// Averages `[windows, pixels, width]` over its pixels, and writes `[windows, width]` from the vector at `offset`.
#[cube(launch_unchecked)]
fn average_pixels(
    images: &[Float4],
    output: &mut [Float4],
    threads: ThreadRange,
    pixel_count: usize,
    vector_count: usize,
    offset: usize,
) {
    let index = threads.first + ABSOLUTE_POS;
    if index < threads.end {
        let mut sum = splat(0.0);
        for pixel in 0..pixel_count {
            sum += images[(index / vector_count * pixel_count + pixel) * vector_count + index % vector_count];
        }
        output[offset + index] = sum / splat(pixel_count as f32);
    }
}
