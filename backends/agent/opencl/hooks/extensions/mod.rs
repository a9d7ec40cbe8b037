//! Extensions have no entry in the dispatch table: the program looks their functions up by name,
//! and gets a hook of ours in place of each one that we know.

use std::ffi::CStr;
use std::sync::OnceLock;

use super::*;
use crate::opencl::route::{COPIES, copies_of};
use crate::os::escaped;

/// What lies behind one copy of a hook.
struct Target {
    route: &'static Route,
    function: usize,
}

/// Each platform has a function of its own under one name, and so takes a copy of the hook.
struct Targets([OnceLock<Target>; COPIES]);

impl Targets {
    const fn new() -> Self {
        Self([const { OnceLock::new() }; COPIES])
    }

    /// `None` if every copy is taken.
    fn copy_for(&self, route: &'static Route, function: usize) -> Option<usize> {
        let mut targets =
            self.0.iter().map(|target| target.get_or_init(|| Target { route, function }));
        targets.position(|target| target.function == function && ptr::eq(target.route, route))
    }
}

/// Declares hooks as `hooks!` does, and `stand_in`, which finds one by its name.
macro_rules! extension_hooks {
    ($route:ident $next:ident $forward:ident; $(fn $name:ident $arguments:tt -> $result:ty $body:block)*) => {
        $(
            mod $name {
                pub static TARGETS: super::Targets = super::Targets::new();
            }
            hook! {
                |index: usize| $name::TARGETS.0[index].get(),
                |way: Target| (way.route, std::mem::transmute_copy(&way.function));
                $route $next $forward;
                fn $name $arguments -> $result $body
            }
        )*

        pub fn stand_in(route: &'static Route, name: &str, function: usize) -> Option<Pointer> {
            match name {
                $(stringify!($name) => Some(copies_of!($name)[$name::TARGETS.copy_for(route, function)?] as Pointer),)*
                _ => None,
            }
        }
    };
}

// After the macro, which they use.
mod command_buffers;
mod objects;
mod transfers;

hooks! { route next forward;
    fn clGetExtensionFunctionAddress(name: *const c_char) -> Pointer {
        looked_up(route, name, forward())
    }

    fn clGetExtensionFunctionAddressForPlatform(platform: cl_platform_id, name: *const c_char) -> Pointer {
        looked_up(route, name, forward())
    }
}

/// What the program gets for `name`.
///
/// # Safety
/// `name` is null or a C string.
unsafe fn looked_up(route: &'static Route, name: *const c_char, function: Pointer) -> Pointer {
    if function.is_null() || name.is_null() {
        return function;
    }
    let hook = shielded(|process| {
        // SAFETY: the caller vouches for the name.
        let name = escaped(unsafe { CStr::from_ptr(name) }.to_bytes());
        let families = [command_buffers::stand_in, objects::stand_in, transfers::stand_in];
        let hook =
            families.iter().find_map(|find| find(route, &name, function.expose_provenance()));
        if hook.is_none() && name.starts_with("clEnqueue") {
            process.note(format!("the program looked up {name}, whose commands are not traced"));
        }
        hook
    });
    hook.unwrap_or(function)
}
