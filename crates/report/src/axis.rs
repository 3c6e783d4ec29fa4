//! A linear axis with round ticks.

use crate::drawing::round_coord;

/// The largest number of tick intervals before the ends are rounded.
const MAX_INTERVALS: f64 = 7.0;
/// Absorbs rounding error, in tick intervals.
const TOLERANCE: f64 = 1e-6;

/// A range whose ticks are the multiples of 1, 2 or 5 times a power of ten.
#[derive(Clone, Copy)]
pub(crate) struct Axis {
    pub min: f64,
    pub max: f64,
    step: f64,
    decimal_count: usize,
}

impl Axis {
    /// Creates an axis from exactly `min` to `max`, with ticks at least `min_step` apart.
    pub fn new(min: f64, max: f64, min_step: f64) -> Self {
        let min_step = min_step.max((max - min) / MAX_INTERVALS) * (1.0 - TOLERANCE);
        let (mut power, mut decimal_count) = (1e-6, 6_usize);
        while 5.0 * power < min_step {
            (power, decimal_count) = (10.0 * power, decimal_count.saturating_sub(1));
        }
        let step = [power, 2.0 * power].into_iter().find(|&step| step >= min_step).unwrap_or(5.0 * power);
        Self { min, max, step, decimal_count }
    }

    /// Extends both ends to ticks.
    pub fn round_ends(self) -> Self {
        let (first, last) = ((self.min / self.step + TOLERANCE).floor(), (self.max / self.step - TOLERANCE).ceil());
        Self { min: self.min.min(first * self.step), max: self.max.max(last * self.step), ..self }
    }

    /// Returns each tick's value and label.
    pub fn list_ticks(&self) -> Vec<(f64, String)> {
        let first = (self.min / self.step - TOLERANCE).ceil();
        let values = (0..=MAX_INTERVALS as u32 + 2).map(|index| (first + f64::from(index)) * self.step);
        let values = values.filter(|&value| value <= self.max + TOLERANCE * self.step);
        values.map(|value| (value, format!("{value:.*}", self.decimal_count))).collect()
    }

    /// Returns the coordinate of `value`, given those of the axis's two ends.
    pub fn map_value(&self, value: f64, start: f64, end: f64) -> f64 {
        round_coord(start + (end - start) * (value - self.min) / (self.max - self.min))
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::Axis;

    #[test]
    fn ticks_are_round() {
        let join_labels = |axis: Axis| axis.list_ticks().into_iter().map(|(_, label)| label).join(" ");
        assert_eq!(join_labels(Axis::new(42.3, 68.1, 0.0).round_ends()), "40 45 50 55 60 65 70");
        assert_eq!(join_labels(Axis::new(33.0, 91.0, 0.0)), "40 50 60 70 80 90");
        assert_eq!(join_labels(Axis::new(-0.001, 0.073, 0.0).round_ends()), "-0.02 0.00 0.02 0.04 0.06 0.08");
        assert_eq!(join_labels(Axis::new(0.0, 1500.0, 1.0)), "0 500 1000 1500");
        assert_eq!(join_labels(Axis::new(0.0, 3.0, 1.0)), "0 1 2 3");
    }
}
