//! The counter samples of a profile.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use foldhash::HashMap;

use super::lanes::Machine;
use super::{Order, Part, Results, RunKind};
use crate::analysis::counted::PASSES;
use crate::analysis::{self, Profile, Selection, TimedCommand};
use crate::counters::expr::machine::Shape;
use crate::counters::expr::{Dimension, Fact};
use crate::counters::input::excerpt;
use crate::profile::{
    Chunk, Command, CounterSample, DeviceInfo, KernelInfo, QueueId, Series, SeriesId,
};
use crate::{At, Error, Result};

type Samples = Vec<(SeriesId, u32, f64)>;

impl Results {
    /// The key in [`Series::attributes`] for the architecture, such as `gfx942`. Any attribute
    /// whose value is a number is a constant of the machine.
    pub const ARCHITECTURE: &str = "architecture";
    /// The key in [`Series::attributes`] for how the instances lie, such as `XCC=8,INSTANCE=16`.
    /// The last varies fastest.
    pub const DIMENSIONS: &str = "dimensions";

    /// Adds the counter samples of a profile's selected commands, as one run that outputs call `name`.
    pub fn add_profile(
        &mut self,
        name: &str,
        profile: &Profile,
        selection: &Selection,
    ) -> Result<()> {
        if profile.catalog.series.values().any(|series| series.attributes.contains_key(PASSES)) {
            let error =
                Error::invalid_argument("its counters are NVIDIA's, and need no evaluation");
            return Err(error
                .at(name)
                .with_remedy("see them with `gpuscope report FILE --metric '*'`"));
        }
        let catalog = &profile.catalog;
        let is_counter = |sample: &&CounterSample| catalog.number_of(sample).is_none();
        // A small file can hold very many samples, so they are counted before any is kept.
        let mut count = 0;
        profile.for_each_chunk(|chunk| {
            if let Chunk::Counters(chunk) = chunk {
                count += chunk.iter().filter(is_counter).count();
            }
            self.check_room(count).at(name)
        })?;
        let mut samples: HashMap<(QueueId, u64), Samples> = HashMap::default();
        let mut instances: BTreeMap<SeriesId, BTreeSet<u32>> = BTreeMap::new();
        profile.for_each_chunk(|chunk| {
            let Chunk::Counters(chunk) = chunk else { return Ok(()) };
            for sample in chunk.iter().filter(is_counter) {
                samples.entry((sample.queue, sample.command)).or_default().push((
                    sample.series,
                    sample.instance,
                    sample.value,
                ));
                instances.entry(sample.series).or_default().insert(sample.instance);
            }
            Ok(())
        })?;
        if samples.is_empty() {
            self.note(format!("{name} holds no counter sample"));
            return Ok(());
        }

        let mut columns: HashMap<SeriesId, BTreeMap<u32, usize>> = HashMap::default();
        let mut machines: BTreeMap<(&str, Option<&str>), Machine> = BTreeMap::new();
        for (id, instances) in instances {
            let Some(series) = catalog.series.get(&id) else { continue };
            self.describe_series(series, machines.entry(device_of(series)).or_default())
                .at(name)?;
            let column =
                |instance| Ok((instance, self.column(&series.name, Part::Instance(instance))?));
            columns.insert(id, instances.into_iter().map(column).collect::<Result<_>>().at(name)?);
        }
        let machines: BTreeMap<_, _> = machines
            .into_iter()
            .map(|(device, machine)| (device, self.add_machine(machine)))
            .collect();
        let mut machine_of_queue = BTreeMap::new();
        for ((queue, _), samples) in &samples {
            let series = samples.iter().find_map(|(series, ..)| catalog.series.get(series));
            machine_of_queue.extend(series.map(|series| (*queue, machines[&device_of(series)])));
        }
        let lanes = self.add_queues(name, profile, machine_of_queue);

        let (mut used, mut expected) = (0, 0);
        let mut add_command = |timed: &TimedCommand<'_>| {
            let Command { queue, id, work, .. } = timed.command;
            let Some(mut samples) = samples.remove(&(*queue, *id)) else { return Ok(()) };
            samples.retain(|(series, ..)| columns.contains_key(series));
            samples.sort_by_key(|&(series, instance, _)| (series, instance));
            // An instance that was lost leaves a gap, so that no sum is taken without it.
            let mut values = BTreeMap::new();
            for same in samples.chunk_by(|a, b| a.0 == b.0) {
                let columns = &columns[&same[0].0];
                values.extend(columns.values().map(|&column| (column, f64::NAN)));
                values
                    .extend(same.iter().filter_map(|(_, instance, value)| {
                        Some((*columns.get(instance)?, *value))
                    }));
                used += same.chunk_by(|a, b| a.1 == b.1).count();
                expected += columns.len();
            }
            if values.is_empty() {
                return Ok(());
            }
            let facts =
                facts(timed.command, catalog.kernels.get(&work.kernel), timed.phases.execute_ns);
            let order = Order { kernel: 0, lane: lanes[queue], number: *id };
            let kernel = self.kernel(&catalog.name_of(work));
            self.push_dispatch(
                (name, RunKind::Unknown),
                kernel,
                order,
                facts,
                &Vec::from_iter(values),
            )
            .at(name)
        };
        profile.for_each_part(selection, |part| match part {
            analysis::Part::Commands(commands) => commands.iter().try_for_each(&mut add_command),
            _ => Ok(()),
        })?;

