//! Finds a session's bad and dead channels in features that were computed without preprocessing.
//!
//! All files of a session must then interpolate and average the same channels, or the difference would reveal the class.

use evofa_core::{
    Result,
    diagnostic::{Diagnostics, Severity},
    method::Representation,
    session::{ReadOptions, SessionFaults, UnvalidatedFeatures},
    text::format_list,
};
use itertools::Itertools;

/// Returns the faults of a session's `features`, and the flags that describe them.
pub fn find_session_faults(mut features: UnvalidatedFeatures) -> Result<(SessionFaults, Diagnostics)> {
    let (marked_channels, positions) = (std::mem::take(&mut features.bad_channels), features.positions.clone());
    // Without the manifest's `drop-channels`, a reference channel that is not a feature is checked too.
    (features.manifest_rows, features.diagnostics) = Default::default();
    let options = ReadOptions { representation: Some(Representation::Entropy), ..ReadOptions::default() };
    let windows = features.take_windows(&options).map_err(|error| error.with_context(&features.name))?;
    let mut flags = features.diagnostics;
    flags.0.retain(|diagnostic| diagnostic.severity == Severity::Flag);

    // A periodic test signal has constant features too, but it has power in some band.
    let mut constant_channels = if windows.window_count() > 1 { windows.find_flat_channels() } else { Vec::new() };
    let first_window = || windows.channels.iter().zip(windows.values.chunks(windows.bands.len()));
    let has_power = |bands: &[f32]| bands.iter().any(|&entropy| entropy > 0.0);
    constant_channels.retain(|name| first_window().any(|(channel, bands)| channel == *name && !has_power(bands)));
    if !constant_channels.is_empty() {
        flags.add_flag(format!("Flat throughout, and so not among the features: {}.", format_list(&constant_channels)));
    }
    let is_retained = |index: usize| features.positions.binary_search_by_key(&index, |kept| kept.index).is_ok();
    let dead_positions = positions.iter().filter(|position| !is_retained(position.index));
    let faults = SessionFaults {
        fingerprints: positions.iter().filter_map(|position| Some(position.in_recording?.0)).dedup().collect(),
        marked_channels,
        dead_channels: features.bad_channels,
        constant_channels: constant_channels.into_iter().cloned().collect(),
        dead_windows: dead_positions.filter_map(|position| position.in_recording).collect(),
    };
    Ok((faults, flags))
}

/// Returns whether `faults` are those of the session that has `features`.
pub fn is_same_session(faults: &SessionFaults, features: &UnvalidatedFeatures) -> bool {
    let first_window = features.positions.first().and_then(|position| position.in_recording);
    first_window.is_some_and(|(fingerprint, _)| faults.fingerprints.contains(&fingerprint))
}
