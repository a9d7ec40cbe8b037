//! The OpenCL calls that the agent stands in for.
//!
//! A hook only takes its call's arguments apart, and leaves the work to the modules above. Each file
//! declares a family of them with the `macros`, which also give it an `install`.
#![allow(non_snake_case, reason = "the hooks keep OpenCL's names")]

mod allocations;
mod extensions;
mod launches;
mod macros;
mod maps;
mod programs;
mod queues;
mod transfers;
mod types;
mod waits;

use opencl_sys::cl_icd::cl_icd_dispatch;

use super::dispatch::{copies_of, empty_table};

/// The hooks for the dispatch table with this index: one for each of ours that `next` has a
/// function for.
pub fn table(index: usize, next: &cl_icd_dispatch) -> cl_icd_dispatch {
    let mut hooks = empty_table();
    copies_of!(install)[index](next, &mut hooks);
    hooks
}

fn install<const INDEX: usize>(next: &cl_icd_dispatch, hooks: &mut cl_icd_dispatch) {
    allocations::install::<INDEX>(next, hooks);
    extensions::install::<INDEX>(next, hooks);
    launches::install::<INDEX>(next, hooks);
    maps::install::<INDEX>(next, hooks);
    programs::install::<INDEX>(next, hooks);
    queues::install::<INDEX>(next, hooks);
    transfers::install::<INDEX>(next, hooks);
    waits::install::<INDEX>(next, hooks);
}
