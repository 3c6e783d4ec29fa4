//! Parses timestamps, and estimates the sample rate and the gaps from a time column.

use evofa_core::statistics::compute_median;
use itertools::Itertools;

use crate::containers::table::parse_float;

const STANDARD_RATES: [f64; 16] =
    [100., 125., 128., 160., 200., 220., 250., 256., 300., 500., 512., 600., 1000., 1024., 2000., 2048.];
/// Headsets send samples in bursts, so a shorter pause is not a gap.
const MIN_GAP_SECONDS: f64 = 0.5;
/// The lowest rate, in Hz, at which rows are treated as raw samples.
pub const MIN_SAMPLE_RATE: f64 = 20.0;
const DAY_SECONDS: f64 = 86_400.0;
/// The years 1982 to 2064 as spreadsheet serial dates.
const SERIAL_DAYS: std::ops::Range<f64> = 30_000.0..60_000.0;

/// The sample rate and gaps that a time column implies.
pub struct Clock {
    pub rate: f64,
    /// The index of the first sample after each gap.
    pub gap_ends: Vec<usize>,
}

/// Returns whether `name` is a conventional name for a time column.
pub fn is_time_header(name: &str) -> bool {
    let name = name.to_lowercase();
    name.starts_with("time") || ["t", "ms", "sec", "seconds", "datetime"].contains(&name.as_str())
}

/// Parses a number, or a timestamp such as 2024-01-31 12:00:53.329, as seconds. Only year-first dates are used.
pub fn parse_time(cell: &str) -> Option<f64> {
    let Some((before, rest)) = cell.split_once(':') else { return cell.parse().ok().or_else(|| parse_float(cell)) };
    let ((date, hours), (minutes, seconds)) =
        (before.rsplit_once([' ', 'T']).unwrap_or(("", before)), rest.split_once(':')?);
    let parts = [hours, minutes, seconds.split(['+', '-', 'Z', ' ']).next()?];
    let time_of_day = parts.into_iter().try_fold(0.0, |sum, part| Some(60.0 * sum + parse_float(part)?))?;
    Some(count_days(date).unwrap_or(0.0) * DAY_SECONDS + time_of_day)
}

/// Returns the days since 1970 in the Gregorian calendar.
fn count_days(date: &str) -> Option<f64> {
    let (year, month, day) =
        date.split(['-', '/']).map(|part| part.parse::<u16>().map(i32::from).ok()).collect_tuple()?;
    let (year, month, day) = (year.filter(|&year| year > 1900)?, month?, day?);
    // In a year that starts in March, the leap day comes last.
    let (year, month) = if month < 3 { (year - 1, month + 9) } else { (year, month - 3) };
    Some((365 * year + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + day - 719_469).into())
}

/// Formats a count of `days` since 1970 as 2024-01-31. It inverts [`count_days`].
pub fn format_date(days: i128) -> String {
    // Years start in March, and the calendar repeats after four centuries.
    let quarter_days = 4 * (days + 719_468) + 3;
    let (century, century_quarters) = (quarter_days.div_euclid(146_097), quarter_days.rem_euclid(146_097) | 3);
    let (year, day_of_year) = (100 * century + century_quarters / 1461, century_quarters % 1461 / 4);
    let month = (5 * day_of_year + 2) / 153;
    format!("{:04}-{:02}-{:02}", year + month / 10, (month + 2) % 12 + 1, day_of_year - (153 * month + 2) / 5 + 1)
}

/// Converts `times` to seconds if they are spreadsheet serial dates (days since 1900), detected by their tiny range.
pub fn convert_serial_days(mut times: Vec<f64>) -> Vec<f64> {
    let (min, max) = times.iter().copied().filter(|time| time.is_finite()).minmax().into_option().unwrap_or_default();
    // If these were seconds, the file would be shorter than any window.
    if SERIAL_DAYS.contains(&min) && max - min < 0.5 {
        times.iter_mut().for_each(|time| *time = (*time * DAY_SECONDS * 1e4).round() / 1e4);
    }
    times
}

/// Rounds `rate` to the nearest standard rate within the relative `tolerance`, or else to three decimals.
pub fn round_rate(rate: f64, tolerance: f64) -> f64 {
    let compute_error = |standard: &f64| (rate / standard - 1.0).abs();
    let nearest = STANDARD_RATES.into_iter().min_by(|a, b| compute_error(a).total_cmp(&compute_error(b)));
    nearest.filter(|standard| compute_error(standard) < tolerance).unwrap_or((1000.0 * rate).round() / 1000.0)
}

