//! CUPTI's profiler functions. The `nvidia` backend compiles this too, for its catalog of metrics.

pub mod calls;
pub mod host;
