//! Opens the CPU or GPU device for tensor operations.

use burn::tensor::Device;
use evofa_core::{
    Error, Result,
    report::{DeviceKind, DeviceUsed},
};

/// An opened Burn device, with the description that reports record.
pub struct OpenDevice {
    pub device: Device,
    pub info: DeviceUsed,
}

/// Returns the CPU device.
pub fn open_cpu() -> OpenDevice {
    let name = if cfg!(target_arch = "wasm32") { "CPU (WebAssembly SIMD)" } else { "CPU" };
    let info = DeviceUsed { kind: DeviceKind::Cpu, name: name.into(), software: false };
    OpenDevice { device: Device::flex(), info }
}

/// Opens the WebGPU adapter, which may be a software adapter. Call it at most once per process or worker.
#[cfg(feature = "gpu")]
pub async fn open_gpu() -> Result<OpenDevice> {
    let opened = Device::wgpu_options().init_with_setup_async().await;
    let (device, burn_wgpu::WgpuSetup { adapter, .. }) =
        opened.map_err(|error| Error::Device(format!("no WebGPU adapter could be opened ({error})")))?;
    let info = adapter.get_info();
    let is_software = info.device_type == burn::tensor::wgpu::wgpu::DeviceType::Cpu;
    let name = match (is_software, info.name.as_str()) {
        (true, _) => "WebGPU (software adapter)".into(),
        (false, "") => "WebGPU".into(),
        (false, name) => format!("WebGPU ({name})"),
    };
    Ok(OpenDevice { device, info: DeviceUsed { kind: DeviceKind::Webgpu, name, software: is_software } })
}

/// Returns an error, because this build has no WebGPU support.
#[cfg(not(feature = "gpu"))]
pub async fn open_gpu() -> Result<OpenDevice> {
    Err(Error::Device("no WebGPU adapter could be opened (this build lacks the `gpu` feature)".into()))
}
