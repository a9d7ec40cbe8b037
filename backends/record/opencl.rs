//! Turns one process's OpenCL messages into records.

use std::collections::hash_map::Entry;

use foldhash::{HashMap, HashSet};
use opencl_sys::*;

use super::ledger::{Ledger, Page};
use super::shared::message::*;
use crate::backends::opencl::timer_verdict;
use crate::clock::ClockSample;
use crate::profile::*;
use crate::text::demangle;

/// Every map is by the agent's own ids. A definition arrives once for each stream that uses it.
#[derive(Default)]
pub(super) struct OpenCl {
    devices: HashMap<u64, (DeviceId, ClockId)>,
    queues: HashMap<u64, QueueId>,
    programs: HashMap<u64, ProgramId>,
    kernels: HashMap<u64, KernelId>,
    /// Commands that wait for their times, by queue and id.
    unfinished: HashMap<(u64, u64), Command>,
    /// The markers that the agent put ahead of command buffers, likewise.
    markers: HashMap<(u64, u64), Command>,
    allocations: HashMap<u64, u64>,
    names_of_waits: HashMap<CommandKind, String>,
    /// NVIDIA's driver reuses events. One whose command was cancelled, or had nothing to do, keeps
    /// the start and end of an earlier command, and has no queued time.
    devices_with_stale_times: HashSet<u64>,
    queues_with_stale_times: HashSet<u64>,
}

impl OpenCl {
    #[inline]
    pub fn translate(&mut self, message: Message, page: &mut Page<'_>) {
        match message {
            Message::ClEnqueue(enqueue) => self.enqueue(&enqueue, page),
            Message::ClDone(done) => self.done(&done, page.batch),
            Message::ClWait(ClWait { on_events, thread, begin_ns, end_ns }) => {
                let call = if on_events == 0 { "clFinish" } else { "clWaitForEvents" };
                page.span(SpanKind::Wait, call, thread as u32, begin_ns..end_ns);
            }
            Message::ClMemory(memory) => self.memory(&memory, page.process, page.batch),
            Message::ClTimer(timer) => self.timer(&timer, page.batch),
            Message::ClDevice(device) => self.define_device(device, page.ledger, page.batch),
            Message::ClQueue(queue) => self.define_queue(&queue, page),
            Message::ClProgram(program) => self.define_program(program, page.ledger, page.batch),
            Message::ClKernel(kernel) => self.define_kernel(&kernel, page.ledger, page.batch),
            _ => {}
        }
    }

    /// Counts the commands that the process never saw finish.
    pub fn finish(self, batch: &mut Batch) {
        let start = batch.commands.len();
        batch.commands.extend(
            self.unfinished
                .into_values()
                .map(|command| Command { outcome: Outcome::Unfinished, ..command }),
        );
        batch.commands[start..].sort_unstable_by_key(|command| (command.queue, command.id));
    }

    #[inline]
    fn enqueue(&mut self, enqueue: &ClEnqueue, page: &mut Page<'_>) {
        let &ClEnqueue { id, flags, bytes, global, begin_ns, end_ns, .. } = enqueue;
        let (kind, thread) = (kind_of(enqueue.command), enqueue.thread as u32);
        let (is_timed, is_blocking) =
            (flags & enqueue::UNTIMED == 0, flags & enqueue::BLOCKING != 0);
        let kernel = self.kernels.get(&enqueue.kernel).copied().unwrap_or_default();
        let command = Command {
            id,
            queue: self.queues.get(&enqueue.queue).copied().unwrap_or_default(),
            thread,
            work: Work {
                kind,
                kernel,
                bytes,
                global,
                local: enqueue.local.map(|size| size.try_into().unwrap_or(u32::MAX)),
            },
            outcome: match (flags & enqueue::BY_CHANCE != 0, is_timed) {
                (false, _) => Outcome::Finished,
                (true, true) => Outcome::Sampled,
                (true, false) => Outcome::NotSampled,
            },
            host: HostTimestamps {
                enqueue_begin_ns: begin_ns,
                enqueue_end_ns: end_ns,
                seen_done_ns: if is_blocking { end_ns } else { 0 },
            },
            ..Command::default()
        };
        let key = (enqueue.queue, id);
        match (enqueue.command == u64::from(CL_COMMAND_MARKER), is_timed) {
            (false, true) => page.batch.commands.extend(self.unfinished.insert(key, command)),
            (false, false) => page.batch.commands.push(command),
            (true, true) => drop(self.markers.insert(key, command)),
            (true, false) => {}
        }
        if is_blocking {
            let name = self.names_of_waits.entry(kind);
            let name = name.or_insert_with(|| format!("blocking {}", kind.name()));
            page.span(SpanKind::Wait, name, thread, begin_ns..end_ns);
        }
    }

