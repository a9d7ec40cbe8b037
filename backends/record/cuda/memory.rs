//! Releases that CUPTI does not report, because it has been detached since the allocation.

use foldhash::HashMap;

use super::protocol::messages::CuFree;
use crate::backends::record::output::Output;
use crate::profile::{MemoryAction, MemoryEvent};

/// The allocations that have not been released, by address.
#[derive(Default)]
pub(super) struct Allocations {
    known_to_cupti: HashMap<u64, MemoryEvent>,
    forgotten: HashMap<u64, MemoryEvent>,
}

impl Allocations {
    pub fn add(&mut self, event: MemoryEvent) {
        self.forgotten.remove(&event.allocation);
        match event.action {
            MemoryAction::Allocate => self.known_to_cupti.insert(event.allocation, event),
            MemoryAction::Free => self.known_to_cupti.remove(&event.allocation),
        };
    }

    pub fn expect_no_records(&mut self) {
        self.forgotten.extend(self.known_to_cupti.drain());
    }

    pub fn add_free(&mut self, free: &CuFree, output: &mut Output<'_>) {
        if let Some(allocation) = self.forgotten.remove(&free.address) {
            let action = MemoryAction::Free;
            output.batch.memory.push(MemoryEvent { action, host_ns: free.host_ns, ..allocation });
        }
    }
}
