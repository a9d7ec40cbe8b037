//! The kernel table.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::Serialize;

use super::durations::{Durations, SampledSum};
use super::{Catalog, Caveats, Profile, Untimed};
use crate::Result;
use crate::clock::Phases;
use crate::profile::{Chunk, Command, CommandKind, Notice, Outcome, ProgramInfo, Work};

/// How to split a report into rows.
#[derive(Clone, Debug, Default)]
pub struct ReportOptions {
    /// A row for each launch shape and each byte count.
    pub by_shape: bool,
}

/// Statistics for each kernel and each kind of transfer.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    /// Nothing that was asked for is missing.
    pub complete: bool,
    /// How many records are known to be lost.
    pub dropped: u64,
    /// The rows, largest total first.
    pub commands: Vec<ReportRow>,
    /// Why some commands have no time, or lack a phase.
    pub untimed: Vec<Untimed>,
    /// What the profile lacks, and what else its readers must be told.
    pub notices: Vec<Notice>,
}

/// One kernel, or one kind of transfer. Durations are at the clock's nominal rate.
#[derive(Clone, Debug, Serialize)]
pub struct ReportRow {
    /// The kernel's name, or the kind of transfer.
    pub name: String,
    /// The kind of command.
    pub kind: CommandKind,
    /// Tells apart kernels of one name from different programs.
    pub program: Option<String>,
    /// The launch shape or the byte count, when rows are split by it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shape: Option<String>,
    /// How many were enqueued.
    pub calls: u64,
    /// How many have a duration.
    pub timed: u64,
    /// The sum of their durations. Under sampling it is an estimate for all the calls.
    pub total_ns: u64,
    /// Whether the totals are estimates.
    pub estimated: bool,
    /// The low end of a 95% interval around an estimated total.
    pub total_low_ns: Option<u64>,
    /// Its high end, if enough launches were timed to give one.
    pub total_high_ns: Option<u64>,
    /// This row's part of all the rows' totals, from 0 to 1.
    pub share: f64,
    /// The mean duration.
    pub mean_ns: Option<u64>,
    /// The shortest duration.
    pub min_ns: Option<u64>,
    /// The longest duration.
    pub max_ns: Option<u64>,
    /// The median duration.
    pub p50_ns: Option<u64>,
    /// The 99th percentile.
    pub p99_ns: Option<u64>,
    /// The bytes that all the calls move.
    pub bytes: u64,
    /// Bytes a nanosecond, over the timed calls.
    pub gb_per_s: Option<f64>,
    /// The total time from queued to submitted.
    pub queued_ns: u64,
    /// This row's part of all the rows' queued time.
    pub queued_share: f64,
    /// The total time from submitted to started.
    pub submit_ns: u64,
    /// This row's part of all the rows' submit time.
    pub submit_share: f64,
}

/// What makes commands one row.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct RowKey {
    name: String,
    kind: CommandKind,
    program: Option<String>,
    shape: Option<String>,
}

#[derive(Default)]
struct Tally {
    calls: u64,
    not_sampled: u64,
    bytes: u64,
    timed_bytes: u64,
    durations: Durations,
    execute: SampledSum,
    queued: SampledSum,
    submit: SampledSum,
}

