//! NVTX ranges and marks.
//!
//! The agent answers NVTX itself. Going through CUPTI would start it in processes that have not
//! touched CUDA, which then could not fork and use it.

mod hooks;
mod install;
#[allow(dead_code, reason = "the recorder uses the other half")]
mod messages;
mod names;

use crate::protocol::wire;
