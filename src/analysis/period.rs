//! Chooses the step that a program repeats, from the order of its commands alone.
//!
//! Loops nest, as layers, tokens and requests do. The step is the innermost loop in which the host
//! deals with the device each time round: it waits, copies or launches a graph. Failing that it is
//! the outermost, unless that looks like the layers of a single pass.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::ProfileCatalog;
use super::loops::{self, Item, Loop};
use crate::profile::{
    Command, Definition, DeviceId, LabelId, Outcome, ProcessId, QueueId, Span, SpanKind,
};

/// How many commands of a queue are looked at, and how many of all queues wait for that at once.
const MAX_COMMANDS: usize = 1 << 18;
const MAX_WAITING: usize = 1 << 20;
/// A loop with shorter rounds than this is often only a part of a step on several queues.
const SHORT_ROUND: u64 = 8;
const MAX_OTHER_QUEUES: usize = 8;

/// What tells one kind of command from another.
#[inline]
pub(super) fn signature(command: &Command) -> u32 {
    command.work.kernel.0 << 6 | command.work.kind as u32
}

/// A step begins wherever a thread launches `first` and then `second` on `queue`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct StepMarker {
    pub queue: QueueId,
    pub first: u32,
    /// `None` if the queue has one command a step.
    pub second: Option<u32>,
    /// Most commands have no device times, so steps are timed by their launches.
    pub is_sampled: bool,
}

/// When something happened. With many times, only every so many is kept.
#[derive(Default)]
struct Moments {
    count: u64,
    halvings: u32,
    times: Vec<u64>,
}

impl Moments {
    const MAX_KEPT: usize = 1 << 9;

    fn add(&mut self, ns: u64) {
        // Later ones lie beyond the commands that are looked at.
        if self.count < MAX_COMMANDS as u64 && self.count.trailing_zeros() >= self.halvings {
            if self.times.len() == Self::MAX_KEPT {
                self.times = self.times.iter().copied().step_by(2).collect();
                self.halvings += 1;
            }
            self.times.push(ns);
        }
        self.count += 1;
    }

    fn count_in(&self, of: &Loop) -> u64 {
        let inside = self.times.iter().filter(|ns| (of.first_ns..=of.last_ns).contains(ns));
        (inside.count() as u64) << self.halvings
    }
}

#[derive(Default)]
struct Queue {
    commands: u64,
    not_sampled: u64,
    /// Uploads, downloads and graph launches.
    dealings: [Moments; 3],
    last_launch: u64,
    graph_nodes: u64,
    /// Its first commands, until their loops have been found.
    items: Vec<Item>,
    loops: Option<Vec<Loop>>,
    /// How many commands the profile had when this queue last had one.
    last_used: u64,
}

/// Gathers what [`markers`](Self::markers) needs, as records go by.
#[derive(Default)]
pub(super) struct Periods {
    queues: HashMap<QueueId, Queue>,
    waits: HashMap<ProcessId, Moments>,
    /// The labels of the range that torch.profiler puts around each step, and its calls.
    profiler_step: HashSet<LabelId>,
    profiler_steps: HashMap<ProcessId, u64>,
    commands: u64,
    waiting: usize,
}

impl Periods {
    pub fn add_definitions(&mut self, definitions: &[Definition]) {
        for definition in definitions {
            if let Definition::Label(label) = definition
                && label.text == "ProfilerStep"
            {
                self.profiler_step.insert(label.id);
            }
        }
    }

    pub fn add_spans(&mut self, spans: &[Span]) {
        for span in spans {
            if span.kind == SpanKind::Wait {
                self.waits.entry(span.process).or_default().add(span.begin_ns);
            } else if span.kind == SpanKind::Range && self.profiler_step.contains(&span.label) {
                *self.profiler_steps.entry(span.process).or_default() += 1;
            }
        }
    }

    pub fn add_commands(&mut self, commands: &[Command]) {
        for run in commands.chunk_by(|a, b| a.queue == b.queue) {
            self.commands += run.len() as u64;
            let queue = self.queues.entry(run[0].queue).or_default();
            queue.last_used = self.commands;
            self.waiting -= queue.items.len();
            queue.add(run);
            self.waiting += queue.items.len();
        }
        if self.waiting > MAX_WAITING {
            // The queues of a merge's earlier files are the ones that can get no more.
            let mut queues: Vec<_> = self.queues.values_mut().collect();
            queues.sort_by_key(|queue| queue.last_used);
            for queue in queues {
                if self.waiting > MAX_WAITING / 2 {
                    self.waiting -= queue.items.len();
                    queue.find_loops();
                }
            }
        }
    }

    /// A marker for each device that has steps.
    pub fn markers(mut self, catalog: &ProfileCatalog) -> Vec<StepMarker> {
        self.queues.values_mut().for_each(Queue::find_loops);
        let mut dealings: HashMap<ProcessId, Vec<&Moments>> = HashMap::default();
        for (&process, waits) in &self.waits {
            dealings.insert(process, vec![waits]);
        }
        for (id, queue) in &self.queues {
            let process = catalog.queues.get(id).map(|it| it.process).unwrap_or_default();
            dealings
                .entry(process)
                .or_default()
                .extend(queue.dealings.iter().filter(|it| it.count > 0));
        }
        let mut devices: BTreeMap<DeviceId, Vec<Candidate>> = BTreeMap::new();
        for (&id, queue) in &self.queues {
            let Some(info) = catalog.queues.get(&id) else { continue };
            devices.entry(info.device).or_default().push(Candidate {
                id,
                queue,
                dealings: &dealings[&info.process],
                profiler_steps: self.profiler_steps.get(&info.process).copied(),
            });
        }
        devices.into_values().filter_map(choose).collect()
    }
}

