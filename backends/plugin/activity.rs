//! The work on a plugin's devices, as the records of a profile.
//!
//! A plugin hands over each command once. Its devices, queues, kernels and zones are lists that only
//! grow, so it need not know which of them a profile already has: that is kept here.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use foldhash::HashMap;

use super::abi::*;
use super::convert::{known, stated_clock, text};
use super::instance::Instance;
use crate::backends::host::{self, ThisMachine};
use crate::embed::{DeviceClock, Host};
use crate::profile::{
    Batch, Clock, ClockId, Command, CommandKind, Definition, DeviceId, DeviceInfo, HostTimestamps,
    KernelId, KernelInfo, Notice, Outcome, Process, ProcessId, ProgramId, ProgramInfo, QueueId,
    QueueInfo, Ticks, Work, ZoneId, ZoneInfo,
};
use crate::{ActivitySource, At, Error, Families, Result};

/// The most commands that one collection takes, so that a plugin which never runs out cannot hang it.
const MAX_TAKEN: usize = 1 << 20;

pub(super) struct Activity {
    instance: Arc<Instance>,
    /// This source has switched the plugin's collection on.
    is_started: bool,
    defined: Defined,
}

/// What the profile has been given.
#[derive(Default)]
struct Defined {
    devices: u32,
    /// For each queue, how many commands it has had.
    queues: Vec<u64>,
    kernels: u32,
    zones: u32,
    /// By pid.
    processes: HashMap<u32, ProcessId>,
    /// By name.
    programs: HashMap<String, ProgramId>,
}

impl Activity {
    pub fn new(instance: Arc<Instance>) -> Self {
        Self { instance, is_started: false, defined: Defined::default() }
    }

    /// Adds whatever the plugin's lists have gained.
    fn define(&mut self, definitions: &mut Vec<Definition>) -> Result<()> {
        let (plugin, defined) = (&*self.instance, &mut self.defined);
        // Queues are listed first, so that each one's device is in the list that follows.
        let queues = plugin.list_after(plugin.table.activity_queue, defined.queues.len() as u32)?;
        for device in plugin.list_after(plugin.table.activity_device, defined.devices)? {
            defined.add_device(&device, plugin, definitions)?;
        }
        for queue in queues {
            defined.add_queue(&queue, definitions)?;
        }
        for kernel in plugin.list_after(plugin.table.activity_kernel, defined.kernels)? {
            defined.add_kernel(&kernel, definitions);
        }
        for zone in plugin.list_after(plugin.table.activity_zone, defined.zones)? {
            defined.add_zone(&zone, definitions)?;
        }
        Ok(())
    }

    /// Takes the commands that are waiting. Returns whether that was all of them.
    fn take(&mut self, batch: &mut Batch) -> Result<bool> {
        let mut taken = Vec::new();
        let has_all = self.instance.take_commands(&mut taken, MAX_TAKEN);
        // Both come after the commands, so that they cover every one.
        let now_ns = host::now_ns();
        let defined = self.define(&mut batch.definitions);
        for command in &taken {
            match self.defined.command(command, now_ns) {
                Ok(command) => batch.commands.push(command),
                Err(fault) => {
                    let cause = format!("a plugin gave a command with an unknown {fault}");
                    batch.notices.push(Notice::Dropped { count: 1, cause });
                }
            }
        }
        let count = self.instance.take_dropped()?;
        if count > 0 {
            batch.notices.push(Notice::Dropped { count, cause: "a plugin lost them".into() });
        }
        Notice::merge(&mut batch.notices);
        defined.and(has_all)
    }

    fn switch_off(&mut self) -> Result<()> {
        self.is_started = false;
        self.instance.switch(self.instance.table.stop_activity)
    }

    fn release(&self) {
        self.instance.is_collecting.store(false, Ordering::Release);
    }
}

impl ActivitySource for Activity {
    fn families(&self) -> Families {
        Families::QUEUE_EVENTS | Families::DEVICE_QUEUE_EVENTS | Families::DISPATCH_EVENTS
    }

    fn describe(&mut self, batch: &mut Batch) -> Result<()> {
        self.defined = Defined::default();
        self.define(&mut batch.definitions)
    }

    fn start(&mut self, _: Families) -> Result<()> {
        // Two profiles would each get a part of the commands.
        if self.instance.is_collecting.swap(true, Ordering::Acquire) {
            return Err(Error::failed_precondition("the plugin's activity is in another profile")
                .with_remedy("stop that one first"));
        }
        let started = self.instance.switch(self.instance.table.start_activity);
        self.is_started = started.is_ok();
        started.inspect_err(|_| self.release())
    }

    fn collect(&mut self, batch: &mut Batch) -> Result<()> {
        if self.is_started {
            self.take(batch)?;
        }
        Ok(())
    }

    fn stop(&mut self, batch: &mut Batch) -> Result<()> {
        if !self.is_started {
            return Ok(());
        }
        let stopped = self.switch_off();
        let has_all = self.take(batch);
        self.release();
        if !has_all? {
            let cause = format!("a plugin had more than {MAX_TAKEN} commands left at the end");
            batch.notices.push(Notice::Incomplete { cause });
        }
        stopped
    }
}

impl Drop for Activity {
    fn drop(&mut self) {
        if self.is_started {
            // There is no one to tell.
            let _ = self.switch_off();
            self.release();
        }
    }
}

