//! Finds the zone that a program repeats as its step, such as a frame.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::ProfileCatalog;
use crate::profile::{Command, CommandKind, DeviceId, QueueId, ZoneId, ZoneInfo};

/// A zone with fewer runs lies around the steps, if anything.
const MIN_RUNS: u64 = 3;
const FRAME_WORDS: [&str; 5] = ["frame", "step", "iteration", "iter", "tick"];

/// The runs of a zone on one queue.
#[derive(Clone, Copy)]
pub(super) struct Frames {
    pub queue: QueueId,
    pub zone: ZoneId,
    pub runs: u64,
}

/// Counts each zone's timed runs, as records go by.
#[derive(Default)]
pub(super) struct FrameFinder(BTreeMap<(ZoneId, QueueId), u64>);

impl FrameFinder {
    pub fn add(&mut self, commands: &[Command]) {
        for command in commands {
            if command.work.kind == CommandKind::Zone && command.ticks.started != 0 {
                *self.0.entry((command.zone, command.queue)).or_default() += 1;
            }
        }
    }

    /// The frames of each device that has any. `is_busiest` tells of a queue whether no other of
    /// its device has more commands.
    pub fn by_device(
        mut self,
        catalog: &ProfileCatalog,
        is_busiest: impl Fn(QueueId) -> bool,
    ) -> BTreeMap<DeviceId, Frames> {
        self.0.retain(|_, runs| *runs >= MIN_RUNS);
        let repeats = |zone: &ZoneInfo| {
            self.0.range((zone.id, QueueId(0))..=(zone.id, QueueId(u32::MAX))).next().is_some()
        };
        let mut tops: BTreeMap<DeviceId, Vec<(&ZoneInfo, Frames)>> = BTreeMap::new();
        for (&(zone, queue), &runs) in &self.0 {
            if let Some((info, on)) = catalog.zones.get(&zone).zip(catalog.queues.get(&queue))
                && !catalog.zone_lineage(info.parent).any(repeats)
            {
                tops.entry(on.device).or_default().push((info, Frames { queue, zone, runs }));
            }
        }
        let choose = |mut tops: Vec<(&ZoneInfo, Frames)>| {
            tops.sort_by_key(|(info, frames)| (!is_named_as_frame(info), Reverse(frames.runs)));
            let &(first, frames) = tops.first()?;
            // One of several passes can run many times a frame. So can a lone zone around a
            // few of the kernels that are traced.
            let is_alone = tops.iter().all(|(other, _)| other.name == first.name);
            let is_whole = is_busiest(frames.queue)
                || catalog.zones.values().any(|zone| zone.parent == first.id);
            (is_named_as_frame(first) || is_alone && is_whole).then_some(frames)
        };
        tops.into_iter().filter_map(|(device, tops)| Some((device, choose(tops)?))).collect()
    }
}

fn is_named_as_frame(zone: &ZoneInfo) -> bool {
    let mut words = zone.name.split(|it: char| !it.is_alphabetic());
    words.any(|word| FRAME_WORDS.iter().any(|known| word.eq_ignore_ascii_case(known)))
}
