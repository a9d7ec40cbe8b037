//! Gives the things of every process their ids in the profile.

use std::ops::Range;

use foldhash::HashMap;

use crate::profile::*;

#[derive(Default)]
pub(super) struct Ledger {
    counts: Counts,
    /// Processes that use one device share its id.
    devices: HashMap<String, DeviceId>,
    labels: HashMap<String, LabelId>,
}

#[derive(Default)]
struct Counts {
    processes: u32,
    clocks: u32,
    queues: u32,
    programs: u32,
    kernels: u32,
}

fn next(count: &mut u32) -> u32 {
    *count = count.wrapping_add(1);
    *count
}

macro_rules! definers {
    ($($method:ident: $record:ident, $variant:ident, $id:ident, $count:ident;)*) => {$(
        /// Defines the record under a new id.
        pub fn $method(&mut self, record: $record, batch: &mut Batch) -> $id {
            let id = $id(next(&mut self.counts.$count));
            batch.definitions.push(Definition::$variant($record { id, ..record }));
            id
        }
    )*};
}

impl Ledger {
    pub fn new_process(&mut self) -> ProcessId {
        ProcessId(next(&mut self.counts.processes))
    }

    definers! {
        clock: Clock, Clock, ClockId, clocks;
        queue: QueueInfo, Queue, QueueId, queues;
        program: ProgramInfo, Program, ProgramId, programs;
        kernel: KernelInfo, Kernel, KernelId, kernels;
    }

    /// The id of the device that `identity` stands for, which is defined if it is new.
    pub fn device(&mut self, identity: String, device: DeviceInfo, batch: &mut Batch) -> DeviceId {
        let id = DeviceId(self.devices.len() as u32 + 1);
        *self.devices.entry(identity).or_insert_with(|| {
            batch.definitions.push(Definition::Device(DeviceInfo { id, ..device }));
            id
        })
    }

    pub fn label(&mut self, text: &str, batch: &mut Batch) -> LabelId {
        if let Some(&id) = self.labels.get(text) {
            return id;
        }
        let id = LabelId(self.labels.len() as u32 + 1);
        self.labels.insert(text.into(), id);
        batch.definitions.push(Definition::Label(LabelInfo { id, text: text.into() }));
        id
    }
}

/// Where the records of one process go.
pub(super) struct Page<'a> {
    pub process: ProcessId,
    pub ledger: &'a mut Ledger,
    pub batch: &'a mut Batch,
}

impl Page<'_> {
    #[inline]
    pub fn span(&mut self, kind: SpanKind, text: &str, thread: u32, host_ns: Range<u64>) {
        let (label, process) = (self.ledger.label(text, self.batch), self.process);
        let Range { start: begin_ns, end: end_ns } = host_ns;
        self.batch.spans.push(Span {
            kind,
            label,
            process,
            thread,
            begin_ns,
            end_ns,
            ..Span::default()
        });
    }
}
