//! Turns IREE's events into commands.

mod definitions;

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::layout::*;
use super::plan::{Plan, bracketed_sample};
use super::submissions::Submissions;
use crate::profile::*;

const PROCESS: ProcessId = ProcessId(1);

/// One IREE queue has several streams of events, each with its own ids and clock.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Stream {
    DeviceDispatches,
    DeviceOperations,
    HostWork,
    HostCommandBuffers,
    Submissions,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Callee {
    Function { executable: u64, ordinal: u64 },
    Operation(&'static str),
}

/// The device and the queue that an event is on.
pub type Place = [u32; 2];

pub fn place(record: &[u8], fields: [Field; 2]) -> Place {
    fields.map(|field| field.of(record) as u32)
}

pub struct Events<'a> {
    plan: &'a Plan,
    pub records: Batch,
    devices: HashMap<u32, DeviceId>,
    queues: HashMap<(Place, Stream), QueueId>,
    clocks: HashMap<(u32, bool), ClockId>,
    programs: HashMap<u64, ProgramId>,
    kernels: HashMap<Callee, KernelId>,
    unnamed: BTreeSet<Callee>,
    submissions: Submissions,
    /// The last queue, and the last function in each slot. They spare most events any hashing.
    last_queue: Option<((Place, Stream), QueueId)>,
    last_functions: [([u64; 2], KernelId); 256],
}

