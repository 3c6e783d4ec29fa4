//! Estimates a GPU's throughput from timed batches.

/// A shorter batch is dominated by latency, so its measured rate is only a lower bound.
const RELIABLE_SECONDS: f64 = 0.2;

/// Returns the new rate. It falls at most fourfold, since shader compilation or a busy host also slows a batch.
pub fn update_rate(rate: f64, operations: f64, seconds: f64) -> f64 {
    // A browser's clock is coarse, and can measure zero.
    let measured = operations / seconds.max(1e-3);
    measured.max(if seconds < RELIABLE_SECONDS { rate } else { rate / 4.0 })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn update_rate_decreases_only_for_long_batches() {
        assert_eq!(update_rate(1e9, 1e9, 0.01), 1e11);
        assert_eq!(update_rate(1e9, 1e3, 0.01), 1e9);
        assert_eq!(update_rate(1e9, 5e8, 1.0), 5e8);
        assert_eq!(update_rate(1e9, 1e3, 1.0), 2.5e8);
    }
}