impl Report {
    /// Reads a profile's commands and sums them up.
    pub fn of(profile: &Profile, options: &ReportOptions) -> Result<Self> {
        let mut rows: BTreeMap<RowKey, usize> = BTreeMap::new();
        let mut row_of_work: HashMap<Work, usize> = HashMap::default();
        let mut tallies: Vec<Tally> = Vec::new();
        let mut shortfalls = super::caveats::Shortfalls::default();
        let (catalog, timeline) = (&profile.catalog, &profile.timeline);
        profile.for_each_chunk(|chunk| {
            let Chunk::Commands(commands) = chunk else { return Ok(()) };
            for run in commands.chunk_by(|a, b| a.queue == b.queue) {
                let map = timeline.map_of(run[0].queue);
                for command in run {
                    let mut work = command.work;
                    if !options.by_shape {
                        (work.bytes, work.global, work.local) = Default::default();
                    }
                    let row = *row_of_work.entry(work).or_insert_with(|| {
                        *rows.entry(RowKey::of(&work, catalog, options)).or_insert_with(|| {
                            tallies.push(Tally::default());
                            tallies.len() - 1
                        })
                    });
                    let phases = map.measure(&command.ticks, &command.host);
                    tallies[row].add(command, &phases);
                    shortfalls.keep(command.outcome, phases.faults, false);
                }
            }
            Ok(())
        })?;

        let mut commands: Vec<_> =
            rows.into_iter().map(|(key, row)| tallies[row].row(key)).collect();
        commands.sort_by_key(|row| Reverse(row.total_ns));
        fill_shares(&mut commands);
        let Caveats { complete, dropped, untimed, notices } = shortfalls.caveats(profile);
        Ok(Self { complete, dropped, commands, untimed, notices })
    }

    /// One line for each thing that is lost, untimed or worth knowing.
    pub fn remarks(&self) -> Vec<String> {
        super::caveats::remarks(&self.untimed, &self.notices)
    }
}

fn fill_shares(rows: &mut [ReportRow]) {
    let sum =
        |part: fn(&ReportRow) -> u64| rows.iter().map(|row| part(row) as f64).sum::<f64>().max(1.0);
    let (total, queued, submit) =
        (sum(|row| row.total_ns), sum(|row| row.queued_ns), sum(|row| row.submit_ns));
    for row in rows {
        row.share = row.total_ns as f64 / total;
        row.queued_share = row.queued_ns as f64 / queued;
        row.submit_share = row.submit_ns as f64 / submit;
    }
}

impl RowKey {
    fn of(work: &Work, catalog: &Catalog, options: &ReportOptions) -> Self {
        Self {
            name: catalog.name_of(work).into_owned(),
            kind: work.kind,
            program: catalog.program_of(work).map(ProgramInfo::identity),
            shape: options.by_shape.then(|| catalog.shape_of(work)),
        }
    }
}

impl Tally {
    #[inline]
    fn add(&mut self, command: &Command, phases: &Phases) {
        self.calls += 1;
        self.not_sampled += u64::from(command.outcome == Outcome::NotSampled);
        self.bytes = self.bytes.saturating_add(command.work.bytes);
        let Some(execute_ns) = phases.execute_ns else { return };
        let was_sampled = command.outcome == Outcome::Sampled;
        self.durations.add(execute_ns);
        self.execute.add(execute_ns, was_sampled);
        self.timed_bytes = self.timed_bytes.saturating_add(command.work.bytes);
        if let (Some(queued_ns), Some(submit_ns)) = (phases.queued_ns, phases.submit_ns) {
            self.queued.add(queued_ns, was_sampled);
            self.submit.add(submit_ns, was_sampled);
        }
    }

    fn row(&mut self, RowKey { name, kind, program, shape }: RowKey) -> ReportRow {
        let (timed, unseen) = (self.durations.count(), self.not_sampled);
        let total_ns = self.execute.estimate(unseen);
        let interval = (unseen > 0).then(|| self.execute.interval(unseen));
        let is_moving = self.timed_bytes > 0 && self.durations.total() > 0;
        ReportRow {
            name,
            kind,
            program,
            shape,
            calls: self.calls,
            timed,
            total_ns,
            estimated: unseen > 0,
            total_low_ns: interval.map(|(low, _)| low),
            total_high_ns: interval.and_then(|(_, high)| high),
            share: 0.0,
            mean_ns: (timed > 0).then(|| total_ns / (timed + unseen)),
            min_ns: self.durations.min(),
            max_ns: self.durations.max(),
            p50_ns: self.durations.percentile(50),
            p99_ns: self.durations.percentile(99),
            bytes: self.bytes,
            gb_per_s: is_moving.then(|| self.timed_bytes as f64 / self.durations.total() as f64),
            queued_ns: self.queued.estimate(unseen),
            queued_share: 0.0,
            submit_ns: self.submit.estimate(unseen),
            submit_share: 0.0,
        }
    }
}
