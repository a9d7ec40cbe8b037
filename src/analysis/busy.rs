//! When each device was busy, and when it was idle.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::sweep::Sweep;
use super::{ProfileCatalog, Throttling};
use crate::profile::{DeviceId, ProcessId, QueueId};

/// One device's time, from its first command to its last. Overlaps count once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeviceUse {
    /// The device's name.
    pub device: String,
    /// How many commands ran on it, on a part of it or on the whole that it is part of.
    pub commands: u64,
    /// How many of those have no place in time. If any has none, `busy_ns` is a lower bound.
    pub unplaced: u64,
    /// The host time at which the first began, or the time window if that is later.
    pub from_ns: u64,
    /// The host time at which the last ended, or the time window if that is sooner.
    pub to_ns: u64,
    /// How long at least one was running.
    pub busy_ns: u64,
    /// How long it is known that none was.
    pub idle_ns: u64,
    /// The rest: recording was paused, or commands that are lost, left out or untimed may have run.
    pub unknown_ns: u64,
    /// The part of `idle_ns` that lies in gaps of under 100 µs.
    pub short_gaps_ns: u64,
    /// How long a copy to or from the host was running.
    pub copy_ns: u64,
    /// The part of `copy_ns` in which no kernel ran.
    pub exposed_copy_ns: u64,
    /// How long a kernel of NCCL or RCCL ran, and no other kernel.
    pub exposed_communication_ns: u64,
    /// The most that was allocated on it at once, if the profile has its allocations.
    pub peak_memory_bytes: Option<u64>,
    /// The host time at which that was first reached.
    pub peak_memory_at_ns: Option<u64>,
    /// Its throttling, if its metrics show any.
    pub throttling: Option<Throttling>,
}

impl DeviceUse {
    pub(super) fn of(name: &str, (commands, unplaced): (u64, u64), sweep: &Sweep) -> Self {
        let (from_ns, to_ns) = (sweep.first_ns.unwrap_or(0), sweep.end_ns());
        let usage = sweep.usage();
        let (busy_ns, idle_ns) = (usage.busy_ns, sweep.idle.total_ns);
        Self {
            device: name.into(),
            commands,
            unplaced,
            from_ns,
            to_ns,
            busy_ns,
            idle_ns,
            unknown_ns: (to_ns - from_ns).saturating_sub(busy_ns).saturating_sub(idle_ns),
            short_gaps_ns: sweep.idle.short_gaps_ns,
            copy_ns: sweep.copy_ns(),
            exposed_copy_ns: usage.exposed_copy_ns(),
            exposed_communication_ns: usage.exposed_communication_ns(),
            peak_memory_bytes: None,
            peak_memory_at_ns: None,
            throttling: None,
        }
    }

    /// The busy part of its time, from 0 to 1. With unknown time it is a lower bound.
    pub fn utilisation(&self) -> f64 {
        self.busy_ns as f64 / (self.to_ns.saturating_sub(self.from_ns) as f64).max(1.0)
    }
}

/// A time in which a device ran nothing, or if it is an upper limit, nothing that was recorded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gap {
    /// The device's name.
    pub device: String,
    /// The host time at which it began.
    pub start_ns: u64,
    /// Its length.
    pub duration_ns: u64,
    /// Work that was enqueued during a pause may have run in it, so it counts as unknown time.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_upper_limit: bool,
    /// The command that ended as it began.
    pub after: String,
    /// The command that began as it ended.
    pub before: String,
    /// The short name of `after`.
    pub short_after: String,
    /// The short name of `before`.
    pub short_before: String,
    /// The innermost range in which the host spent most of it.
    pub range: Option<String>,
    /// The line of the user's own code, likewise.
    pub line: Option<String>,
}

/// Which devices each queue keeps busy, and how many commands each has seen.
pub(super) struct Devices<'a> {
    catalog: &'a ProfileCatalog,
    /// In order. The first is the unknown device.
    ids: Vec<DeviceId>,
    occupied: HashMap<DeviceId, Vec<u32>>,
    /// Commands, and those of them without a place.
    counts: Vec<(u64, u64)>,
}

impl<'a> Devices<'a> {
    pub fn new(catalog: &'a ProfileCatalog) -> Self {
        let known = catalog.devices.keys().copied().filter(|id| id.0 != 0);
        let ids: Vec<_> = [DeviceId(0)].into_iter().chain(known).collect();
        let mut occupied: HashMap<DeviceId, Vec<u32>> = HashMap::default();
        // A device is busy when any part of it is, and each part is when the whole is.
        for (place, &id) in (0..).zip(&ids) {
            occupied.entry(id).or_default().push(place);
            for above in catalog.lineage(id).skip(1) {
                occupied.entry(above.id).or_default().push(place);
                let above = ids.binary_search(&above.id).unwrap_or(0);
                occupied.entry(id).or_default().push(above as u32);
            }
        }
        Self { catalog, counts: vec![(0, 0); ids.len()], ids, occupied }
    }

    /// For each place, the lowest place of the devices that its first process uses. Their queues
    /// can wait for each other.
    pub fn clusters(&self) -> Vec<usize> {
        let mut places: BTreeMap<ProcessId, BTreeSet<u32>> = BTreeMap::new();
        for queue in self.catalog.queues.values() {
            let occupied = self.occupied.get(&queue.device).into_iter().flatten();
            places.entry(queue.process).or_default().extend(occupied);
        }
        let mut clusters: Vec<_> = (0..self.ids.len()).collect();
        for places in places.values().rev() {
            let lowest = places.first().map_or(0, |&place| place as usize);
            places.iter().for_each(|&place| clusters[place as usize] = lowest);
        }
        clusters
    }

    /// Counts commands of `queue`, and gives the places of the devices that they keep busy.
    pub fn add(&mut self, queue: QueueId, commands: u64, unplaced: u64) -> &[u32] {
        let device = self.catalog.queues.get(&queue).map(|queue| queue.device);
        let places = device.and_then(|id| self.occupied.get(&id)).map_or(&[0][..], Vec::as_slice);
        for &place in places {
            let counts = &mut self.counts[place as usize];
            *counts = (counts.0 + commands, counts.1 + unplaced);
        }
        places
    }

    /// Each place with its device. A device is followed by its parts.
    pub fn in_order(&self) -> Vec<(usize, DeviceId)> {
        let mut places: Vec<_> = self.ids.iter().copied().enumerate().collect();
        places.sort_by_cached_key(|&(_, id)| {
            let lineage: Vec<_> = self.catalog.lineage(id).map(|it| it.id).collect();
            lineage.into_iter().rev().collect::<Vec<_>>()
        });
        places
    }

    /// The commands of the device at a place, and those of them without a place in time.
    pub fn counts(&self, place: usize) -> (u64, u64) {
        self.counts[place]
    }
}
