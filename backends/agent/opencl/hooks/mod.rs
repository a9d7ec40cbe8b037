//! The OpenCL calls that the agent stands in for.
#![allow(non_snake_case, reason = "the hooks keep OpenCL's names")]

use std::ffi::{c_char, c_void};
use std::ptr;

use opencl_sys::cl_icd::cl_icd_dispatch;
use opencl_sys::*;

use super::enqueue::{Call, bytes, traced};
use super::route::{Refusal, Route, array};
use crate::opencl::{note, shielded};

type Pointer = *mut c_void;
type Sizes = *const usize;
type Events = *const cl_event;
type Status = *mut cl_int;

/// Declares one hook. Its copy for an index finds its `$way` on through `$at`, and from that its
/// route and the function behind it.
///
/// In the body `route` is the way on, `next` is the function that the program meant, and
/// `forward()` calls that with the program's arguments.
macro_rules! hook {
    ($at:expr, |$way:ident: $way_type:ty| $behind:expr; $route:ident $next:ident $forward:ident;
     fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty $body:block) => {
        unsafe extern "C" fn $name<const INDEX: usize>($($argument: $type),*) -> $result {
            #[allow(clippy::too_many_arguments, reason = "they are OpenCL's")]
            unsafe fn shared($way: &'static $way_type, $($argument: $type),*) -> $result {
                type Next = Option<unsafe extern "C" fn($($type),*) -> $result>;
                // SAFETY: the arguments are the program's own to this call, so they are what OpenCL
                // specifies for it. Bodies follow a pointer only where the runtime would, or has.
                unsafe {
                    let ($route, Some($next)): (&Route, Next) = $behind else { return Refusal::VALUE };
                    let $forward = || $next($($argument),*);
                    if $route.is_second_sight() {
                        return $forward();
                    }
                    let _entered = $route.enter();
                    $body
                }
            }
            // SAFETY: as above.
            $at(INDEX).map_or(Refusal::VALUE, |way| unsafe { shared(way, $($argument),*) })
        }
    };
}

/// Declares hooks for entries of the dispatch table, and `install` for them.
macro_rules! hooks {
    ($route:ident $next:ident $forward:ident; $(fn $name:ident $arguments:tt -> $result:ty $body:block)*) => {
        $(hook! {
            Route::at, |way: Route| (way, way.next.$name); $route $next $forward;
            fn $name $arguments -> $result $body
        })*

        pub fn install<const ROUTE: usize>(next: &cl_icd_dispatch, hooks: &mut cl_icd_dispatch) {
            $(hooks.$name = next.$name.and(Some($name::<ROUTE>));)*
        }
    };
}

/// Declares, through `$hooks`, the hooks of enqueues that differ only in their own arguments and
/// in their size.
macro_rules! transfers {
    ($hooks:ident $route:ident $process:ident; $($name:ident($($argument:ident: $type:ty),*) => $command:ident, $blocking:expr, $bytes:expr;)*) => {
        $hooks! { $route next forward;
            $(fn $name(queue: cl_command_queue, $($argument: $type,)* waits: cl_uint, wait_list: Events, event: *mut cl_event) -> cl_int {
                let call = Call { blocking: $blocking, ..Call::of(queue, $command, event) };
                #[allow(unused_variables, reason = "few sizes need the process")]
                traced($route, call, |event| next(queue, $($argument,)* waits, wait_list, event), |$process| bytes($bytes))
            })*
        }
    };
}

// After the macros, which they use.
mod allocations;
mod extensions;
mod launches;
mod maps;
mod programs;
mod queues;
mod transfers;
mod waits;

/// Puts a hook in `hooks` for each of ours that `next` has a function for.
pub fn install<const ROUTE: usize>(next: &cl_icd_dispatch, hooks: &mut cl_icd_dispatch) {
    allocations::install::<ROUTE>(next, hooks);
    extensions::install::<ROUTE>(next, hooks);
    launches::install::<ROUTE>(next, hooks);
    maps::install::<ROUTE>(next, hooks);
    programs::install::<ROUTE>(next, hooks);
    queues::install::<ROUTE>(next, hooks);
    transfers::install::<ROUTE>(next, hooks);
    waits::install::<ROUTE>(next, hooks);
}
