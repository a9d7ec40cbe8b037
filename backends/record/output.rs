//! Where a traced API puts its records, and how things get their ids in the profile.

use std::ops::Range;

use foldhash::HashMap;

use crate::profile::*;
use crate::topology::Topology;

/// The last id of each kind that the profile has given out. All processes share them.
#[derive(Default)]
pub(super) struct IdAllocator {
    last_process: u32,
    last_clock: u32,
    last_queue: u32,
    last_program: u32,
    last_kernel: u32,
    last_call: u32,
    last_label: u32,
    /// Processes that use one device share its id.
    devices: HashMap<String, DeviceId>,
    /// They also share its sampled clock, by its driver uid.
    sampled_clocks: HashMap<(DeviceId, u32), ClockId>,
    labels: HashMap<String, LabelId>,
}

fn next(last: &mut u32) -> u32 {
    *last = last.wrapping_add(1);
    *last
}

impl IdAllocator {
    pub fn new_process(&mut self) -> ProcessId {
        ProcessId(next(&mut self.last_process))
    }

    /// One that goes on from here, for records that will not join the profile. It defines again
    /// the few labels that it needs.
    pub fn scratch_copy(&self) -> Self {
        Self {
            devices: self.devices.clone(),
            sampled_clocks: self.sampled_clocks.clone(),
            labels: HashMap::default(),
            ..*self
        }
    }
}

/// What the APIs of one process know about it together.
#[derive(Default)]
pub struct ProcessFacts {
    /// Its id in the profile.
    pub id: ProcessId,
    /// Its id in the operating system.
    pub pid: u32,
    /// The latest host time at which it is known to have been running.
    pub last_seen_ns: u64,
    /// What a runtime has said of the commands that are written as unfinished.
    pub states: Vec<CommandState>,
}

/// Takes the records of one process. Each `define_` method gives its record a new id.
pub struct Output<'a> {
    /// The process.
    pub process: &'a mut ProcessFacts,
    /// Events are pushed here.
    pub batch: &'a mut Batch,
    /// The machine, if a backend knows it.
    pub topology: Option<&'a Topology>,
    pub(super) ids: &'a mut IdAllocator,
}

impl Output<'_> {
    /// Defines a device, unless some process has already defined one with this `identity`.
    pub fn define_device(&mut self, identity: String, device: DeviceInfo) -> DeviceId {
        if let Some(&id) = self.ids.devices.get(&identity) {
            return id;
        }
        let id = DeviceId(self.ids.devices.len() as u32 + 1);
        self.ids.devices.insert(identity, id);
        self.batch.definitions.push(Definition::Device(DeviceInfo { id, ..device }));
        id
    }

    /// Defines a clock. With a driver uid, the session samples it from a backend, once for all processes.
    pub fn define_clock(&mut self, clock: Clock) -> ClockId {
        let key = clock.driver_uid.map(|uid| (clock.device, uid));
        if let Some(&id) = key.and_then(|key| self.ids.sampled_clocks.get(&key)) {
            return id;
        }
        let id = ClockId(next(&mut self.ids.last_clock));
        if let Some(key) = key {
            self.ids.sampled_clocks.insert(key, id);
        }
        self.batch.definitions.push(Definition::Clock(Clock { id, ..clock }));
        id
    }

    /// Defines a queue of this process.
    pub fn define_queue(&mut self, queue: QueueInfo) -> QueueId {
        let id = QueueId(next(&mut self.ids.last_queue));
        let process = self.process.id;
        self.batch.definitions.push(Definition::Queue(QueueInfo { id, process, ..queue }));
        id
    }

    /// Defines a program.
    pub fn define_program(&mut self, program: ProgramInfo) -> ProgramId {
        let id = ProgramId(next(&mut self.ids.last_program));
        self.batch.definitions.push(Definition::Program(ProgramInfo { id, ..program }));
        id
    }

    /// Defines a kernel.
    pub fn define_kernel(&mut self, kernel: KernelInfo) -> KernelId {
        let id = KernelId(next(&mut self.ids.last_kernel));
        self.batch.definitions.push(Definition::Kernel(KernelInfo { id, ..kernel }));
        id
    }

    /// Defines a stack whose one frame is a function of an API.
    pub fn define_call(&mut self, function: &str) -> StackId {
        let number = next(&mut self.ids.last_call);
        let frame =
            Frame { id: FrameId(number), function: self.label(function), ..Frame::default() };
        let stack = Stack { id: StackId(number), frame: frame.id, ..Stack::default() };
        self.batch.definitions.extend([Definition::Frame(frame), Definition::Stack(stack)]);
        stack.id
    }

    /// The id of a text, which is defined if it is new.
    #[inline]
    pub fn label(&mut self, text: &str) -> LabelId {
        if let Some(&id) = self.ids.labels.get(text) {
            return id;
        }
        let id = LabelId(next(&mut self.ids.last_label));
        self.ids.labels.insert(text.into(), id);
        self.batch.definitions.push(Definition::Label(LabelInfo { id, text: text.into() }));
        id
    }

    /// Adds a stretch of time on one of the process's threads.
    #[inline]
    pub fn span(&mut self, kind: SpanKind, name: &str, thread: u32, host_ns: Range<u64>) {
        let label = self.label(name);
        self.batch.spans.push(Span {
            kind,
            label,
            process: self.process.id,
            thread,
            begin_ns: host_ns.start,
            end_ns: host_ns.end,
            ..Span::default()
        });
    }

    /// Notes that the process was running at `host_ns`.
    #[inline]
    pub fn saw_process_at(&mut self, host_ns: u64) {
        self.process.last_seen_ns = self.process.last_seen_ns.max(host_ns);
    }

    /// Tells the profile's readers something that they should know.
    pub fn note(&mut self, text: impl Into<String>) {
        self.batch.notices.push(Notice::Note { text: text.into() });
    }

    /// Makes the profile incomplete, with this cause.
    pub fn report_loss(&mut self, cause: impl Into<String>) {
        self.batch.notices.push(Notice::Incomplete { cause: cause.into() });
    }

    /// Counts records that were lost.
    pub fn report_dropped(&mut self, count: u64, cause: &str) {
        self.batch.notices.push(Notice::Dropped { count, cause: cause.into() });
    }
}
