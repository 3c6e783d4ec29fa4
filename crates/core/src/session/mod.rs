//! Validated sessions, recordings and features. This module uses no tensors and no I/O.

mod band;
mod classes;
mod cleaning;
mod design;
mod info;
mod manifest_row;
pub mod montage;
mod pairs;
pub mod paths;
mod provenance;
mod read_options;
mod recording;
mod rows;
mod scale;
mod sequence;
mod similarity;
mod splitting;
mod trials;
mod unvalidated;
mod validated;
mod windows;

pub use band::{BANDS, Band};
pub use classes::{is_same_class, match_classes};
pub use design::Design;
pub use info::SessionInfo;
pub use manifest_row::{Field, ManifestRow};
pub use pairs::{UNKNOWN_SUBJECT, pair_consecutive_sessions};
pub use provenance::{Origin, Provenance, TrialOrder};
pub use read_options::{Axis, ColumnOrder, ReadOptions};
pub use recording::{Event, EventRole, Recording, SampleLocations, Signal, SignalKind, Unit};
pub use scale::Scale;
pub use sequence::{Clustering, Shuffle};
pub use similarity::{TrialResiduals, compute_dot};
pub use unvalidated::{UnlabelledRecording, UnvalidatedFeatures, WindowPosition};
pub use validated::{Independence, Order, Session, Trial};
pub use windows::{UNNAMED_BAND, Windows, missing_value_error};
