//! Topology, and the AMD backends that supply it.

#[path = "../common/mod.rs"]
mod common;

mod clock;
#[cfg(target_os = "linux")]
mod fakekfd;
#[cfg(target_os = "linux")]
mod live_clock;
