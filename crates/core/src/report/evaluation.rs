//! The report of an evaluation.

use std::{collections::BTreeMap, ops::Range};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use strum::Display;

use super::{Findings, MethodRevision};
use crate::{
    Head,
    diagnostic::Diagnostics,
    method::Method,
    session::{ReadOptions, SessionInfo},
};

/// The results of an evaluation, with the settings, data and models that produced them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct Report {
    #[cfg_attr(feature = "typescript", ts(type = "1"))]
    pub format: u32,
    pub version: String,
    /// Command-line values by flag name.
    pub settings: BTreeMap<String, String>,
    /// The read options that were set, by flag name.
    #[serde(default)]
    pub reading: BTreeMap<String, String>,
    /// The identity of each session that was read.
    #[serde(default)]
    pub data: Vec<SessionInfo>,
    #[serde(default)]
    pub models: Vec<ModelUsed>,
    /// The revision of each method in `settings`. Absent in reports of earlier releases, where all are 1.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub revisions: Vec<MethodRevision>,
    /// The device that ran the networks.
    pub device: DeviceUsed,
    /// The methods that ran on each device.
    #[serde(default)]
    pub placements: Vec<Placement>,
    /// The results of each session, or of each pair of sessions in the session split.
    pub sessions: Vec<Findings>,
    /// The mean over subjects, if there are several and they can be averaged.
    pub summary: Option<Findings>,
    pub notes: Vec<String>,
    /// The structured source of `notes`.
    #[serde(default)]
    pub diagnostics: Diagnostics,
}

/// Identifies a model that a run used.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct ModelUsed {
    pub head: Head,
    pub is_built_in: bool,
    /// Whether it is an any-montage encoder, which is listed once for each head that it ran. Absent for a G2G network.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_encoder: bool,
    /// The attribution for its training data.
    pub credit: Option<String>,
    /// What its training labels describe. Absent in reports of earlier releases, as are the next two fields.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    /// The number of subjects that it was trained on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub training_people: Option<usize>,
    /// The number of channels that a G2G network takes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub channel_count: Option<usize>,
    /// The number of snapshots that it stores for EvoFA. Absent in reports of earlier releases.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshot_count: Option<usize>,
    /// SHA-256 of its file.
    pub digest: String,
}

/// Identifies the device that a run used.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct DeviceUsed {
    pub kind: DeviceKind,
    pub name: String,
    /// Whether this is a WebGPU adapter emulated on the CPU.
    pub software: bool,
}

/// The compute backend of a device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum DeviceKind {
    #[default]
    Cpu,
    Webgpu,
}

/// The methods that ran on a device. A method that changed device during the run is listed under both.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct Placement {
    pub device: String,
    pub methods: Vec<Method>,
}

impl Placement {
    /// Records that `methods` ran on `device`. Both are kept sorted, so the result is independent of task order.
    pub fn add_methods(placements: &mut Vec<Self>, device: &str, methods: Vec<Method>) {
        for method in methods {
            let index = placements.partition_point(|placement| placement.device.as_str() < device);
            if placements.get(index).is_none_or(|placement| placement.device != device) {
                placements.insert(index, Self { device: device.into(), methods: Vec::new() });
            }
            if let Err(position) = placements[index].methods.binary_search(&method) {
                placements[index].methods.insert(position, method);
            }
        }
    }
}

impl Report {
    /// The version of the JSON format.
    pub const FORMAT: u32 = 1;

    /// Creates a report with no findings.
    pub fn new(settings: Vec<(&str, String)>, device: DeviceUsed) -> Self {
        let version = env!("CARGO_PKG_VERSION").into();
        Self { format: Self::FORMAT, version, settings: collect_settings(settings), device, ..Self::default() }
    }

    /// Names the device, or lists the methods per device if there were several.
    pub fn describe_devices(&self) -> String {
        let describe = |Placement { device, methods }: &Placement| {
            format!("{device} for {}", methods.iter().map(|method| method.title()).join(", "))
        };
        if self.placements.len() > 1 {
            self.placements.iter().map(describe).join("; ")
        } else {
            self.placements.first().map_or(&self.device.name, |placement| &placement.device).clone()
        }
    }

    /// Records the read options that were set.
    pub fn with_read_options(self, options: &ReadOptions) -> Self {
        Self { reading: collect_settings(options.to_flag_values()), ..self }
    }

    /// Returns the indices of the sessions in [`Self::findings`].
    pub fn session_indices(&self) -> Range<usize> {
        usize::from(self.summary.is_some())..self.findings().count()
    }

    /// Returns the index of the summary if there is one, and otherwise the indices of the sessions.
    pub fn overall_indices(&self) -> Range<usize> {
        if self.summary.is_some() { 0..1 } else { self.session_indices() }
    }

    /// Iterates over the summary, if there is one, and then each session.
    pub fn findings(&self) -> impl Iterator<Item = &Findings> {
        self.summary.iter().chain(&self.sessions)
    }
}

/// Collects settings into a map. `collect` would add a sort instantiation per caller to the WebAssembly binary.
pub fn collect_settings(settings: impl IntoIterator<Item = (impl Into<String>, String)>) -> BTreeMap<String, String> {
    let mut map = BTreeMap::new();
    map.extend(settings.into_iter().map(|(name, value)| (name.into(), value)));
    map
}
