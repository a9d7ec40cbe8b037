//! The pass over a profile's commands that makes its report.

use super::busy::Devices;
use super::selection::Selector;
use super::sorting::{FullSort, SlidingSort};
use super::sweep::{Interval, Sweep};
use super::tallies::{Group, encloses};
use super::unknown::{BlindSpots, UnknownCommands};
use super::{Grouping, Names, Profile, Report, ReportOptions, Tallies, findings};
use crate::Result;
use crate::profile::{Chunk, CommandKind, QueueId};

pub(super) fn report(profile: &Profile, options: &ReportOptions) -> Result<Report> {
    let names = Names::of(profile);
    let mut scan = Scan::new(profile, &names, options);
    let empty = Sweep::new(BlindSpots::of(profile)?);
    let mut sliding = SlidingSort::new(vec![empty.clone(); scan.devices.count()]);
    scan.run(|device, intervals| {
        sliding.add(device, intervals);
        Ok(())
    })?;
    let mut sweeps = sliding.finish();
    if sweeps.iter().any(|sweep| sweep.is_spoilt) {
        // A second scan numbers the rows as the first did.
        scan = Scan::new(profile, &names, options);
        let mut full = FullSort::new();
        scan.run(|device, intervals| full.add(device, intervals))?;
        sweeps.fill(empty);
        full.finish(&mut sweeps)?;
    }

    let mut report = scan.tallies.report_with(profile.caveats(&scan.tallies.shortfalls));
    let row_names = scan.tallies.row_names();
    let name_of_row = |row: u32| match row_names.get(row as usize) {
        Some(name) => name.to_string(),
        None => scan.unknown.name(row, &profile.catalog).unwrap_or_else(|| "(pause)".into()),
    };
    (report.devices, report.gaps) = scan.devices.summarise(&sweeps, &names, name_of_row);
    (report.start_ns, report.counter_samples) = (profile.start_ns, scan.counter_samples);
    report.findings = findings::of(&report);
    Ok(report)
}

struct Scan<'a> {
    profile: &'a Profile,
    names: &'a Names<'a>,
    options: &'a ReportOptions,
    tallies: Tallies,
    devices: Devices<'a>,
    unknown: UnknownCommands,
    counter_samples: u64,
}

impl<'a> Scan<'a> {
    fn new(profile: &'a Profile, names: &'a Names<'a>, options: &'a ReportOptions) -> Self {
        let (tallies, devices) = (Tallies::new(options), Devices::new(&profile.catalog));
        let unknown = UnknownCommands::default();
        Self { profile, names, options, tallies, devices, unknown, counter_samples: 0 }
    }

    fn run(&mut self, mut occupy: impl FnMut(u32, &[Interval]) -> Result<()> + Send) -> Result<()> {
        let Self { profile, names, options, tallies, devices, unknown, counter_samples } = self;
        let (catalog, timeline) = (&profile.catalog, &profile.timeline);
        let mut selector = Selector::new(profile, &options.selection)?;
        let group_of = |id: QueueId| -> Group<'_> {
            let queue = catalog.queues.get(&id);
            let (device, process) = queue.map(|it| (it.device, it.process)).unwrap_or_default();
            Some(match options.group_by? {
                Grouping::Device => (device.0, names.device(device)),
                Grouping::Queue => (id.0, names.queue(id)),
                Grouping::Process => (process.0, names.process(process)),
            })
        };
        let (window, mut intervals) = (selector.window, Vec::new());
        profile.for_each_chunk(|chunk| {
            if let Chunk::Counters(samples) = chunk {
                *counter_samples += samples.len() as u64;
            }
            let Chunk::Commands(commands) = chunk else { return Ok(()) };
            for run in commands.chunk_by(|a, b| a.queue == b.queue) {
                let queue = run[0].queue;
                let (map, group) = (timeline.map_of(queue), group_of(queue));
                let is_in_order = catalog.queues.get(&queue).is_some_and(|it| !it.out_of_order);
                let mut cursor = 0;
                let mut placed = 0;
                let mut unplaced = 0;
                intervals.clear();
                for command in run {
                    let phases = &map.measure(&command.ticks, &command.host);
                    let start_ns = map.start_ns(&command.ticks, &command.host, phases, &mut cursor);
                    let ran =
                        start_ns.zip(phases.execute_ns).map(|(at, ns)| (at, at.saturating_add(ns)));
                    let row = if let Some(why) = selector.exclusion(command, ran) {
                        tallies.shortfalls.exclude(why);
                        None
                    } else {
                        let is_unplaced = phases.execute_ns.is_some() && ran.is_none();
                        tallies.shortfalls.keep(command.outcome, phases.faults, is_unplaced);
                        Some(tallies.add_one(command, phases, start_ns, group, catalog))
                    };
                    if encloses(command) || command.work.kind == CommandKind::CopyHostToHost {
                        continue;
                    }
                    let Some((start_ns, end_ns)) = ran else {
                        unplaced += u64::from(row.is_some());
                        unknown.add_untimed(command, &mut intervals);
                        continue;
                    };
                    if is_in_order {
                        unknown.end_earlier(command, start_ns, &mut intervals);
                    }
                    if let Some(row) = row {
                        placed += 1;
                        let start_ns = start_ns.max(window.from_ns);
                        let end_ns = end_ns.min(window.to_ns);
                        intervals.push(Interval { start_ns, end_ns, row, device: 0 });
                    } else if window.meets(start_ns, end_ns) {
                        intervals.push(unknown.left_out(&command.work, start_ns, end_ns));
                    }
                }
                for &device in devices.add(queue, placed + unplaced, unplaced) {
                    occupy(device, &intervals)?;
                }
            }
            tallies.bound_memory(commands.len());
            Ok(())
        })?;
        for (queue, interval) in unknown.take_endless() {
            for &device in devices.add(queue, 0, 0) {
                occupy(device, &[interval])?;
            }
        }
        Ok(())
    }
}
