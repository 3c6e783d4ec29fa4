//! The engine in a Web Worker, and the functions of the JavaScript package.

#[cfg(not(feature = "gpu"))]
mod coordinator;
#[cfg(not(feature = "gpu"))]
mod files;
#[cfg(not(feature = "gpu"))]
mod package;
#[cfg(not(feature = "gpu"))]
mod remote;
mod serve;
#[cfg(not(feature = "gpu"))]
mod source;
mod tasks;
