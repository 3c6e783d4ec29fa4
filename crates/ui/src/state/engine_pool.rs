//! Lends engines to jobs, starting another whenever none is idle, and tracks the devices that they use.

use evofa_core::{Result, report::DeviceUsed, settings::DeviceChoice};
use futures::{
    FutureExt,
    future::{LocalBoxFuture, Shared},
};
use leptos::{prelude::*, task::spawn_local};

use super::engine::{AdapterKind, EngineClient, detect_adapter};

/// The browser's WebGPU adapter. It is requested once, on construction, since the request can be slow.
#[derive(Clone)]
struct AdapterRequest(Shared<LocalBoxFuture<'static, AdapterKind>>);

impl Default for AdapterRequest {
    fn default() -> Self {
        let request = detect_adapter().boxed_local().shared();
        spawn_local(request.clone().map(drop));
        Self(request)
    }
}

/// The owner of the idle engine. It starts none until it is given a device or a job.
#[derive(Clone, Copy, Default)]
pub struct EnginePool {
    /// The CPU device, once its workers are ready.
    pub cpu: RwSignal<Option<DeviceUsed>>,
    /// The GPU device, while it runs the networks.
    pub gpu: RwSignal<Option<DeviceUsed>>,
    /// Explains why the requested device is not in use.
    pub device_notice: RwSignal<Option<String>>,
    /// Why the last engine did not start.
    pub start_error: RwSignal<Option<String>>,
    pub(super) requested_device: StoredValue<Option<DeviceChoice>>,
    /// If set, the GPU is not retried until the user selects a device.
    has_gpu_failed: StoredValue<bool>,
    adapter: StoredValue<AdapterRequest, LocalStorage>,
    /// An engine that is starting or idle. A running job owns its engine, so aborting the job terminates the workers.
    idle_engine: StoredValue<Option<LocalBoxFuture<'static, Result<EngineClient>>>, LocalStorage>,
}

impl EnginePool {
    /// Returns whether `choice` requires the GPU, or `None` if it uses no GPU in this browser.
    pub async fn select_gpu(self, choice: DeviceChoice) -> Option<bool> {
        match choice {
            DeviceChoice::Auto => (self.adapter.get_value().0.await == AdapterKind::Hardware).then_some(false),
            DeviceChoice::Gpu => (self.adapter.get_value().0.await != AdapterKind::None).then_some(true),
            DeviceChoice::Cpu => None,
        }
    }

    /// Replaces the idle engine if `choice` differs from the current device. Running jobs keep their engines.
    pub(super) fn set_device(self, choice: DeviceChoice) {
        if Some(choice) != self.requested_device.get_value() {
            self.requested_device.set_value(Some(choice));
            self.has_gpu_failed.set_value(false);
            self.device_notice.set(None);
            self.gpu.set(None);
            self.idle_engine.set_value(None);
            self.prepare_engine();
        }
    }

    /// Starts an engine before a job needs it, unless one is idle.
    pub(super) fn prepare_engine(self) {
        if self.idle_engine.read_value().is_none() {
            let (task, started) = self.start_engine().boxed_local().remote_handle();
            spawn_local(task);
            self.idle_engine.set_value(Some(started.boxed_local()));
        }
    }

    /// Returns the idle engine or a new one.
    pub(super) async fn acquire_engine(self) -> Result<EngineClient> {
        let idle = self.idle_engine.write_value().take();
        idle.unwrap_or_else(|| self.start_engine().boxed_local()).await
    }

    /// Makes `engine` the idle one, since it has the latest files cached, unless the `device` has changed.
    pub(super) fn release_engine(self, engine: EngineClient, device: Option<DeviceChoice>) {
        if device == self.requested_device.get_value() {
            self.idle_engine.set_value(Some(async { Ok(engine) }.boxed_local()));
        }
    }

    async fn start_engine(self) -> Result<EngineClient> {
        let choice = self.requested_device.get_value();
        let gpu = async move {
            let gpu = self.select_gpu(choice.unwrap_or_default()).await;
            if choice == Some(DeviceChoice::Gpu) && gpu.is_none() {
                let cause = match window().is_secure_context() {
                    true => "This browser offers no WebGPU adapter",
                    false => "WebGPU needs HTTPS or a loopback address",
                };
                self.device_notice.set(Some(format!("{cause}, so the CPU does the work.")));
            }
            gpu.filter(|_| !self.has_gpu_failed.get_value())
        };
        let on_gpu = move |result: Result<DeviceUsed>| {
            if choice != self.requested_device.get_value() {
                return;
            }
            if let Err(error) = &result {
                self.has_gpu_failed.set_value(true);
                let cause = truncate_message(&error.to_string());
                self.device_notice.set(Some(format!("The CPU does the work, because the GPU failed ({cause}).")));
            }
            self.gpu.set(result.ok());
        };
        let started = EngineClient::start(gpu, on_gpu).await;
        self.start_error.set(started.as_ref().err().map(|error| truncate_message(&error.to_string())));
        let (engine, cpu) = started?;
        self.cpu.set(Some(cpu));
        Ok(engine)
    }
}

/// Returns at most 200 characters of the first line, since driver messages can be long.
pub fn truncate_message(message: &str) -> String {
    message.lines().next().unwrap_or_default().chars().take(200).collect()
}
