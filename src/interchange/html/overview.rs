//! Each queue's commands and each metric's values, at a detail that fits the page.

use foldhash::HashMap;
use serde_json::{Value, json};

use super::coarse::{Cell, Coarse};
use super::{encode, label};
use crate::Result;
use crate::analysis::code::Code;
use crate::analysis::{Moments, Names, Part, Profile, ProfileCatalog, Report, Selection};
use crate::profile::{Chunk, Command, CommandKind, QueueId, SeriesId, ZoneId};

/// Further queues share one lane.
const MAX_QUEUES: usize = 128;
/// Each depth of zones has a lane above its queue's. Further ones are only in the table.
const MAX_ZONE_LANES: usize = 64;
const MAX_COMMAND_CELLS: usize = 80_000;
const MAX_SERIES: usize = 48;
const MAX_METRIC_CELLS: usize = 12_000;

/// One command, or several that start close together.
struct Commands {
    start_ns: u64,
    end_ns: u64,
    busy_ns: u64,
    count: u64,
    /// The duration of the longest, and its row in the report.
    longest: (u64, usize),
}

impl Cell for Commands {
    fn start_ns(&self) -> u64 {
        self.start_ns
    }

    fn absorb(&mut self, other: &Self) {
        self.start_ns = self.start_ns.min(other.start_ns);
        self.end_ns = self.end_ns.max(other.end_ns);
        self.busy_ns = self.busy_ns.saturating_add(other.busy_ns);
        self.count += other.count;
        self.longest = self.longest.max(other.longest);
    }
}

/// The range of a metric's values from one moment on.
struct Values {
    start_ns: u64,
    low: f64,
    high: f64,
}

impl Cell for Values {
    fn start_ns(&self) -> u64 {
        self.start_ns
    }

    fn absorb(&mut self, other: &Self) {
        self.start_ns = self.start_ns.min(other.start_ns);
        (self.low, self.high) = (self.low.min(other.low), self.high.max(other.high));
    }
}

/// Finds the lane and the row of each run of a zone.
struct ZoneLanes<'a> {
    rows: HashMap<&'a str, usize>,
    /// Each zone's depth and row.
    places: HashMap<ZoneId, (usize, usize)>,
    /// By queue and depth.
    numbers: HashMap<(QueueId, usize), usize>,
}

impl<'a> ZoneLanes<'a> {
    fn new(report: &'a Report) -> Self {
        let rows = report.zones.iter().map(|zone| zone.row.name.as_str()).zip(0..).collect();
        Self { rows, places: HashMap::default(), numbers: HashMap::default() }
    }

    fn lane_and_row(&mut self, run: &Command, catalog: &ProfileCatalog) -> Option<(usize, usize)> {
        let (depth, row) = *self.places.entry(run.zone).or_insert_with(|| {
            let row = self.rows.get(&*catalog.zone_path(run.zone)).copied();
            (catalog.zones_around(run).count(), row.unwrap_or(self.rows.len()))
        });
        Some((zone_lane(number_of(&mut self.numbers, (run.queue, depth)))?, row))
    }
}

/// The lanes of zones come after those of commands.
fn zone_lane(number: usize) -> Option<usize> {
    (number < MAX_ZONE_LANES).then_some(MAX_QUEUES + 1 + number)
}

pub struct Overview<'a> {
    profile: &'a Profile,
    commands: Coarse<Commands>,
    queues: HashMap<QueueId, usize>,
    zone_lanes: HashMap<(QueueId, usize), usize>,
    values: Coarse<Values>,
    series: HashMap<SeriesId, usize>,
}

impl<'a> Overview<'a> {
    pub fn of(profile: &'a Profile, selection: &Selection, report: &Report) -> Result<Self> {
        let (mut commands, mut values) =
            (Coarse::new(MAX_COMMAND_CELLS), Coarse::new(MAX_METRIC_CELLS));
        let (mut queues, mut series, mut rows) =
            (HashMap::default(), HashMap::default(), HashMap::default());
        let keys =
            report.commands.iter().map(|row| (row.name.clone(), row.kind, Code::of_row(row)));
        let (row_of_key, catalog): (HashMap<_, _>, _) = (keys.zip(0..).collect(), &profile.catalog);
        let mut zones = ZoneLanes::new(report);
        profile.for_each_part_placing(selection, Moments::StartAndEnd, |part| {
            match part {
                Part::Commands(run) => {
                    let lane = number_of(&mut queues, run[0].command.queue).min(MAX_QUEUES);
                    for timed in run {
                        let (Some((start_ns, end_ns)), work) = (timed.ran(), &timed.command.work)
                        else {
                            continue;
                        };
                        let row_of_work = || {
                            let code = Code::of(work.kernel, catalog);
                            let key = (catalog.name_of(work).into_owned(), work.kind, code);
                            row_of_key.get(&key).copied().unwrap_or(row_of_key.len())
                        };
                        let place = match work.kind {
                            CommandKind::Zone => zones.lane_and_row(timed.command, catalog),
                            kind => Some((
                                lane,
                                *rows.entry((work.kernel, kind)).or_insert_with(row_of_work),
                            )),
                        };
                        let Some((lane, row)) = place else { continue };
                        let busy_ns = end_ns - start_ns;
                        commands.push(
                            lane,
                            Commands {
                                start_ns,
                                end_ns,
                                busy_ns,
                                count: 1,
                                longest: (busy_ns, row),
                            },
                        );
                    }
                }
                Part::Other(Chunk::Metrics(samples)) => {
                    for sample in samples.iter().filter(|sample| sample.value.is_finite()) {
                        if let lane @ ..MAX_SERIES = number_of(&mut series, sample.series) {
                            values.push(
                                lane,
                                Values {
                                    start_ns: sample.host_ns,
                                    low: sample.value,
                                    high: sample.value,
                                },
                            );
                        }
                    }
                }
                _ => {}
            }
            Ok(())
        })?;
        commands.settle();
        values.settle();
        Ok(Self { profile, commands, queues, zone_lanes: zones.numbers, values, series })
    }

