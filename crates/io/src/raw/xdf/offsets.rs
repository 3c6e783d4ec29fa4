//! Synchronises an XDF stream with the recorder's clock, across resets of the stream's clock.

use evofa_core::{Result, require, sorting::CompactSort, statistics::compute_median};
use itertools::Itertools;

/// Clock offsets that differ by this many seconds belong to different clocks, unless one is an outlier.
const MAX_OFFSET_RESIDUAL: f64 = 1.0;
/// A sample belongs to the segment nearest in time, so segments must lie this many offset intervals apart.
const MIN_SEPARATION_INTERVALS: f64 = 4.0;
/// LabRecorder's interval between clock offsets, in seconds.
const DEFAULT_INTERVAL: f64 = 5.0;
const RESET_MESSAGE: &str = "the stream's clock was reset to a time near its earlier timestamps, so its samples cannot \
                             be aligned with other streams";

/// The offset to the recorder's clock between two resets, as a linear function of time.
struct Segment {
    /// The times of the first and last offsets, on the stream's clock.
    start: f64,
    end: f64,
    intercept: f64,
    slope: f64,
}

/// The segments of a stream, in the order of their times on its clock. A stream without offsets has none.
pub struct ClockCorrection(Vec<Segment>);

impl Segment {
    /// Fits a line to the non-empty `offsets`, with medians, since network delays cause outliers.
    fn fit(offsets: &[(f64, f64)]) -> Result<Self> {
        let pairs = offsets.iter().zip(&offsets[offsets.len() / 2..]).filter(|(a, b)| b.0 > a.0);
        let slope = compute_median(pairs.map(|(a, b)| (b.1 - a.1) / (b.0 - a.0)).collect()).unwrap_or(0.0);
        let intercepts = offsets.iter().map(|(time, offset)| offset - slope * time).collect_vec();
        let intercept = compute_median(intercepts.clone()).unwrap_or(0.0);
        let is_outlier = |other: &f64| (other - intercept).abs() > MAX_OFFSET_RESIDUAL;
        // Real clocks drift by far less than 1%.
        require!(
            slope.abs() < 0.01 && !intercepts.windows(2).any(|pair| pair.iter().all(is_outlier)),
            "{RESET_MESSAGE}"
        );
        let (start, end) = offsets.iter().map(|&(time, _)| time).minmax().into_option().unwrap_or_default();
        Ok(Self { start, end, intercept, slope })
    }
}

impl ClockCorrection {
    /// Splits the (time, offset) pairs in `offsets` where both values jump, and fits each segment.
    pub fn fit(offsets: &[(f64, f64)]) -> Result<Self> {
        let interval = compute_median(offsets.windows(2).map(|pair| (pair[1].0 - pair[0].0).abs()).collect());
        let min_separation = MIN_SEPARATION_INTERVALS * interval.unwrap_or(0.0).max(DEFAULT_INTERVAL);
        let has_same_clock = |a: &(f64, f64), b: &(f64, f64)| {
            (b.0 - a.0).abs() < min_separation || (b.1 - a.1).abs() <= MAX_OFFSET_RESIDUAL
        };
        let segments: Vec<_> = offsets.chunk_by(has_same_clock).map(Segment::fit).try_collect()?;
        let segments = segments.into_iter().sorted_compact_by(|a, b| a.start.total_cmp(&b.start)).collect_vec();
        require!(segments.windows(2).all(|pair| pair[1].start - pair[0].end >= min_separation), "{RESET_MESSAGE}");
        Ok(Self(segments))
    }

    /// Converts `time` to the recorder's clock.
    pub fn correct_time(&self, time: f64) -> f64 {
        let index = self.0.partition_point(|segment| segment.start <= time).saturating_sub(1);
        let segment = match &self.0[index..] {
            [] => return time,
            [previous, next, ..] if next.start - time < time - previous.end => next,
            [segment, ..] => segment,
        };
        time + segment.intercept + segment.slope * time
    }
}
