//! The results that the user has added to the comparison, including removed ones that can be restored.

use std::ops::Range;

use evofa_core::{Result, report::Report, require};
use evofa_report::{Comparison, ComparisonEntry};
use leptos::prelude::*;

/// An entry of the comparison. Its index in the list identifies it.
#[derive(Clone)]
pub struct ComparisonRow {
    pub entry: ComparisonEntry,
    /// The entry's description when it was removed.
    pub removed_as: Option<String>,
}

/// The rows of the comparison.
#[derive(Clone, Copy, Default)]
pub struct ComparisonList {
    pub rows: RwSignal<Vec<ComparisonRow>>,
    pub title: RwSignal<String>,
}

impl ComparisonList {
    /// Returns the comparison of the rows that are not removed.
    pub fn get_comparison(self) -> Comparison {
        Comparison(
            self.rows.read().iter().filter(|row| row.removed_as.is_none()).map(|row| row.entry.clone()).collect(),
        )
    }

    /// Adds the results at `indices` in [`Report::findings`], under `label` if there is one.
    pub fn add_results(self, report: &Report, indices: Range<usize>, label: Option<String>) -> Result<()> {
        let mut comparison = untrack(|| self.get_comparison());
        let previous_count = comparison.0.len();
        comparison.add_results(report, indices)?;
        for mut entry in comparison.0.split_off(previous_count) {
            entry.label.clone_from(&label);
            self.rows.write().push(ComparisonRow { entry, removed_as: None });
        }
        Ok(())
    }

    /// Removes the row at `index`, or undoes that if the comparison has room.
    pub fn set_removed(self, index: usize, is_removed: bool) -> Result<()> {
        let (comparison, max_count) = (untrack(|| self.get_comparison()), Comparison::MAX_ENTRIES);
        require!(is_removed || comparison.0.len() < max_count, "a comparison holds {max_count} results");
        let row = &mut self.rows.write()[index];
        row.removed_as = is_removed.then(|| comparison.describe_entry(&row.entry));
        Ok(())
    }
}
