//! The ConvNet's training pass, with batch statistics and a backward pass, as one Burn autodiff operation.

use std::sync::Arc;

use burn::{
    backend::{
        Autodiff, Flex,
        autodiff::{
            checkpoint::{base::Checkpointer, strategy::NoCheckpointing},
            grads::Gradients,
            ops::{Backward, Ops, OpsKind},
        },
        flex::FlexTensor,
    },
    tensor::{Tensor, TensorData},
};
use itertools::{Itertools, chain, iproduct, izip};

use super::{
    images::Images,
    lanes::Lanes,
    padding::{create_tensor, get_stride, pad_rows, pad_tensor, unpad_rows},
    winograd::{Kernel, compute_weight_grads},
};
use crate::kernels::{Layer, geometry::get_pooling_size};

const LAYER_COUNT: usize = 3;
/// The operation's inputs: the sides, then each layer's kernel, scale and shift.
const INPUT_COUNT: usize = 1 + 3 * LAYER_COUNT;

/// The values that a layer saves for the backward pass.
struct LayerState {
    weights: Vec<f32>,
    convolved: Images,
    mean: Vec<f32>,
    variance: Vec<f32>,
    /// `scale` and `shift` have the normalisation folded in.
    scale: Vec<f32>,
    shift: Vec<f32>,
}

struct ForwardState {
    /// The number of values in the sides before pooling, and the indices that pooling selected.
    unpooled_len: usize,
    max_indices: Vec<usize>,
    /// Each layer's input, then the last layer's output.
    images: Vec<Images>,
    layers: Vec<LayerState>,
    width: usize,
    epsilon: f32,
}

/// Like [`forward_convnet`](crate::kernels::forward_convnet), but normalises each convolution's output with batch
/// statistics before its scale and shift. Also returns each layer's means and variances. The tensors must be on the
/// CPU, with autodiff enabled.
///
/// # Shapes
/// - sides: `[windows, width, 2, side]`, the first block's output before pooling
/// - output: `[windows, width]`
pub fn forward_convnet_training(
    sides: Tensor<4>,
    layers: [Layer; LAYER_COUNT],
    epsilon: f32,
) -> (Tensor<2>, Vec<[Tensor<1>; 2]>) {
    let shape @ [window_count, width, _, side] = sides.dims();
    let weights = layers.into_iter().flat_map(|Layer { kernel, scale, shift }| [kernel.flatten(0, 3), scale, shift]);
    let inputs: Vec<Tensor<1>> = chain([sides.flatten(0, 3)], weights).collect();
    let sides = inputs[0].clone().into_data();
    let sides: &[f32] = bytemuck::cast_slice(sides.as_bytes());
    let max_indices = find_pool_maxima(sides, shape);
    let pooled = pad_rows(&max_indices.iter().map(|&index| sides[index]).collect_vec(), width);
    let images = vec![Images::from_sides(&pooled, side / get_pooling_size(side), get_stride(width))];
    let mut state = ForwardState { unpooled_len: sides.len(), max_indices, images, layers: Vec::new(), width, epsilon };
    let values = inputs[1..].iter().map(|input| pad_tensor(input.clone(), width));
    values.tuples().for_each(|(weights, gamma, beta)| state.forward_layer(weights, &gamma, &beta));

    let moments = state
        .layers
        .iter()
        .map(|layer| [&layer.mean, &layer.variance].map(|moment| create_tensor(moment[..width].into(), [width])))
        .collect();
    let output = create_flex_tensor(unpad_rows(state.images[LAYER_COUNT].average_pixels(), width));
    let get_node = |index: usize| {
        inputs[index].clone().try_into_primitive::<Autodiff<Flex>>().expect("the input is a CPU autodiff tensor").node()
    };
    let output =
        match ConvNetBackward.prepare::<NoCheckpointing>(std::array::from_fn(get_node)).compute_bound().stateful() {
            OpsKind::Tracked(operation) => operation.finish(Arc::new(state), output),
            OpsKind::UnTracked(operation) => operation.finish(output),
        };
    (Tensor::<1>::from_primitive::<Autodiff<Flex>>(output).reshape([window_count, width]), moments)
}

/// Returns the index of the first maximum in each pooling window, as `[windows, 2, pooled side, width]`.
fn find_pool_maxima(sides: &[f32], [window_count, width, _, side]: [usize; 4]) -> Vec<usize> {
    let (pool_size, mut indices) = (get_pooling_size(side), Vec::with_capacity(sides.len()));
    for (window, axis, pixel) in iproduct!(0..window_count, 0..2, 0..side / pool_size) {
        let starts = (0..width).map(|channel| ((window * width + channel) * 2 + axis) * side + pixel * pool_size);
        indices.extend(starts.map(|start| start + usize::from(sides[start + pool_size - 1] > sides[start])));
    }
    indices
}

