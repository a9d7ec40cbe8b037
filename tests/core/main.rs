//! The core through its public API: the session, the registry, the file and the clocks.

#[allow(dead_code, reason = "the tests of bad files use the rest")]
#[path = "../any_file/blocks.rs"]
mod blocks;
mod clocks;
#[path = "../common/mod.rs"]
mod common;
mod growth;
mod intervals;
mod ranges;
mod registry;
mod session;
mod several_sources;
mod simulated;
mod store;
mod tape;