        if used < count && *selection == Selection::default() {
            self.note(format!("{name}: {} counter samples are left out: they repeat another, or their command or series is absent", count - used));
        }
        if used < expected {
            self.note(format!("{name}: {} counter samples are absent, so their launches are left out of the metrics that need them", expected - used));
        }
        for notice in profile.notices.iter().filter(|notice| notice.is_loss()) {
            self.note(format!("{name}: {notice}"));
        }
        Ok(())
    }

    /// Returns the lane of each queue. Lanes are in the order of their queues, in every profile.
    fn add_queues(
        &mut self,
        name: &str,
        profile: &Profile,
        machine_of_queue: BTreeMap<QueueId, usize>,
    ) -> HashMap<QueueId, usize> {
        let catalog = &profile.catalog;
        let (mut processes, mut lanes) = (HashMap::default(), HashMap::default());
        for (id, machine) in machine_of_queue {
            let queue = catalog.queues.get(&id).cloned().unwrap_or_default();
            let process = *processes.entry(queue.process).or_insert_with(|| {
                let rank = catalog.process_of(id).and_then(|process| process.rank);
                let process = self.add_process(Path::new(name), "", rank.or(profile.info.rank));
                self.processes[process].vgprs = None;
                process
            });
            let gpu = catalog.devices.get(&queue.device).map_or(String::new(), name_of_gpu);
            lanes.insert(id, self.add_lane(process, &gpu, machine));
        }
        lanes
    }

    fn describe_series(&mut self, series: &Series, machine: &mut Machine) -> Result<()> {
        for (key, value) in &series.attributes {
            match key.as_str() {
                Self::ARCHITECTURE => machine.set_architecture(value),
                Self::DIMENSIONS => {
                    drop(self.shapes.insert(series.name.clone(), shape(value).at(&series.name)?))
                }
                _ => value
                    .trim()
                    .parse()
                    .into_iter()
                    .for_each(|number| machine.constants.set(key, number)),
            }
        }
        Ok(())
    }
}

fn device_of(series: &Series) -> (&str, Option<&str>) {
    (&series.device, series.pci_address.as_deref())
}

fn name_of_gpu(device: &DeviceInfo) -> String {
    let place = device.pci_address.clone().unwrap_or_else(|| device.index.to_string());
    let instance =
        device.instance.as_ref().map_or(String::new(), |instance| format!("/{instance}"));
    format!("{} {place}{instance}", device.name)
}

fn shape(text: &str) -> Result<Shape> {
    let dimension = |part: &str| {
        let (name, size) = part.split_once('=')?;
        Some((
            Dimension::named(name.trim())?,
            usize::from(size.trim().parse::<u16>().ok().filter(|&size| size > 0)?),
        ))
    };
    let shape: Option<Shape> = text.split(',').map(dimension).collect();
    shape.ok_or_else(|| {
        Error::invalid_argument(format!(
            "{} is not a list of dimensions, such as XCC=8,INSTANCE=16",
            excerpt(text)
        ))
    })
}

fn facts(command: &Command, kernel: Option<&KernelInfo>, duration_ns: Option<u64>) -> super::Facts {
    let product =
        |sizes: [u64; 3]| sizes.into_iter().filter(|&size| size > 0).reduce(u64::saturating_mul);
    let known = [
        ("Start_Timestamp", duration_ns.map(|_| 0)),
        ("End_Timestamp", duration_ns),
        ("Grid_Size", product(command.work.global)),
        ("Workgroup_Size", product(command.work.local.map(u64::from))),
        ("LDS_Per_Workgroup", kernel.and_then(|kernel| kernel.local_bytes)),
        ("Scratch_Per_Workitem", kernel.and_then(|kernel| kernel.scratch_bytes)),
        ("Arch_VGPR", kernel.and_then(|kernel| kernel.vgprs).map(u64::from)),
        ("SGPR", kernel.and_then(|kernel| kernel.sgprs).map(u64::from)),
    ];
    std::array::from_fn(|fact| {
        let value =
            known.iter().find(|(name, _)| *name == Fact(fact).name()).and_then(|&(_, value)| value);
        value.map_or(f64::NAN, |value| value as f64)
    })
}
