//! The definitions behind a profiler's handles. Each profile gets those that are alive in it.

use std::collections::BTreeMap;
use std::sync::mpsc::Sender;
use std::sync::{Arc, Weak};

use foldhash::HashMap;

use super::Profiler;
use super::source::PROCESS;
use crate::profile::{Attachment, Definition, SeriesId, ThreadInfo, ZoneId};
use crate::topology::Topology;

/// Each type of definition is numbered by itself, from 1.
#[derive(Default)]
pub(super) struct Numbering {
    pub devices: u32,
    pub queues: u32,
    pub programs: u32,
    pub kernels: u32,
    pub labels: u32,
    pub zones: u32,
    pub numbers: u32,
    /// How many programs with no hash have had each name, by the name's checksum.
    pub program_names: HashMap<u32, u32>,
}

impl Numbering {
    /// Moves a counter on. Zero means "none" in a profile, so a wrap passes over it.
    pub fn next(counter: &mut u32) -> u32 {
        *counter = counter.checked_add(1).unwrap_or(1);
        *counter
    }
}

#[derive(Default)]
pub(super) struct Definitions {
    pub numbering: Numbering,
    /// The zones inside each zone, by name.
    pub zones: HashMap<ZoneId, HashMap<String, ZoneId>>,
    /// By name and unit.
    pub numbers: HashMap<(String, String), SeriesId>,
    /// The serial of each named thread's definition, and what tells that the thread still runs.
    threads: HashMap<u32, (u64, Weak<()>)>,
    /// The serial of the topology's definition.
    topology: Option<u64>,
    /// In the order of registration, which puts each after whatever it refers to.
    alive: BTreeMap<u64, Vec<Definition>>,
    registered: u64,
    /// What the running profile has not been given yet. `None` between profiles.
    unsent: Option<Vec<Definition>>,
    /// The way to a recording that the profiler has joined.
    copies: Option<Sender<Vec<Definition>>>,
}

impl Definitions {
    /// Gives definitions to this profile and to later ones, and returns their serial.
    pub fn add(&mut self, definitions: Vec<Definition>) -> u64 {
        self.add_to_this_profile(&definitions);
        self.copies.take_if(|copies| copies.send(definitions.clone()).is_err());
        self.registered += 1;
        self.alive.insert(self.registered, definitions);
        self.registered
    }

    pub fn add_to_this_profile(&mut self, definitions: &[Definition]) {
        if let Some(unsent) = &mut self.unsent {
            unsent.extend_from_slice(definitions);
        }
    }

    /// Sends those that are alive, and later each new one.
    pub fn copy_to(&mut self, copies: Sender<Vec<Definition>>) {
        if copies.send(self.all_alive()).is_ok() {
            self.copies = Some(copies);
        }
    }

    fn all_alive(&mut self) -> Vec<Definition> {
        self.forget_ended_threads();
        self.alive.values().flatten().cloned().collect()
    }

    fn forget_ended_threads(&mut self) {
        for (_, (serial, _)) in self.threads.extract_if(|_, (_, runs)| runs.strong_count() == 0) {
            self.alive.remove(&serial);
        }
    }

    pub fn begin_profile(&mut self) {
        self.unsent = Some(self.all_alive());
    }

    pub fn take_unsent(&mut self) -> Vec<Definition> {
        let mut unsent = self.unsent.as_mut().map(std::mem::take).unwrap_or_default();
        // Threads race to name themselves, and a replay must not depend on the winner.
        unsent.sort_by_key(|definition| match definition {
            Definition::Thread(thread) => Some(thread.thread),
            _ => None,
        });
        unsent
    }

    pub fn end_profile(&mut self) {
        self.unsent = None;
    }
}

/// Keeps definitions in every profile that begins before it is dropped.
pub(super) struct Registration {
    pub profiler: Profiler,
    serial: u64,
}

impl Profiler {
    /// Registers the definitions that `define` returns beside its own result.
    pub(super) fn register<T>(
        &self,
        define: impl FnOnce(&mut Numbering) -> (T, Vec<Definition>),
    ) -> (T, Registration) {
        let all = &mut *self.definitions();
        let (result, definitions) = define(&mut all.numbering);
        (result, Registration { profiler: self.clone(), serial: all.add(definitions) })
    }

    /// Names the calling thread, in this profile and in those that begin while the thread runs.
    pub fn name_thread(&self, name: &str) {
        thread_local!(static RUNS: Arc<()> = Arc::new(()));
        let runs = RUNS.try_with(Arc::downgrade).unwrap_or_default();
        let info =
            ThreadInfo { process: PROCESS, thread: self.0.host.thread_id(), name: name.into() };
        let mut all = self.definitions();
        all.forget_ended_threads();
        let thread = info.thread;
        let serial = all.add(vec![Definition::Thread(info)]);
        if let Some((earlier, _)) = all.threads.insert(thread, (serial, runs)) {
            all.alive.remove(&earlier);
        }
    }

    /// Adds the machine's topology to this profile and to later ones. Their pages draw it.
    pub fn add_topology(&self, topology: &Topology) {
        let attachment = Attachment::of_topology(topology);
        let mut all = self.definitions();
        let serial = all.add(vec![Definition::Attachment(attachment)]);
        if let Some(earlier) = all.topology.replace(serial) {
            all.alive.remove(&earlier);
        }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.profiler.definitions().alive.remove(&self.serial);
    }
}
