//! The page's client for the coordinator worker: starts it and submits jobs to it.

use std::rc::Rc;

use evofa_core::{
    Error, Progress, Result,
    report::DeviceUsed,
    worker::{GpuEngine, Job, JobKind, JobOutput, Reply, TrainingJob, WorkerChannel, WorkerRole},
};
use futures::{FutureExt, StreamExt, channel::mpsc, future::RemoteHandle};
use js_sys::Reflect;
use wasm_bindgen::prelude::*;
use web_sys::Url;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(catch, js_namespace = ["navigator", "gpu"], js_name = requestAdapter)]
    async fn request_adapter() -> Result<JsValue, JsValue>;

    /// This module's URL. The engine scripts of the same release are in the same directory.
    #[wasm_bindgen(thread_local_v2, js_namespace = ["import", "meta"], js_name = url)]
    static MODULE_URL: String;
}

/// The kind of WebGPU adapter that the browser offers.
#[derive(Clone, Copy, PartialEq)]
pub enum AdapterKind {
    None,
    /// Far slower than WebAssembly SIMD.
    Software,
    Hardware,
}

/// A connection to a running coordinator worker.
pub struct EngineClient {
    coordinator: Rc<WorkerChannel>,
    replies: mpsc::UnboundedReceiver<Result<Reply>>,
    /// The task that receives messages, also between jobs. Dropping it terminates the workers.
    _listener: RemoteHandle<()>,
}

impl EngineClient {
    /// Starts the workers and returns the client with its CPU device.
    ///
    /// `gpu` resolves to whether the GPU is required, or `None` for no GPU. `on_gpu` is called if it starts or fails.
    pub async fn start(
        gpu: impl Future<Output = Option<bool>>,
        on_gpu: impl Fn(Result<DeviceUsed>) + 'static,
    ) -> Result<(Self, DeviceUsed)> {
        let cpu_url = resolve_engine_url("cpu")?;
        let coordinator = Rc::new(WorkerChannel::spawn(&cpu_url, WorkerRole::Coordinator, None).await?);
        let url = resolve_engine_url("webgpu")?;
        coordinator.send(gpu.await.map(|is_required| GpuEngine { url, is_required }))?;
        let Reply::Ready(device) = coordinator.receive().await? else {
            return Err(Error::Device("the engine did not start".into()));
        };
        let ((sender, replies), channel) = (mpsc::unbounded(), coordinator.clone());
        let listen = async move {
            loop {
                match channel.receive().await {
                    Ok(Reply::GpuReady(device)) => on_gpu(Ok(device)),
                    Ok(Reply::Progress(Progress::GpuFailed(error))) => on_gpu(Err(error)),
                    reply => drop(sender.unbounded_send(reply)),
                }
            }
        };
        let (task, listener) = listen.remote_handle();
        leptos::task::spawn_local(task);
        Ok((Self { coordinator, replies, _listener: listener }, device))
    }

    /// Runs `job`. Completed study units are appended to it, so that another engine can resume it.
    pub async fn run(&mut self, job: &mut Job, on_progress: impl Fn(Progress)) -> Result<JobOutput> {
        self.coordinator.send(&*job)?;
        loop {
            match self.replies.next().await.expect("the listener lives as long as the engine")? {
                Reply::Progress(progress) => {
                    if let Progress::UnitDone(unit) = &progress
                        && let JobKind::Train(TrainingJob::Study { completed, .. }) = &mut job.kind
                    {
                        completed.push((**unit).clone());
                    }
                    on_progress(progress);
                }
                Reply::Finished(output) => return Ok(output),
                Reply::Ready(_) | Reply::GpuReady(_) => {}
            }
        }
    }
}

fn resolve_engine_url(name: &str) -> Result<String> {
    let url = MODULE_URL.with(|base| Url::new_with_base(&format!("engine-{name}.js"), base));
    Ok(url.map_err(|_| Error::Device(format!("the URL of engine-{name}.js cannot be resolved")))?.href())
}

/// Requests a WebGPU adapter and returns its kind.
pub async fn detect_adapter() -> AdapterKind {
    let Some(adapter) = request_adapter().await.ok().filter(JsValue::is_object) else { return AdapterKind::None };
    // Older browsers put the flag on the adapter itself.
    let objects = [Reflect::get(&adapter, &"info".into()).unwrap_or_default(), adapter];
    let is_fallback = |object| Reflect::get(object, &"isFallbackAdapter".into()).is_ok_and(|flag| flag.is_truthy());
    if objects.iter().any(is_fallback) { AdapterKind::Software } else { AdapterKind::Hardware }
}
