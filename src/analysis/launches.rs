//! The theoretical occupancy of a row, whose launches can differ in group size, memory and GPU.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::ProfileCatalog;
use crate::occupancy::Occupancy;
use crate::profile::{Command, DeviceId, KernelId, QueueId};

/// The theoretical occupancy of a kernel's launches.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RowOccupancy {
    /// The [share](Occupancy::share) of `usual`.
    pub share: f64,
    /// That of the launches that took the most time.
    #[serde(flatten)]
    pub usual: Occupancy,
    /// The lowest share of any launch.
    pub min_share: f64,
    /// The highest.
    pub max_share: f64,
}

/// The ways in which a row's kernel was launched, and the time of each.
#[derive(Default)]
pub(super) struct Launches {
    /// Most launches are like the one before, and then need no look-up.
    latest: (QueueId, KernelId, [u32; 3]),
    latest_place: Option<usize>,
    places: HashMap<(DeviceId, KernelId, u32), Option<usize>>,
    times: Vec<(Occupancy, u64)>,
}

impl Launches {
    #[inline(always)]
    pub fn add(&mut self, command: &Command, ns: Option<u64>, catalog: &ProfileCatalog) {
        let launch = (command.queue, command.work.kernel, command.work.local);
        if launch != self.latest {
            self.latest = launch;
            self.latest_place = self.place_of_latest(catalog);
        }
        if let Some(place) = self.latest_place {
            let total_ns = &mut self.times[place].1;
            *total_ns = total_ns.saturating_add(ns.unwrap_or(1));
        }
    }

    #[inline(never)]
    fn place_of_latest(&mut self, catalog: &ProfileCatalog) -> Option<usize> {
        let (queue, kernel, sides) = self.latest;
        let kernel = catalog.kernels.get(&kernel).filter(|kernel| kernel.vgprs.is_some())?;
        let device = catalog.queues.get(&queue)?.device;
        // Unused dimensions are zero, and all are if the runtime chose the size.
        let size = sides.into_iter().filter(|&side| side > 0).reduce(u32::saturating_mul)?;
        *self.places.entry((device, kernel.id, size)).or_insert_with(|| {
            let of_device = catalog.lineage(device).find_map(|it| it.architecture.as_ref());
            let target = of_device
                .or(catalog.programs.get(&kernel.program).and_then(|it| it.target.as_ref()))?;
            // The kernel ran, so facts by which it does not fit are wrong.
            let occupancy =
                Occupancy::of_launch(target, kernel, size).filter(|it| it.groups > 0)?;
            self.times.push((occupancy, 0));
            Some(self.times.len() - 1)
        })
    }

    pub fn occupancy(&self) -> Option<RowOccupancy> {
        let mut totals: BTreeMap<&Occupancy, u128> = BTreeMap::new();
        for (occupancy, ns) in &self.times {
            *totals.entry(occupancy).or_default() += u128::from(*ns);
        }
        let (&usual, _) = totals.iter().max_by_key(|&(_, ns)| ns)?;
        let shares = || totals.keys().map(|occupancy| occupancy.share());
        Some(RowOccupancy {
            share: usual.share(),
            usual: usual.clone(),
            min_share: shares().reduce(f64::min)?,
            max_share: shares().reduce(f64::max)?,
        })
    }
}
