//! When each device was busy, and when it was idle.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::sweep::{Idle, LONGEST_GAPS, Sweep};
use super::{Names, ProfileCatalog};
use crate::profile::{DeviceId, QueueId};

/// One device's time, from its first command to its last. Overlaps count once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeviceUse {
    /// The device's name.
    pub device: String,
    /// How many commands ran on it, on a part of it or on the whole that it is part of.
    pub commands: u64,
    /// How many of those have no place in time. If any has none, `busy_ns` is a lower bound.
    pub unplaced: u64,
    /// The host time at which the first began.
    pub from_ns: u64,
    /// The host time at which the last ended.
    pub to_ns: u64,
    /// How long at least one was running.
    pub busy_ns: u64,
    /// How long it is known that none was.
    pub idle_ns: u64,
    /// The rest: recording was paused, or commands that are lost, left out or untimed may have run.
    pub unknown_ns: u64,
    /// The part of `idle_ns` that lies in gaps of under 100 µs.
    pub short_gaps_ns: u64,
}

impl DeviceUse {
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

    pub fn count(&self) -> usize {
        self.ids.len()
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

    /// Each device that was used, and the longest gaps of them all.
    pub fn summarise(
        &self,
        sweeps: &[Sweep],
        names: &Names<'_>,
        name_of_row: impl Fn(u32) -> String,
    ) -> (Vec<DeviceUse>, Vec<Gap>) {
        let (mut uses, mut gaps) = (Vec::new(), Vec::new());
        let mut places: Vec<_> = (0..self.ids.len()).collect();
        // Each device is followed by its parts.
        places.sort_by_cached_key(|&place| {
            let lineage: Vec<_> = self.catalog.lineage(self.ids[place]).map(|it| it.id).collect();
            lineage.into_iter().rev().collect::<Vec<_>>()
        });
        for place in places {
            let (sweep, (commands, unplaced)) = (&sweeps[place], self.counts[place]);
            let (Some(from_ns), device) = (sweep.first_ns, names.device(self.ids[place])) else {
                continue;
            };
            let to_ns = sweep.busy.end;
            let busy_ns = sweep.busy_ns;
            let Idle { total_ns: idle_ns, short_gaps_ns, .. } = sweep.idle;
            uses.push(DeviceUse {
                device: device.into(),
                commands,
                unplaced,
                from_ns,
                to_ns,
                busy_ns,
                idle_ns,
                unknown_ns: (to_ns - from_ns).saturating_sub(busy_ns).saturating_sub(idle_ns),
                short_gaps_ns,
            });
            gaps.extend(sweep.idle.longest.iter().map(|gap| (device, gap)));
        }
        gaps.sort_by_key(|(_, gap)| Reverse(gap.length_ns));
        // A device and its parts often share a gap.
        let mut seen = HashSet::default();
        gaps.retain(|(_, gap)| seen.insert((gap.start_ns, gap.length_ns)));
        let gaps = gaps.into_iter().take(LONGEST_GAPS).map(|(device, gap)| {
            let [after, before] = gap.rows.map(&name_of_row);
            Gap {
                device: device.into(),
                start_ns: gap.start_ns,
                duration_ns: gap.length_ns,
                is_upper_limit: gap.is_upper_limit,
                after,
                before,
            }
        });
        (uses, gaps.collect())
    }
}
