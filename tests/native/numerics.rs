//! Compares the numerical code with independent reference implementations.

use burn::tensor::{Device, Tensor};
use evofa_core::{
    Head,
    random::{self, Purpose},
};
use evofa_engine::{
    fewshot::{evofa::compute_gradient, mmd::Mmd},
    job::device,
    model::{
        BatchedAdapter,
        tensors::{download_tensor, upload_tensor},
    },
};
use pollster::block_on;
use serde_json::Value;

use crate::{
    common,
    support::{load_eegmat_model, read_fixture},
};

#[test]
fn fused_iteration_matches_unfused() {
    block_on(common::check_fused_iteration());
}

#[test]
fn gpu_kernels_match_cpu_if_adapter_exists() {
    match block_on(device::open_gpu()) {
        Ok(gpu) => block_on(common::gpu::check_kernels(&gpu.device)),
        Err(error) => assert!(error.to_string().contains("no WebGPU adapter"), "{error}"),
    }
}

#[test]
fn mmd_evofa_and_logits_match_pytorch() {
    block_on(common::check_reference_vectors(&Device::flex()));
}

#[test]
fn g2g_network_matches_numpy() {
    let expected: Value = serde_json::from_slice(&read_fixture("network.json")).unwrap();
    let network = load_eegmat_model(Head::Protonet).load_network(&Device::flex()).unwrap();
    let embeddings = network.embed_windows(&common::flatten_numbers(&expected["windows"]), &Device::flex());
    block_on(common::assert_close("embeddings", embeddings, &expected["embeddings"], 1e-4));
}

/// Computes MMD directly from its definition, for automatic differentiation.
fn reference_mmd(source: Tensor<3>, target: Tensor<3>) -> Tensor<1> {
    let (m, n) = (source.dims()[1], target.dims()[1]);
    let points = Tensor::cat(vec![source, target], 1);
    let distances =
        (points.clone().unsqueeze_dim::<4>(1) - points.unsqueeze_dim(2)).square().sum_dim(3).squeeze_dim::<3>(3);
    let bandwidth = distances.clone().detach().sum_dims(&[1, 2]) / ((m + n) * (m + n - 1)) as f64;
    let kernels =
        [0.25, 0.5, 1.0, 2.0, 4.0].map(|scale| (-distances.clone() / (bandwidth.clone() * scale)).exp() / 5.0);
    let kernel = kernels.into_iter().reduce(|a, b| a + b).unwrap();
    let block_sum = |row, rows, column, columns| kernel.clone().narrow(1, row, rows).narrow(2, column, columns).sum();
    block_sum(0, m, 0, m) / (m * (m - 1)) as f64 + block_sum(m, n, m, n) / (n * (n - 1)) as f64
        - block_sum(0, m, m, n) * (2.0 / (m * n) as f64)
}

#[test]
fn batched_closed_form_gradient_matches_autodiff() {
    let (device, rng) = (Device::flex().autodiff(), &mut random::create_rng(0, Purpose::Sample, [0, 0]));
    let mut sample_normal = |shape: [usize; 3]| {
        upload_tensor(
            &(0..shape.iter().product()).map(|_: usize| random::sample_normal(rng)).collect::<Vec<_>>(),
            shape,
            &device,
        )
    };
    let [w1, b1, w2, b2] =
        [[3, 7, 6], [3, 1, 6], [3, 6, 5], [3, 1, 5]].map(|shape| sample_normal(shape).require_grad());
    let adapter = BatchedAdapter { w1, b1, w2, b2 };
    let (snapshots, target) =
        (vec![sample_normal([3, 9, 7]), sample_normal([3, 9, 7])], sample_normal([3, 4, 7]) + 0.5);

    let mmds =
        snapshots.iter().map(|rows| reference_mmd(adapter.forward(rows.clone()), adapter.forward(target.clone())));
    let gradients = (mmds.reduce(|a, b| a + b).unwrap() / 2.0).backward();
    let closed_form = compute_gradient(&adapter, snapshots, &target, &Mmd::new(9, 4, &device));
    for (weight, closed_form) in [
        (adapter.w1, closed_form.w1),
        (adapter.b1, closed_form.b1),
        (adapter.w2, closed_form.w2),
        (adapter.b2, closed_form.b2),
    ] {
        let expected = block_on(download_tensor(weight.grad(&gradients).unwrap())).unwrap();
        block_on(common::assert_close("gradient", closed_form, &expected.into(), 1e-5));
    }
}
