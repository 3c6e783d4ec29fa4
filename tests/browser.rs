//! Numerical tests in Chromium, on WebAssembly SIMD and on WebGPU.
#![cfg(target_arch = "wasm32")]

mod common;

use burn::tensor::Device;
use evofa_core::{
    Head,
    method::Method,
    session::{ReadOptions, Session},
    settings::TrainConfig,
};
use evofa_engine::{
    fewshot::Calibration,
    job::device,
    model::Model,
    train::{Corpus, EpisodicTraining},
};
use evofa_eval::{episode::ClassPools, split};
use strum::IntoEnumIterator;
use wasm_bindgen_test::{console_log, wasm_bindgen_test, wasm_bindgen_test_configure};

use crate::common::EmbeddedWindows;

// A software adapter blocks its thread for longer than ChromeDriver waits for the main thread to respond.
wasm_bindgen_test_configure!(run_in_dedicated_worker);

#[wasm_bindgen_test]
async fn cpu_matches_pytorch() {
    common::check_reference_vectors(&device::open_cpu().device).await;
    common::check_fused_iteration().await;
}

/// All WebGPU checks are in one test, because the adapter can be opened only once.
#[wasm_bindgen_test]
async fn webgpu_matches_pytorch_and_cpu_training_and_predictions() {
    let gpu = device::open_gpu().await.unwrap().device;
    common::check_reference_vectors(&gpu).await;
    common::gpu::check_kernels(&gpu).await;

    // A software adapter is slow, so only six trials of eight windows are used.
    let sample = evofa_io::generate_sample().into_sessions(&ReadOptions::default()).unwrap().remove(0);
    let mut trials = sample.trials[..6].to_vec();
    let indices: Vec<usize> = trials.iter().flat_map(|trial| trial.windows[..8].to_vec()).collect();
    trials.iter_mut().zip(0..).for_each(|(trial, index)| trial.windows = (8 * index..8 * index + 8).collect());
    let session = Session {
        windows: sample.windows.select(&indices),
        trials,
        original_indices: (0..indices.len()).collect(),
        ..sample
    };

    let (cpu_losses, gpu_losses) =
        (compute_losses(&session, &device::open_cpu().device).await, compute_losses(&session, &gpu).await);
    console_log!("training losses: {cpu_losses:?} on the CPU, {gpu_losses:?} on WebGPU");
    assert!(cpu_losses.iter().zip(&gpu_losses).all(|(cpu, gpu)| (cpu - gpu).abs() < 1e-3 * cpu));

    let g2g = Model::from_bytes(include_bytes!("../models/protonet-eegmat.safetensors")).unwrap();
    let encoder_cases =
        Method::iter().filter_map(|method| Some((method, Model::load_builtin(method.head()?).unwrap())));
    for (method, model) in encoder_cases.chain([(Method::Protonet, g2g.clone()), (Method::ProtonetEvofa, g2g)]) {
        let cpu = predict_episodes(&session, &model, method, &device::open_cpu().device).await;
        let gpu = predict_episodes(&session, &model, method, &gpu).await;
        let match_count = cpu.iter().zip(&gpu).filter(|(cpu, gpu)| cpu == gpu).count();
        console_log!("{method}, {}: {match_count} of {} predictions agree", model.metadata.architecture, cpu.len());
        assert!(cpu.len() == 600 && match_count as f64 >= 0.995 * 600.0, "{method}");
        assert!(cpu.iter().any(|&class| class != cpu[0]), "{method} always predicts one class");
    }
}

/// Returns the predictions of 20 episodes.
async fn predict_episodes(session: &Session, model: &Model, method: Method, device: &Device) -> Vec<u8> {
    let EmbeddedWindows { runner, mut batch, sources } = EmbeddedWindows::new(model, &session.windows, device).await;
    let folds = &split::split_by_trial(session)[..1];
    let pools = ClassPools::new(folds, 3);
    batch.calibration_runs = Calibration::for_method(method, &folds[0].support, None).runs;
    *batch.get_episodes(method.runs_evofa()) = (0..20).map(|index| pools.sample_episode(index, 2, 0)).collect();
    runner.classify_queries(&batch, Some(&sources)).await.unwrap()
}

/// Returns the losses of three episodes. Later losses match only if the gradients and optimiser steps did.
async fn compute_losses(session: &Session, device: &Device) -> Vec<f32> {
    let windows = session.windows.select_features(&session.windows.channels[..8], &session.windows.bands).unwrap();
    let corpus = Corpus::new(&[Session { windows, ..session.clone() }], &[]).unwrap();
    let config = TrainConfig { train_episodes: 3, width: 8, ..TrainConfig::default() };
    let (mut training, mut losses) =
        (EpisodicTraining::new(corpus.into(), Head::Protonet, &config, 0, device).unwrap(), Vec::new());
    while let Some(step) = training.train_episode().await.unwrap() {
        losses.push(step.loss);
    }
    losses
}
