//! One of the two profiles of a joined profiler, and which events it would have had alone.

use std::collections::VecDeque;
use std::ops::Range;

use crate::Families;
use crate::embed::event::{Event, Origin};
use crate::embed::queue::{ANY_COMMAND, families_of};

/// A runtime can pause in every frame, and reads nothing back this many frames late.
const MAX_STRETCHES: usize = 1 << 16;

/// What recording threads read of a profile.
#[derive(Clone, Copy, Default)]
pub(in crate::embed) struct Switches {
    /// The families that it wants now.
    pub recording: Families,
    /// Its families, even while it is paused.
    pub profiled: Families,
}

#[derive(Default)]
pub(super) struct Branch {
    pub switches: Switches,
    /// When it wanted commands, in order. The last can be open, and then has no end.
    stretches: VecDeque<Range<u64>>,
}

impl Branch {
    /// Any ticket from before `now_ns` was taken for this branch.
    pub fn since_ever(switches: Switches, now_ns: u64) -> Self {
        let all = Switches { recording: ANY_COMMAND, profiled: ANY_COMMAND };
        let mut branch = Self::default();
        branch.switch(all, || 0);
        branch.switch(switches, || now_ns);
        branch
    }

    pub fn switch(&mut self, switches: Switches, now_ns: impl FnOnce() -> u64) {
        let was_on = self.records(ANY_COMMAND);
        self.switches = switches;
        let is_on = self.records(ANY_COMMAND);
        if is_on && !was_on {
            self.stretches.push_back(now_ns()..u64::MAX);
            self.stretches.drain(..self.stretches.len().saturating_sub(MAX_STRETCHES));
        } else if was_on
            && !is_on
            && let Some(last) = self.stretches.back_mut()
        {
            last.end = now_ns();
        }
    }

    pub fn records(&self, families: Families) -> bool {
        self.switches.recording.intersects(families)
    }

    fn was_recording_at(&self, host_ns: u64) -> bool {
        let next = self.stretches.partition_point(|stretch| stretch.end <= host_ns);
        self.stretches.get(next).is_some_and(|stretch| stretch.start <= host_ns)
    }

    /// The event as a thread would have recorded it for this profile alone, if at all.
    pub fn own_copy(&self, mut event: Event) -> Option<Event> {
        let is_wanted = match &mut event {
            Event::Command { kind, origin: Origin::Ticket, host, .. } => {
                self.switches.profiled.intersects(families_of(*kind))
                    && self.was_recording_at(host.enqueue_begin_ns)
            }
            Event::Command { kind, origin, .. } => {
                let is_recording = self.records(Families::all());
                *origin = if is_recording { Origin::Recording } else { Origin::Paused };
                self.switches.profiled.intersects(families_of(*kind))
            }
            Event::Ticket { host_ns, .. } => self.was_recording_at(*host_ns),
            Event::Discarded(ticket) => self.was_recording_at(ticket.host_ns),
            Event::Entered { .. } | Event::Span { .. } => self.records(Families::QUEUE_EVENTS),
            Event::Memory(_) => self.records(Families::MEMORY_EVENTS),
            Event::Clock(_) => self.records(Families::DEVICE_TIMED),
            // They go wherever their command or their range goes.
            Event::Numbers(_) | Event::Argument { .. } => false,
        };
        is_wanted.then_some(event)
    }
}