fn create_flex_tensor(values: Vec<f32>) -> FlexTensor {
    let shape = [values.len()];
    FlexTensor::from_data(TensorData::new(values, shape))
}

#[derive(Debug)]
struct ConvNetBackward;

impl Backward<Flex, INPUT_COUNT> for ConvNetBackward {
    type State = Arc<ForwardState>;

    fn backward(self, ops: Ops<Arc<ForwardState>, INPUT_COUNT>, gradients: &mut Gradients, _: &mut Checkpointer) {
        let (state, output_grad) = (ops.state, gradients.consume::<Flex>(&ops.node).into_data());
        let grads = state.compute_grads(&pad_rows(bytemuck::cast_slice(output_grad.as_bytes()), state.width));
        for (input, grads) in ops.parents.iter().zip(grads) {
            if let Some(input) = input {
                gradients.register::<Flex>(input.id, create_flex_tensor(grads));
            }
        }
    }
}

impl std::fmt::Debug for ForwardState {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("ForwardState")
    }
}

impl ForwardState {
    fn forward_layer(&mut self, weights: Vec<f32>, gamma: &[f32], beta: &[f32]) {
        let images = &self.images[self.layers.len()];
        let convolved = Kernel::new(&weights, self.width, false).convolve(images, images.side);
        // Centring on the first image's mean preserves the precision of the sums.
        let (centre, _) = compute_moments(&convolved, 1, &vec![0.0; gamma.len()]);
        let (mean, variance) = compute_moments(&convolved, convolved.count, &centre);
        let scale =
            izip!(gamma, &variance).map(|(gamma, variance)| gamma / (variance + self.epsilon).sqrt()).collect_vec();
        let shift = izip!(beta, &mean, &scale).map(|(beta, mean, scale)| beta - mean * scale).collect_vec();
        self.images.push(convolved.pool_and_activate(&scale, &shift));
        self.layers.push(LayerState { weights, convolved, mean, variance, scale, shift });
    }

    /// Returns the gradient of each input, in the order of the inputs.
    fn compute_grads(&self, mean_grad: &[f32]) -> Vec<Vec<f32>> {
        let (mut image_grad, mut param_grads) = (self.images[LAYER_COUNT].empty_like(), Vec::new());
        let (stride, pixel_count) = (image_grad.stride, image_grad.side * image_grad.side);
        for (image, mean_grad) in image_grad.values.chunks_mut(pixel_count * stride).zip(mean_grad.chunks(stride)) {
            image
                .iter_mut()
                .zip(mean_grad.iter().cycle())
                .for_each(|(grad, mean_grad)| *grad = mean_grad / pixel_count as f32);
        }
        for (layer, images) in self.layers.iter().zip(self.images.windows(2)).rev() {
            let (mut grads, mut sums) = (layer.convolved.empty_like(), vec![0.0; 2 * stride]);
            grads.clear_unpooled();
            for (image, row) in iproduct!(0..image_grad.count, 0..image_grad.side) {
                backward_pool(layer, &images[1], &image_grad, [image, row], &mut grads.values, &mut sums);
            }
            let ((shift_grad, centred_sums), count) = (sums.split_at(stride), (grads.zero_offset() / stride) as f32);
            let variances = layer.variance.iter().map(|variance| variance + self.epsilon).collect_vec();
            let corrections = chain(
                shift_grad.iter().map(|sum| sum / count),
                izip!(centred_sums, &variances).map(|(sum, variance)| sum / count / variance),
            );
            backward_norm(layer, &corrections.collect_vec(), &mut grads.values[..layer.convolved.zero_offset()]);
            let scale_grad = izip!(centred_sums, &variances).map(|(sum, variance)| sum / variance.sqrt()).collect();
            param_grads.extend([shift_grad.into(), scale_grad, compute_weight_grads(&images[0], &grads, self.width)]);
            image_grad = Kernel::new(&layer.weights, self.width, true).convolve(&grads, grads.side);
        }
        let mut side_grad = vec![0.0; image_grad.count * 2 * image_grad.side * stride];
        for (image, grads, out) in
            izip!(self.images[0].iter(), image_grad.iter(), side_grad.chunks_mut(2 * image_grad.side * stride))
        {
            backward_sides(image, grads, stride, out);
        }
        let mut input_grad = vec![0.0; self.unpooled_len];
        self.max_indices
            .iter()
            .zip(unpad_rows(side_grad, self.width))
            .for_each(|(&index, grad)| input_grad[index] = grad);
        chain([input_grad], param_grads.into_iter().rev().map(|grads| unpad_rows(grads, self.width))).collect()
    }
}

