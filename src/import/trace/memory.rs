//! Makes memory events of a trace's allocations.

use foldhash::HashSet;

use super::events::MemoryChange;
use super::output::Output;
use super::sorter::Sorted;
use crate::Result;
use crate::profile::{MemoryAction, MemoryEvent};

pub fn write(mut changes: Sorted<MemoryChange>, output: &mut Output<'_>) -> Result<()> {
    let mut seen_devices = HashSet::default();
    while let Some(change) = changes.pop()? {
        let event = MemoryEvent {
            action: if change.bytes < 0 { MemoryAction::Free } else { MemoryAction::Allocate },
            process: output.process(0, 0),
            device: output.device(output.facts.memory_device.unwrap_or(change.device))?,
            allocation: change.address,
            bytes: change.bytes.unsigned_abs(),
            host_ns: output.shift.apply(change.ns),
        };
        // What was allocated before the trace began counts towards its peak. It stands as one
        // allocation, whose id no address has.
        if seen_devices.insert(event.device)
            && let Some(bytes @ 1..) = change.total_bytes.checked_sub_signed(change.bytes)
        {
            let (action, allocation) =
                (MemoryAction::Allocate, u64::MAX - u64::from(event.device.0));
            let host_ns = (event.host_ns - 1).max(1);
            output.batch.memory.push(MemoryEvent { action, allocation, bytes, host_ns, ..event });
        }
        output.batch.memory.push(event);
        output.send_if_full()?;
    }
    Ok(())
}
