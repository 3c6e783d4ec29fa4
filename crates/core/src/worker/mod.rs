//! The protocol between the page and its Web Workers.

mod channel;
mod messages;

pub use channel::{WorkerChannel, engine_error, worker_scope};
pub use messages::{GpuEngine, Job, JobKind, JobOutput, Reply, Source, TrainingJob, UserFile, WorkerRole};

pub use crate::session::{Catalog, CatalogSession, ManifestEdit};
