//! The faults that a first pass finds in recordings, before preprocessing can conceal or spread them.

use std::sync::Arc;

/// The state of that pass, which the loader hands to feature extraction.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Screening {
    /// Set during the pass, which neither re-references, band-pass filters, resamples nor rejects by amplitude.
    pub is_running: bool,
    /// Whether the pass also computes features for reference channels that are not selected.
    pub includes_references: bool,
    /// The result of the pass.
    pub sessions: Arc<[SessionFaults]>,
}

/// The unusable channels and windows of one session.
#[derive(Debug, PartialEq)]
pub struct SessionFaults {
    /// The fingerprints of the session's recordings.
    pub fingerprints: Vec<u64>,
    /// Marked bad in any of its files.
    pub marked_channels: Vec<String>,
    /// Flat in too many windows to be kept.
    pub dead_channels: Vec<String>,
    /// Flat throughout.
    pub constant_channels: Vec<String>,
    /// The windows in which another channel is flat: a recording's fingerprint, and the start in seconds.
    pub dead_windows: Vec<(u64, f64)>,
}
