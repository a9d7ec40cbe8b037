//! Gives one recording's records the ids and the host times that they have in a merged profile.

use foldhash::{HashMap, HashSet};

use crate::profile::*;

/// The types of id. Each is numbered apart.
#[derive(Clone, Copy)]
enum Space {
    Process,
    Device,
    Clock,
    Queue,
    Program,
    Kernel,
    Label,
    Series,
}

const SPACES: usize = Space::Series as usize + 1;

/// The ids that a merged profile has given out.
#[derive(Default)]
pub(super) struct Numbering {
    last: [u32; SPACES],
    /// Devices by boot, PCI address and API.
    cards: HashMap<[String; 3], u32>,
    /// Kernels by program and description. Every rank defines the same ones.
    kernels: HashMap<KernelInfo, u32>,
    programs: HashMap<(String, Option<String>), u32>,
    pub shared_devices: HashSet<DeviceId>,
}

pub(super) struct Renumbering<'a> {
    numbering: &'a mut Numbering,
    boot: &'a str,
    shift_ns: u64,
    ids: [HashMap<u32, u32>; SPACES],
    /// The new ids of the devices that it has defined.
    own_devices: HashSet<u32>,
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
        let sorted = |space: Space| {
            let mut ids: Vec<u32> = self.ids[space as usize].keys().copied().collect();
            ids.sort_unstable();
            ids.into_iter()
        };
        (
            sorted(Space::Process).map(ProcessId).collect(),
            sorted(Space::Device).map(DeviceId).collect(),
        )
    }

    pub fn process(&mut self, id: &mut ProcessId) {
        self.map(Space::Process, &mut id.0);
    }

    pub fn device(&mut self, id: &mut DeviceId) {
        self.map(Space::Device, &mut id.0);
    }

    pub fn apply(&mut self, records: &mut Batch) {
        records.definitions.iter_mut().for_each(|definition| self.define(definition));
        for run in records.commands.chunk_by_mut(|a, b| a.queue == b.queue) {
            let mut queue = run[0].queue;
            self.map(Space::Queue, &mut queue.0);
            let has_host_ticks = self.host_queues.contains(&queue);
            for Command { queue: own, work, ticks, host, .. } in run {
                *own = queue;
                self.map(Space::Kernel, &mut work.kernel.0);
                let HostTimestamps { enqueue_begin_ns, enqueue_end_ns, seen_done_ns } = host;
                self.shift([enqueue_begin_ns, enqueue_end_ns, seen_done_ns]);
                if has_host_ticks {
                    let Ticks { queued, submitted, started, ended } = ticks;
                    self.shift([queued, submitted, started, ended]);
                }
            }
        }
        for span in &mut records.spans {
            self.map(Space::Label, &mut span.label.0);
            self.process(&mut span.process);
            self.shift([&mut span.begin_ns, &mut span.end_ns]);
        }
        for event in &mut records.memory {
            self.process(&mut event.process);
            self.device(&mut event.device);
            self.shift([&mut event.host_ns]);
        }
        for sample in &mut records.counters {
            self.map(Space::Series, &mut sample.series.0);
            self.map(Space::Queue, &mut sample.queue.0);
        }
        for ClockReading { clock, sample } in &mut records.clocks {
            self.map(Space::Clock, &mut clock.0);
            self.shift([&mut sample.host_before_ns, &mut sample.cpu_ns, &mut sample.host_after_ns]);
        }
        for sample in &mut records.metrics {
            self.map(Space::Series, &mut sample.series.0);
            self.shift([&mut sample.host_ns]);
        }
    }

    fn define(&mut self, definition: &mut Definition) {
        match definition {
            Definition::Process(process) => self.process(&mut process.id),
            Definition::Device(device) => self.define_device(device),
            Definition::Clock(clock) => {
                self.map(Space::Clock, &mut clock.id.0);
                self.device(&mut clock.device);
                self.host_clocks.extend(clock.is_host_clock.then_some(clock.id));
            }
            Definition::Queue(queue) => {
                self.map(Space::Queue, &mut queue.id.0);
                self.process(&mut queue.process);
                self.device(&mut queue.device);
                self.map(Space::Clock, &mut queue.clock.0);
                self.host_queues
                    .extend(self.host_clocks.contains(&queue.clock).then_some(queue.id));
            }
            Definition::Program(program) => {
                let key = (program.identity(), program.target.clone());
                // Without a name or a hash a program is known by its id, which is about to change.
                if program.hash.is_none() {
                    program.name = program.identity();
                }
                let known = self.numbering.programs.get(&key).copied();
                self.map_to(Space::Program, &mut program.id.0, known);
                self.numbering.programs.insert(key, program.id.0);
            }
            Definition::Kernel(kernel) => {
                self.map(Space::Program, &mut kernel.program.0);
                let key = KernelInfo { id: KernelId(0), ..kernel.clone() };
                let known = self.numbering.kernels.get(&key).copied();
                self.map_to(Space::Kernel, &mut kernel.id.0, known);
                self.numbering.kernels.insert(key, kernel.id.0);
            }
            Definition::Label(label) => self.map(Space::Label, &mut label.id.0),
            Definition::Series(series) => self.map(Space::Series, &mut series.id.0),
            Definition::Attachment(_) => {}
        }
    }

    /// Ranks that use one card share its device, so that its busy time is counted once.
    fn define_device(&mut self, device: &mut DeviceInfo) {
        let is_card = device.parent.is_none() && !self.boot.is_empty();
        let address = device.pci_address.clone().filter(|_| is_card);
        let key = address.map(|address| [self.boot.into(), address, device.api.clone()]);
        let known = key.as_ref().and_then(|key| self.numbering.cards.get(key)).copied();
        // Partitions of one card can have the same address, and stay apart.
        let known = known.filter(|id| !self.own_devices.contains(id));
        self.numbering.shared_devices.extend(known.map(DeviceId));
        self.map_to(Space::Device, &mut device.id.0, known);
        self.own_devices.insert(device.id.0);
        if let Some(key) = key {
            self.numbering.cards.entry(key).or_insert(device.id.0);
        }
        if let Some(parent) = &mut device.parent {
            self.device(parent);
        }
    }

    #[inline]
    fn map(&mut self, space: Space, id: &mut u32) {
        self.map_to(space, id, None);
    }

    #[inline]
    fn map_to(&mut self, space: Space, id: &mut u32, known: Option<u32>) {
        let last = &mut self.numbering.last[space as usize];
        let fresh = || {
            *last = last.saturating_add(1);
            *last
        };
        if *id != 0 {
            *id =
                *self.ids[space as usize].entry(*id).or_insert_with(|| known.unwrap_or_else(fresh));
        }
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
