//! What a reader has gathered of a trace.

use std::collections::BTreeMap;
use std::hash::Hash;

use foldhash::HashMap;

use super::events::{DeviceEvent, HostEvent, MemoryChange};
use super::limits;
use super::sorter::Sorter;
use super::texts::Texts;
use crate::Result;
use crate::profile::{KernelInfo, Notice, SessionInfo};

/// Further kinds of event that are not read are counted together.
const MAX_LISTED_KINDS: usize = 20;

#[derive(Default)]
pub struct Trace {
    pub facts: Facts,
    pub texts: Texts,
    pub(super) host: Sorter<HostEvent, 9>,
    pub(super) device: Sorter<DeviceEvent, 10>,
    pub(super) memory: Sorter<MemoryChange, 7>,
    /// The earliest and the latest time.
    pub(super) extent_ns: Option<(u64, u64)>,
    pub(super) notices: Vec<Notice>,
    unread: BTreeMap<String, u64>,
}

/// All but the events.
#[derive(Default)]
pub struct Facts {
    /// The program's name and its rank.
    pub info: SessionInfo,
    /// `torch.profiler` or `rocprofv3`.
    pub tool: &'static str,
    pub api: &'static str,
    pub host_name: String,
    /// What turns its times into Unix times, if anything does.
    pub unix_offset_ns: Option<u64>,
    pub grid_unit: GridUnit,
    /// By the tool's number for them.
    pub devices: BTreeMap<u64, Device>,
    /// By pid.
    pub process_names: BTreeMap<u32, String>,
    /// The pid of each run. It owns the events that name none.
    pub run_pids: BTreeMap<u32, u32>,
    pub kernels: Vec<KernelInfo>,
    /// Whether the tool knew how the GPU counts its registers.
    pub vgprs: crate::vgprs::Evidence,
    pub threads: Numbered<ThreadKey>,
    pub streams: Numbered<StreamKey>,
    /// Where allocations number their devices otherwise than commands do, the number of the commands.
    pub memory_devices: BTreeMap<u64, u64>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum GridUnit {
    #[default]
    Blocks,
    WorkItems,
}

#[derive(Clone, Default)]
pub struct Device {
    pub name: String,
    pub architecture: Option<String>,
    pub index: u32,
    pub pci_address: Option<String>,
    pub simd_width: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ThreadKey {
    pub run: u32,
    /// Zero for the run's own.
    pub pid: u32,
    pub tid: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StreamKey {
    pub run: u32,
    pub device: u64,
    /// What the tool calls it, such as `stream` or `queue`.
    pub noun: &'static str,
    pub number: Option<u64>,
}

/// Numbers keys from zero, as they are first seen.
pub struct Numbered<K> {
    numbers: HashMap<K, u32>,
    pub keys: Vec<K>,
}

impl<K> Default for Numbered<K> {
    fn default() -> Self {
        Self { numbers: HashMap::default(), keys: Vec::new() }
    }
}

impl<K: Copy + Eq + Hash> Numbered<K> {
    #[inline]
    fn number(&mut self, key: K, limit: usize, what: &str) -> Result<u32> {
        let number = *self.numbers.entry(key).or_insert_with(|| {
            self.keys.push(key);
            self.keys.len() as u32 - 1
        });
        limits::check(self.keys.len(), limit, what)?;
        Ok(number)
    }
}

impl Trace {
    pub fn thread(&mut self, run: u32, pid: u32, tid: u32) -> Result<u32> {
        self.facts.threads.number(ThreadKey { run, pid, tid }, limits::MAX_THREADS, "threads")
    }

    pub fn stream(&mut self, key: StreamKey) -> Result<u32> {
        self.facts.streams.number(key, limits::MAX_STREAMS, "streams")
    }

    /// Numbers kernels from 1. Their names may be mangled.
    pub fn add_kernel(&mut self, kernel: KernelInfo) -> Result<u32> {
        self.texts.budget.spend(kernel.name.len() + 2 * limits::ENTRY_BYTES)?;
        self.facts.kernels.push(kernel);
        Ok(self.facts.kernels.len() as u32)
    }

    pub fn describe_device(&mut self, number: u64, device: Device) -> Result<()> {
        self.texts.budget.spend(device.name.len() + limits::ENTRY_BYTES)?;
        self.facts.devices.insert(number, device);
        Ok(())
    }

    pub fn add_host(&mut self, event: HostEvent) -> Result<()> {
        if event.end_ns < event.begin_ns {
            self.drop_untimed_host_event();
            return Ok(());
        }
        self.cover(event.begin_ns, event.end_ns);
        self.host.push(event.with_end_inverted())
    }

    pub fn add_device(&mut self, mut event: DeviceEvent) -> Result<()> {
        // No trace begins at zero and lasts an hour: that is a start that the tool did not get.
        if event.end_ns == 0 || (event.start_ns == 0 && event.end_ns > 3_600_000_000_000) {
            (event.start_ns, event.end_ns) = (0, 0);
        } else {
            self.cover(event.start_ns.min(event.end_ns), event.start_ns.max(event.end_ns));
        }
        self.device.push(event)
    }

    pub fn add_memory(&mut self, change: MemoryChange) -> Result<()> {
        self.cover(change.ns, change.ns);
        self.memory.push(change)
    }

    pub fn first_ns(&self) -> Option<u64> {
        Some(self.extent_ns?.0)
    }

    pub fn is_empty(&self) -> bool {
        self.extent_ns.is_none() && !self.has_commands()
    }

    pub fn has_commands(&self) -> bool {
        !self.device.is_empty()
    }

    pub fn is_incomplete(&self) -> bool {
        self.notices.iter().any(|notice| matches!(notice, Notice::Incomplete { .. }))
    }

    pub fn notify(&mut self, notice: Notice) {
        self.notices.push(notice);
        Notice::merge(&mut self.notices);
    }

    /// Counts a record that the results should have held.
    pub fn drop_record(&mut self, cause: &str) {
        let is_listed = |notice: &Notice| matches!(notice, Notice::Dropped { cause: listed, .. } if listed == cause);
        let has_room = self.notices.len() < MAX_LISTED_KINDS || self.notices.iter().any(is_listed);
        let cause = if has_room { cause } else { "they are of further kinds that cannot be read" };
        self.notify(Notice::Dropped { count: 1, cause: cause.into() });
    }

    pub fn drop_untimed_host_event(&mut self) {
        self.drop_record("they are host events with no usable time");
    }

    pub fn drop_unknown_activity(&mut self, kind: &str) {
        self.drop_record(&format!("{kind} is an unknown kind of device activity"));
    }

    /// Counts a record that is no work of a device, and for which we have no place.
    pub fn pass_over(&mut self, kind: &str) {
        let has_room = self.unread.len() < MAX_LISTED_KINDS || self.unread.contains_key(kind);
        let kind = if has_room { kind } else { "further kinds" };
        *self.unread.entry(kind.into()).or_default() += 1;
    }

    pub(super) fn unread_note(&self) -> Option<Notice> {
        if self.unread.is_empty() {
            return None;
        }
        let listed =
            |(kind, count): (&String, &u64)| format!("{} of {kind}", crate::text::count(*count));
        let listed: Vec<_> = self.unread.iter().map(listed).collect();
        Some(Notice::Note { text: format!("records that are not read: {}", listed.join(", ")) })
    }

    #[inline]
    fn cover(&mut self, from_ns: u64, to_ns: u64) {
        let (first_ns, last_ns) = self.extent_ns.get_or_insert((from_ns, to_ns));
        *first_ns = from_ns.min(*first_ns);
        *last_ns = to_ns.max(*last_ns);
    }
}
