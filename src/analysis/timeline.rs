//! Puts the commands of a stream of records on the host clock.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::ProfileCatalog;
use crate::clock::{
    ClockMap, Correlator, FrequencyEstimator, HostTimestamps, Phases, Placement, QueueOrder,
    Timebase,
};
use crate::profile::{
    Chunk, Clock, ClockId, Command, CommandKind, Definition, Ending, Notice, QueueId, Recording,
    SessionInfo, Ticks,
};
use crate::{ProfileSink, Result};

/// A program can start threads without end. Forgetting an order only widens bounds.
const MAX_ORDERS: usize = 1 << 12;

/// A command with its durations, and the means to place it.
#[derive(Clone, Copy, Debug)]
pub struct TimedCommand<'a> {
    /// The record.
    pub command: &'a Command,
    /// The lengths of its phases.
    pub phases: Phases,
    /// Its moments on the host clock.
    pub placement: Placement,
}

/// Which of a command's moments are placed on the host clock. Each takes time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moments {
    /// Queued, submitted, started and ended.
    All,
    /// The other two are left unknown.
    StartAndEnd,
}

impl TimedCommand<'_> {
    /// Its start on the host clock, and that plus its duration.
    #[inline]
    pub fn ran(&self) -> Option<(u64, u64)> {
        let start_ns = self.placement.started?.ns;
        Some((start_ns, start_ns.saturating_add(self.phases.execute_ns?)))
    }
}

/// The host times by which a command is measured and placed.
#[inline(always)]
pub(super) fn host_times_around(command: &Command, timebase: Option<&Timebase>) -> HostTimestamps {
    match timebase {
        Some(timebase) if command.work.kind == CommandKind::Zone => {
            timebase.around_zone(&command.ticks, &command.host)
        }
        _ => command.host,
    }
}

/// Gathers the definitions and the clock evidence of a profile as its chunks go by.
#[derive(Default)]
pub struct LiveTimeline {
    catalog: ProfileCatalog,
    clocks: BTreeMap<ClockId, Evidence>,
    /// Rates that an earlier pass measured, for clocks that state none.
    measured_rates: BTreeMap<ClockId, f64>,
    notices: Vec<Notice>,
    /// When the profile began, or zero if that is unknown.
    began_ns: u64,
    /// For queues on counters that wrap. Records keep their order only within a thread.
    orders: BTreeMap<(QueueId, u32), QueueOrder>,
}

enum Evidence {
    HostClock,
    /// Another tool has placed the ticks.
    Imported,
    Correlating(Box<Correlator>),
    /// The rate has to be measured before anything can be correlated.
    Measuring(FrequencyEstimator),
    Unusable,
}

impl LiveTimeline {
    /// The definitions so far.
    pub fn catalog(&self) -> &ProfileCatalog {
        &self.catalog
    }

    /// Takes in the beginning of the profile.
    pub fn begin(&mut self, info: &SessionInfo) {
        self.began_ns = info.host.as_ref().map_or(0, |host| host.host_ns);
    }

    /// Takes in the definitions and the evidence of a chunk.
    pub fn add(&mut self, chunk: Chunk<'_>) {
        match chunk {
            Chunk::Definitions(definitions) => {
                for definition in definitions {
                    if let Definition::Clock(clock) = definition {
                        let evidence = self.evidence_for(clock);
                        self.clocks.insert(clock.id, evidence);
                    }
                    self.catalog.add(definition.clone());
                }
            }
            Chunk::Clocks(readings) => {
                for reading in readings {
                    match self.clocks.get_mut(&reading.clock) {
                        Some(Evidence::Correlating(correlator)) => {
                            correlator.add_sample(&reading.sample)
                        }
                        Some(Evidence::Measuring(estimator)) => {
                            estimator.add_sample(&reading.sample)
                        }
                        _ => {}
                    }
                }
            }
            Chunk::Commands(commands) => {
                for run in commands.chunk_by(|a, b| a.queue == b.queue) {
                    if let Some(correlator) = self.correlator_of(run[0].queue) {
                        for Command { work, ticks, host, .. } in run {
                            if work.kind == CommandKind::Zone {
                                correlator.add_brackets_of_zone(ticks, host);
                            } else {
                                correlator.add_brackets_of(ticks, host);
                            }
                        }
                    }
                    self.add_lags(run);
                }
            }
            _ => {}
        }
    }

