//! What CUPTI leaves out about memory: the release of what was allocated before it last attached,
//! and the records that it still had when its process died.

use foldhash::HashMap;

use super::protocol::messages::{CuFree, CuMemoryCall};
use crate::backends::record::output::Output;
use crate::profile::{MemoryAction, MemoryEvent};

/// The allocations that have not been released, by address.
#[derive(Default)]
pub(super) struct Allocations {
    known_to_cupti: HashMap<u64, MemoryEvent>,
    forgotten: HashMap<u64, MemoryEvent>,
    latest_call: Option<CuMemoryCall>,
    latest_record_ns: u64,
    read_until_ns: u64,
}

impl Allocations {
    pub fn add(&mut self, event: MemoryEvent) {
        self.latest_record_ns = self.latest_record_ns.max(event.host_ns);
        self.forgotten.remove(&event.allocation);
        match event.action {
            MemoryAction::Allocate => self.known_to_cupti.insert(event.allocation, event),
            MemoryAction::Free => self.known_to_cupti.remove(&event.allocation),
        };
    }

    pub fn add_call(&mut self, call: CuMemoryCall) {
        self.latest_call = Some(call);
    }

    /// No record of an earlier call is still to come.
    pub fn read_until(&mut self, host_ns: u64) {
        self.read_until_ns = self.read_until_ns.max(host_ns);
    }

    /// Some calls give no record, so it may be true when nothing is missing.
    pub fn may_lack_records(&self) -> bool {
        self.latest_call.as_ref().is_some_and(|call| {
            call.begin_ns > self.latest_record_ns && call.end_ns > self.read_until_ns
        })
    }

    pub fn expect_no_records(&mut self) {
        self.latest_call = None;
        self.forgotten.extend(self.known_to_cupti.drain());
    }

    pub fn add_free(&mut self, free: &CuFree, output: &mut Output<'_>) {
        if let Some(allocation) = self.forgotten.remove(&free.address) {
            let action = MemoryAction::Free;
            output.batch.memory.push(MemoryEvent { action, host_ns: free.host_ns, ..allocation });
        }
    }
}
