//! Lanes in which the zones of a queue, and the commands inside them, nest as the program has said.
//!
//! A viewer nests by time alone. So a slice goes on a lane only if that is empty, or if a zone around
//! it is open there and lasts long enough. A pass that overlaps its sibling gets another lane.

use super::canvas::TrackId;
use crate::profile::ZoneId;

/// The search for a lane takes longer with each. Further slices do not nest.
const MAX_LANES: usize = 16;

#[derive(Default)]
pub struct ZoneLanes(Vec<Lane>);

struct Lane {
    track: TrackId,
    /// The zone and the end of each open slice, outermost first. A command has no zone.
    open: Vec<(ZoneId, u64)>,
}

impl ZoneLanes {
    /// Slices come in order. `around` has the zones that hold this one, innermost first.
    pub fn take(
        &mut self,
        own: ZoneId,
        around: impl Iterator<Item = ZoneId>,
        [begin_ns, end_ns]: [u64; 2],
        new_track: impl FnOnce() -> TrackId,
    ) -> Option<TrackId> {
        for lane in &mut self.0 {
            while lane.open.pop_if(|(_, open_ns)| *open_ns <= begin_ns).is_some() {}
        }
        let fits = |lane: &Lane, zone| {
            lane.open.last().is_some_and(|&(open, ns)| open == zone && ns >= end_ns)
        };
        let mut inside = around.filter_map(|zone| self.0.iter().position(|lane| fits(lane, zone)));
        let lane = match inside.next().or_else(|| self.0.iter().position(|it| it.open.is_empty())) {
            Some(place) => &mut self.0[place],
            None if self.0.len() == MAX_LANES => return None,
            None => self.0.push_mut(Lane { track: new_track(), open: Vec::new() }),
        };
        lane.open.push((own, end_ns));
        Some(lane.track)
    }
}
