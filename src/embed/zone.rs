//! Named, nested stretches of a queue's work.

use std::fmt;

use super::{Numbering, Profiler};
use crate::profile::{Definition, ZoneId, ZoneInfo};

/// A named part of the work on a GPU, such as a frame or a pass, at its place among the others.
///
/// It is registered once, and lasts as long as its profiler. [`Queue::zone`](super::Queue::zone)
/// records each run of it, and [`Run::inside`](super::Run::inside) puts a command in it.
#[derive(Clone)]
pub struct Zone {
    key: ZoneKey,
    profiler: Profiler,
}

/// Names a [`Zone`] in a [`Run`](super::Run). The default is no zone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ZoneKey {
    id: ZoneId,
    profiler_key: u64,
}

impl Profiler {
    /// The outermost zone of that name. Asking again gives the same zone.
    pub fn zone(&self, name: &str) -> Zone {
        self.zone_in(ZoneId(0), name)
    }

    fn zone_in(&self, parent: ZoneId, name: &str) -> Zone {
        let mut definitions = self.definitions();
        let known = definitions.zones.get(&parent).and_then(|zones| zones.get(name)).copied();
        let id = known.unwrap_or_else(|| {
            let id = ZoneId(Numbering::next(&mut definitions.numbering.zones));
            definitions.add(vec![Definition::Zone(ZoneInfo { id, name: name.into(), parent })]);
            definitions.zones.entry(parent).or_default().insert(name.into(), id);
            id
        });
        Zone { key: ZoneKey { id, profiler_key: self.key() }, profiler: self.clone() }
    }
}

impl Zone {
    /// The zone of that name inside this one. Asking again gives the same zone.
    pub fn zone(&self, name: &str) -> Self {
        self.profiler.zone_in(self.key.id, name)
    }

    /// Its id in profiles.
    pub fn id(&self) -> ZoneId {
        self.key.id
    }

    /// What names it in a [`Run`](super::Run).
    #[inline(always)]
    pub fn key(&self) -> ZoneKey {
        self.key
    }
}

impl ZoneKey {
    /// Its id for `profiler`. Another profiler's id would name some other zone, so that is none.
    #[inline(always)]
    pub(super) fn id_in(self, profiler: &Profiler) -> ZoneId {
        if self.profiler_key == profiler.key() { self.id } else { ZoneId(0) }
    }
}

impl fmt::Debug for Zone {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.key.id.fmt(formatter)
    }
}
