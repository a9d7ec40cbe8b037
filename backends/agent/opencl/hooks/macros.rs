//! The macros that declare hooks.
//!
//! Each block of hooks begins by naming three things that its bodies can use:
//!
//! - `dispatch`, the table that the call came through;
//! - `next`, the function that the program meant;
//! - `forward`, which calls `next` with the program's own arguments.
//!
//! A body is unsafe code. It may trust the arguments as far as the runtime would, or has.

/// Declares one hook, with a small copy for each index, which calls its body.
///
/// `find_target` takes an index to a `target`, and `resolve` takes that to `dispatch` and `next`.
macro_rules! hook {
    (
        find_target: $find_target:expr,
        resolve: |$target:ident: $target_type:ty| $resolve:expr,
        names: $dispatch:ident $next:ident $forward:ident,
        fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty $body:block
    ) => {
        unsafe extern "C" fn $name<const INDEX: usize>($($argument: $type),*) -> $result {
            use $crate::opencl::hooks::types::Failure;

            #[allow(clippy::too_many_arguments, reason = "they are OpenCL's")]
            unsafe fn body<const IS_FIRST: bool>($($argument: $type,)* $target: &'static $target_type) -> $result {
                type Next = Option<unsafe extern "C" fn($($type),*) -> $result>;
                // SAFETY: the arguments are the program's own to this call, so they are what OpenCL
                // specifies for it. Bodies follow a pointer only where the runtime would, or has.
                unsafe {
                    let ($dispatch, next): (_, Next) = $resolve;
                    let Some($next) = next else { return Failure::VALUE };
                    let $forward = || $next($($argument),*);
                    let Some(_reentry) = $dispatch.enter() else { return $forward() };
                    $body
                }
            }

            let Some(target) = $find_target(INDEX) else { return Failure::VALUE };
            // SAFETY: as above.
            unsafe {
                // Most processes have one table. Its copy has a body to itself, which is inlined.
                if INDEX == 0 {
                    return body::<true>($($argument,)* target);
                }
                body::<false>($($argument,)* target)
            }
        }
    };
}

/// Declares hooks for entries of the dispatch table, and `install` for them.
macro_rules! hooks {
    ($dispatch:ident $next:ident $forward:ident; $(fn $name:ident $arguments:tt -> $result:ty $body:block)*) => {
        $($crate::opencl::hooks::macros::hook! {
            find_target: $crate::opencl::dispatch::Dispatch::at,
            resolve: |table: $crate::opencl::dispatch::Dispatch| (table, table.next.$name),
            names: $dispatch $next $forward,
            fn $name $arguments -> $result $body
        })*

        pub fn install<const INDEX: usize>(
            next: &opencl_sys::cl_icd::cl_icd_dispatch,
            hooks: &mut opencl_sys::cl_icd::cl_icd_dispatch,
        ) {
            $(if next.$name.is_some() {
                hooks.$name = Some($name::<INDEX>);
            })*
        }
    };
}

/// Declares, through `$hooks`, enqueues that differ only in the arguments between their queue and
/// their wait list. Each gives its command, whether it blocks, and its bytes.
macro_rules! transfers {
    ($hooks:ident $dispatch:ident $process:ident; $($name:ident($($argument:ident: $type:ty),*) => $command:ident, $blocking:expr, $bytes:expr;)*) => {
        $hooks! { $dispatch next forward;
            $(fn $name(queue: cl_command_queue, $($argument: $type,)* waits: cl_uint, wait_list: *const cl_event, event: *mut cl_event) -> cl_int {
                use $crate::opencl::enqueue::{Call, Size, trace};

                let call = Call { blocking: $blocking, ..Call::new(queue, $command, event) };
                let forward = |event| next(queue, $($argument,)* waits, wait_list, event);
                #[allow(unused_variables, reason = "few sizes need the process")]
                trace($dispatch, call, forward, |$process| Size::of_bytes($bytes))
            })*
        }
    };
}

pub(super) use {hook, hooks, transfers};
