//! The backends of this build.

use super::registry::{Place, Registry};

impl Registry {
    /// The backends of this build, in the order that they are probed.
    pub fn builtin() -> Self {
        let mut registry = Self::empty();
        #[cfg(feature = "backends")]
        {
            use super::{hsa, kfd, nvidia, opencl, plugin};
            registry.add_builtin("kfd", Place::Last, |_, options| kfd::open(options));
            registry.add_builtin("hsa", Place::Last, |_, options| hsa::open(options));
            registry.add_builtin("nvidia", Place::Last, |_, options| nvidia::open(options));
            registry.add_builtin("opencl", Place::Last, |_, options| opencl::open(options));
            registry.add_builtin("plugin", Place::OnRequest, |_, options| plugin::open(options));
        }
        registry.add_builtin("replay", Place::OnRequest, super::replayed::open);
        let place = if cfg!(target_os = "linux") { Place::OnRequest } else { Place::Last };
        registry.add_builtin("unavailable", place, |_, options| super::unavailable::open(options));
        registry
    }
}
