//! Pairs allocations with their releases, which name neither a size nor an agent.

use foldhash::HashMap;

use crate::Result;
use crate::import::trace::{MemoryChange, Sorter, Trace, limits};

/// One record, as far as it could be read.
pub struct Allocation {
    pub run: u32,
    pub is_release: Option<bool>,
    pub ns: Option<u64>,
    pub address: Option<u64>,
    pub agent: Option<u64>,
    pub bytes: Option<u64>,
}

/// The records wait here, since they can be in any order and the GPUs can be named after them.
#[derive(Default)]
pub struct Allocations(Sorter<MemoryChange, 7>);

/// Stands for the size of a release.
const RELEASE: i64 = -1;

impl Allocations {
    pub fn add(&mut self, record: Allocation, trace: &mut Trace) -> Result<()> {
        let Some(change) = record.to_change() else {
            trace.pass_over("allocations with no usable time, size or address");
            return Ok(());
        };
        self.0.push(change)
    }

    /// Call it once the trace knows its devices.
    pub fn finish(self, trace: &mut Trace) -> Result<()> {
        let mut changes = self.0.sorted()?;
        let mut live: HashMap<(u64, u64), MemoryChange> = HashMap::default();
        let mut most_live = 0;
        let mut order = 0;
        while let Some(change) = changes.pop()? {
            let (key, ns) = ((change.run, change.address), change.ns);
            // An address that is given out again has been released, seen or not.
            if let Some(earlier) = live.remove(&key) {
                order += 1;
                trace.add_memory(MemoryChange { ns, order, bytes: -earlier.bytes, ..earlier })?;
            }
            if change.bytes <= 0 {
                continue;
            }
            if !trace.facts.devices.contains_key(&change.device) {
                trace.pass_over("allocations that are not on a known GPU");
                continue;
            }
            order += 1;
            trace.add_memory(MemoryChange { order, ..change })?;
            live.insert(key, change);
            if live.len() > most_live {
                most_live = live.len();
                trace.texts.budget.spend(limits::ENTRY_BYTES)?;
            }
        }
        Ok(())
    }
}

impl Allocation {
    fn to_change(&self) -> Option<MemoryChange> {
        let is_release = self.is_release?;
        Some(MemoryChange {
            ns: self.ns.filter(|&ns| ns != 0)?,
            order: u64::from(!is_release),
            address: self.address?,
            bytes: if is_release { RELEASE } else { self.bytes?.try_into().ok()? },
            total_bytes: 0,
            device: self.agent.unwrap_or(u64::MAX),
            run: self.run.into(),
        })
    }
}

/// From `0x7fb2d0005000`, or from decimal digits.
pub fn address(text: &str) -> Option<u64> {
    match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}