    fn correlator_of(&mut self, queue: QueueId) -> Option<&mut Correlator> {
        match self.clocks.get_mut(&self.catalog.queues.get(&queue)?.clock)? {
            Evidence::Correlating(correlator) => Some(correlator),
            _ => None,
        }
    }

    /// Works out in which wraps of their counter some commands of one queue can lie.
    fn add_lags(&mut self, run: &[Command]) {
        let Some(queue) = self.catalog.queues.get(&run[0].queue) else { return };
        let Some(Evidence::Correlating(correlator)) = self.clocks.get_mut(&queue.clock) else {
            return;
        };
        let Some(timebase) = correlator.wrapping_timebase() else { return };
        for command in run {
            let Command { id, thread, work, ticks, host, .. } = command;
            if self.orders.len() > MAX_ORDERS {
                self.orders.clear();
            }
            let order = self.orders.entry((queue.id, *thread)).or_default();
            let is_held_back =
                work.kind != CommandKind::Zone && order.is_held_back(ticks, host, &timebase);
            let follows_ns =
                order.advance(*id, host).filter(|_| !queue.out_of_order && !is_held_back);
            let around = host_times_around(command, Some(&timebase));
            if let Some(ns) = timebase.measure(ticks, &around).execute_ns
                && let Some(start_ns) = correlator.add_lag(ticks.ended, ns, host, follows_ns)
            {
                order.add_start(start_ns);
            }
        }
    }

    /// Goes over the commands again if some seemed to fit several wraps. A recording can hold them
    /// ahead of the clock samples that rule the others out.
    pub(super) fn settle_wraps(&mut self, recording: &mut dyn Recording) -> Result<()> {
        let mut is_in_doubt = false;
        for evidence in self.clocks.values_mut() {
            if let Evidence::Correlating(correlator) = evidence {
                is_in_doubt |= correlator.forget_long_lags();
            }
        }
        if !is_in_doubt {
            return Ok(());
        }
        self.orders.clear();
        recording.play_without_spans(&mut LagPass(self))
    }

    /// The mappings for host times from `since_ns` on, by the evidence so far.
    pub fn timeline_since(&mut self, since_ns: u64) -> Timeline {
        for (id, rate) in self.newly_measured_rates() {
            self.measured_rates.insert(id, rate);
            let Some(clock) = self.catalog.clocks.get(&id).cloned() else { continue };
            let mut evidence = self.evidence_for(&clock);
            if let (Evidence::Correlating(correlator), Some(Evidence::Measuring(estimator))) =
                (&mut evidence, self.clocks.get(&id))
            {
                estimator.samples().iter().for_each(|sample| correlator.add_sample(sample));
            }
            self.clocks.insert(id, evidence);
        }
        let map = |evidence: &Evidence| match evidence {
            Evidence::HostClock => ClockMap::host_clock(),
            Evidence::Imported => ClockMap::host_clock_with_unknown_error(),
            Evidence::Correlating(correlator) => correlator.map_since(since_ns),
            Evidence::Measuring(_) | Evidence::Unusable => ClockMap::unknown(),
        };
        Timeline {
            maps: self.clocks.iter().map(|(id, evidence)| (*id, map(evidence))).collect(),
            queue_clocks: self
                .catalog
                .queues
                .values()
                .map(|queue| (queue.id, queue.clock))
                .collect(),
            unknown: ClockMap::unknown(),
        }
    }

    /// A fresh timeline for a second pass, if this one has had to measure a rate.
    pub(super) fn with_measured_rates(&self) -> Option<Self> {
        let measured_rates = self.newly_measured_rates();
        (!measured_rates.is_empty()).then(|| Self { measured_rates, ..Self::default() })
    }

