//! Formats counts, ranges and lists for running text.

use evofa_core::{
    sorting::CompactSort,
    text::{format_count, format_list},
};
use itertools::Itertools;

/// Longer lists are given as a count.
const MAX_LIST_LENGTH: usize = 12;

/// Formats a count with thousands separators.
pub fn format_number(count: usize) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", format_number(count / 1000), count % 1000) }
}

/// Formats a count with its noun: "one session", "1,200 windows".
pub fn format_quantity(count: usize, noun: &str) -> String {
    format_range(&[count], noun)
}

/// Formats the range of `counts`: "7 folds", "5 to 7 folds".
pub fn format_range(counts: &[usize], noun: &str) -> String {
    let [min, max] = [counts.iter().min(), counts.iter().max()].map(|count| count.copied().unwrap_or(0));
    let start = if min < max { format_number(min) + " to " } else { String::new() };
    let number = if (min, max) == (1, 1) { "one".into() } else { format_number(max) };
    start + &format_count(max, noun).replacen(&max.to_string(), &number, 1)
}

/// Like [`format_range`], with the median if three or more counts are not all equal: "5 to 9 trials (median 7)".
pub fn format_distribution(counts: &[usize], noun: &str) -> String {
    let (sorted, range) = (counts.iter().copied().sorted_compact().collect_vec(), format_range(counts, noun));
    if sorted.len() < 3 || sorted.first() == sorted.last() {
        return range;
    }
    let sum = sorted[(sorted.len() - 1) / 2].saturating_add(sorted[sorted.len() / 2]);
    format!("{range} (median {}{})", format_number(sum / 2), if sum % 2 == 1 { ".5" } else { "" })
}

/// Formats the range of the lengths of `lists`, with their items if they are few and the same in every list:
/// "2 classes (rest and task)".
pub fn format_items(lists: &[Vec<String>], noun: &str) -> String {
    let range = format_range(&lists.iter().map(Vec::len).collect_vec(), noun);
    let items = lists.iter().flatten().unique().collect_vec();
    let is_listed = items.len() <= MAX_LIST_LENGTH && lists.iter().all(|list| list.len() == items.len());
    if is_listed { format!("{range} ({})", format_list(items)) } else { range }
}

/// Joins the distinct `texts` with "or".
pub fn join_alternatives(texts: Vec<String>) -> String {
    texts.iter().unique().join(" or ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn distributions_give_range_and_median_only_where_counts_differ() {
        assert_eq!(format_distribution(&[1, 1, 1], "class"), "one class");
        assert_eq!(format_distribution(&[3, 2], "class"), "2 to 3 classes");
        assert_eq!(format_distribution(&[1_002_003, 1, 1000, 1001], "trial"), "1 to 1,002,003 trials (median 1,000.5)");
    }
}
