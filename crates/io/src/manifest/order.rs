//! Puts the files of one session in time order.

use evofa_core::{
    Error, Result,
    session::{Field, ManifestRow, Origin, paths},
    sorting::CompactSort,
};
use itertools::Itertools;

/// Returns the indices of `rows` in time order and the origin of that order, or `None` if only the sort order of
/// their paths is available. `start_times` come from the file headers.
pub fn find_time_order(rows: &[&ManifestRow], start_times: &[Option<f64>]) -> Result<Option<(Vec<usize>, Origin)>> {
    let user_orders = rows.iter().map(|row| Field::get_user_value(&row.order)).collect_vec();
    if user_orders.iter().any(Option::is_some) {
        let to_error = || {
            Error::Invalid(format!("in the manifest, each file of the session of {} needs its own order", rows[0].path))
        };
        return Ok(Some((sort_by_texts(&user_orders).ok_or_else(to_error)?, Origin::User)));
    }
    let runs = rows.iter().map(|row| Field::get_value(&row.run)).collect_vec();
    let run_origin = Field::get_origin(&rows[0].run).unwrap_or(Origin::Format);
    let by_run = sort_by_texts(&runs).map(|indices| (indices, run_origin));
    let by_header = sort_by_numbers(start_times).map(|indices| (indices, Origin::Format));
    // Files that the user listed out of path order are in the user's order.
    let is_in_path_order = rows.is_sorted_by(|a, b| alphanumeric_sort::compare_str(&a.path, &b.path).is_le())
        || rows.is_sorted_by_key(|row| &row.path);
    let numbers = rows.iter().map(|row| join_numbers(&row.path)).collect_vec();
    let by_name = match is_in_path_order {
        true => sort_by_texts(&numbers.iter().map(|numbers| Some(numbers.as_str())).collect_vec()),
        false => Some((0..rows.len()).collect()),
    };
    let by_name = by_name.map(|indices| (indices, Origin::Inferred));
    Ok([by_name, by_header, by_run].into_iter().flatten().max_by_key(|(_, origin)| *origin))
}

/// Returns the numbers in a file name, such as a counter or a timestamp, without leading zeros.
fn join_numbers(path: &str) -> String {
    let numbers = paths::file_stem(path).split(|c: char| !c.is_ascii_digit()).filter(|digits| !digits.is_empty());
    numbers.map(|digits| format!("{:0>1}", digits.trim_start_matches('0'))).join(" ")
}

/// Returns sorted indices if all `keys` are present and distinct. Numbers sort by value, text in natural order.
fn sort_by_texts(keys: &[Option<&str>]) -> Option<Vec<usize>> {
    let texts: Vec<&str> = keys.iter().map(|key| key.filter(|text| !text.is_empty())).collect::<Option<_>>()?;
    let numbers = texts.iter().map(|text| text.parse().ok()).collect_vec();
    if numbers.iter().all(Option::is_some) {
        return sort_by_numbers(&numbers);
    }
    let indices = (0..texts.len()).sorted_naturally_by(|&index| texts[index]);
    texts.iter().all_unique().then(|| indices.collect())
}

fn sort_by_numbers(keys: &[Option<f64>]) -> Option<Vec<usize>> {
    let numbers: Vec<f64> = keys.iter().copied().collect::<Option<_>>()?;
    let indices = (0..numbers.len()).sorted_compact_by(|&a, &b| numbers[a].total_cmp(&numbers[b]));
    numbers.iter().map(|number| number.to_bits()).all_unique().then(|| indices.collect())
}
