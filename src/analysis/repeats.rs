//! Finds work that two recordings of a merge both hold.
//!
//! A copy, an export, a merged file beside its part and a recorder inside another all show one
//! process at one time. A format that names no machine is compared by its commands instead.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::SessionOrigin;
use crate::profile::{Batch, Command, Definition, Notice, Process, ProcessId, QueueId};

/// A sum over all the commands of a recording, which a change of format keeps.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Checksum {
    commands: u64,
    times: u64,
}

/// When each process of one recording was at work.
#[derive(Default)]
pub(super) struct Activity {
    checksum: Checksum,
    processes: HashMap<ProcessId, Process>,
    owners: HashMap<QueueId, ProcessId>,
    /// The first and the last enqueue.
    times_ns: HashMap<ProcessId, [u64; 2]>,
}

impl Activity {
    /// Takes commands that still have their own host times.
    pub fn add_to_checksum(&mut self, commands: &[Command]) {
        for command in commands {
            let time = match command.host.enqueue_begin_ns {
                0 => command.ticks.started,
                ns => ns,
            };
            self.checksum.times = self.checksum.times.wrapping_add(time);
        }
        self.checksum.commands += commands.len() as u64;
    }

    /// Takes records that have the ids and the times of the merged profile.
    pub fn add(&mut self, records: &Batch) {
        for definition in &records.definitions {
            match definition {
                Definition::Process(process) => {
                    _ = self.processes.insert(process.id, process.clone())
                }
                Definition::Queue(queue) => _ = self.owners.insert(queue.id, queue.process),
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
    /// The first recording with each checksum, and whether it names its machines.
    checksums: HashMap<Checksum, (usize, bool)>,
    /// Pairs of recordings that share work.
    found: BTreeSet<[usize; 2]>,
}

impl Repeats {
    /// Adds a recording, with the sessions that it holds.
    pub fn add(&mut self, name: &str, activity: &Activity, origins: &[SessionOrigin]) {
        let recording = self.names.len();
        self.names.push(name.into());
        let mut names_machines = true;
        for origin in origins {
            let Some(machine) = origin.host.as_ref().or(origin.boot.as_ref()) else {
                names_machines = false;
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
        let entry = self.checksums.entry(activity.checksum);
        let (first, first_names_machines) = *entry.or_insert((recording, names_machines));
        if first != recording
            && activity.checksum.times != 0
            && !(first_names_machines && names_machines)
        {
            self.found.insert([first, recording]);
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
