//! The CUDA collector: CUPTI's activity records, and NVTX ranges.

mod activity;
mod api;
mod buffers;
mod locate;
mod nvtx;

pub use activity::State;
