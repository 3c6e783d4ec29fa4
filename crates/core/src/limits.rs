//! Input size limits. docs/files.md lists them for users.

use crate::{Error, Result};

/// An inclusive upper bound on a quantity.
pub struct Limit {
    quantity: &'static str,
    pub max: u64,
}

/// The maximum size of a file or array.
pub const FILE_BYTES: Limit = Limit { quantity: "bytes in one file or array", max: 2_000_000_000 };
/// The maximum decompressed size of a file.
pub const UNPACKED_BYTES: Limit = Limit { quantity: "bytes unpacked from one file", max: 2_000_000_000 };
/// The maximum size of a report file.
pub const REPORT_BYTES: Limit = Limit { quantity: "bytes in a report", max: 300_000_000 };
/// The maximum file count of a directory or archive.
pub const FILES: Limit = Limit { quantity: "files in a directory or archive", max: 100_000 };
/// The maximum nesting depth or array rank.
pub const NESTING: Limit = Limit { quantity: "levels of nesting or axes", max: 32 };
/// The maximum array count of a file.
pub const ARRAYS: Limit = Limit { quantity: "arrays in one file", max: 1_000_000 };
/// The maximum object count of a pickle.
pub const PICKLED_OBJECTS: Limit = Limit { quantity: "objects in a pickle", max: 5_000_000 };
/// The maximum element count of an array.
pub const ARRAY_VALUES: Limit = Limit { quantity: "values in one array", max: 1_000_000_000 };
/// The maximum feature value count of a file.
pub const VALUES: Limit = Limit { quantity: "feature values in one file", max: 100_000_000 };
/// The maximum column count of a table.
pub const COLUMNS: Limit = Limit { quantity: "columns", max: 20_000 };
/// The maximum signal count of a recording.
pub const SIGNALS: Limit = Limit { quantity: "signals", max: 1024 };
/// The maximum event count of a recording.
pub const EVENTS: Limit = Limit { quantity: "events", max: 1_000_000 };
/// The maximum sample count of a window.
pub const WINDOW_SAMPLES: Limit = Limit { quantity: "samples in a window", max: 1_000_000 };
/// The maximum window count of a file.
pub const WINDOWS: Limit = Limit { quantity: "windows", max: 1_000_000 };
/// The maximum channel count.
pub const CHANNELS: Limit = Limit { quantity: "channels", max: 256 };
/// The maximum band count.
pub const BANDS: Limit = Limit { quantity: "bands", max: 64 };
/// The maximum dimension of a fitted covariance matrix.
pub const FITTED_FEATURES: Limit = Limit { quantity: "features (channels × bands) to fit a covariance", max: 2048 };
/// The maximum width of a network.
pub const WIDTH: Limit = Limit { quantity: "units of width", max: 512 };
/// The maximum class count of a session.
pub const CLASSES: Limit = Limit { quantity: "classes (labels must be categories, not ratings)", max: 32 };

impl Limit {
    /// Returns [`Error::LimitExceeded`] if `actual` exceeds the limit.
    pub fn check(&self, actual: impl TryInto<u64>) -> Result<()> {
        let actual = actual.try_into().unwrap_or(u64::MAX);
        if actual > self.max {
            return Err(Error::LimitExceeded { quantity: self.quantity.to_owned(), actual, limit: self.max });
        }
        Ok(())
    }
}
