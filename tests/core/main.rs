//! The core through its public API: the session, the registry, the file and the clocks.

mod clocks;
#[path = "../common/mod.rs"]
mod common;
mod intervals;
mod registry;
mod session;
mod simulated;
mod store;
mod tape;