impl Defined {
    fn add_device(
        &mut self,
        device: &gpuscope_activity_device,
        plugin: &Instance,
        definitions: &mut Vec<Definition>,
    ) -> Result<()> {
        let id = DeviceId(self.devices + 1);
        let clock = clock_of(device, plugin).at(format_args!("the plugin's device {}", id.0))?;
        definitions.push(Definition::Device(DeviceInfo {
            id,
            name: text(&device.name),
            api: text(&device.api),
            pci_address: known(text(&device.pci_address)),
            index: self.devices,
            ..DeviceInfo::default()
        }));
        definitions.push(Definition::Clock(Clock { id: ClockId(id.0), device: id, ..clock }));
        self.devices += 1;
        Ok(())
    }

    fn add_queue(
        &mut self,
        queue: &gpuscope_activity_queue,
        definitions: &mut Vec<Definition>,
    ) -> Result<()> {
        let id = QueueId(self.queues.len() as u32 + 1);
        if !(1..=self.devices).contains(&queue.device) {
            let message = format!("the plugin's queue {} is on no device that it lists", id.0);
            return Err(Error::invalid_argument(message));
        }
        let next = ProcessId(self.processes.len() as u32 + 1);
        let process = *self.processes.entry(queue.pid).or_insert_with(|| {
            let process = match queue.pid {
                0 => ThisMachine.process(),
                pid => Process { pid, name: text(&queue.process_name), ..Process::default() },
            };
            definitions.push(Definition::Process(Process { id: next, ..process }));
            next
        });
        definitions.push(Definition::Queue(QueueInfo {
            id,
            process,
            device: DeviceId(queue.device),
            clock: ClockId(queue.device),
            name: text(&queue.name),
            out_of_order: queue.out_of_order != 0,
            ..QueueInfo::default()
        }));
        self.queues.push(0);
        Ok(())
    }

    fn add_kernel(&mut self, kernel: &gpuscope_activity_kernel, definitions: &mut Vec<Definition>) {
        let next = ProgramId(self.programs.len() as u32 + 1);
        let program = *self.programs.entry(text(&kernel.program)).or_insert_with_key(|name| {
            let program = ProgramInfo { id: next, name: name.clone(), ..ProgramInfo::default() };
            definitions.push(Definition::Program(program));
            next
        });
        self.kernels += 1;
        definitions.push(Definition::Kernel(KernelInfo {
            id: KernelId(self.kernels),
            program,
            name: text(&kernel.name),
            ..KernelInfo::default()
        }));
    }

    fn add_zone(
        &mut self,
        zone: &gpuscope_activity_zone,
        definitions: &mut Vec<Definition>,
    ) -> Result<()> {
        let id = ZoneId(self.zones + 1);
        if zone.parent >= id.0 {
            let message = format!("the plugin's zone {} does not come after its parent", id.0);
            return Err(Error::invalid_argument(message));
        }
        let zone = ZoneInfo { id, name: text(&zone.name), parent: ZoneId(zone.parent) };
        definitions.push(Definition::Zone(zone));
        self.zones += 1;
        Ok(())
    }

    /// The error is the name of the field that is wrong.
    fn command(
        &mut self,
        command: &gpuscope_activity_command,
        now_ns: u64,
    ) -> Result<Command, &'static str> {
        let kind = CommandKind::from_code(command.kind.into()).ok_or("kind")?;
        let outcome = Outcome::from_code(command.outcome.into()).ok_or("outcome")?;
        if command.kernel > self.kernels {
            return Err("kernel");
        }
        if command.zone > self.zones || (kind == CommandKind::Zone && command.zone == 0) {
            return Err("zone");
        }
        let count = self.queues.get_mut((command.queue as usize).wrapping_sub(1)).ok_or("queue")?;
        *count += 1;
        let gpuscope_activity_command { queued, submitted, started, ended, .. } = *command;
        let gpuscope_activity_command { bytes, global, local, .. } = *command;
        let gpuscope_activity_command { enqueue_begin_ns, enqueue_end_ns, .. } = *command;
        let mut seen_done_ns = command.seen_done_ns;
        if seen_done_ns == 0 && outcome == Outcome::Finished {
            seen_done_ns = now_ns;
        }
        Ok(Command {
            id: *count,
            queue: QueueId(command.queue),
            thread: command.thread,
            launch: command.launch,
            work: Work { kind, kernel: KernelId(command.kernel), bytes, global, local },
            outcome,
            ticks: Ticks { queued, submitted, started, ended },
            host: HostTimestamps { enqueue_begin_ns, enqueue_end_ns, seen_done_ns },
            zone: ZoneId(command.zone),
            ..Command::default()
        })
    }
}

fn clock_of(device: &gpuscope_activity_device, plugin: &Instance) -> Result<Clock> {
    if device.has_driver_uid != 0 {
        let uid = device.driver_uid;
        let sampled = plugin.clocks()?.into_iter().find(|clock| clock.driver_uid == uid);
        let missing = || Error::invalid_argument(format!("no clock has its driver uid, {uid}"));
        return Ok(DeviceClock::sampled(&sampled.ok_or_else(missing)?).into_clock());
    }
    let gpuscope_activity_device { frequency_hz, valid_bits, resolution_ns, .. } = *device;
    let clock = stated_clock(device.is_host_clock != 0, frequency_hz, valid_bits, resolution_ns)?;
    Ok(clock.into_clock())
}
