//! The headers of exported CSV files, which the readers must not mistake for data.

use itertools::Itertools;

/// The columns of results.csv.
pub const RESULTS_HEADER: &str = "session,method,detail,split,claim,shots,accuracy,low,high,chance,sd,macro_f1";
/// Trailing columns that earlier releases did not write. Under `--unit trial`, `unit` follows them.
pub const EXTRA_RESULT_COLUMNS: &str = "void,skipped";
/// Followed by one probability column per class.
pub const LABELS_HEADER: &str = "window,start,label";
/// The header of the table that assigns files to subjects and sessions.
pub const ASSIGNMENTS_HEADER: &str = "name,person,session";
/// The number of leading bytes that [`is_evofa_table`] needs.
pub const HEADER_BYTES: u64 = 512;

/// Returns whether a file that starts with `prefix` is one of these tables, even if a spreadsheet has re-saved it.
/// The file name is not sufficient, since users have unrelated files named results.csv or labels.csv.
pub fn is_evofa_table(prefix: &str) -> bool {
    let line = prefix.lines().next().unwrap_or_default().to_ascii_lowercase();
    let header = line.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty()).join(",");
    header
        .trim_end_matches(",unit")
        .strip_prefix(RESULTS_HEADER)
        .is_some_and(|rest| rest.is_empty() || rest.strip_prefix(',') == Some(EXTRA_RESULT_COLUMNS))
        || header == ASSIGNMENTS_HEADER
        || header.strip_prefix(LABELS_HEADER).is_some_and(|rest| rest.starts_with(",p_"))
}