    pub(super) fn into_parts(self) -> (ProfileCatalog, Vec<Notice>) {
        (self.catalog, self.notices)
    }

    fn newly_measured_rates(&self) -> BTreeMap<ClockId, f64> {
        let measured = |(id, evidence): (&ClockId, &Evidence)| match evidence {
            Evidence::Measuring(estimator) => Some((*id, estimator.frequency_hz()?)),
            _ => None,
        };
        self.clocks.iter().filter_map(measured).collect()
    }

    fn evidence_for(&mut self, clock: &Clock) -> Evidence {
        let rate = clock.frequency_hz.or(self.measured_rates.get(&clock.id).copied());
        match rate.map(|rate| Timebase::new(rate, clock.valid_bits, clock.resolution_ns)) {
            _ if clock.is_host_clock && clock.has_unknown_error => Evidence::Imported,
            _ if clock.is_host_clock => Evidence::HostClock,
            None => Evidence::Measuring(FrequencyEstimator::new(clock.valid_bits)),
            Some(Ok(timebase)) => {
                let mut correlator = Correlator::new(timebase);
                correlator.begin_at(self.began_ns);
                Evidence::Correlating(Box::new(correlator))
            }
            Some(Err(error)) => {
                self.notices.push(Notice::Note {
                    text: format!("clock {} is unusable: {error}", clock.id.0),
                });
                Evidence::Unusable
            }
        }
    }
}

struct LagPass<'a>(&'a mut LiveTimeline);

impl ProfileSink for LagPass<'_> {
    fn begin(&mut self, _: &SessionInfo) -> Result<()> {
        Ok(())
    }

    fn write(&mut self, chunk: Chunk<'_>) -> Result<()> {
        if let Chunk::Commands(commands) = chunk {
            commands.chunk_by(|a, b| a.queue == b.queue).for_each(|run| self.0.add_lags(run));
        }
        Ok(())
    }

    fn end(&mut self, _: &Ending) -> Result<()> {
        Ok(())
    }
}

/// The mapping of each clock of a profile.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Timeline {
    maps: BTreeMap<ClockId, ClockMap>,
    queue_clocks: BTreeMap<QueueId, ClockId>,
    #[serde(skip)]
    unknown: ClockMap,
}

impl Timeline {
    /// Each clock's mapping.
    pub fn maps(&self) -> &BTreeMap<ClockId, ClockMap> {
        &self.maps
    }

    pub(super) fn is_sound(&self) -> bool {
        self.maps.values().all(ClockMap::is_sound)
    }

    /// The mapping for the ticks of a queue.
    pub fn map_of(&self, queue: QueueId) -> &ClockMap {
        self.queue_clocks
            .get(&queue)
            .and_then(|clock| self.maps.get(clock))
            .unwrap_or(&self.unknown)
    }

    /// Measures and places each command.
    pub fn time<'a>(&self, commands: &'a [Command]) -> impl Iterator<Item = TimedCommand<'a>> {
        self.time_moments(commands, Moments::All)
    }

    pub(super) fn time_moments<'a>(
        &self,
        commands: &'a [Command],
        moments: Moments,
    ) -> impl Iterator<Item = TimedCommand<'a>> {
        commands.chunk_by(|a, b| a.queue == b.queue).flat_map(move |run| {
            let (map, mut cursor) = (self.map_of(run[0].queue), 0);
            run.iter().map(move |command| {
                let host = host_times_around(command, map.timebase());
                let phases = map.measure(&command.ticks, &host);
                let ticks = match moments {
                    Moments::All => command.ticks,
                    Moments::StartAndEnd => Ticks { queued: 0, submitted: 0, ..command.ticks },
                };
                TimedCommand {
                    command,
                    phases,
                    placement: map.place(&ticks, &host, &phases, &mut cursor),
                }
            })
        })
    }
}
