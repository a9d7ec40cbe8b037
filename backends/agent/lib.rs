//! The library that `gpuscope record` injects into a program.
//!
//! It does the least that it can: it asks the runtime for raw facts, and appends them to rings in
//! shared memory. The recorder does everything else. `docs/recording.md` has the design.
#![cfg(target_os = "linux")]

mod cuda;
mod link;
mod opencl;
mod os;
mod process;
#[allow(dead_code, reason = "the recorder uses the other half")]
mod shared;
mod stream;
