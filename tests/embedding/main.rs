//! Embedding: the recording API, sinks, programs, code objects, plugins and the C API.

#[path = "../common/mod.rs"]
mod common;

mod allocations;
mod bounds;
#[cfg(all(feature = "cli", target_os = "linux"))]
mod c_programs;
#[cfg(all(feature = "cli", target_os = "linux"))]
mod c_zones;
#[cfg(feature = "code-objects")]
mod code_objects;
mod conformance;
#[cfg(feature = "cli")]
mod kernels_command;
#[cfg(all(feature = "cli", target_os = "linux"))]
mod package;
#[cfg(feature = "backends")]
mod plugin_activity;
#[cfg(feature = "backends")]
mod plugins;
mod programs;
#[cfg(feature = "code-objects")]
mod ptx;
mod ranges;
mod readback;
mod recording;
#[cfg(all(feature = "cli", target_os = "linux"))]
mod released;
mod replay;
mod ring_model;
mod runtime;
mod sessions;
mod sinks;
mod zones;
