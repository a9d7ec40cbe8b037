//! What a trace may make its reader keep in memory. Events are not kept, and have no limit.

use crate::{Error, Result, text};

pub const MAX_THREADS: usize = 1 << 16;
pub const MAX_DEVICES: usize = 1 << 12;
pub const MAX_STREAMS: usize = 1 << 16;
/// Events that are open at one time, on all threads.
pub const MAX_OPEN_EVENTS: usize = 1 << 18;
/// Each backward operator gets a span for each module around its forward operator.
pub const MAX_MODULE_DEPTH: usize = 256;

const MAX_KEPT_BYTES: usize = 1 << 30;
/// What is counted for an entry of a table, beside its text.
pub const ENTRY_BYTES: usize = 128;

pub fn check(count: usize, limit: usize, what: &str) -> Result<()> {
    if count > limit {
        let limit = text::count(limit as u64);
        return Err(Error::out_of_range(format!("it is over the limit of {limit} {what}")));
    }
    Ok(())
}

/// Counts the memory of the distinct names, shapes, kernels and stacks.
#[derive(Default)]
pub struct Budget(usize);

impl Budget {
    pub fn spend(&mut self, bytes: usize) -> Result<()> {
        self.0 += bytes;
        check(self.0.div_ceil(1 << 20), MAX_KEPT_BYTES >> 20, "MiB of names, shapes and stacks")
    }
}