    /// Each lane's cells are one flat list: start since the last, length, busy, count and row.
    pub fn queues(&mut self, names: &Names<'_>, bytes: usize) -> String {
        let (catalog, start_ns) = (&self.profile.catalog, self.profile.start_ns);
        let device_of =
            |id: &QueueId| catalog.queues.get(id).map(|it| it.device).unwrap_or_default();
        // Each lane's queue, its number, and the depth of its zones.
        let shown = self.queues.iter().filter(|(_, lane)| **lane <= MAX_QUEUES);
        let mut order: Vec<_> = shown.map(|(id, &lane)| (id, lane, None)).collect();
        for ((id, depth), &number) in &self.zone_lanes {
            order.extend(zone_lane(number).map(|lane| (id, lane, Some(*depth))));
        }
        order.sort_by_key(|&(id, lane, depth)| {
            (lane == MAX_QUEUES, device_of(id), *id, depth.unwrap_or(usize::MAX))
        });
        let others = self.queues.len().saturating_sub(MAX_QUEUES);
        within(bytes, &mut self.commands, |commands| {
            let lanes = order.iter().filter_map(|&(id, lane, depth)| {
                let (mut last_ns, mut cells) = (start_ns, Vec::new());
                for cell in commands.lanes.get(lane).filter(|cells| !cells.is_empty())? {
                    let since =
                        cell.start_ns.wrapping_sub(std::mem::replace(&mut last_ns, cell.start_ns));
                    let numbers = [
                        since,
                        cell.end_ns - cell.start_ns,
                        cell.busy_ns,
                        cell.count,
                        cell.longest.1 as u64,
                    ];
                    cells.extend(numbers.map(|number| number as i64));
                }
                let (name, device) = match lane {
                    MAX_QUEUES => (format!("{others} more queues"), String::new()),
                    _ => (label(names.queue(*id)), label(names.device(device_of(id)))),
                };
                Some(json!({"name": name, "device": device, "depth": depth, "cells": cells}))
            });
            json!({"step_ns": commands.step_ns(), "lanes": lanes.collect::<Vec<_>>()})
        })
    }

    pub fn metrics(&mut self, bytes: usize) -> String {
        let mut order: Vec<_> = self.series.iter().collect();
        order.sort();
        let (profile, omitted) = (self.profile, order.len().saturating_sub(MAX_SERIES));
        within(bytes, &mut self.values, |values| {
            let lanes = order.iter().filter_map(|&(id, &lane)| {
                let series = profile.catalog.series.get(id).cloned().unwrap_or_default();
                let point = |it: &Values| {
                    json!([it.start_ns.wrapping_sub(profile.start_ns) as i64, it.low, it.high])
                };
                let points: Vec<_> = values.lanes.get(lane)?.iter().map(point).collect();
                let [name, device, unit] =
                    [series.name, series.device, series.unit].map(|text| label(&text));
                Some(json!({"name": name, "device": device, "unit": unit, "points": points}))
            });
            json!({"items": lanes.collect::<Vec<_>>(), "omitted": omitted})
        })
    }
}

fn number_of<Id: std::hash::Hash + Eq>(numbers: &mut HashMap<Id, usize>, id: Id) -> usize {
    let next = numbers.len();
    *numbers.entry(id).or_insert(next)
}

fn within<T: Cell>(
    bytes: usize,
    cells: &mut Coarse<T>,
    describe: impl Fn(&Coarse<T>) -> Value,
) -> String {
    loop {
        let text = encode(&describe(cells));
        if text.len() <= bytes || !cells.coarsen() {
            return text;
        }
    }
}
