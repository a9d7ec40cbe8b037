//! The definitions of a profile, by id.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::names::shortened;
use crate::profile::*;

/// A zone that lies deeper is put beside its parent.
pub(super) const MAX_ZONE_DEPTH: usize = 64;
/// A zone's name stands in the path of each zone inside it, where it is cut to this length.
const MAX_OUTER_CHARACTERS: usize = 256;

/// The definitions of a profile. A damaged file can lack any of them, so every lookup can fail.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[allow(missing_docs)]
pub struct ProfileCatalog {
    pub processes: BTreeMap<ProcessId, Process>,
    pub devices: BTreeMap<DeviceId, DeviceInfo>,
    /// Devices that turned out to be one of `devices` under another API. Events can still name them.
    pub same_devices: BTreeMap<DeviceId, DeviceId>,
    pub clocks: BTreeMap<ClockId, Clock>,
    pub queues: BTreeMap<QueueId, QueueInfo>,
    pub programs: BTreeMap<ProgramId, ProgramInfo>,
    pub kernels: BTreeMap<KernelId, KernelInfo>,
    /// The names of the kernels whose program is unknown.
    pub names_without_program: BTreeSet<String>,
    pub labels: BTreeMap<LabelId, LabelInfo>,
    pub series: BTreeMap<SeriesId, Series>,
    pub attachments: BTreeMap<String, serde_json::Value>,
    pub frames: BTreeMap<FrameId, Frame>,
    pub stacks: BTreeMap<StackId, Stack>,
    pub in_flight: BTreeMap<ProcessId, InFlight>,
    pub command_totals: Vec<CommandTotal>,
    pub range_totals: Vec<RangeTotal>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub zones: BTreeMap<ZoneId, ZoneInfo>,
    /// The zones whose inner zones lie too deep, and so were put beside them.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub cut_zones: BTreeSet<ZoneId>,
    /// The names of each process's threads, by their ids in the operating system.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub threads: BTreeMap<ProcessId, BTreeMap<u32, String>>,
}

impl ProfileCatalog {
    /// Adds a definition.
    pub fn add(&mut self, definition: Definition) {
        match definition {
            Definition::Process(it) => drop(self.processes.insert(it.id, it)),
            Definition::Device(it) => drop(self.devices.insert(it.id, it)),
            Definition::Clock(it) => drop(self.clocks.insert(it.id, it)),
            Definition::Queue(it) => drop(self.queues.insert(it.id, it)),
            Definition::Program(it) => drop(self.programs.insert(it.id, it)),
            Definition::Kernel(it) => {
                if it.program == ProgramId(0) {
                    self.names_without_program.insert(it.name.clone());
                }
                self.kernels.insert(it.id, it);
            }
            Definition::Label(it) => drop(self.labels.insert(it.id, it)),
            Definition::Series(it) => drop(self.series.insert(it.id, it)),
            Definition::Attachment(it) => drop(self.attachments.insert(it.name, it.content)),
            Definition::Frame(it) => drop(self.frames.insert(it.id, it)),
            Definition::Stack(it) => drop(self.stacks.insert(it.id, it)),
            Definition::InFlight(it) => drop(self.in_flight.insert(it.process, it)),
            Definition::CommandTotal(it) => self.command_totals.push(*it),
            Definition::RangeTotal(it) => self.range_totals.push(it),
            Definition::Zone(it) => self.add_zone(it),
            Definition::Thread(it) => {
                self.threads.entry(it.process).or_default().insert(it.thread, it.name);
            }
        }
    }

    /// A parent must be known already, and a zone never moves, so no zone comes to hold itself.
    fn add_zone(&mut self, mut zone: ZoneInfo) {
        let around = self.zone_lineage(zone.parent);
        let is_too_deep = around.clone().count() == MAX_ZONE_DEPTH;
        let parent = around.map(|it| it.id).nth(is_too_deep.into()).unwrap_or_default();
        if is_too_deep {
            self.cut_zones.insert(zone.parent);
        }
        zone.parent = parent;
        if zone.id != ZoneId(0) {
            self.zones.entry(zone.id).or_insert(zone);
        }
    }

    /// A zone, then its parent, and so on up.
    pub fn zone_lineage(&self, id: ZoneId) -> impl Iterator<Item = &ZoneInfo> + Clone {
        std::iter::successors(self.zones.get(&id), |zone| self.zones.get(&zone.parent))
            .take(MAX_ZONE_DEPTH)
    }

