//! Benchmarks a device's inference throughput on a small synthetic job, which also compiles every inference shader.

use burn::tensor::Device;
use evofa_core::{Head, Result, method::Adaptation, session::Scale};
use evofa_eval::episode::Episode;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use web_time::Instant;

use crate::{
    fewshot::{
        batch::NetworkBatch,
        evofa::{SAMPLE_ROWS, SourceSnapshots},
        network_runner::NetworkRunner,
    },
    kernels::{self, count_step_operations, estimate_backbone_operations},
    model::{Array, InputSpace, NetworkConfig},
};

const CHANNEL_COUNT: usize = 62;
const WIDTH: usize = 32;
const SHOTS: [usize; 3] = [5; 3];
const ADAPTATION: Adaptation = Adaptation { iterations: 1, snapshots: 4 };
/// The multiply-adds that take as long as one bypass value, which is bound by memory.
const BYPASS_COST: usize = 32;
/// The workload grows until it takes this long: `[CPU, GPU]`. A GPU needs longer because its latency is milliseconds.
const MIN_SECONDS: [f64; 2] = [0.004, 0.02];
/// The number of windows or episodes in each attempt. The first attempt is a warm-up.
const WORKLOAD_SIZES: [usize; 7] = [1, 1, 4, 16, 64, 256, 1024];

/// Multiply-adds per second, as counted by [`kernels`].
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Throughput {
    pub backbone: f64,
    pub episodes: f64,
}

impl Throughput {
    /// Returns the estimated seconds for these backbone and episode multiply-adds.
    pub fn estimate_seconds(self, [backbone, episodes]: [f64; 2]) -> f64 {
        backbone / self.backbone + episodes / self.episodes
    }
}

/// Returns the multiply-adds of an episode with `shot_count` shots in total, for an adapter of `width` and embeddings of
/// `embedding_width`. `adaptation` is `None` without EvoFA.
pub fn count_episode_operations(
    shot_count: usize,
    [width, embedding_width]: [usize; 2],
    adaptation: Option<Adaptation>,
) -> f64 {
    let step_count = adaptation.map_or(0, |adaptation| 2 * adaptation.iterations * adaptation.snapshots);
    let forward_pass = (shot_count + 30) * (2 * width * width + BYPASS_COST * (embedding_width - width));
    forward_pass as f64 + step_count as f64 * count_step_operations(shot_count + SAMPLE_ROWS, width)
}

/// Measures the throughput of `device` for embedding windows and for adapting episodes.
pub async fn measure_throughput(device: &Device) -> Result<Throughput> {
    let simulate_values = |count: usize| (0..count).map(|index| (index * 37 % 101) as f32 / 100.0).collect_vec();
    let (channels, bands) = (vec![String::new(); CHANNEL_COUNT], vec![String::new()]);
    let inputs = InputSpace { channels, bands, scale: Scale::Other, range: [0.0, 1.0] };
    let network = NetworkConfig { inputs: &inputs, head: Head::Protonet, width: WIDTH, seed: 0 }.init(&Device::flex());
    let runner = NetworkRunner::new(network, device)?;
    let shape = vec![ADAPTATION.snapshots, 2 * SAMPLE_ROWS, WIDTH];
    let table = Array { values: simulate_values(shape.iter().product()).into(), shape };
    let (sources, shot_count) = (SourceSnapshots::new(&table, 0.03), SHOTS.iter().sum());
    let episode = Episode { number: 0, shots: SHOTS.into(), support: (0..shot_count).collect(), queries: vec![0; 30] };

    let mut rates = [0.0_f64; 2];
    for (workload, rate) in rates.iter_mut().enumerate() {
        for (attempt, size) in WORKLOAD_SIZES.into_iter().enumerate() {
            let start = Instant::now();
            let operations = if workload == 0 {
                runner.embed_windows(&simulate_values(size * CHANNEL_COUNT), None).await?;
                estimate_backbone_operations(CHANNEL_COUNT, WIDTH)
            } else {
                let mut batch = NetworkBatch::new(table.values.clone(), ADAPTATION, 0);
                batch.adapted_episodes = vec![episode.clone(); size];
                runner.episodes.compute_logits(&batch, Some(&sources)).await?;
                count_episode_operations(shot_count, [WIDTH; 2], Some(ADAPTATION))
            };
            // A browser's clock has low resolution, and can measure zero.
            let seconds = start.elapsed().as_secs_f64().max(1e-3);
            *rate = rate.max(size as f64 * operations / seconds);
            // Measure at least two sizes, so that one stall cannot make the device appear slow.
            if attempt > 1 && seconds > MIN_SECONDS[usize::from(!kernels::is_cpu(device))] {
                break;
            }
        }
    }
    Ok(Throughput { backbone: rates[0], episodes: rates[1] })
}
