//! The calls that take a struct, for callers that have no inline functions to add its size.
//!
//! Bindings such as Python's `ctypes` find a function by its name. Each of these takes its structs
//! as they were first declared.

use std::ffi::c_char;

use super::backends::*;
use super::clocks::*;
use super::commands::*;
use super::edges::*;
use super::programs::*;
use super::registering::*;
use super::run::*;
use super::sessions::*;
use crate::backends::plugin::abi::{gpuscope_pair, gpuscope_status};

/// The size of a struct up to the end of the last field that it first had.
macro_rules! first_size {
    ($type:ident.$last:ident) => {{
        const fn size_of_field<T>(_: fn(&$type) -> &T) -> usize {
            size_of::<T>()
        }
        let end = std::mem::offset_of!($type, $last) + size_of_field(|it| &it.$last);
        end.next_multiple_of(align_of::<$type>())
    }};
}

macro_rules! plain_calls {
    ($($name:ident => $sized:ident($($argument:ident: $type:ty),*) $($struct:ident.$last:ident),*;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> gpuscope_status {
            // SAFETY: the API's contract.
            unsafe { $sized($($argument,)* $(const { first_size!($struct.$last) }),*) }
        }
    )*};
}

plain_calls! {
    gpuscope_backends_open => gpuscope_backends_open_sized(
        options: *const gpuscope_open_options, backends: *mut *mut gpuscope_backends
    ) gpuscope_open_options.tape;
    gpuscope_clock_read => gpuscope_clock_read_sized(
        clock: *const gpuscope_clock, driver_uid: u32, sample: *mut gpuscope_clock_sample
    ) gpuscope_clock_sample.host_after_ns;
    gpuscope_correlator_add => gpuscope_correlator_add_sized(
        correlator: *const gpuscope_correlator, sample: *const gpuscope_clock_sample
    ) gpuscope_clock_sample.host_after_ns;
    gpuscope_topology_edge => gpuscope_topology_edge_sized(
        topology: *const gpuscope_topology, from: usize, to: usize, edge: *mut gpuscope_edge
    ) gpuscope_edge.needs_grant;
    gpuscope_topology_copy_plan => gpuscope_topology_copy_plan_sized(
        topology: *const gpuscope_topology, source: usize, destination: usize, plan: *mut gpuscope_copy_plan
    ) gpuscope_copy_plan.device;
    gpuscope_select_edge => gpuscope_select_edge_sized(
        pair: *const gpuscope_pair, edge: *mut gpuscope_edge
    ) gpuscope_edge.needs_grant;
    gpuscope_program_create => gpuscope_program_create_sized(
        profiler: *const gpuscope_profiler, info: *const gpuscope_program_info, program: *mut *mut gpuscope_program
    ) gpuscope_program_info.build_ns;
    gpuscope_kernel_create => gpuscope_kernel_create_sized(
        program: *const gpuscope_program, name: *const c_char, resources: *const gpuscope_kernel_resources, kernel: *mut *mut gpuscope_kernel
    ) gpuscope_kernel_resources.kernarg_bytes;
    gpuscope_record_dispatch => gpuscope_record_dispatch_sized(
        queue: *const gpuscope_queue, kernel: *const gpuscope_kernel, grid: *const gpuscope_grid, run: *const gpuscope_run
    ) gpuscope_grid.local, gpuscope_run.outcome;
    gpuscope_record_transfer => gpuscope_record_transfer_sized(
        queue: *const gpuscope_queue, kind: u32, bytes: u64, run: *const gpuscope_run
    ) gpuscope_run.outcome;
    gpuscope_record_dispatch_with => gpuscope_record_dispatch_with_sized(
        queue: *const gpuscope_queue, kernel: *const gpuscope_kernel, grid: *const gpuscope_grid, run: *const gpuscope_run, details: *const gpuscope_details
    ) gpuscope_grid.local, gpuscope_run.outcome, gpuscope_details.number_count;
    gpuscope_record_transfer_with => gpuscope_record_transfer_with_sized(
        queue: *const gpuscope_queue, kind: u32, bytes: u64, run: *const gpuscope_run, details: *const gpuscope_details
    ) gpuscope_run.outcome, gpuscope_details.number_count;
    gpuscope_record_draw => gpuscope_record_draw_sized(
        queue: *const gpuscope_queue, pipeline: *const gpuscope_kernel, vertices: u64, instances: u64, run: *const gpuscope_run, details: *const gpuscope_details
    ) gpuscope_run.outcome, gpuscope_details.number_count;
    gpuscope_record_zone => gpuscope_record_zone_sized(
        queue: *const gpuscope_queue, zone: *const gpuscope_zone, run: *const gpuscope_run, details: *const gpuscope_details
    ) gpuscope_run.outcome, gpuscope_details.number_count;
    gpuscope_device_create => gpuscope_device_create_sized(
        profiler: *const gpuscope_profiler, info: *const gpuscope_device_info, device: *mut *mut gpuscope_device
    ) gpuscope_device_info.is_host_clock;
    gpuscope_session_start => gpuscope_session_start_sized(
        profiler: *const gpuscope_profiler, options: *const gpuscope_session_options, session: *mut *mut gpuscope_session
    ) gpuscope_session_options.manual_draining;
}
