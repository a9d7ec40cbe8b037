//! `gpuscope record` on HIP and HSA programs: AMD's real runtimes on a simulated GPU.
//!
//! `tests/rigs/fakekfd.c` plays the driver and the GPU, and logs the true times of all that it runs.
//! The tests that need it are ignored, and `.ci/suites/hip.sh` runs them.
#![cfg(all(feature = "cli", target_os = "linux"))]

#[path = "../common/mod.rs"]
mod common;
mod expected;
mod harmless;
mod headers;
#[allow(dead_code, reason = "some of it is for OpenCL")]
#[path = "../record/linux/lines.rs"]
mod lines;
mod long_jobs;
mod options;
mod python;
mod records;
mod replay;
mod rig;
#[allow(dead_code, reason = "most of it is for OpenCL")]
#[path = "../record/linux/run.rs"]
mod run;
mod truth;