    /// The zones that hold a command, innermost first. A run of a zone is not inside that zone.
    pub fn zones_around(&self, command: &Command) -> impl Iterator<Item = &ZoneInfo> {
        self.zone_lineage(command.zone).skip(usize::from(command.work.kind == CommandKind::Zone))
    }

    /// A zone's own name.
    pub fn zone_name(&self, id: ZoneId) -> Cow<'_, str> {
        match self.zones.get(&id) {
            Some(zone) => zone.name.as_str().into(),
            None => format!("unknown zone {}", id.0).into(),
        }
    }

    /// The names of a zone and of those around it, outermost first, joined by `/`. In a name, a
    /// `/` or a `\` gets a `\` before it, so that zones that differ have paths that differ.
    pub fn zone_path(&self, id: ZoneId) -> String {
        let around = self
            .zone_lineage(id)
            .skip(1)
            .map(|zone| shortened(&zone.name, MAX_OUTER_CHARACTERS).into());
        let escaped = |name: Cow<'_, str>| name.replace('\\', r"\\").replace('/', r"\/");
        let mut names: Vec<_> =
            [self.zone_name(id)].into_iter().chain(around).map(escaped).collect();
        names.reverse();
        names.join("/")
    }

    /// Like [`name_of`](Self::name_of), but a run of a zone has the zone's path.
    pub fn name_of_command(&self, command: &Command) -> Cow<'_, str> {
        if command.work.kind == CommandKind::Zone {
            return self.zone_path(command.zone).into();
        }
        self.name_of(&command.work)
    }

    /// The name that a program gave one of its threads.
    pub fn thread_name(&self, process: ProcessId, thread: u32) -> Option<&str> {
        self.threads.get(&process)?.get(&thread).map(String::as_str)
    }

    /// The text of a label.
    pub fn text_of(&self, label: LabelId) -> Option<&str> {
        self.labels.get(&label).map(|label| label.text.as_str())
    }

    /// The frames of a stack, innermost first. It stops at a definition that is missing, and
    /// after 4,096 frames.
    pub fn frames_of(&self, stack: StackId) -> impl Iterator<Item = &Frame> {
        const MAX_DEPTH: usize = 4096;
        std::iter::successors(self.stacks.get(&stack), |stack| self.stacks.get(&stack.prefix))
            // Only a damaged file has a stack that is its own caller.
            .take(self.stacks.len().min(MAX_DEPTH))
            .map_while(|stack| self.frames.get(&stack.frame))
    }

    /// What outputs call a command: its kernel's name, or the kind of transfer.
    pub fn name_of(&self, work: &Work) -> Cow<'_, str> {
        match (work.kind, self.kernels.get(&work.kernel)) {
            (_, Some(kernel)) => kernel.name.as_str().into(),
            (CommandKind::Kernel, None) => format!("unknown kernel {}", work.kernel.0).into(),
            (kind, None) => kind.name().into(),
        }
    }

    /// The program that a command's kernel came from.
    pub fn program_of(&self, work: &Work) -> Option<&ProgramInfo> {
        self.programs.get(&self.kernels.get(&work.kernel)?.program)
    }

    /// The process that owns a queue.
    pub fn process_of(&self, queue: QueueId) -> Option<&Process> {
        self.processes.get(&self.queues.get(&queue)?.process)
    }

    /// What outputs call a device: `name`, or `parent's name / sub-device 2`.
    pub fn device_name(&self, id: DeviceId) -> String {
        self.device_name_under(None, id)
    }

    /// Like [`device_name`](Self::device_name), with another name for the topmost parent.
    pub(super) fn device_name_under(&self, root_name: Option<&str>, id: DeviceId) -> String {
        let mut lineage: Vec<_> = self.lineage(id).collect();
        let Some(root) = lineage.pop() else { return "unknown device".into() };
        lineage.iter().rev().fold(root_name.unwrap_or(&root.name).into(), |name, part| {
            format!("{name} / sub-device {}", part.index)
        })
    }

    /// A device, then its parent, and so on up.
    pub fn lineage(&self, id: DeviceId) -> impl Iterator<Item = &DeviceInfo> {
        const MAX_DEPTH: usize = 16;
        std::iter::successors(self.devices.get(&id), |device| self.devices.get(&device.parent?))
            .take(MAX_DEPTH)
    }

    /// The sub-devices that a command on `id` keeps busy: all that lie below it.
    pub fn covered_by(&self, id: DeviceId) -> impl Iterator<Item = &DeviceInfo> {
        self.devices
            .values()
            .filter(move |device| self.lineage(device.id).skip(1).any(|above| above.id == id))
    }
}
