//! Finds work that two recordings of a merge both hold.
//!
//! A copy, an export, a merged file beside its part and a recorder inside another all show one
//! process at one time. A format that names no machine is compared by its commands instead.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::SessionOrigin;
use crate::profile::{Batch, Command, Definition, Notice, Process, ProcessId, QueueId};

/// When each process of one recording was at work.
#[derive(Default)]
pub(super) struct Activity {
    processes: HashMap<ProcessId, Process>,
    owners: HashMap<QueueId, ProcessId>,
    /// The first and the last enqueue.
    times_ns: HashMap<ProcessId, [u64; 2]>,
}

impl Activity {
    /// Takes records that have the ids and the times of the merged profile.
    pub fn add(&mut self, records: &Batch) {
        for definition in &records.definitions {
            match definition {
                Definition::Process(process) => {
                    _ = self.processes.insert(process.id, process.clone())
                }
                Definition::Queue(queue) => _ = self.owners.insert(queue.id, queue.process),
                Definition::CommandTotal(total) => {
                    let process = self.owners.get(&total.queue).copied().unwrap_or_default();
                    let [first_ns, last_ns] = self.times_ns.entry(process).or_insert([u64::MAX, 0]);
                    *first_ns = total.first_ns.min(*first_ns);
                    *last_ns = total.last_ns.max(*last_ns);
                }
                _ => {}
            }
        }
        for run in records.commands.chunk_by(|a, b| a.queue == b.queue) {
            let Some(&process) = self.owners.get(&run[0].queue) else { continue };
            let [first_ns, last_ns] = self.times_ns.entry(process).or_insert([u64::MAX, 0]);
            for Command { host, .. } in run {
                let begin_ns = match host.enqueue_begin_ns {
                    0 => host.seen_done_ns,
                    ns => ns,
                };
                if begin_ns != 0 {
                    *first_ns = begin_ns.min(*first_ns);
                    *last_ns = begin_ns.max(host.enqueue_end_ns).max(*last_ns);
                }
            }
        }
    }
}

/// What a process is known by in any recording.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ProcessKey {
    machine: String,
    pid: u32,
    name: String,
}

struct Sighting {
    times_ns: [u64; 2],
    rank: Option<u32>,
    recording: usize,
}

/// What each recording of a merge has shown.
#[derive(Default)]
pub(super) struct Repeats {
    names: Vec<String>,
    sightings: BTreeMap<ProcessKey, Vec<Sighting>>,
    /// The recordings that hold a session of no known machine.
    without_machine: BTreeSet<usize>,
    /// Pairs of recordings that share work.
    found: BTreeSet<[usize; 2]>,
}

impl Repeats {
    /// Adds a recording, with the sessions that it holds.
    pub fn add(&mut self, name: &str, activity: &Activity, origins: &[SessionOrigin]) {
        let recording = self.names.len();
        self.names.push(name.into());
        for origin in origins {
            let Some(machine) = origin.host.as_ref().or(origin.boot.as_ref()) else {
                self.without_machine.insert(recording);
                continue;
            };
            for id in &origin.processes {
                let Some(process) = activity.processes.get(id) else { continue };
                let Some(&times_ns) = activity.times_ns.get(id) else { continue };
                let key = ProcessKey {
                    machine: machine.clone(),
                    pid: process.pid,
                    name: process.name.clone(),
                };
                let rank = process.rank.or(origin.rank);
                self.sightings.entry(key).or_default().push(Sighting { times_ns, rank, recording });
            }
        }
    }

    /// Whether processes alone cannot tell, since a recording names no machine.
    pub fn needs_commands(&self) -> bool {
        self.names.len() > 1 && !self.without_machine.is_empty()
    }

    /// Adds pairs of recordings that have a command in common.
    pub fn add_shared(&mut self, pairs: &BTreeSet<[usize; 2]>) {
        for pair in pairs {
            if pair.iter().any(|recording| self.without_machine.contains(recording)) {
                self.found.insert(*pair);
            }
        }
    }

    /// A notice for each pair of recordings that share work.
    pub fn notices(mut self) -> Vec<Notice> {
        for sightings in self.sightings.values_mut() {
            sightings.sort_by_key(|sighting| sighting.times_ns);
            let mut latest = &sightings[0];
            for next in &sightings[1..] {
                // Containers can give two ranks one pid.
                let ranks_differ = latest.rank.zip(next.rank).is_some_and(|(a, b)| a != b);
                let overlaps = next.times_ns[0] <= latest.times_ns[1];
                if overlaps && !ranks_differ && next.recording != latest.recording {
                    let mut pair = [latest.recording, next.recording];
                    pair.sort();
                    self.found.insert(pair);
                }
                if next.times_ns[1] > latest.times_ns[1] {
                    latest = next;
                }
            }
        }
        let notice = |pair: &[usize; 2]| {
            let [first, second] = pair.map(|recording| &self.names[recording]);
            let cause = format!("{first} and {second} hold the same work, which is counted twice");
            Notice::Incomplete { cause }
        };
        self.found.iter().map(notice).collect()
    }
}
