//! What lies behind the hook of an extension's function.
//!
//! Each platform has a function of its own under one name. So a hook has several copies, as those of
//! the dispatch table do, and each function that is looked up takes one.

use std::ptr;
use std::sync::OnceLock;

use crate::opencl::dispatch::{Dispatch, MAX_TABLES};

#[derive(Clone, Copy)]
pub struct Target {
    pub dispatch: &'static Dispatch,
    /// The address that the program would have got.
    pub function: usize,
}

/// The target of each copy of one hook.
pub struct Targets([OnceLock<Target>; MAX_TABLES]);

impl Targets {
    pub const fn new() -> Self {
        Self([const { OnceLock::new() }; MAX_TABLES])
    }

    pub fn at(&self, index: usize) -> Option<&Target> {
        self.0[index].get()
    }

    /// The index of the copy that has this target, or else takes it. `None` if all are taken.
    pub fn claim(&self, wanted: Target) -> Option<usize> {
        self.0.iter().position(|place| {
            let target = place.get_or_init(|| wanted);
            target.function == wanted.function && ptr::eq(target.dispatch, wanted.dispatch)
        })
    }
}

/// Declares hooks as `hooks!` does, and `find_hook`, which gives one by its name.
macro_rules! extension_hooks {
    ($dispatch:ident $next:ident $forward:ident; $(fn $name:ident $arguments:tt -> $result:ty $body:block)*) => {
        use $crate::opencl::hooks::extensions::targets::Target;

        $(
            mod $name {
                use $crate::opencl::hooks::extensions::targets::Targets;

                pub static TARGETS: Targets = Targets::new();
            }
            $crate::opencl::hooks::macros::hook! {
                find_target: |index| $name::TARGETS.at(index),
                resolve: |target: Target| (target.dispatch, std::mem::transmute_copy(&target.function)),
                names: $dispatch $next $forward,
                fn $name $arguments -> $result $body
            }
        )*

        pub fn find_hook(name: &str, target: Target) -> Option<*mut std::ffi::c_void> {
            match name {
                $(stringify!($name) => {
                    let index = $name::TARGETS.claim(target)?;
                    Some($crate::opencl::dispatch::copies_of!($name)[index] as *mut _)
                })*
                _ => None,
            }
        }
    };
}
pub(super) use extension_hooks;
