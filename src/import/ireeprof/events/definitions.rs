//! Defines each device, clock, queue, program and kernel, when the file first names it.

use super::{Callee, Events, PROCESS, Place, Stream, text};
use crate::Result;
use crate::import::ireeprof::layout::{HAS_HASH_FLAG, executable, function};
use crate::import::ireeprof::plan::{MAX_DEVICES, within_limit};
use crate::profile::*;

const MAX_QUEUES: usize = 1 << 16;
const MAX_FUNCTIONS: usize = 1 << 20;

impl Events<'_> {
    pub fn check_limits(&self) -> Result<()> {
        within_limit(self.devices.len(), MAX_DEVICES, "devices")?;
        within_limit(self.queues.len(), MAX_QUEUES, "queues")?;
        within_limit(
            self.kernels.len().max(self.programs.len()),
            MAX_FUNCTIONS,
            "functions or executables",
        )
    }

    pub fn executable(&mut self, record: &[u8]) {
        let hash = (executable::FLAGS.of(record) & HAS_HASH_FLAG != 0).then(|| {
            format!(
                "{:016x}{:016x}",
                executable::HASH.of(record),
                executable::HASH.nth(1).of(record)
            )
        });
        self.define_program(executable::ID.of(record), hash);
    }

    pub fn function(&mut self, record: &[u8]) {
        let (executable, ordinal) = (function::EXECUTABLE.of(record), function::ORDINAL.of(record));
        let name = text(record, function::BYTES as u64, function::NAME_LENGTH.of(record));
        if !name.is_empty() {
            self.define_kernel(Callee::Function { executable, ordinal }, name);
        }
    }

    /// Names the functions that were dispatched and never described.
    pub fn name_the_rest(&mut self) {
        for callee in std::mem::take(&mut self.unnamed) {
            if let Callee::Function { executable, ordinal } = callee {
                self.define_kernel(callee, format!("executable {executable} function {ordinal}"));
            }
        }
    }

    pub(super) fn kernel(&mut self, callee: Callee) -> KernelId {
        let next = KernelId(self.kernels.len() as u32 + 1);
        *self.kernels.entry(callee).or_insert_with(|| {
            self.unnamed.insert(callee);
            next
        })
    }

    pub(super) fn define_kernel(&mut self, callee: Callee, name: String) -> KernelId {
        let program = match callee {
            Callee::Function { executable, .. } => {
                let known = self.programs.get(&executable).copied();
                known.unwrap_or_else(|| self.define_program(executable, None))
            }
            Callee::Operation(_) => ProgramId(0),
        };
        let id = self.kernel(callee);
        self.unnamed.remove(&callee);
        self.records.definitions.push(Definition::Kernel(KernelInfo {
            id,
            program,
            name,
            ..KernelInfo::default()
        }));
        id
    }

    fn define_program(&mut self, executable: u64, hash: Option<String>) -> ProgramId {
        let next = ProgramId(self.programs.len() as u32 + 1);
        let (id, name) =
            (*self.programs.entry(executable).or_insert(next), format!("executable {executable}"));
        self.records.definitions.push(Definition::Program(ProgramInfo {
            id,
            name,
            hash,
            ..ProgramInfo::default()
        }));
        id
    }

    pub fn device_name(&self, ordinal: u32) -> String {
        format!("{} device {ordinal}", self.plan.name)
    }

    pub(super) fn device(&mut self, index: u32) -> DeviceId {
        self.devices.get(&index).copied().unwrap_or_else(|| {
            let (id, name) = (DeviceId(self.devices.len() as u32 + 1), self.device_name(index));
            self.devices.insert(index, id);
            let device =
                DeviceInfo { id, name, api: "iree".into(), index, ..DeviceInfo::default() };
            self.records.definitions.push(Definition::Device(device));
            id
        })
    }

    pub(super) fn clock(&mut self, ordinal: u32, is_host_clock: bool) -> ClockId {
        self.clocks.get(&(ordinal, is_host_clock)).copied().unwrap_or_else(|| {
            let (id, device) = (ClockId(self.clocks.len() as u32 + 1), self.device(ordinal));
            self.clocks.insert((ordinal, is_host_clock), id);
            let sampled = self.plan.clocks.get(&ordinal.into()).copied().unwrap_or_default();
            let (frequency_hz, method) = match is_host_clock {
                true => (Some(1e9), "IREE's host clock"),
                false if sampled.is_unaligned => {
                    (sampled.frequency_hz, "IREE's clock samples, which it marked unaligned")
                }
                false => (sampled.frequency_hz, "IREE's clock samples"),
            };
            let clock = Clock {
                id,
                device,
                frequency_hz,
                is_host_clock,
                method: method.into(),
                ..Clock::default()
            };
            self.records.definitions.push(Definition::Clock(clock));
            id
        })
    }

    #[inline]
    pub fn queue(&mut self, place: Place, stream: Stream) -> QueueId {
        match self.last_queue {
            Some((last, id)) if last == (place, stream) => id,
            _ => {
                let known = self.queues.get(&(place, stream)).copied();
                let id = known.unwrap_or_else(|| self.define_queue(place, stream));
                self.last_queue = Some(((place, stream), id));
                id
            }
        }
    }

    #[cold]
    fn define_queue(&mut self, place @ [device, ordinal]: Place, stream: Stream) -> QueueId {
        let (suffix, is_on_host) = match stream {
            Stream::DeviceDispatches => ("", false),
            Stream::DeviceOperations => (" operations", false),
            Stream::HostWork => ("", true),
            Stream::HostCommandBuffers => (" command buffers", true),
            Stream::Submissions => (" submissions", true),
        };
        let queue = QueueInfo {
            id: QueueId(self.queues.len() as u32 + 1),
            process: PROCESS,
            device: self.device(device),
            clock: self.clock(device, is_on_host),
            name: format!("queue {device}.{ordinal}{suffix}"),
            out_of_order: true,
            stretch_ns: 0,
        };
        let id = queue.id;
        self.queues.insert((place, stream), id);
        self.records.definitions.push(Definition::Queue(queue));
        id
    }
}
