//! Choosing records: by family, and commands by kernel name and device.

use foldhash::{HashSet, HashSetExt};
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use super::{
    Batch, Command, CommandKind, Definition, DeviceId, Families, KernelId, KernelInfo, Notice,
    ProgramInfo, QueueId, SeriesId, Ticks,
};
use crate::short_name::matches_kernel;
use crate::{Error, Result};

/// Which commands a session keeps. Both lists must agree; an empty one keeps everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Filter {
    /// Globs for kernel names, whole or short. Transfers and zones are kept whatever they say.
    pub kernels: Vec<String>,
    /// Globs for device names, or device indices. A device brings its sub-devices.
    pub devices: Vec<String>,
}

/// A [`Filter`] that has been applied to the definitions seen so far.
pub(super) struct Selection {
    filter: Filter,
    kernel_globs: Vec<WildMatch>,
    kernels: HashSet<KernelId>,
    devices: HashSet<DeviceId>,
    queues: HashSet<QueueId>,
    numbers: HashSet<SeriesId>,
    has_zones: bool,
    has_emptied_zones: bool,
}

impl Selection {
    pub fn new(filter: &Filter) -> Result<Self> {
        if filter.kernels.iter().chain(&filter.devices).any(String::is_empty) {
            return Err(Error::invalid_argument("a filter has an empty pattern"));
        }
        Ok(Self {
            filter: filter.clone(),
            kernel_globs: filter.kernels.iter().map(|glob| WildMatch::new(glob)).collect(),
            kernels: HashSet::new(),
            devices: HashSet::new(),
            queues: HashSet::new(),
            numbers: HashSet::new(),
            has_zones: false,
            has_emptied_zones: false,
        })
    }

    pub fn learn(&mut self, definition: &Definition) {
        let matches = |globs: &[String], name: &str| {
            globs.iter().any(|glob| WildMatch::new(glob).matches(name))
        };
        match definition {
            Definition::Kernel(kernel) if matches_kernel(&self.kernel_globs, &kernel.name) => {
                self.kernels.insert(kernel.id);
            }
            Definition::Device(device) => {
                let globs = &self.filter.devices;
                let chosen = match device.parent {
                    Some(parent) => self.devices.contains(&parent),
                    None => {
                        matches(globs, &device.name) || globs.contains(&device.index.to_string())
                    }
                };
                if chosen {
                    self.devices.insert(device.id);
                }
            }
            Definition::Queue(queue) if self.devices.contains(&queue.device) => {
                self.queues.insert(queue.id);
            }
            Definition::Series(series) if series.is_number() => {
                self.numbers.insert(series.id);
            }
            Definition::Zone(_) => self.has_zones = true,
            _ => {}
        }
    }

    /// Removes what was not asked for, so that no source has to. Returns how many commands the
    /// filter has removed.
    pub fn apply(&mut self, batch: &mut Batch, families: Families) -> u64 {
        let arrived = batch.commands.len();
        keep_families(batch, families);
        let before = batch.commands.len();
        self.tell_of_emptied_zones(batch);
        batch.commands.retain(|command| self.keeps(command));

        // A number goes wherever its command goes.
        let mut kept = None;
        if !self.numbers.is_empty() && batch.commands.len() < arrived {
            kept = Some(batch.commands.iter().map(|it| (it.queue, it.id)).collect::<HashSet<_>>());
        }
        batch.counters.retain(|sample| {
            if !self.numbers.contains(&sample.series) {
                return families.contains(Families::COUNTER_SAMPLES);
            }
            kept.as_ref().is_none_or(|kept| kept.contains(&(sample.queue, sample.command)))
        });
        (before - batch.commands.len()) as u64
    }

    /// Readers would take a zone that has lost its contents for one that was busy throughout.
    fn tell_of_emptied_zones(&mut self, batch: &mut Batch) {
        let is_lost = |it: &Command| {
            it.ticks.started != 0 && self.keeps_device_of(it) && !self.keeps_name_of(it)
        };
        if self.has_zones && !self.has_emptied_zones && batch.commands.iter().any(is_lost) {
            self.has_emptied_zones = true;
            batch.notices.push(Notice::of_filtered_contents());
        }
    }

    pub fn keeps(&self, command: &Command) -> bool {
        self.keeps_device_of(command) && self.keeps_name_of(command)
    }

    fn keeps_device_of(&self, command: &Command) -> bool {
        self.filter.devices.is_empty() || self.queues.contains(&command.queue)
    }

    fn keeps_name_of(&self, command: &Command) -> bool {
        self.filter.kernels.is_empty()
            || !command.work.kind.has_kernel()
            || self.kernels.contains(&command.work.kernel)
    }
}

/// Removes the records of other families, but for counter samples.
fn keep_families(batch: &mut Batch, families: Families) {
    let wanted = |family| families.contains(family);
    if !wanted(Families::DISPATCH_EVENTS | Families::DEVICE_QUEUE_EVENTS) {
        batch.commands.retain_mut(|command| {
            let timed = families.intersects(match command.work.kind {
                // A counter sample means nothing without its kernel.
                CommandKind::Kernel => Families::DISPATCH_EVENTS | Families::COUNTER_SAMPLES,
                CommandKind::Draw => Families::DISPATCH_EVENTS,
                CommandKind::Zone => Families::DISPATCH_EVENTS | Families::DEVICE_QUEUE_EVENTS,
                _ => Families::DEVICE_QUEUE_EVENTS,
            });
            if !timed {
                command.ticks = Ticks::default();
            }
            timed || wanted(Families::QUEUE_EVENTS)
        });
    }
    if !wanted(Families::EXECUTABLE_METADATA) {
        for definition in &mut batch.definitions {
            match definition {
                Definition::Program(ProgramInfo { id, name, .. }) => {
                    let bare =
                        ProgramInfo { id: *id, name: std::mem::take(name), ..Default::default() };
                    *definition = Definition::Program(bare);
                }
                Definition::Kernel(KernelInfo { id, program, name, .. }) => {
                    let name = std::mem::take(name);
                    let bare =
                        KernelInfo { id: *id, program: *program, name, ..Default::default() };
                    *definition = Definition::Kernel(bare);
                }
                _ => {}
            }
        }
    }
    batch.spans.retain(|_| wanted(Families::QUEUE_EVENTS));
    batch.memory.retain(|_| wanted(Families::MEMORY_EVENTS));
    batch.metrics.retain(|_| wanted(Families::DEVICE_METRICS));
    batch.clocks.retain(|_| families.intersects(Families::DEVICE_TIMED));
}
