//! The command line, or on WebAssembly the engine that runs in Web Workers.

#[cfg(not(target_arch = "wasm32"))]
mod cli;
#[cfg(target_arch = "wasm32")]
mod worker;

#[cfg(not(target_arch = "wasm32"))]
fn main() -> std::process::ExitCode {
    cli::run()
}

/// Runs the static constructors once. Otherwise the linker runs them on every call from JavaScript, that is, for each
/// value that crosses the boundary, and the shader compiler has thousands.
#[cfg(target_arch = "wasm32")]
fn main() {
    unsafe extern "C" {
        fn __wasm_call_ctors();
    }
    // SAFETY: the module has just been instantiated, and nothing else has run.
    unsafe { __wasm_call_ctors() }
}
