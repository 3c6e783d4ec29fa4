//! Typed messages between the page and its workers.

use serde::{Deserialize, Serialize};

use crate::{
    Head, Progress,
    report::{DeviceUsed, Labelling, Report, StudyReport, UnitResult},
    session::{Catalog, ManifestEdit, ReadOptions, SessionInfo},
    settings::{Backbone, LabellingSettings, Settings, StudySettings, TrainConfig, TrainStep},
};

/// The role that a worker is started in.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum WorkerRole {
    /// Receives an optional [`GpuEngine`], then responds to each [`Job`] with [`Reply`] messages.
    Coordinator,
    /// Executes the coordinator's tasks.
    Executor,
}

/// The WebGPU engine that the coordinator should start.
#[derive(Serialize, Deserialize)]
pub struct GpuEngine {
    pub url: String,
    /// If false, the GPU is used only if it benchmarks faster than the CPU.
    pub is_required: bool,
}

/// A handle to a user's file. Its bytes are read in the worker and never pass through the page.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UserFile(#[serde(with = "serde_wasm_bindgen::preserve")] pub web_sys::File);

/// The input data of a job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Source {
    Sample,
    /// The files and their drop's ID, which is the worker's cache key.
    Files(Vec<UserFile>, u32),
}

/// A request from the page to the coordinator.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub source: Source,
    /// A model file that replaces the built-in one: an encoder for every head, and a G2G network for its own.
    pub model: Option<UserFile>,
    pub options: ReadOptions,
    /// Overlays the manifest among the source's files, if there is one.
    pub edits: Vec<ManifestEdit>,
    pub kind: JobKind,
}

/// The operation that a job performs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "jobs are created singly, and serialised at once")]
pub enum JobKind {
    Evaluate(Settings),
    /// Calibrates on the source and labels `recording`, or the source itself if that is empty.
    Label {
        recording: Vec<UserFile>,
        /// The recording's own values of the options that describe a file.
        recording_options: ReadOptions,
        settings: LabellingSettings,
    },
    /// Exports the episodes that [`Self::Evaluate`] samples.
    ListEpisodes {
        settings: Settings,
        keeps_names: bool,
    },
    /// Reads the source into a [`Catalog`], which holds any error in the data. Unless `lists_sessions`, the sessions
    /// stay in memory for [`Self::Evaluate`]. Otherwise they are read one item at a time, and listed.
    ReadFiles {
        lists_sessions: bool,
    },
    /// Loads the job's model, and ignores its source.
    CheckModel,
    SaveFeatures,
    Train(TrainingJob),
}

/// An operation that trains networks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum TrainingJob {
    /// Runs a study, skipping the units in `completed`.
    Study {
        sessions: Vec<SessionInfo>,
        settings: StudySettings,
        completed: Vec<UnitResult>,
    },
    /// Starts a run, whose state the worker holds. The page pauses it by not sending [`Self::ContinueTraining`].
    StartTraining {
        backbone: Backbone,
        head: Head,
        config: TrainConfig,
        seed: u32,
    },
    /// Trains for about half a second.
    ContinueTraining,
    ExportModel,
}

/// The result of a successful job.
#[derive(Serialize, Deserialize)]
pub enum JobOutput {
    Report(Box<Report>),
    Labelling(Box<Labelling>),
    Catalog(Box<Catalog>),
    /// The job has no result other than its success.
    Done,
    Study(Box<StudyReport>),
    /// The steps just trained, and their duration in seconds.
    Steps(Vec<TrainStep>, f64),
    /// A model, a feature file or a list of episodes.
    File(serde_bytes::ByteBuf),
}

/// A message from the coordinator to the page.
#[derive(Serialize, Deserialize)]
pub enum Reply {
    /// Sent once, before the first job.
    Ready(DeviceUsed),
    /// Sent at any time, once the GPU has started and is selected to run the networks.
    GpuReady(DeviceUsed),
    Progress(Progress),
    Finished(JobOutput),
}
