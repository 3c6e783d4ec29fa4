//! Finds the windows that a recording shares with the calibration, and measures how far its features are shifted.

use std::collections::{HashMap, HashSet};

use evofa_core::{
    Result,
    session::{UnlabelledRecording, Windows},
    sorting::CompactSort,
    statistics::compute_median,
    text::format_count,
};
use evofa_eval::split::has_start_within;
use itertools::{Itertools, izip};

/// A median feature shift of more than this many calibration standard deviations exceeds ordinary drift.
const MAX_SHIFT: f64 = 3.0;

/// The sorted start times of the calibration's windows, keyed by the identity of their raw recording.
pub type StartTimes = HashMap<u64, Vec<f64>>;

/// How a recording relates to the calibration.
pub struct RecordingComparison {
    /// Whether each window repeats or overlaps a calibration window.
    pub in_calibration: Vec<bool>,
    /// Whether the features are shifted by more than [`MAX_SHIFT`].
    pub is_shifted: bool,
    pub warnings: Vec<String>,
}

/// Compares `recording` with the calibration: the rows of `windows` at `indices`, which start at `starts`.
///
/// Returns an error if their features are incompatible.
pub fn compare_recordings(
    windows: &Windows,
    indices: &[usize],
    starts: &StartTimes,
    recording: &UnlabelledRecording,
) -> Result<RecordingComparison> {
    let combined = windows.concat(&recording.windows)?;
    let (queries, originals) =
        ((windows.window_count()..combined.window_count()).collect_vec(), combined.find_original_indices());
    let calibration_originals: HashSet<usize> = indices.iter().map(|&window| originals[window]).collect();
    // Calibration windows are aligned to events, so the same samples can appear in windows with different values.
    let overlaps = |(identity, start)| {
        starts.get(&identity).is_some_and(|starts| has_start_within(starts, start, combined.seconds * (1.0 - 1e-3)))
    };
    let in_calibration = izip!(&queries, &recording.positions).map(|(&window, position)| {
        calibration_originals.contains(&originals[window]) || position.in_recording.is_some_and(overlaps)
    });
    let (in_calibration, mut warnings) = (in_calibration.collect_vec(), Vec::new());
    let unmarked = in_calibration.iter().positions(|is_marked| !is_marked).map(|index| queries[index]).collect_vec();
    if unmarked.len() < queries.len() {
        let marked = format_count(queries.len() - unmarked.len(), "window");
        warnings.push(format!("Part of the calibration, and marked so: {marked}. Count no accuracy on those."));
    }
    if combined.has_near_duplicates(&unmarked, indices) {
        let warning = "Windows that are not marked look like the calibration's, computed another way. Count no \
                       accuracy on this recording.";
        warnings.push(warning.into());
    }
    let is_shifted = measure_shift(&combined, indices, &queries) > MAX_SHIFT;
    Ok(RecordingComparison { in_calibration, is_shifted, warnings })
}

/// Returns the median shift of the feature means from `calibration` to `recording`, in calibration standard deviations.
fn measure_shift(windows: &Windows, calibration: &[usize], recording: &[usize]) -> f64 {
    let [before, after] = [calibration, recording].map(|indices| windows.compute_mean(indices));
    let moments = izip!(before, after, windows.sum_squares_within([calibration]));
    let shifts = moments.map(|(before, after, squares)| {
        (after - before).abs() / (squares / calibration.len() as f64).sqrt().max(1e-12)
    });
    compute_median(shifts.collect()).unwrap_or(0.0)
}

/// Returns the start times of the windows of `calibration` that equal a row of `windows` at `indices`.
pub fn list_starts(calibration: &UnlabelledRecording, windows: &Windows, indices: &[usize]) -> StartTimes {
    let rows: HashSet<&[u8]> = indices.iter().map(|&window| bytemuck::cast_slice(windows.row(window))).collect();
    let has_match = |&window: &usize| rows.contains(bytemuck::cast_slice::<_, u8>(calibration.windows.row(window)));
    let matching = (0..calibration.windows.window_count()).filter(has_match);
    let starts = matching.filter_map(|window| calibration.positions[window].in_recording);
    starts.sorted_compact_by(|a, b| a.1.total_cmp(&b.1)).into_group_map()
}
