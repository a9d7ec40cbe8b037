//! The most memory that was allocated on each device at once.

use foldhash::HashMap;

use super::ProfileCatalog;
use super::window::Window;
use crate::Result;
use crate::profile::{DeviceId, MemoryAction, MemoryEvent};
use crate::store::scratch::{Scratch, Sorter};

#[derive(Clone, Copy, Default)]
pub(super) struct Peak {
    pub bytes: u64,
    pub at_ns: u64,
}

/// Several processes can share a device, so their events are sorted before they are added up.
#[derive(Default)]
pub(super) struct Allocations {
    scratch: Scratch,
    sorter: Sorter<5>,
    count: u64,
}

impl Allocations {
    pub fn add(&mut self, events: &[MemoryEvent]) -> Result<()> {
        for &MemoryEvent { action, device, bytes, host_ns, .. } in events {
            self.count += 1;
            let row = [host_ns, self.count, action as u64, device.0.into(), bytes];
            self.sorter.add(row, &self.scratch)?;
        }
        Ok(())
    }

    pub fn peaks(
        &mut self,
        catalog: &ProfileCatalog,
        window: Window,
    ) -> Result<HashMap<DeviceId, Peak>> {
        let mut in_use: HashMap<DeviceId, u64> = HashMap::default();
        let mut peaks: HashMap<DeviceId, Peak> = HashMap::default();
        self.sorter.for_each(&self.scratch, |row| {
            let [host_ns, _, action, device, bytes] = row;
            let device = DeviceId(device as u32);
            let device = catalog.same_devices.get(&device).copied().unwrap_or(device);
            if device == DeviceId(0) || host_ns >= window.to_ns {
                return Ok(());
            }
            let in_use = in_use.entry(device).or_default();
            if action == MemoryAction::Allocate as u64 {
                *in_use = in_use.saturating_add(bytes);
            } else {
                *in_use = in_use.saturating_sub(bytes);
            }
            let peak = peaks.entry(device).or_default();
            if host_ns < window.from_ns || *in_use > peak.bytes {
                *peak = Peak { bytes: *in_use, at_ns: host_ns.max(window.from_ns) };
            }
            Ok(())
        })?;
        Ok(peaks)
    }
}
