//! Compares the GPU kernels with the CPU's, which are checked against tensor operations, PyTorch and NumPy.

use burn::tensor::Device;
use evofa_core::{
    Head,
    method::Adaptation,
    random::{self, Purpose, Rng},
    session::Scale,
};
use evofa_engine::{
    fewshot::{
        batch::NetworkBatch, episode_runner::EpisodeRunner, evofa::SourceSnapshots, network_runner::NetworkRunner,
    },
    model::{Array, InputSpace, LinearMap, Network, NetworkConfig, encoder::Embedding, weights},
};
use evofa_eval::episode::Episode;
use itertools::Itertools;

fn sample_normal(count: usize, scale: f32, rng: &mut Rng) -> Vec<f32> {
    (0..count).map(|_| scale * random::sample_normal(rng)).collect()
}

/// Every weight is perturbed, so that no batch norm is the identity and no bias is zero.
async fn create_network(head: Head, channel_count: usize, width: usize, rng: &mut Rng) -> Network {
    let channels = (0..channel_count).map(|index| format!("E{index}")).collect();
    let inputs = InputSpace { channels, bands: vec!["a".into(), "b".into()], scale: Scale::Other, range: [0.0, 1.0] };
    let network = NetworkConfig { inputs: &inputs, head, width, seed: 0 }.init(&Device::flex());
    let mut arrays = weights::save_weights(&network).await.unwrap();
    for (name, array) in &mut arrays {
        let values = array.values.iter().zip(sample_normal(array.values.len(), 0.15, rng));
        // The initial bias makes every ReLU active, which would hide an incorrect mask.
        array.values = values.map(|(value, noise)| if name == "adapter.b1" { noise } else { value + noise }).collect();
    }
    weights::load_weights(network, &arrays).unwrap()
}

fn max_relative_error(actual: &[f32], expected: &[f32]) -> f32 {
    let max_magnitude = expected.iter().fold(0.0, |max_magnitude: f32, value| max_magnitude.max(value.abs()));
    actual.iter().zip_eq(expected).map(|(a, b)| (a - b).abs() / max_magnitude).max_by(f32::total_cmp).unwrap()
}

/// Checks embeddings and logits at sizes that leave partial vectors and tiles. The cases cover unpooled images,
/// multiple tiles in each dimension, and an episode that spans several workgroups and two panels of pairs. Each
/// head runs without and with coordinates that bypass the adapter.
pub async fn check_kernels(device: &Device) {
    let rng = &mut random::create_rng(0, Purpose::Sample, [0, 0]);
    for (head, channel_count, width, shots) in [
        (Head::Protonet, 3, 7, vec![vec![1, 1], vec![150, 1, 140], vec![3; 5]]),
        (Head::Matchingnet, 19, 33, vec![vec![2, 5, 3], vec![13, 12]]),
        (Head::Relationnet, 9, 70, vec![vec![2, 1]]),
    ] {
        let network = create_network(head, channel_count, width, rng).await;
        let [cpu, gpu] = [&Device::flex(), device].map(|device| NetworkRunner::new(network.clone(), device).unwrap());
        let windows = sample_normal(5 * 2 * channel_count, 1.0, rng);
        let (centre, matrix) =
            (sample_normal(2 * channel_count, 1.0, rng), sample_normal(2 * channel_count * 41, 1.0, rng));
        for embedding in [None, Some(&Embedding::new(LinearMap { centre: centre.into(), matrix: matrix.into() }, 2))] {
            let expected = cpu.embed_windows(&windows, embedding).await.unwrap();
            let error = max_relative_error(&gpu.embed_windows(&windows, embedding).await.unwrap(), &expected);
            assert!(error < 1e-4, "{head}: the embeddings are off by {error}");
        }

        let adaptation = Adaptation { iterations: 2, snapshots: 2 };
        let mut batch = NetworkBatch::new(sample_normal(300 * width, 1.0, rng).into(), adaptation, 7);
        let snapshots = Array { shape: vec![3, 31, width], values: sample_normal(3 * 31 * width, 0.7, rng).into() };
        let sources = SourceSnapshots::new(&snapshots, 0.3);
        for (number, shots) in shots.into_iter().enumerate() {
            let support = random::sample_distinct(&(0..300).collect_vec(), shots.iter().sum(), rng);
            batch.plain_episodes.push(Episode { number, shots, support, queries: (number..7).collect() });
        }
        batch.adapted_episodes = batch.plain_episodes.clone();
        let expected = cpu.episodes.compute_logits(&batch, Some(&sources)).await.unwrap();
        let error = max_relative_error(&gpu.episodes.compute_logits(&batch, Some(&sources)).await.unwrap(), &expected);
        assert!(error < 1e-5, "{head}: the logits are off by {error}");
        let (plain, adapted) = expected.split_at(expected.len() / 2);
        assert!(max_relative_error(adapted, plain) > 1e-3, "{head}: EvoFA changes too little for the check to show it");

        let relation = network.relation.map(|relation| relation.with_bypass());
        let [cpu, gpu] = [&Device::flex(), device]
            .map(|device| EpisodeRunner::new(network.adapter.to_batched(), head, relation.clone(), device).unwrap());
        (batch.embeddings, batch.bypass_width) = (sample_normal(300 * (width + 9), 1.0, rng).into(), 9);
        batch.adapted_episodes.truncate(1);
        let expected = cpu.compute_logits(&batch, Some(&sources)).await.unwrap();
        let error = max_relative_error(&gpu.compute_logits(&batch, Some(&sources)).await.unwrap(), &expected);
        assert!(error < 1e-5, "{head}: the logits with a bypass are off by {error}");
    }
}
