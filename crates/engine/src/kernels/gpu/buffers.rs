//! Conversions between tensors and GPU buffers.

use burn::{
    backend::Wgpu,
    tensor::{Device, Tensor},
};
use burn_cubecl::{kernel::into_contiguous, tensor::CubeTensor};
use cubecl::prelude::*;
use evofa_core::Result;

use super::queue::{self, Queue};
use crate::kernels::geometry::resize_rows;

pub(super) type Float4 = Vector<f32, Const<4>>;

fn get_buffer<const D: usize>(tensor: Tensor<D>) -> CubeTensor {
    let flat = tensor.without_autodiff().reshape([-1]);
    into_contiguous(flat.try_into_primitive::<Wgpu>().expect("the tensor is on the GPU"))
}

pub(super) fn get_client(device: &Device) -> Client {
    get_buffer(Tensor::<1>::empty([1], device)).client
}

/// Reads a GPU tensor's values, and checks by a sentinel that its computation completed.
pub async fn read_tensor<const D: usize>(tensor: Tensor<D>) -> Result<Vec<f32>> {
    let (value_count, buffer) = (tensor.shape().num_elements(), get_buffer(tensor));
    let mut values = Queue::new(&buffer.client, queue::Workload::Tensor).read_values(buffer.handle).await?;
    values.truncate(value_count);
    Ok(values)
}

/// Returns the values of a CPU tensor.
pub(super) fn get_values<const D: usize>(tensor: Tensor<D>) -> Vec<f32> {
    tensor.into_data().iter().collect()
}

/// Returns the values of a CPU tensor, with its last axis padded to a multiple of 4.
pub(super) fn pad_rows<const D: usize>(tensor: Tensor<D>) -> Vec<f32> {
    let width = tensor.dims()[D - 1];
    resize_rows(&get_values(tensor), width, width.next_multiple_of(4))
}

/// Returns the values of `[..., rows, columns]` CPU matrices, with both axes padded to a multiple of 4.
pub(super) fn pad_matrices<const D: usize>(tensor: Tensor<D>) -> Vec<f32> {
    let (row_count, stride) = (tensor.dims()[D - 2], tensor.dims()[D - 1].next_multiple_of(4));
    resize_rows(&pad_rows(tensor), row_count * stride, row_count.next_multiple_of(4) * stride)
}

#[cube]
pub(super) fn splat(value: f32) -> Float4 {
    Float4::new(value)
}
