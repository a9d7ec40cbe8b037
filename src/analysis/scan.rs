//! The pass over a profile's commands that makes its report.

use super::busy::Devices;
use super::selection::Selector;
use super::sorting::{FullSort, SlidingSort};
use super::sweep::{Interval, Sweep};
use super::tallies::{Group, encloses};
use super::{Grouping, Names, Profile, Report, ReportOptions, Tallies, findings};
use crate::Result;
use crate::profile::{Chunk, QueueId};

pub(super) fn report(profile: &Profile, options: &ReportOptions) -> Result<Report> {
    let names = Names::of(profile);
    let mut scan = Scan::new(profile, &names, options);
    let mut sliding = SlidingSort::new(scan.devices.count());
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
        sweeps.fill(Sweep::default());
        full.finish(&mut sweeps)?;
    }

    let mut report = scan.tallies.report(profile.all_notices());
    (report.devices, report.gaps) =
        scan.devices.summarise(&sweeps, &names, &scan.tallies.row_names());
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
    counter_samples: u64,
}

impl<'a> Scan<'a> {
    fn new(profile: &'a Profile, names: &'a Names<'a>, options: &'a ReportOptions) -> Self {
        let (tallies, devices) = (Tallies::new(options), Devices::new(&profile.catalog));
        Self { profile, names, options, tallies, devices, counter_samples: 0 }
    }

    fn run(&mut self, mut occupy: impl FnMut(u32, &[Interval]) -> Result<()> + Send) -> Result<()> {
        let Self { profile, names, options, tallies, devices, counter_samples } = self;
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
                let (mut cursor, mut unplaced) = (0, 0);
                intervals.clear();
                for command in run {
                    let phases = &map.measure(&command.ticks, &command.host);
                    let start_ns = map.start_ns(&command.ticks, &command.host, phases, &mut cursor);
                    let ran =
                        start_ns.zip(phases.execute_ns).map(|(at, ns)| (at, at.saturating_add(ns)));
                    if let Some(why) = selector.exclusion(command, ran) {
                        tallies.shortfalls.exclude(why);
                        continue;
                    }
                    let is_unplaced = phases.execute_ns.is_some() && ran.is_none();
                    tallies.shortfalls.keep(command.outcome, phases.faults, is_unplaced);
                    let row = tallies.add_one(command, phases, start_ns, group, catalog);
                    match ran {
                        _ if encloses(command) => {}
                        Some((start_ns, end_ns)) => intervals.push(Interval {
                            start_ns: start_ns.max(window.from_ns),
                            end_ns: end_ns.min(window.to_ns),
                            row,
                            device: 0,
                        }),
                        None => unplaced += 1,
                    }
                }
                for &device in devices.add(queue, intervals.len() as u64 + unplaced, unplaced) {
                    occupy(device, &intervals)?;
                }
            }
            tallies.bound_memory(commands.len());
            Ok(())
        })
    }
}
