//! Embedding: the recording API, sinks, programs, code objects, plugins and the C API.

#[path = "../common/mod.rs"]
mod common;

mod allocations;
#[cfg(feature = "code-objects")]
mod code_objects;
#[cfg(feature = "cli")]
mod kernels_command;
mod programs;
#[cfg(feature = "code-objects")]
mod ptx;
mod recording;
mod ring_model;
mod runtime;
mod sessions;
mod sinks;
