//! The backends, and the registry that picks among them.

mod assemble;
mod backend;
mod builtin;
pub mod host;
#[cfg(feature = "backends")]
pub mod hsa;
#[cfg(feature = "backends")]
pub mod kfd;
#[cfg(feature = "backends")]
mod library;
#[cfg(feature = "backends")]
pub mod nvidia;
#[cfg(feature = "backends")]
pub mod opencl;
#[cfg(feature = "backends")]
pub mod plugin;
mod privacy;
mod probe;
#[cfg(feature = "backends")]
mod quantity;
#[cfg(feature = "record")]
pub mod record;
mod registry;
pub mod replay;
mod replayed;
pub(crate) mod tape;
mod taped;
pub mod unavailable;

pub use backend::{Backend, OpenOptions};
pub use probe::{Opened, Probe, Refusal};
pub use registry::{BACKEND_VARIABLE, Registry};
