//! Progress events that a running job sends to its front end.

use serde::{Deserialize, Serialize};

use crate::{
    Error,
    report::{DeviceUsed, Findings, UnitResult},
};

/// An event emitted by a running job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Progress {
    /// Every session has been validated, and the work begins.
    Started { device: DeviceUsed },
    /// The device that runs or trains the networks from now on.
    DeviceSelected(DeviceUsed),
    /// The CPU takes over the GPU's work.
    GpuFailed(Error),
    /// `fraction` is the completed part of the job, from 0 to 1.
    Step { fraction: f64, activity: String },
    /// A session's partial results. Each score in them is final.
    Partial { index: usize, findings: Box<Findings> },
    /// A study unit has finished, and need not run again.
    UnitDone(Box<UnitResult>),
}
