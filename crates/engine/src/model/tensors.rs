//! Creates tensors on a device, and reads them back.

use burn::tensor::{Device, Int, Tensor, TensorData};
use evofa_core::{Error, Result};
use faer::{Mat, MatRef};

#[cfg(feature = "gpu")]
use crate::kernels::{self, gpu};
use crate::linalg;

/// Creates a tensor from row-major `values`.
pub fn upload_tensor<const D: usize>(values: &[f32], shape: [usize; D], device: &Device) -> Tensor<D> {
    Tensor::from_data(TensorData::new(values.to_vec(), shape), device)
}

/// Creates a tensor from a double-precision `matrix`.
pub fn upload_matrix(matrix: MatRef<f64>, device: &Device) -> Tensor<2> {
    upload_tensor(&linalg::to_row_major(matrix), [matrix.nrows(), matrix.ncols()], device)
}

/// Returns the values of a CPU tensor in double precision.
pub fn read_matrix(tensor: &Tensor<2>) -> Mat<f64> {
    linalg::from_row_major(&tensor.to_data().iter().collect::<Vec<f32>>(), tensor.dims())
}

/// Creates an integer tensor from `indices`.
pub fn upload_indices(indices: &[usize], device: &Device) -> Tensor<1, Int> {
    Tensor::from_data(TensorData::new(indices.iter().map(|&index| index as i32).collect(), [indices.len()]), device)
}

/// One-hot encodes `labels` as `[labels, class_count]`.
pub fn one_hot(labels: &[usize], class_count: usize, device: &Device) -> Tensor<2> {
    let values: Vec<f32> =
        labels.iter().flat_map(|&label| (0..class_count).map(move |class| f32::from(class == label))).collect();
    upload_tensor(&values, [labels.len(), class_count], device)
}

/// Gathers the rows at `indices` into groups of equal size.
///
/// # Shapes
/// - table: `[rows, width]`
/// - output: `[group_count, group size, width]`
pub fn gather_rows(table: &Tensor<2>, indices: &[usize], group_count: usize) -> Tensor<3> {
    let shape = [group_count, indices.len() / group_count, table.dims()[1]];
    table.clone().select(0, upload_indices(indices, &table.device())).reshape(shape)
}

/// Reads a tensor's values in row-major order.
pub async fn download_tensor<const D: usize>(tensor: Tensor<D>) -> Result<Vec<f32>> {
    #[cfg(feature = "gpu")]
    if !kernels::is_cpu(&tensor.device()) {
        return gpu::read_tensor(tensor).await;
    }
    let data = tensor.into_data_async().await.map_err(|error| Error::Device(format!("the device failed: {error}")))?;
    Ok(data.iter().collect())
}
