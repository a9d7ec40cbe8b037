//! The backends, and the registry that picks among them.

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
#[cfg(feature = "backends")]
mod quantity;
#[cfg(feature = "record")]
pub mod record;
mod registry;
pub mod replay;
pub mod unavailable;

pub use registry::{BACKEND_VARIABLE, Backend, OpenOptions, Opened, Probe, Refusal, Registry};

impl Registry {
    /// The backends of this build, in the order that they are probed.
    pub fn builtin() -> Self {
        let mut registry = Self::empty();
        #[cfg(feature = "backends")]
        {
            registry.register("kfd", kfd::open);
            registry.register("hsa", hsa::open);
            registry.register("nvidia", nvidia::open);
            registry.register("opencl", opencl::open);
            registry.register_on_request("plugin", plugin::open);
        }
        registry.register_on_request("replay", replay::open);
        if cfg!(target_os = "linux") {
            registry.register_on_request("unavailable", unavailable::open);
        } else {
            registry.register("unavailable", unavailable::open);
        }
        registry
    }
}
