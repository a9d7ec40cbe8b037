//! Extensions have no entry in the dispatch table: the program looks their functions up by name,
//! and gets a hook of ours in place of each one that we know.

mod command_buffers;
mod objects;
mod targets;
mod transfers;

use std::ffi::c_char;

use opencl_sys::cl_platform_id;

use super::macros::hooks;
use super::types::Pointer;
use crate::opencl::dispatch::Dispatch;
use crate::opencl::query::c_string;
use crate::os::escaped;
use crate::process::with_process;
use targets::Target;

hooks! { dispatch next forward;
    fn clGetExtensionFunctionAddress(name: *const c_char) -> Pointer {
        substitute(dispatch, c_string(name), forward())
    }

    fn clGetExtensionFunctionAddressForPlatform(platform: cl_platform_id, name: *const c_char) -> Pointer {
        substitute(dispatch, c_string(name), forward())
    }
}

/// What the program gets in place of the `function` that the runtime has for `name`.
fn substitute(dispatch: &'static Dispatch, name: &[u8], function: Pointer) -> Pointer {
    if function.is_null() {
        return function;
    }
    let hook = with_process(|process| {
        let name = escaped(name);
        let target = Target { dispatch, function: function.expose_provenance() };
        let families = [command_buffers::find_hook, objects::find_hook, transfers::find_hook];
        let hook = families.iter().find_map(|find_hook| find_hook(&name, target));
        if hook.is_none() && name.starts_with("clEnqueue") {
            process.note(format!("the program looked up {name}, whose commands are not traced"));
        }
        hook
    });
    hook.flatten().unwrap_or(function)
}