/// Returns each channel's mean and variance over the first `count` images.
fn compute_moments(images: &Images, count: usize, centre: &[f32]) -> (Vec<f32>, Vec<f32>) {
    let (mut totals, pixel_count) = (vec![0.0; 2 * images.stride], (count * images.side * images.side) as f64);
    for image in images.iter().take(count) {
        let mut sums = vec![0.0; totals.len()];
        add_moments(image, centre, &mut sums);
        totals.iter_mut().zip(sums).for_each(|(total, sum)| *total += f64::from(sum) / pixel_count);
    }
    let (firsts, seconds) = totals.split_at(images.stride);
    izip!(centre, firsts, seconds)
        .map(|(centre, first, second)| (centre + *first as f32, (second - first * first).max(0.0) as f32))
        .unzip()
}

kernel! {
    /// Adds the deviations from `centre` to the first half of `sums`, and their squares to the second.
    fn add_moments(simd, pixels: &'a [f32], centre: &'a [f32], sums: &'a mut [f32]) {
        for pixel in pixels.chunks_exact(centre.len()) {
            for i in (0..centre.len()).step_by(S::F32_LANES) {
                let delta = Lanes::load(simd, pixel, i) - Lanes::load(simd, centre, i);
                delta.add_to(sums, i);
                (delta * delta).add_to(sums, centre.len() + i);
            }
        }
    }
}

kernel! {
    /// Routes each gradient of one output row to the first maximum of its pooling window. Adds the gradients to the
    /// first half of `sums`, and their products with those pixels' deviations from the mean to the second.
    fn backward_pool(simd, layer: &'a LayerState, outputs: &'a Images, output_grad: &'a Images, line: [usize; 2], grads: &'a mut [f32], sums: &'a mut [f32]) {
        let (LayerState { convolved, .. }, [image, row], zero) = (layer, line, Lanes::splat(simd, 0.0));
        let (size, offsets, stride) = (convolved.pool_size(), convolved.pool_offsets(), convolved.stride);
        for column in 0..outputs.side {
            let (output, start) = (outputs.offset(image, row, column), convolved.offset(image, row * size, column * size));
            for i in (0..stride).step_by(S::F32_LANES) {
                let (scale, shift) = (Lanes::load(simd, &layer.scale, i), Lanes::load(simd, &layer.shift, i));
                let (max, mean) = (Lanes::load(simd, &outputs.values, output + i), Lanes::load(simd, &layer.mean, i));
                let (mut grad, mut moment) = (max.select_gt(zero, Lanes::load(simd, &output_grad.values, output + i), zero), zero);
                grad.add_to(sums, i);
                for offset in &offsets[..size * size] {
                    let value = Lanes::load(simd, &convolved.values, start + offset + i);
                    let routed = max.select_gt(value.mul_add(scale, shift), zero, grad);
                    routed.store(grads, start + offset + i);
                    (grad, moment) = (grad - routed, routed.mul_add(value - mean, moment));
                }
                moment.add_to(sums, stride + i);
            }
        }
    }
}

kernel! {
    /// Backpropagates through batch norm. `corrections` holds the terms of the batch mean, then of the variance.
    fn backward_norm(simd, layer: &'a LayerState, corrections: &'a [f32], grads: &'a mut [f32]) {
        let stride = layer.scale.len();
        for (grads, pixel) in grads.chunks_exact_mut(stride).zip(layer.convolved.values.chunks_exact(stride)) {
            for i in (0..stride).step_by(S::F32_LANES) {
                let delta = Lanes::load(simd, pixel, i) - Lanes::load(simd, &layer.mean, i);
                let term = delta.mul_add(Lanes::load(simd, corrections, stride + i), Lanes::load(simd, corrections, i));
                ((Lanes::load(simd, grads, i) - term) * Lanes::load(simd, &layer.scale, i)).store(grads, i);
            }
        }
    }
}

kernel! {
    fn backward_sides(simd, image: &'a [f32], grads: &'a [f32], stride: usize, side_grad: &'a mut [f32]) {
        let (side, zero) = (side_grad.len() / (2 * stride), Lanes::splat(simd, 0.0));
        for (index, (pixel, grads)) in image.chunks_exact(stride).zip(grads.chunks_exact(stride)).enumerate() {
            for i in (0..stride).step_by(S::F32_LANES) {
                let grad = Lanes::load(simd, pixel, i).select_gt(zero, Lanes::load(simd, grads, i), zero);
                grad.add_to(side_grad, index / side * stride + i);
                grad.add_to(side_grad, (side + index % side) * stride + i);
            }
        }
    }
}
