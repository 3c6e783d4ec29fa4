//! Stable sorting through one non-generic routine. Each instantiation of the standard sort adds about 6 KB of wasm.

use std::{cmp::Ordering, vec::IntoIter};

#[inline(never)]
fn sort_indices(count: usize, compare: &mut dyn FnMut(usize, usize) -> Ordering) -> Vec<usize> {
    let mut indices: Vec<usize> = (0..count).collect();
    indices.sort_by(|&a, &b| compare(a, b));
    indices
}

/// Equivalents of `Itertools::sorted` and its variants with a smaller code size.
pub trait CompactSort: Iterator + Sized {
    /// Sorts by `compare`.
    fn sorted_compact_by(self, mut compare: impl FnMut(&Self::Item, &Self::Item) -> Ordering) -> IntoIter<Self::Item> {
        let mut items: Vec<_> = self.collect();
        let indices = sort_indices(items.len(), &mut |a, b| compare(&items[a], &items[b]));
        list_swaps(indices).into_iter().enumerate().for_each(|(target, source)| items.swap(target, source));
        items.into_iter()
    }

    /// Sorts by the result of `get_key`.
    fn sorted_compact_by_key<K: Ord>(self, mut get_key: impl FnMut(&Self::Item) -> K) -> IntoIter<Self::Item> {
        self.sorted_compact_by(|a, b| get_key(a).cmp(&get_key(b)))
    }

    /// Sorts by the text that `get_key` returns, in natural order: `s2` precedes `s10`.
    fn sorted_naturally_by<K: AsRef<str>>(self, get_key: impl Fn(&Self::Item) -> K) -> IntoIter<Self::Item> {
        self.sorted_compact_by(|a, b| alphanumeric_sort::compare_str(get_key(a), get_key(b)))
    }

    /// Sorts in ascending order.
    fn sorted_compact(self) -> IntoIter<Self::Item>
    where
        Self::Item: Ord,
    {
        self.sorted_compact_by(Ord::cmp)
    }
}

impl<I: Iterator> CompactSort for I {}

/// Converts the permutation `sources` to swaps: for each index in turn, the index to swap it with.
#[inline(never)]
fn list_swaps(mut sources: Vec<usize>) -> Vec<usize> {
    let (mut item_at, mut index_of): (Vec<usize>, Vec<usize>) = (0..sources.len()).map(|index| (index, index)).unzip();
    for (target, source) in sources.iter_mut().enumerate() {
        *source = index_of[*source];
        item_at[*source] = item_at[target];
        index_of[item_at[target]] = *source;
    }
    sources
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::CompactSort;

    #[test]
    fn matches_standard_stable_sort() {
        for items in (0..6).permutations(6) {
            let get_key = |item: &&i32| **item / 2;
            assert!(items.iter().sorted_compact_by_key(get_key).eq(items.iter().sorted_by_key(get_key)), "{items:?}");
        }
    }
}
