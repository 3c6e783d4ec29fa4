//! Finds the sample rate and gaps of an XDF stream, and removes timestamp jitter.

use evofa_core::{Error, Result, diagnostic::Diagnostics, require};
use itertools::{Itertools, chain};

use crate::{
    raw::timeline::{Span, Timeline},
    tables::timestamps::{Clock, fit_common_slope},
};

/// Timestamps are fitted over about this many seconds, so that dropped samples shift only nearby markers.
const SPAN_SECONDS: f64 = 10.0;
/// The largest relative difference between the measured and nominal rates at which the nominal rate is used.
const RATE_TOLERANCE: f64 = 0.02;

/// Determines the sample rate and gaps from the sample `times`, and fits a line to each span of them.
pub fn build_timeline(times: &[f64], nominal_rate: f64, diagnostics: &mut Diagnostics) -> Result<Timeline> {
    let elapsed = times.iter().map(|time| time - times[0]).collect_vec();
    let Clock { rate: measured_rate, gap_ends } = Clock::estimate(&elapsed, "TimeStamp")
        .ok_or_else(|| Error::Invalid("the EEG stream's timestamps do not increase".into()))?;
    let is_nominal = (measured_rate - nominal_rate).abs() <= RATE_TOLERANCE * nominal_rate;
    let rate = if is_nominal { nominal_rate } else { measured_rate };
    if !is_nominal {
        diagnostics.add_flag(format!(
            "The EEG stream states {nominal_rate} Hz, but its timestamps give {measured_rate} Hz, which is used."
        ));
    }
    let mut spans = Vec::new();
    for (start, end) in chain!([0], gap_ends, [times.len()]).tuple_windows() {
        require!(
            start == 0 || times[start] > times[start - 1],
            "the EEG stream's timestamps decrease at sample {start}"
        );
        let span_count = (((end - start) as f64 / (SPAN_SECONDS * rate).max(2.0)) as usize).max(1);
        let length = (end - start).div_ceil(span_count);
        for (span_times, first_sample) in times[start..end].chunks(length).zip((start..).step_by(length)) {
            let points = span_times.iter().enumerate().map(|(index, &time)| (index as f64, time)).collect();
            let clock_step = fit_common_slope(&[points]).filter(|&step| step * rate > 0.5).unwrap_or(1.0 / rate);
            let sample_count = span_times.len();
            let mean_time = span_times.iter().sum::<f64>() / sample_count as f64;
            let clock_start = mean_time - clock_step * (sample_count - 1) as f64 / 2.0;
            let follows_gap = start > 0 && first_sample == start;
            spans.push(Span { clock_start, clock_step, first_sample, sample_count, follows_gap });
        }
    }
    Ok(Timeline { spans, rate })
}
