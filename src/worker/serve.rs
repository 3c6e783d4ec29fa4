//! The entry point of a Web Worker.

use evofa_core::{
    Result,
    worker::{WorkerChannel, WorkerRole, engine_error},
};
use evofa_engine::job::{Engine, device};
use wasm_bindgen::prelude::*;

use super::tasks::execute_tasks;

/// Runs the worker in `role`, and reports errors and panics to its parent. `url` is that of the engine script.
#[wasm_bindgen(js_name = runWorker)]
pub async fn run_worker(role: JsValue, url: String) -> Result<(), JsValue> {
    let role = serde_wasm_bindgen::from_value(role)?;
    std::panic::set_hook(Box::new(|panic| {
        console_error_panic_hook::hook(panic);
        WorkerChannel::send_to_parent(Err::<(), _>(engine_error(panic.payload_as_str().unwrap_or("it panicked"))));
    }));
    WorkerChannel::send_to_parent(run_role(WorkerChannel::connect_to_parent(), role, &url).await);
    Ok(())
}

#[cfg(not(feature = "gpu"))]
async fn run_role(parent: WorkerChannel, role: WorkerRole, url: &str) -> Result<()> {
    match role {
        WorkerRole::Coordinator => super::coordinator::serve_jobs(parent, url).await,
        WorkerRole::Executor => {
            let mut engine = Engine::new(device::open_cpu());
            execute_tasks(parent, async |task| engine.execute_task(task).await).await
        }
    }
}

/// The WebGPU engine only executes tasks, and so needs no readers, reports or built-in models.
#[cfg(feature = "gpu")]
async fn run_role(parent: WorkerChannel, _: WorkerRole, _: &str) -> Result<()> {
    let mut engine = Engine::new(device::open_gpu().await?);
    execute_tasks(parent, async |task| engine.execute_network_task(task).await).await
}
