//! A launch that has not been written yet.

use super::super::protocol::launches::{flag, kind};
use super::super::protocol::messages::CuLaunch;
use super::super::records::Activity;
use super::work::{KnownWork, Sketch};
use crate::clock::DriftLimit;
use crate::profile::{Command, HostTimestamps, Outcome, StackId, Ticks};

/// What all the commands of one call have in common.
#[derive(Clone, Copy, Default)]
pub(super) struct Call {
    /// From 1, in the order of the process's launches. Zero if no hook saw it.
    pub number: u64,
    pub stream: u64,
    pub thread: u32,
    pub kind: u64,
    pub flags: u64,
    pub host: HostTimestamps,
    pub stack: StackId,
}

impl Call {
    pub fn has(&self, flag: u64) -> bool {
        self.flags & flag != 0
    }

    /// A command of it, without its queue, its id and its work.
    #[inline]
    pub fn command(&self, outcome: Outcome) -> Command {
        let is_shared = self.kind == kind::GRAPH || self.kind == kind::BATCH;
        let launch = if is_shared { self.number } else { 0 };
        let Self { thread, host, stack, .. } = *self;
        Command { thread, launch, outcome, host, stack, ..Command::default() }
    }

    /// The same, for a command that has finished and has this record.
    #[inline]
    pub fn timed_command(&self, activity: &Activity) -> Command {
        if self.has(flag::COUNTED) {
            return self.command(Outcome::Counted);
        }
        let was_drawn = self.has(flag::BY_CHANCE) && !self.has(flag::RACED);
        let outcome = if was_drawn { Outcome::Sampled } else { Outcome::Finished };
        let mut command = self.command(outcome);
        command.ticks = Ticks { started: activity.start, ended: activity.end, ..Ticks::default() };
        command.host.seen_done_ns = self.seen_done_ns(activity);
        command
    }

    /// The earliest time at which the host is known to have seen the command finished.
    #[inline]
    pub fn seen_done_ns(&self, activity: &Activity) -> u64 {
        let waited_ns = self.host.seen_done_ns;
        // A wait that ended long before the record does is another command's.
        if waited_ns == 0 || waited_ns.saturating_add(DriftLimit::SMALLEST_JUMP_NS) < activity.end {
            return activity.delivered_ns;
        }
        waited_ns.min(activity.delivered_ns)
    }
}

pub(super) struct Launch {
    pub call: Call,
    /// Of a graph, it stands for the whole.
    pub sketch: Sketch,
    /// The agent's id of the graph, or zero.
    pub graph: u64,
    /// The round in which it came.
    pub round: u64,
    /// How many records of it have come.
    pub records: usize,
    /// Of a batch whose sizes are known, the bytes that no record has shown yet.
    pub bytes_left: u64,
    /// Those that came without times.
    pub unfinished: Vec<Sketch>,
    /// All of them, while its graph has not been learnt.
    pub nodes: Vec<Sketch>,
}

impl Launch {
    #[inline]
    pub fn new(message: &CuLaunch, stack: StackId, number: u64, round: u64) -> Self {
        let CuLaunch { stream, kind, object, grid, block, flags, .. } = *message;
        let host = HostTimestamps { enqueue_begin_ns: message.begin_ns, ..Default::default() };
        Self {
            call: Call { number, stream, thread: message.thread as u32, kind, flags, host, stack },
            sketch: Sketch::new(kind, object, grid, block),
            graph: if kind == kind::GRAPH { object } else { 0 },
            round,
            records: 0,
            bytes_left: if kind == kind::BATCH { object } else { 0 },
            unfinished: Vec::new(),
            nodes: Vec::new(),
        }
    }

    #[inline]
    pub fn awaits_first_record(&self) -> bool {
        self.call.has(flag::TRACED) && self.records == 0
    }

    pub fn is_seen_done(&self) -> bool {
        self.call.host.seen_done_ns != 0
    }

    pub fn is_undescribed_copy(&self) -> bool {
        self.call.kind == kind::OTHER_COPY || self.call.kind == kind::BATCH
    }

    /// Ask only when its record would have come. A copy of nothing leaves none, and those of a
    /// graph's conditional nodes can name no call.
    pub fn has_no_commands(&self, known: &KnownWork) -> bool {
        let varies = || known.graph(self.graph).is_some_and(|graph| graph.varies);
        self.awaits_first_record() && (self.is_undescribed_copy() || varies())
    }

    /// The outcome of its commands that have no times.
    pub fn outcome(&self) -> Outcome {
        if self.call.has(flag::COUNTED) {
            return if self.is_seen_done() { Outcome::Counted } else { Outcome::Unfinished };
        }
        let was_to_be_traced = self.call.has(flag::TRACED) && !self.call.has(flag::RACED);
        match (was_to_be_traced, self.call.has(flag::BY_CHANCE)) {
            (false, true) => Outcome::NotSampled,
            (true, _) if !self.is_seen_done() => Outcome::Unfinished,
            _ => Outcome::Finished,
        }
    }

    /// Its commands that have no times.
    #[inline]
    pub fn untimed<'a>(&'a self, known: &'a KnownWork) -> impl Iterator<Item = &'a Sketch> {
        let without_records = match known.graph(self.graph) {
            // Nodes that did not run cannot be told from nodes that have no record.
            Some(graph) if graph.varies && self.records > 0 && self.is_seen_done() => &[],
            Some(graph) if !graph.varies => graph.nodes.get(self.records..).unwrap_or_default(),
            None if self.records > 0 => &[],
            Some(_) if !self.unfinished.is_empty() => &[],
            _ => std::slice::from_ref(&self.sketch),
        };
        self.unfinished.iter().chain(without_records).filter(|_| !self.call.has(flag::PAUSED))
    }
}
