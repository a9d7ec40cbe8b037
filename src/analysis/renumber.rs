//! Gives one recording's records the ids and the host times that they have in a merged profile.

use foldhash::{HashMap, HashSet};

use super::cards::Location;
use crate::profile::*;

/// The ids that a merged profile has given out.
#[derive(Default)]
pub(super) struct Numbering {
    last: [u32; IdKind::COUNT],
    /// Devices by where they are, their API and their name.
    cards: HashMap<(Location, String, String), u32>,
    /// Kernels by program and description. Every rank defines the same ones.
    kernels: HashMap<KernelInfo, u32>,
    programs: HashMap<(String, Option<String>), u32>,
    pub shared_devices: HashSet<DeviceId>,
}

pub(super) struct Renumbering<'a> {
    numbering: &'a mut Numbering,
    boot: &'a str,
    shift_ns: u64,
    ids: [HashMap<u32, u32>; IdKind::COUNT],
    /// The new ids of the devices that it has defined.
    own_devices: HashSet<u32>,
    /// These and `host_queues` have the recording's own ids.
    host_clocks: HashSet<ClockId>,
    /// Queues whose ticks are host times, and so move with them.
    host_queues: HashSet<QueueId>,
    /// The latest host time so far, on the common clock.
    pub last_ns: u64,
}

impl<'a> Renumbering<'a> {
    pub fn new(numbering: &'a mut Numbering, boot: &'a str, shift_ns: u64) -> Self {
        let (ids, own_devices, host_clocks, host_queues) = Default::default();
        Self { numbering, boot, shift_ns, ids, own_devices, host_clocks, host_queues, last_ns: 0 }
    }

    /// The recording's own ids for its processes and devices.
    pub fn members(&self) -> (Vec<ProcessId>, Vec<DeviceId>) {
        let sorted = |kind: IdKind| {
            let mut ids: Vec<u32> = self.ids[kind as usize].keys().copied().collect();
            ids.sort_unstable();
            ids.into_iter()
        };
        (
            sorted(IdKind::Process).map(ProcessId).collect(),
            sorted(IdKind::Device).map(DeviceId).collect(),
        )
    }

    pub fn process(&mut self, id: &mut ProcessId) {
        id.0 = self.new_id(IdKind::Process, id.0, None);
    }

    pub fn device(&mut self, id: &mut DeviceId) {
        id.0 = self.new_id(IdKind::Device, id.0, None);
    }

    pub fn apply(&mut self, records: &mut Batch) {
        records.definitions.iter_mut().for_each(|definition| self.define(definition));
        self.shift_times(records);
        // Neighbouring records mostly repeat their ids, which saves looking them up.
        let mut recent = [(0, 0); IdKind::COUNT];
        records.for_each_id(|kind, id| {
            let (old, new) = &mut recent[kind as usize];
            if *old != *id {
                (*old, *new) = (*id, self.new_id(kind, *id, None));
            }
            *id = *new;
        });
    }

    fn shift_times(&mut self, records: &mut Batch) {
        for run in records.commands.chunk_by_mut(|a, b| a.queue == b.queue) {
            let has_host_ticks = self.host_queues.contains(&run[0].queue);
            for Command { ticks, host, .. } in run {
                let HostTimestamps { enqueue_begin_ns, enqueue_end_ns, seen_done_ns } = host;
                self.shift([enqueue_begin_ns, enqueue_end_ns, seen_done_ns]);
                if has_host_ticks {
                    let Ticks { queued, submitted, started, ended } = ticks;
                    self.shift([queued, submitted, started, ended]);
                }
            }
        }
        for span in &mut records.spans {
            self.shift([&mut span.begin_ns, &mut span.end_ns]);
        }
        for event in &mut records.memory {
            self.shift([&mut event.host_ns]);
        }
        for ClockReading { sample, .. } in &mut records.clocks {
            self.shift([&mut sample.host_before_ns, &mut sample.cpu_ns, &mut sample.host_after_ns]);
        }
        for sample in &mut records.metrics {
            self.shift([&mut sample.host_ns]);
        }
        for notice in &mut records.notices {
            if let Notice::Paused(Pause { begin_ns, end_ns, program_began_ns }) = notice {
                self.shift([begin_ns, end_ns]);
                if let Some(began_ns) = program_began_ns {
                    self.shift([began_ns]);
                }
            }
        }
    }

    /// Learns from a definition that still has its old ids. One that an earlier recording has
    /// made too gets the id of that one.
    fn define(&mut self, definition: &mut Definition) {
        match definition {
            Definition::Device(device) => self.define_device(device),
            Definition::Clock(clock) if clock.is_host_clock => {
                self.host_clocks.insert(clock.id);
            }
            Definition::Queue(queue) if self.host_clocks.contains(&queue.clock) => {
                self.host_queues.insert(queue.id);
            }
            Definition::CommandTotal(total) => {
                self.shift([&mut total.first_ns, &mut total.last_ns])
            }
            Definition::InFlight(InFlight { host_ns, states, faulted_ns, .. }) => {
                self.shift([host_ns]);
                if let Some(faulted_ns) = faulted_ns {
                    self.shift([faulted_ns]);
                }
                for state in states {
                    self.shift([&mut state.since_ns]);
                }
            }
            Definition::Program(program) => {
                let key = (program.identity(), program.target.clone());
                // Without a name or a hash a program is known by its id, which is about to change.
                if program.hash.is_none() {
                    program.name = program.identity();
                }
                let known = self.numbering.programs.get(&key).copied();
                let id = self.new_id(IdKind::Program, program.id.0, known);
                self.numbering.programs.insert(key, id);
            }
            Definition::Kernel(kernel) => {
                let program = ProgramId(self.new_id(IdKind::Program, kernel.program.0, None));
                let key = KernelInfo { id: KernelId(0), program, ..kernel.clone() };
                let known = self.numbering.kernels.get(&key).copied();
                let id = self.new_id(IdKind::Kernel, kernel.id.0, known);
                self.numbering.kernels.insert(key, id);
            }
            _ => {}
        }
    }

    /// Ranks that use one card share its device, so that its busy time is counted once.
    fn define_device(&mut self, device: &mut DeviceInfo) {
        device.boot.get_or_insert_with(|| self.boot.into());
        let key = Location::of(device).map(|at| (at, device.api.clone(), device.name.clone()));
        let known = key.as_ref().and_then(|key| self.numbering.cards.get(key)).copied();
        // Partitions of one card can have the same address, and stay apart.
        let known = known.filter(|id| !self.own_devices.contains(id));
        if let Some(id) = known {
            self.numbering.shared_devices.insert(DeviceId(id));
        }
        let id = self.new_id(IdKind::Device, device.id.0, known);
        self.own_devices.insert(id);
        if let Some(key) = key {
            self.numbering.cards.entry(key).or_insert(id);
        }
    }

    /// What `old` becomes. The first time, that is `known` or else the next free id.
    #[inline]
    fn new_id(&mut self, kind: IdKind, old: u32, known: Option<u32>) -> u32 {
        if old == 0 {
            return 0;
        }
        let last = &mut self.numbering.last[kind as usize];
        let fresh = || {
            *last = last.saturating_add(1);
            *last
        };
        *self.ids[kind as usize].entry(old).or_insert_with(|| known.unwrap_or_else(fresh))
    }

    /// Zero means unknown, and stays.
    #[inline]
    fn shift<const N: usize>(&mut self, times: [&mut u64; N]) {
        for ns in times.into_iter().filter(|ns| **ns != 0) {
            *ns = ns.saturating_add(self.shift_ns);
            self.last_ns = self.last_ns.max(*ns);
        }
    }
}