    #[inline]
    fn done(&mut self, done: &ClDone, batch: &mut Batch) {
        let (key, [queued, submitted, started, ended]) = ((done.queue, done.id), done.ticks);
        let is_stale = queued == 0 && self.queues_with_stale_times.contains(&done.queue);
        let ticks = match is_stale {
            true => Ticks::default(),
            false => Ticks { queued, submitted, started, ended },
        };
        let Some(mut command) = self.unfinished.remove(&key) else {
            // If it is no marker either, its enqueue was dropped and counted.
            self.markers.entry(key).and_modify(|marker| marker.ticks = ticks);
            return;
        };
        command.ticks = ticks;
        if command.work.kind == CommandKind::CommandBuffer {
            start_at(self.markers.remove(&(done.queue, done.id.wrapping_sub(1))), &mut command);
        }
        if command.host.seen_done_ns == 0 {
            command.host.seen_done_ns = done.seen_ns;
        }
        if done.failed != 0 {
            command.outcome = Outcome::Failed;
        }
        batch.commands.push(command);
    }

    fn memory(
        &mut self,
        &ClMemory { handle, bytes, host_ns }: &ClMemory,
        process: ProcessId,
        batch: &mut Batch,
    ) {
        let event = |action, bytes| MemoryEvent {
            action,
            process,
            device: DeviceId(0),
            allocation: handle,
            bytes,
            host_ns,
        };
        batch
            .memory
            .extend(self.allocations.remove(&handle).map(|bytes| event(MemoryAction::Free, bytes)));
        if let Some(bytes) = bytes {
            self.allocations.insert(handle, bytes);
            batch.memory.push(event(MemoryAction::Allocate, bytes));
        }
    }

    fn timer(&self, timer: &ClTimer, batch: &mut Batch) {
        let sample = ClockSample {
            device_ticks: timer.ticks,
            cpu_ns: timer.after_ns,
            system_ticks: timer.boottime_ns,
            system_frequency: 1_000_000_000,
            host_before_ns: timer.before_ns,
            host_after_ns: timer.after_ns,
        };
        let Some(&(device, clock)) = self.devices.get(&timer.device) else { return };
        match sample.validate(device.0) {
            Ok(sample) => batch.clocks.push(ClockReading { clock, sample }),
            Err(error) => batch
                .notices
                .push(Notice::Note { text: format!("some clock samples were rejected: {error}") }),
        }
    }

    fn define_device(&mut self, facts: ClDevice, ledger: &mut Ledger, batch: &mut Batch) {
        let parent = self.devices.get(&facts.parent).copied();
        let Entry::Vacant(entry) = self.devices.entry(facts.id) else { return };
        let ClDevice { index, platform, name, pci_address, compute_units, .. } = facts;
        self.devices_with_stale_times.extend(platform.starts_with("NVIDIA").then_some(facts.id));
        // Each process can be shown other devices, so an address says more than an index.
        let place = if parent.is_none() && !pci_address.is_empty() {
            pci_address.clone()
        } else {
            index.to_string()
        };
        let identity = format!(
            "opencl {:?}",
            (platform, &name, parent.map(|(device, _)| device), place, compute_units)
        );
        let device = DeviceInfo {
            name: name.trim().into(),
            api: "opencl".into(),
            pci_address: Some(pci_address).filter(|address| !address.is_empty()),
            parent: parent.map(|(device, _)| device),
            index: index as u32,
            ..DeviceInfo::default()
        };
        let device = ledger.device(identity, device, batch);
        let timer = if facts.timer_error == 0 {
            Ok(facts.timer_ticks)
        } else {
            Err((facts.timer_error as i32).wrapping_neg())
        };
        let method = match timer_verdict(timer) {
            Ok(()) => "clGetDeviceAndHostTimer, and the host clock around each enqueue and at each completion".into(),
            Err(why) => format!("the host clock around each enqueue and at each completion, because {why}"),
        };
        let own_clock = Clock {
            device,
            frequency_hz: Some(1e9),
            resolution_ns: facts.timer_resolution_ns,
            method,
            ..Clock::default()
        };
        entry.insert((
            device,
            parent.map_or_else(|| ledger.clock(own_clock, batch), |(_, clock)| clock),
        ));
    }

