//! What a command keeps of the moment at which it was enqueued.

use super::Profiler;
use super::event::Event;
use super::unread::TicketKey;
use crate::profile::QueueId;

/// The thread, the time and the recording state at an enqueue. The time finds the range.
///
/// A runtime takes one with [`Queue::ticket`](super::Queue::ticket), keeps it beside its timestamp
/// queries, and hands it to [`Run::with_ticket`](super::Run::with_ticket) once it has read them
/// back, on any thread. The default is no ticket.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ticket {
    /// If it is left out, the key of the profiler that was not recording.
    pub(crate) host_ns: u64,
    pub(crate) thread: u32,
    pub(crate) state: TicketState,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum TicketState {
    #[default]
    Absent,
    Recorded,
    LeftOut,
}

impl Ticket {
    #[inline]
    pub(super) fn take(profiler: &Profiler, queue: QueueId) -> Self {
        if !profiler.records(super::queue::ANY_COMMAND) {
            return Self { host_ns: profiler.key(), thread: 0, state: TicketState::LeftOut };
        }
        let thread = profiler.0.lanes.with_outlet(1, |outlet| outlet.thread);
        // After the ring is made, which in a forked child begins the recording anew. The host is
        // the user's code, and so is not called while the outlet is borrowed.
        let host_ns = profiler.now_ns();
        profiler.push(|| Event::Ticket { queue, host_ns });
        Self { host_ns, thread, state: TicketState::Recorded }
    }

    pub(super) fn discard(self, profiler: &Profiler) {
        if self.is_recorded() && profiler.profiles(super::queue::ANY_COMMAND) {
            let Self { host_ns, thread, .. } = self;
            profiler.push(|| Event::Discarded(TicketKey { host_ns, thread }));
        }
    }

    /// That another profiler was not recording says nothing about this one.
    #[inline(always)]
    pub(super) fn is_left_out_by(self, profiler: &Profiler) -> bool {
        self.state == TicketState::LeftOut && self.host_ns == profiler.key()
    }

    /// Whether its commands belong in the profile. If not, they need no timestamps.
    #[inline]
    pub fn is_recorded(&self) -> bool {
        self.state == TicketState::Recorded
    }
}
