//! The revisions of the methods that produced a report.

use serde::{Deserialize, Serialize};

use crate::method::Method;

/// A method and its [`Method::revision`] at the time of a run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct MethodRevision {
    pub method: Method,
    pub revision: u32,
}

impl MethodRevision {
    /// The revision of every method in a report that records none.
    pub const INITIAL: u32 = 1;

    /// Returns this build's revision of each of `methods`.
    pub fn list_current(methods: &[Method]) -> Vec<Self> {
        methods.iter().map(|&method| Self { method, revision: method.revision() }).collect()
    }

    /// Returns the revision of `method` in a report that records `revisions`.
    pub fn get_recorded(revisions: &[Self], method: Method) -> u32 {
        revisions.iter().find(|entry| entry.method == method).map_or(Self::INITIAL, |entry| entry.revision)
    }
}
