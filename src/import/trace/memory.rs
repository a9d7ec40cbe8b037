//! Makes memory events of a trace's allocations.
//!
//! What was allocated before the trace began counts towards its peak. So each such allocation that
//! is released in the trace gets an event at the time of the device's first, and one more
//! event stands for all the rest.

use std::collections::BTreeMap;

use foldhash::HashSet;

use super::events::MemoryChange;
use super::limits;
use super::output::Output;
use super::sorter::{Sorted, Sorter};
use crate::Result;
use crate::profile::{MemoryAction, MemoryEvent};

/// No allocation has this address.
const THE_REST: u64 = 1;

pub fn write(changes: Sorted<MemoryChange, 7>, output: &mut Output<'_>) -> Result<()> {
    let mut changes = with_earlier_allocations(changes, output)?.sorted()?;
    while let Some(change) = changes.pop()? {
        let device =
            output.facts.memory_devices.get(&change.device).copied().unwrap_or(change.device);
        let event = MemoryEvent {
            action: if change.bytes < 0 { MemoryAction::Free } else { MemoryAction::Allocate },
            process: output.process(change.run as u32, 0),
            device: output.device(device)?,
            allocation: change.address,
            bytes: change.bytes.unsigned_abs(),
            host_ns: output.shift.apply(change.ns),
        };
        output.batch.memory.push(event);
        output.send_if_full()?;
    }
    Ok(())
}

fn with_earlier_allocations(
    mut changes: Sorted<MemoryChange, 7>,
    output: &mut Output<'_>,
) -> Result<Sorter<MemoryChange, 7>> {
    let mut all = Sorter::default();
    let mut rests: BTreeMap<u64, MemoryChange> = BTreeMap::new();
    let mut live = HashSet::default();
    let mut most_live = 0;
    while let Some(change) = changes.pop()? {
        let rest = rests.entry(change.device).or_insert_with(|| MemoryChange {
            order: 0,
            address: THE_REST,
            bytes: change.total_bytes.cast_signed().saturating_sub(change.bytes),
            ..change
        });
        if change.bytes >= 0 {
            live.insert((change.run, change.device, change.address));
        } else if !live.remove(&(change.run, change.device, change.address)) {
            rest.bytes = rest.bytes.saturating_add(change.bytes);
            all.push(MemoryChange {
                address: change.address,
                bytes: change.bytes.saturating_neg(),
                ..*rest
            })?;
        }
        all.push(MemoryChange { order: change.order.saturating_add(1), ..change })?;
        if live.len() > most_live {
            most_live = live.len();
            output.texts.budget.spend(limits::ENTRY_BYTES)?;
        }
    }
    for rest in rests.into_values().filter(|rest| rest.bytes > 0) {
        all.push(rest)?;
    }
    Ok(all)
}