    fn define_queue(&mut self, facts: &ClQueue, page: &mut Page<'_>) {
        let Page { process, ref mut ledger, ref mut batch } = *page;
        let (device, clock) = self.devices.get(&facts.device).copied().unwrap_or_default();
        let out_of_order = facts.properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE != 0;
        if self.devices_with_stale_times.contains(&facts.device) {
            self.queues_with_stale_times.insert(facts.id);
        }
        self.queues.entry(facts.id).or_insert_with(|| {
            if facts.properties & CL_QUEUE_PROFILING_ENABLE == 0 {
                batch.notices.push(Notice::Note { text: "profiling could not be turned on for a queue, so its commands are only counted".into() });
            }
            ledger.queue(QueueInfo { process, device, clock, out_of_order, ..QueueInfo::default() }, batch)
        });
    }

    fn define_program(
        &mut self,
        ClProgram { id, hash, options, build_ns }: ClProgram,
        ledger: &mut Ledger,
        batch: &mut Batch,
    ) {
        self.programs.entry(id).or_insert_with(|| {
            let hash = hash.map(|hash| format!("{hash:016x}"));
            ledger.program(
                ProgramInfo {
                    hash,
                    build_options: Some(options),
                    build_ns,
                    ..ProgramInfo::default()
                },
                batch,
            )
        });
    }

    fn define_kernel(&mut self, facts: &ClKernel, ledger: &mut Ledger, batch: &mut Batch) {
        self.kernels.entry(facts.id).or_insert_with(|| {
            let kernel = KernelInfo {
                program: self.programs.get(&facts.program).copied().unwrap_or_default(),
                name: demangle(&facts.name).into_owned(),
                simd_width: facts.preferred_multiple.and_then(|width| width.try_into().ok()),
                local_bytes: facts.local_bytes,
                scratch_bytes: facts.private_bytes,
                ..KernelInfo::default()
            };
            ledger.kernel(kernel, batch)
        });
    }
}

/// PoCL and Intel's runtime give a command buffer the times of a marker after its commands, so it
/// seems to take under a microsecond. It starts where the marker ahead of it ended, or has no times.
fn start_at(marker: Option<Command>, buffer: &mut Command) {
    match marker.filter(|marker| marker.ticks.ended != 0 && buffer.ticks.ended != 0) {
        Some(Command { ticks, host, .. }) => {
            buffer.ticks = Ticks { started: ticks.ended, ended: buffer.ticks.ended, ..ticks };
            buffer.host.enqueue_begin_ns = host.enqueue_begin_ns;
        }
        None => buffer.ticks = Ticks::default(),
    }
}

fn kind_of(command: u64) -> CommandKind {
    use CommandKind::*;
    match command.try_into().unwrap_or(0) {
        CL_COMMAND_NDRANGE_KERNEL | CL_COMMAND_TASK => Kernel,
        CL_COMMAND_NATIVE_KERNEL => HostFunction,
        CL_COMMAND_READ_BUFFER => ReadBuffer,
        CL_COMMAND_WRITE_BUFFER => WriteBuffer,
        CL_COMMAND_COPY_BUFFER => CopyBuffer,
        CL_COMMAND_FILL_BUFFER => FillBuffer,
        CL_COMMAND_READ_BUFFER_RECT => ReadRect,
        CL_COMMAND_WRITE_BUFFER_RECT => WriteRect,
        CL_COMMAND_COPY_BUFFER_RECT => CopyRect,
        CL_COMMAND_READ_IMAGE => ReadImage,
        CL_COMMAND_WRITE_IMAGE => WriteImage,
        CL_COMMAND_COPY_IMAGE => CopyImage,
        CL_COMMAND_FILL_IMAGE => FillImage,
        CL_COMMAND_COPY_IMAGE_TO_BUFFER => CopyImageToBuffer,
        CL_COMMAND_COPY_BUFFER_TO_IMAGE => CopyBufferToImage,
        CL_COMMAND_MAP_BUFFER => MapBuffer,
        CL_COMMAND_MAP_IMAGE => MapImage,
        CL_COMMAND_UNMAP_MEM_OBJECT => Unmap,
        CL_COMMAND_MIGRATE_MEM_OBJECTS => Migrate,
        CL_COMMAND_SVM_MEMCPY | CL_COMMAND_MEMCPY_INTEL => SvmCopy,
        CL_COMMAND_SVM_MEMFILL | CL_COMMAND_MEMFILL_INTEL => SvmFill,
        CL_COMMAND_SVM_MAP => SvmMap,
        CL_COMMAND_SVM_UNMAP => SvmUnmap,
        CL_COMMAND_SVM_MIGRATE_MEM | CL_COMMAND_MIGRATEMEM_INTEL => SvmMigrate,
        CL_COMMAND_SVM_FREE => SvmFree,
        CL_COMMAND_COMMAND_BUFFER_KHR => CommandBuffer,
        _ => Other,
    }
}
