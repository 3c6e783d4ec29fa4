//! Splits, episodes, design checks and the statistics that turn predictions into scores.

mod checks;
pub mod episode;
pub mod interval;
pub mod outcome;
pub mod permutation;
pub mod permuted_episodes;
pub mod plan;
pub mod prediction_counts;
pub mod rows;
pub mod scores;
pub mod split;
pub mod stimuli;
pub mod summary;
pub mod tsne;
pub mod units;
