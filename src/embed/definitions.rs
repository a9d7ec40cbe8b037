//! The definitions behind a profiler's handles. Each profile gets those that are alive in it.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::Profiler;
use crate::profile::Definition;

/// Each type of definition is numbered by itself, from 1.
#[derive(Default)]
pub(super) struct Numbering {
    pub devices: u32,
    pub queues: u32,
    pub programs: u32,
    pub kernels: u32,
    pub labels: u32,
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
    numbering: Numbering,
    /// In the order of registration, which puts each after whatever it refers to.
    alive: BTreeMap<u64, Vec<Definition>>,
    registered: u64,
    /// What the running profile has not been given yet. `None` between profiles.
    unsent: Option<Vec<Definition>>,
}

impl Definitions {
    pub fn begin_profile(&mut self) {
        self.unsent = Some(self.alive.values().flatten().cloned().collect());
    }

    pub fn take_unsent(&mut self) -> Vec<Definition> {
        self.unsent.as_mut().map(std::mem::take).unwrap_or_default()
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
        if let Some(unsent) = &mut all.unsent {
            unsent.extend_from_slice(&definitions);
        }
        all.registered += 1;
        all.alive.insert(all.registered, definitions);
        (result, Registration { profiler: self.clone(), serial: all.registered })
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.profiler.definitions().alive.remove(&self.serial);
    }
}
