//! Exact t-SNE (van der Maaten and Hinton, 2008) for a few hundred points. It is implemented here because the result
//! must depend only on the seed, and not on a thread pool.

use evofa_core::random::{self, Purpose};
use itertools::Itertools;

const PERPLEXITY: f64 = 30.0;
const STEP_COUNT: usize = 500;
/// The early exaggeration factor for the first half of the steps, which lets clusters form before they spread.
const EXAGGERATION: f64 = 12.0;

/// Embeds `rows` in two dimensions.
///
/// # Shapes
/// - rows: `[point_count, feature_count]`
/// - output: `[point_count, 2]`
pub fn compute_embedding(rows: &[&[f32]], seed: u64) -> Vec<[f64; 2]> {
    let (count, rng) = (rows.len(), &mut random::create_rng(seed, Purpose::Tsne, [0, 0]));
    let conditional = (0..count).map(|i| compute_affinities(rows, i)).collect_vec();
    let mut positions =
        (0..count).map(|_| [(); 2].map(|()| 1e-4 * f64::from(random::sample_normal(rng)))).collect_vec();
    let (mut velocities, learning_rate) = (vec![[0.0; 2]; count], (count as f64 / EXAGGERATION).max(50.0));
    for step in 0..STEP_COUNT {
        let (exaggeration, momentum) = if step < STEP_COUNT / 2 { (EXAGGERATION, 0.5) } else { (1.0, 0.8) };
        let kernel = |i: usize, j: usize| {
            1.0 / (1.0 + (positions[i][0] - positions[j][0]).powi(2) + (positions[i][1] - positions[j][1]).powi(2))
        };
        let total = 2.0 * (0..count).tuple_combinations().map(|(i, j)| kernel(i, j)).sum::<f64>();
        for (i, velocity) in velocities.iter_mut().enumerate() {
            *velocity = velocity.map(|v| momentum * v);
            for j in 0..count {
                let (affinity, similarity) =
                    ((conditional[i][j] + conditional[j][i]) / (2 * count) as f64, kernel(i, j));
                let force = 4.0 * learning_rate * (exaggeration * affinity - similarity / total) * similarity;
                (0..2).for_each(|axis| velocity[axis] -= force * (positions[i][axis] - positions[j][axis]));
            }
        }
        for (point, velocity) in positions.iter_mut().zip(&velocities) {
            *point = [point[0] + velocity[0], point[1] + velocity[1]];
        }
    }
    positions
}

/// Returns the conditional probabilities p(j | `index`), under the Gaussian whose bandwidth gives the perplexity.
fn compute_affinities(rows: &[&[f32]], index: usize) -> Vec<f64> {
    let compute_distance = |(other, row): (usize, &&[f32])| match other == index {
        true => f64::INFINITY,
        false => row.iter().zip(rows[index]).map(|(a, b)| f64::from(a - b).powi(2)).sum(),
    };
    let distances = rows.iter().enumerate().map(compute_distance).collect_vec();
    let min_distance = distances.iter().copied().fold(f64::INFINITY, f64::min);
    let softmax = |log_precision: f64| {
        let weights =
            distances.iter().map(|distance| (log_precision.exp() * (min_distance - distance)).exp()).collect_vec();
        let total: f64 = weights.iter().sum();
        weights.into_iter().map(|weight| weight / total).collect_vec()
    };
    let (target_entropy, mut low, mut high) = (PERPLEXITY.min(rows.len() as f64 / 3.0).ln(), -40.0, 40.0);
    for _ in 0..30 {
        let middle = (low + high) / 2.0;
        let entropy: f64 = softmax(middle).iter().filter(|&&p| p > 0.0).map(|p| -p * p.ln()).sum();
        *(if entropy > target_entropy { &mut low } else { &mut high }) = middle;
    }
    softmax(low)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn embedding_separates_clusters_and_affinities_match_perplexity() {
        let rng = &mut random::create_rng(0, Purpose::Sample, [0, 0]);
        let sample_point = |i: usize| {
            (0..10).map(|axis| random::sample_normal(rng) + if axis == i % 3 { 8.0 } else { 0.0 }).collect_vec()
        };
        let points = (0..120).map(sample_point).collect_vec();
        let rows = points.iter().map(Vec::as_slice).collect_vec();
        let entropy: f64 = compute_affinities(&rows, 7).iter().filter(|&&p| p > 0.0).map(|p| -p * p.log2()).sum();
        assert!((entropy.exp2() - 30.0).abs() < 0.01);

        let positions = compute_embedding(&rows, 0);
        let distance =
            |i: usize, j: usize| (positions[i][0] - positions[j][0]).hypot(positions[i][1] - positions[j][1]);
        let (within, between): (Vec<_>, Vec<_>) = (0..120).tuple_combinations().partition(|(i, j)| i % 3 == j % 3);
        let max_within = within.iter().map(|&(i, j)| distance(i, j)).fold(0.0, f64::max);
        assert!(between.iter().all(|&(i, j)| distance(i, j) > max_within));
    }
}
