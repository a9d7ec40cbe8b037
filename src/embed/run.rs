//! What a runtime says about one command.

use super::{Ticket, Zone, ZoneKey};
use crate::profile::{HostTimestamps, Outcome, Ticks};

/// The shape of a launch. The default is an unknown shape.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Grid {
    /// Work-items in each dimension. Unused dimensions are zero.
    pub global: [u64; 3],
    /// The work-group size. All zero if the driver chose it.
    pub local: [u32; 3],
}

impl Grid {
    /// A launch in one dimension.
    #[inline]
    pub const fn linear(work_items: u64, group_size: u32) -> Self {
        Self { global: [work_items, 0, 0], local: [group_size, 0, 0] }
    }
}

/// How and when a command ran. Zero means unknown in every field.
///
/// Its start and end give it a duration. It gets a place on the host clock too if its device's
/// clock is sampled, or if a [ticket](Self::with_ticket) or [`enqueued`](Self::enqueued) says when
/// the host made the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    /// The runtime's own number for it, unique on its queue. If a queue's commands have none,
    /// they are numbered from 1 in each profile.
    pub id: u64,
    /// Shared by the commands of one call, such as a graph launch.
    pub launch: u64,
    /// How it ended.
    pub outcome: Outcome,
    /// The device's times, in raw ticks.
    pub ticks: Ticks,
    /// The host's times, from [`Profiler::now_ns`](super::Profiler::now_ns).
    pub host: HostTimestamps,
    /// The moment of its enqueue. Without one, it is put on the thread that records it.
    pub ticket: Ticket,
    /// The innermost zone that holds it.
    pub zone: ZoneKey,
}

impl Run {
    /// A command that ran from one raw tick to another.
    #[inline]
    pub fn ticks(started: u64, ended: u64) -> Self {
        Ticks { started, ended, ..Ticks::default() }.into()
    }

    /// A command that has no device time, such as one that [`Failed`](Outcome::Failed).
    #[inline]
    pub fn untimed(outcome: Outcome) -> Self {
        Self { outcome, ..Ticks::default().into() }
    }

    /// Adds the host times just before and just after the enqueue call.
    ///
    /// If the command has a `queued` tick, the device must have taken it between the two.
    #[inline]
    #[must_use]
    pub fn enqueued(mut self, begin_ns: u64, end_ns: u64) -> Self {
        (self.host.enqueue_begin_ns, self.host.enqueue_end_ns) = (begin_ns, end_ns);
        self
    }

    /// Adds a host time at which it was known to have finished. Without one, the time at which its
    /// record is drained serves.
    #[inline]
    #[must_use]
    pub fn seen_done(mut self, host_ns: u64) -> Self {
        self.host.seen_done_ns = host_ns;
        self
    }

    /// Gives it the thread, the range and the recording state of the moment of `ticket`.
    ///
    /// The ticket's time stands for the beginning of the enqueue call.
    #[inline]
    #[must_use]
    pub fn with_ticket(self, ticket: Ticket) -> Self {
        Self { ticket, ..self }
    }

    /// Puts it in a zone, and so in those around that one.
    #[inline]
    #[must_use]
    pub fn inside(self, zone: &Zone) -> Self {
        Self { zone: zone.key(), ..self }
    }

    /// Adds the runtime's own number for it.
    #[inline]
    #[must_use]
    pub fn with_id(self, id: u64) -> Self {
        Self { id, ..self }
    }
}

impl From<Ticks> for Run {
    #[inline]
    fn from(ticks: Ticks) -> Self {
        Self {
            id: 0,
            launch: 0,
            outcome: Outcome::Finished,
            ticks,
            host: HostTimestamps::default(),
            ticket: Ticket::default(),
            zone: ZoneKey::default(),
        }
    }
}
