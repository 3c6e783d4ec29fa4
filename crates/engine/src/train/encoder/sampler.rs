//! Samples the encoder's training batches: a few episodes of one session, on a random part of its montage.

use evofa_core::{
    Result,
    random::{self, Purpose, Rng},
    session::Windows,
    sorting::CompactSort,
};
use evofa_eval::episode::ClassPools;
use itertools::{Itertools, iproduct};
use rand::{RngExt, seq::IndexedRandom};

use super::{
    augmentation::{SimulatedSource, simulate_reference},
    corpus::EncoderCorpus,
};
use crate::{model::encoder::FeatureLayout, train::validation::create_pools};

/// The episodes in a batch.
pub const BATCH_EPISODES: usize = 8;
const SHOTS: usize = 5;
const MAX_WAYS: usize = 4;
/// The pairs of consecutive windows in a batch, whose differences are samples of the noise.
const NOISE_PAIRS: usize = 64;
/// A step's time is cubic in the feature count, so a larger montage is always cut to a subset.
const MAX_FEATURES: usize = 160;
const MAX_BANDS: usize = 16;
const SUBSET_PROBABILITY: f64 = 0.3;
const REFERENCE_PROBABILITY: f64 = 0.1;
const SOURCE_PROBABILITY: f64 = 0.3;

/// One training step's windows.
pub struct TrainingBatch {
    pub layout: FeatureLayout,
    pub class_count: usize,
    pub shot_count: usize,
    /// `[BATCH_EPISODES, classes, shots then queries, features]`
    pub episodes: Vec<f32>,
    /// `[pairs, 2, features]`
    pub pairs: Vec<f32>,
}

/// The held-out folds of every training session.
pub struct BatchSampler {
    /// By montage group, then by session.
    pools: Vec<Vec<ClassPools>>,
    seed: u64,
}

impl BatchSampler {
    /// Splits the training sessions of `corpus` as an evaluation would.
    pub fn new(corpus: &EncoderCorpus, seed: u64) -> Result<Self> {
        let pools = corpus.iter_training_groups().map(|group| group.training.iter().map(create_pools).collect());
        Ok(Self { pools: pools.collect::<Result<_>>()?, seed })
    }

    /// Returns the batch of `step`. A montage is drawn in proportion to the square root of its session count, so that
    /// the largest data set does not dominate.
    pub fn sample_batch(&self, corpus: &EncoderCorpus, step: usize) -> TrainingBatch {
        let rng = &mut random::create_rng(self.seed, Purpose::Training, [step, 0]);
        let groups = corpus.groups.iter().zip(&self.pools).collect_vec();
        let &(group, pools) =
            groups.choose_weighted(rng, |(_, pools)| (pools.len() as f64).sqrt()).expect("a group has a session");
        let index = rng.random_range(0..pools.len());
        let (session, pools) = (&group.training[index], &pools[index]);
        let (layout, features) = select_features(&group.layout, rng);

        // A simulated task has two classes: one real class without and with a source.
        let is_simulated = rng.random_bool(SOURCE_PROBABILITY);
        let class_count = if is_simulated { 2 } else { session.classes.len().min(MAX_WAYS) };
        let classes = random::sample_distinct(&(0..session.classes.len()).collect_vec(), class_count, rng);
        let (shot_count, mut windows) = (SHOTS.min(pools.find_max_shots().0), Vec::new());
        for _ in 0..BATCH_EPISODES {
            let (number, seed) = (rng.random::<u16>().into(), rng.random::<u64>());
            for (offset, &class) in (0..).zip(&classes) {
                let (class, seed) = if is_simulated { (classes[0], seed ^ offset) } else { (class, seed) };
                let episode = pools.sample_episode(number, shot_count, seed);
                for rows in [&episode.support, &episode.queries] {
                    windows.extend(rows.chunks(rows.len() / session.classes.len()).nth(class).into_iter().flatten());
                }
            }
        }
        let episode_rows = windows.len();
        let pairs = session.trials.iter().flat_map(|trial| trial.windows.windows(2)).collect_vec();
        windows.extend((0..NOISE_PAIRS).filter_map(|_| pairs.choose(rng)).copied().flatten());

        let mut rows = gather_features(&session.windows, &windows, &features);
        if rng.random_bool(REFERENCE_PROBABILITY) {
            simulate_reference(&mut rows, &layout, rng);
        }
        let pairs = rows.split_off(episode_rows * features.len());
        if is_simulated {
            let get_mean = |j: usize| rows.iter().skip(j).step_by(features.len()).sum::<f32>() / episode_rows as f32;
            let source = SimulatedSource::new(&layout, &(0..features.len()).map(get_mean).collect_vec(), rng);
            let class_length = rows.len() / (2 * BATCH_EPISODES);
            let second_classes = rows.chunks_mut(class_length).skip(1).step_by(2);
            second_classes
                .flat_map(|class| class.chunks_mut(features.len()))
                .for_each(|row| source.add_power(row, rng));
        }
        TrainingBatch { layout, class_count, shot_count, episodes: rows, pairs }
    }
}

/// Returns the layout of a random subset of the channels and of adjacent bands, and its features' indices.
fn select_features(layout: &FeatureLayout, rng: &mut Rng) -> (FeatureLayout, Vec<usize>) {
    let band_count = layout.edges.len().min(MAX_BANDS);
    let first_band = rng.random_range(0..=layout.edges.len() - band_count);
    let bands = first_band..first_band + band_count;
    let max_count = layout.positions.len().min(MAX_FEATURES / band_count);
    let channel_count = if rng.random_bool(SUBSET_PROBABILITY) { rng.random_range(2..=max_count) } else { max_count };
    let channels = random::sample_distinct(&(0..layout.positions.len()).collect_vec(), channel_count, rng);
    let channels = channels.into_iter().sorted_compact().collect_vec();
    let features = iproduct!(&channels, bands.clone()).map(|(channel, band)| channel * layout.edges.len() + band);
    let positions = channels.iter().map(|&channel| layout.positions[channel]).collect();
    (FeatureLayout { positions, edges: layout.edges[bands].to_vec() }, features.collect())
}

fn gather_features(windows: &Windows, indices: &[usize], features: &[usize]) -> Vec<f32> {
    iproduct!(indices, features).map(|(&window, &feature)| windows.row(window)[feature]).collect()
}
