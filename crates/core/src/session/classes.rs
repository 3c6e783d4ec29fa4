//! Matches class names across sessions.

use crate::text::normalize_name;

/// Returns the index in `classes` of each of `expected`, if both have the same classes.
pub fn match_classes(expected: &[String], classes: &[String]) -> Option<Vec<usize>> {
    let indices = expected.iter().map(|name| classes.iter().position(|class| is_same_class(class, name)));
    indices.collect::<Option<Vec<_>>>().filter(|indices| indices.len() == classes.len())
}

/// Compares class names, ignoring case and Unicode normalisation.
pub fn is_same_class(a: &str, b: &str) -> bool {
    a == b || normalize_name(a) == normalize_name(b)
}