impl<'a> Events<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        let process =
            Process { id: PROCESS, pid: 0, name: plan.name.clone(), ..Process::default() };
        let records = Batch { definitions: vec![Definition::Process(process)], ..Batch::default() };
        let (devices, queues, clocks, programs, kernels, unnamed, submissions) = Default::default();
        let (last_queue, last_functions) = (None, [([u64::MAX; 2], KernelId(0)); 256]);
        Self {
            plan,
            records,
            devices,
            queues,
            clocks,
            programs,
            kernels,
            unnamed,
            submissions,
            last_queue,
            last_functions,
        }
    }

    pub fn clock_sample(&mut self, record: &[u8]) {
        let device = clock::DEVICE.of(record);
        let is_aligned = self.plan.clocks.get(&device).is_some_and(|clock| !clock.is_unaligned);
        if let Some(sample) = bracketed_sample(record).filter(|_| is_aligned) {
            let clock = self.clock(device as u32, false);
            self.records.clocks.push(ClockReading { clock, sample });
        }
    }

    pub fn submission(&mut self, record: &[u8]) {
        use submission::*;
        let (place, operation) = (place(record, [DEVICE, QUEUE]), TYPE.of(record));
        let Plan { has_device_dispatches, has_device_operations, has_host_operations, .. } =
            *self.plan;
        let is_dispatching = matches!(operation, operation::DISPATCH | operation::EXECUTE);
        if !(has_device_operations
            || has_host_operations
            || has_device_dispatches && is_dispatching)
        {
            // No other event will tell of it, so it is a command without a duration.
            let host = HostTimestamps {
                enqueue_begin_ns: SUBMIT_NS.of(record),
                ..HostTimestamps::default()
            };
            let (queue, work) = (
                self.queue(place, Stream::Submissions),
                self.operation(operation, SIZE.of(record)),
            );
            return self.records.commands.push(Command {
                id: ID.of(record),
                queue,
                work,
                host,
                ..Command::default()
            });
        }
        self.submissions.add(
            place,
            SUBMISSION.of(record),
            [SUBMIT_NS.of(record), READY_NS.of(record)],
        );
    }

    #[inline]
    pub fn dispatch(&mut self, place: Place, record: &[u8]) {
        use dispatch::*;
        let submission = SUBMISSION.of(record);
        let command = Command {
            id: ID.of(record),
            queue: self.queue(place, Stream::DeviceDispatches),
            launch: if COMMAND_BUFFER.of(record) != 0 { launch(place, submission) } else { 0 },
            work: self.launch_of(record, [EXECUTABLE, FUNCTION, GROUPS, GROUP_SIZE]),
            ticks: Ticks { started: START.of(record), ended: END.of(record), ..Ticks::default() },
            host: enqueued(self.submissions.find(place, submission)),
            ..Command::default()
        };
        self.records.commands.push(command);
    }

    pub fn device_operation(&mut self, record: &[u8]) {
        use device_operation::*;
        let (place, operation, submission) =
            (place(record, [DEVICE, QUEUE]), TYPE.of(record), SUBMISSION.of(record));
        let is_detailed = self.plan.has_device_dispatches;
        if is_detailed && operation == operation::DISPATCH {
            // Its dispatch event is the same command, with its name.
            return;
        }
        let command = Command {
            id: ID.of(record),
            queue: self.queue(place, Stream::DeviceOperations),
            launch: if is_detailed && operation == operation::EXECUTE {
                launch(place, submission)
            } else {
                0
            },
            work: self.operation(operation, SIZE.of(record)),
            ticks: Ticks { started: START.of(record), ended: END.of(record), ..Ticks::default() },
            host: enqueued(self.submissions.find(place, submission)),
            ..Command::default()
        };
        self.records.commands.push(command);
    }

    #[inline]
    pub fn host_operation(&mut self, record: &[u8]) {
        use host_operation::*;
        let (place, operation, submission) =
            (place(record, [DEVICE, QUEUE]), TYPE.of(record), SUBMISSION.of(record));
        let is_whole_buffer = operation == operation::EXECUTE;
        let times @ [queued, submitted] = self.submissions.find(place, submission);
        let command = Command {
            id: ID.of(record),
            queue: self.queue(
                place,
                if is_whole_buffer { Stream::HostCommandBuffers } else { Stream::HostWork },
            ),
            thread: 0,
            launch: if is_whole_buffer || COMMAND_BUFFER.of(record) != 0 {
                launch(place, submission)
            } else {
                0
            },
            work: match operation {
                operation::DISPATCH => {
                    self.launch_of(record, [EXECUTABLE, FUNCTION, GROUPS, GROUP_SIZE])
                }
                _ => self.operation(operation, SIZE.of(record)),
            },
            outcome: if matches!(STATUS.of(record), 0 | NONE) {
                Outcome::Finished
            } else {
                Outcome::Failed
            },
            ticks: Ticks { queued, submitted, started: START.of(record), ended: END.of(record) },
            host: enqueued(times),
            ..Command::default()
        };
        self.records.commands.push(command);
    }

    /// Slabs and pools lie beneath these allocations, and would count the same bytes again.
    pub fn memory(&mut self, record: &[u8]) {
        use memory_type::*;
        let action = match memory::TYPE.of(record) {
            QUEUE_ALLOCA | ALLOCATE | IMPORT => MemoryAction::Allocate,
            QUEUE_DEALLOCA | FREE | UNIMPORT => MemoryAction::Free,
            _ => return,
        };
        let device = self.device(memory::DEVICE.of(record) as u32);
        let [allocation, bytes, host_ns] =
            [memory::ALLOCATION, memory::SIZE, memory::TIME_NS].map(|field| field.of(record));
        self.records.memory.push(MemoryEvent {
            action,
            process: PROCESS,
            device,
            allocation,
            bytes,
            host_ns,
        });
    }

    #[inline(always)]
    fn launch_of(
        &mut self,
        record: &[u8],
        [executable, function, groups, size]: [Field; 4],
    ) -> Work {
        let key @ [executable, ordinal] = [executable.of(record), function.of(record)];
        let slot = usize::from((executable as u8).wrapping_mul(61).wrapping_add(ordinal as u8));
        if self.last_functions[slot].0 != key {
            self.last_functions[slot] =
                (key, self.kernel(Callee::Function { executable, ordinal }));
        }
        let (mut global, mut local) = ([0; 3], [0; 3]);
        for axis in 0..3 {
            local[axis] = size.nth(axis).of(record) as u32;
            global[axis] = groups.nth(axis).of(record) * u64::from(local[axis].max(1));
        }
        Work::kernel(self.last_functions[slot].1, global, local)
    }

    fn operation(&mut self, operation: u64, bytes: u64) -> Work {
        let (kind, name) = kind_of(operation);
        let kernel = name.map_or(KernelId(0), |name| {
            let known = self.kernels.get(&Callee::Operation(name)).copied();
            known.unwrap_or_else(|| self.define_kernel(Callee::Operation(name), name.into()))
        });
        // An allocation has a size, but moves nothing.
        Work { kernel, ..Work::transfer(kind, if kind == CommandKind::Other { 0 } else { bytes }) }
    }
}

/// Each queue counts its submissions from one, and a launch is numbered within its process.
fn launch([device, queue]: Place, submission: u64) -> u64 {
    (u64::from(device & 0xff) << 54 | u64::from(queue & 0xff) << 46 | submission & ((1 << 46) - 1))
        .max(1)
}

fn enqueued([submit_ns, _]: [u64; 2]) -> HostTimestamps {
    HostTimestamps { enqueue_begin_ns: submit_ns, ..HostTimestamps::default() }
}

/// A string that trails a record. Empty if the record does not hold it.
pub fn text(record: &[u8], at: u64, length: u64) -> String {
    let bytes = record.get(at as usize..).and_then(|rest| rest.get(..length as usize));
    String::from_utf8_lossy(bytes.unwrap_or_default()).into_owned()
}