impl Queue {
    fn add(&mut self, commands: &[Command]) {
        self.commands += commands.len() as u64;
        self.not_sampled +=
            commands.iter().filter(|it| it.outcome == Outcome::NotSampled).count() as u64;
        if self.loops.is_some() {
            return;
        }
        for command in commands {
            let enqueued_ns = command.host.enqueue_begin_ns;
            let order_ns = if enqueued_ns == 0 { command.ticks.started } else { enqueued_ns };
            self.items.push(Item {
                order_ns,
                signature: signature(command),
                thread: command.thread,
            });
            if let Some(is_upload) = command.work.kind.is_upload() {
                self.dealings[usize::from(is_upload)].add(order_ns);
            }
            if command.launch != 0 {
                self.graph_nodes += 1;
                if std::mem::replace(&mut self.last_launch, command.launch) != command.launch {
                    self.dealings[2].add(order_ns);
                }
            }
        }
        if self.items.len() >= MAX_COMMANDS {
            self.find_loops();
        }
    }

    fn find_loops(&mut self) {
        if self.loops.is_none() {
            self.loops = Some(loops::find(std::mem::take(&mut self.items)));
        }
    }
}

struct Candidate<'a> {
    id: QueueId,
    queue: &'a Queue,
    /// Those of its process.
    dealings: &'a [&'a Moments],
    profiler_steps: Option<u64>,
}

impl Candidate<'_> {
    /// Its loops, outermost first, without those that go round inside a graph.
    fn loops(&self) -> impl DoubleEndedIterator<Item = &Loop> {
        let graph_commands = self.queue.graph_nodes / self.queue.dealings[2].count.max(1);
        let is_all_graphs =
            self.queue.graph_nodes * 2 > self.queue.commands.min(MAX_COMMANDS as u64);
        let loops = self.queue.loops.iter().flatten();
        loops.filter(move |it| !is_all_graphs || it.round_commands * 2 > graph_commands)
    }

    fn innermost_with_host(&self) -> Option<&Loop> {
        self.loops().rfind(|it| {
            let is_in_each = |moments: &&Moments| moments.count_in(it) * 10 >= (it.rounds - 1) * 9;
            it.regularity >= 0.9 && self.dealings.iter().any(is_in_each)
        })
    }

    fn outermost(&self) -> Option<&Loop> {
        let is_inside_a_step =
            |it: &Loop| self.profiler_steps.is_some_and(|steps| it.rounds > 2 * steps);
        let mut plausible = self.loops().filter(|it| it.share >= 0.75 && !is_inside_a_step(it));
        let first = plausible.next()?;
        // A few rounds are more often epochs than steps.
        Some(if first.rounds >= 5 { first } else { plausible.next().unwrap_or(first) })
    }

    fn marker(&self, chosen: &Loop) -> StepMarker {
        let (first, second) = chosen.pair;
        let is_one_command = first == second && chosen.round_commands == 1;
        StepMarker {
            queue: self.id,
            first,
            second: (!is_one_command).then_some(second),
            is_sampled: self.queue.not_sampled * 2 > self.queue.commands,
        }
    }
}

/// The marker of one device, from its busiest queue as a rule.
fn choose(mut candidates: Vec<Candidate>) -> Option<StepMarker> {
    candidates.sort_by_key(|it| (Reverse(it.queue.commands), it.id));
    let (busiest, others) = candidates.split_first()?;
    if let Some(chosen) = busiest.innermost_with_host() {
        return Some(busiest.marker(chosen));
    }
    let outermost = busiest.outermost()?;
    if outermost.round_commands < SHORT_ROUND {
        for other in others.iter().take(MAX_OTHER_QUEUES) {
            if let Some(chosen) = other.innermost_with_host().filter(|it| it.rounds >= 5) {
                return Some(other.marker(chosen));
            }
        }
    }
    Some(busiest.marker(outermost))
}

/// Finds the beginnings of steps, as one queue's commands go by.
pub(super) struct StepFinder {
    pub marker: StepMarker,
    /// Each thread whose last command can begin a step, and when that command began.
    pending: Vec<(u32, u64)>,
}

impl StepFinder {
    pub fn new(marker: StepMarker) -> Self {
        Self { marker, pending: Vec::new() }
    }

    /// When a step began, if this command shows one. `start_ns` is `None` if it is left out.
    #[inline]
    pub fn add(&mut self, command: &Command, start_ns: Option<u64>) -> Option<u64> {
        /// Threads that end on such a command must not pile up.
        const MAX_PENDING: usize = 64;
        let own = signature(command);
        let own_ns = start_ns.filter(|_| own == self.marker.first);
        let Some(second) = self.marker.second else { return own_ns };
        let place = self.pending.iter().position(|&(thread, _)| thread == command.thread);
        let pending_ns = place.map(|place| self.pending.swap_remove(place).1);
        if let Some(ns) = own_ns {
            self.pending.truncate(MAX_PENDING);
            self.pending.push((command.thread, ns));
        }
        pending_ns.filter(|_| own == second)
    }
}
