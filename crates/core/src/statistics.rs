//! Descriptive statistics.

/// Returns the median (the upper one for an even count), or `None` if `values` is empty.
pub fn compute_median(mut values: Vec<f64>) -> Option<f64> {
    let middle = values.len() / 2;
    (!values.is_empty()).then(|| *values.select_nth_unstable_by(middle, f64::total_cmp).1)
}
