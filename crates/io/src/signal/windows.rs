//! Locates the windows of a recording's trials, and the windows at which the filters restart.

use std::ops::Range;

use evofa_core::{Result, limits, sorting::CompactSort};
use itertools::Itertools;

use super::{EegChannels, trials::TrialSegment};

/// The location of a window in its recording.
pub struct Window {
    /// The index of the first sample.
    pub start: usize,
    pub segment_index: usize,
    /// Whether the filters keep their state from the previous window. Otherwise they restart at `start`.
    pub continues_filters: bool,
}

/// Divides `segments` into windows, without those that screening found dead. `length` and `step` are in samples, and
/// `step` may be fractional.
///
/// The filters never carry a sample of one segment into a window of another, even where epochs overlap.
pub fn locate_windows(segments: &[TrialSegment], eeg: &EegChannels, length: usize, step: f64) -> Result<Vec<Window>> {
    let mut windows = Vec::new();
    for (segment_index, exclusive) in find_exclusive_ranges(segments).into_iter().enumerate() {
        let Range { start, end } = eeg.to_sample_range(&segments[segment_index].seconds);
        let (exclusive, mut previous_start) = (eeg.to_sample_range(&exclusive), None);
        let starts = (0..).map(|index| start.saturating_add((f64::from(index) * step.max(1.0)).round() as usize));
        for start in starts.take_while(|start| start.saturating_add(length.max(1)) <= end) {
            if eeg.dead_window_starts.contains(&start) {
                previous_start = None;
                continue;
            }
            let is_exclusive = |previous: usize| exclusive.start <= previous && start <= exclusive.end;
            let continues_filters = previous_start.replace(start).is_some_and(is_exclusive);
            windows.push(Window { start, segment_index, continues_filters });
            limits::WINDOWS.check(windows.len())?;
        }
    }
    Ok(windows)
}

/// Returns, for each segment, the times from the end of all earlier segments to the start of the next one. The order is
/// that of the original recording, in which epochs may overlap.
fn find_exclusive_ranges(segments: &[TrialSegment]) -> Vec<Range<f64>> {
    let get_start = |index: usize| segments[index].seconds.start + segments[index].time_offset;
    let order = (0..segments.len()).sorted_compact_by(|&a, &b| get_start(a).total_cmp(&get_start(b))).collect_vec();
    let (mut ranges, mut earlier_end) = (vec![0.0..0.0; segments.len()], f64::MIN);
    for (rank, &index) in order.iter().enumerate() {
        let TrialSegment { seconds, time_offset, .. } = &segments[index];
        let next_start = order.get(rank + 1).map_or(f64::MAX, |&next| get_start(next));
        ranges[index] = earlier_end - time_offset..next_start - time_offset;
        earlier_end = earlier_end.max(seconds.end + time_offset);
    }
    ranges
}
