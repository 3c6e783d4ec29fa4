//! Seeded random number streams. Results depend only on the seed and stream indices, not on the device or worker.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// The generator of every stream.
pub type Rng = ChaCha8Rng;

/// The use of a stream. The discriminants seed the generator: changing one changes every report.
#[derive(Clone, Copy)]
pub enum Purpose {
    Episode = 1,
    SourceRows = 2,
    Weights = 3,
    Training = 4,
    Snapshots = 5,
    Sample = 6,
    Relabelling = 7,
    CoordinateDescent = 8,
    SubjectSplit = 9,
    Tsne = 10,
    Design = 11,
}

/// Creates the generator of the stream that `seed`, `purpose` and `indices` identify.
pub fn create_rng(seed: u64, purpose: Purpose, indices: [usize; 2]) -> Rng {
    let words = [seed, purpose as u64, indices[0] as u64, indices[1] as u64];
    let mut key = [0; 32];
    key.copy_from_slice(words.map(u64::to_le_bytes).as_flattened());
    Rng::from_seed(key)
}

/// Samples `count` items without replacement. A shorter sample is a prefix of a longer one, so shot curves are smooth.
pub fn sample_distinct<T: Copy>(pool: &[T], count: usize, rng: &mut Rng) -> Vec<T> {
    assert!(count <= pool.len(), "cannot sample {count} distinct items from {}", pool.len());
    let mut is_sampled = vec![false; pool.len()];
    std::iter::repeat_with(|| rng.random_range(0..pool.len()))
        .filter(|&index| !std::mem::replace(&mut is_sampled[index], true))
        .map(|index| pool[index])
        .take(count)
        .collect()
}

/// Samples the standard normal distribution.
pub fn sample_normal(rng: &mut Rng) -> f32 {
    rng.sample(rand_distr::StandardNormal)
}