impl Clock {
    /// Estimates the clock of the time column `name`, or returns `None` if `times` is constant or just counts rows.
    pub fn estimate(times: &[f64], name: &str) -> Option<Self> {
        let times = convert_serial_days(times.into());
        let (indices, times): (Vec<usize>, Vec<f64>) =
            times.into_iter().enumerate().filter(|(_, time)| time.is_finite()).unzip();
        let steps = times.windows(2).map(|pair| pair[1] - pair[0]);
        let steps = steps
            .map(|step| if (-DAY_SECONDS..60.0 - DAY_SECONDS).contains(&step) { step + DAY_SECONDS } else { step })
            .collect_vec();
        // Rows in a burst share one timestamp, so steps are averaged over blocks of rows.
        let block_length = (steps.len() / 3).clamp(1, 1024);
        let block_means = steps.chunks_exact(block_length).map(|block| block.iter().sum::<f64>() / block.len() as f64);
        let (mean_step, median_step) = (compute_median(block_means.collect())?, compute_median(steps.clone())?);
        let has_unit = |unit: &str| name.to_lowercase().split(|c: char| !c.is_alphabetic()).contains(&unit);
        let is_milliseconds = has_unit("ms") || times[0] > 1e11;
        // In bursts, the median step measures the time to store a sample, not the sampling interval.
        let is_bursty = median_step < 0.05 * mean_step && median_step < if is_milliseconds { 0.2 } else { 2e-4 };
        let typical_step = if is_bursty { mean_step } else { median_step };
        let ticks_per_second = match name {
            _ if times[0] > 1e14 => 1e6,
            _ if is_milliseconds => 1e3,
            _ if has_unit("us") || has_unit("µs") => 1e6,
            _ if has_unit("min") => 1.0 / 60.0,
            "TimeStamp" => 1.0,
            _ if steps.iter().take(1000).all(|&step| step == 1.0) => return None,
            _ if typical_step > 1.0 / MIN_SAMPLE_RATE => 1e3,
            _ => 1.0,
        };
        let starts_burst = |step: f64| is_bursty && step > 2.0 * mean_step;
        let burst_interval =
            compute_median(steps.iter().copied().filter(|&step| starts_burst(step)).collect()).unwrap_or(0.0);
        let max_step = (MIN_GAP_SECONDS * ticks_per_second).max(10.0 * typical_step).max(1.8 * burst_interval);

        // Points are (row, elapsed time). Within a burst, only the first sample's time is informative.
        let (mut segments, mut gap_ends, mut elapsed) = (vec![Vec::new()], Vec::new(), 0.0);
        segments[0].extend((burst_interval == 0.0).then_some((indices[0] as f64, 0.0)));
        for (&row, &step) in indices[1..].iter().zip(&steps) {
            elapsed += step;
            if step.abs() > max_step {
                gap_ends.push(row);
                segments.push(Vec::new());
            }
            if burst_interval == 0.0 || (starts_burst(step) && step <= max_step) {
                segments.last_mut()?.push((row as f64, elapsed));
            }
        }
        let rate = ticks_per_second / fit_common_slope(&segments).unwrap_or(mean_step);
        (rate.is_finite() && rate >= 1e-3).then(|| Self { rate: round_rate(rate, 0.01), gap_ends })
    }
}

/// Fits one least-squares slope to all `segments`, which is less sensitive to jitter than using their endpoints.
pub fn fit_common_slope(segments: &[Vec<(f64, f64)>]) -> Option<f64> {
    let (mut covariance, mut variance) = (0.0, 0.0);
    for points in segments.iter().filter(|points| !points.is_empty()) {
        let mean_x = points.iter().map(|(x, _)| x).sum::<f64>() / points.len() as f64;
        covariance += points.iter().map(|(x, y)| (x - mean_x) * (y - points[0].1)).sum::<f64>();
        variance += points.iter().map(|(x, _)| (x - mean_x).powi(2)).sum::<f64>();
    }
    (variance > 0.0).then(|| covariance / variance)
}

#[cfg(test)]
mod tests {
    #[test]
    fn format_date_inverts_count_days() {
        assert_eq!([0, 19_782, 19_783].map(super::format_date), ["1970-01-01", "2024-02-29", "2024-03-01"]);
        for days in -25_000..60_000 {
            assert_eq!(super::count_days(&super::format_date(days)), Some(days as f64));
        }
    }
}
