//! Entry points shared by the web UI and the CLI: each takes settings and sessions, emits progress events and returns a
//! report.

mod batches;
pub mod device;
mod encoder_cache;
mod engine;
mod episode_list;
mod evaluate;
mod fingerprints;
mod network_run;
mod pool;
mod predict;
mod prepared_session;
pub mod roles;
mod scheduler;
mod session_run;
pub mod study;
#[cfg(not(target_arch = "wasm32"))]
mod threads;
mod throughput;
mod trained_models;
pub mod training;
mod work_queue;

pub use engine::{Engine, Task, TaskOutput};
pub use episode_list::{export_episodes, is_episode_list};
pub use evaluate::{evaluate, load_models, resolve_models};
pub use fingerprints::encode_hex;
pub use pool::{GpuPolicy, LazyGpu, TaskExecutor, Worker, WorkerPool};
pub use predict::{assign_shared_flags, predict};
#[cfg(not(target_arch = "wasm32"))]
pub use threads::count_cores;
