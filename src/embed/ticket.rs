//! What a command keeps of the moment at which it was enqueued.

use super::Profiler;
use super::event::Event;

/// The thread, the time and the recording state at an enqueue. The time finds the range.
///
/// A runtime takes one with [`Queue::ticket`](super::Queue::ticket), keeps it beside its timestamp
/// queries, and hands it to [`Run::with_ticket`](super::Run::with_ticket) once it has read them
/// back, on any thread. The default is no ticket.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ticket {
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
    pub(super) fn take(profiler: &Profiler) -> Self {
        if !profiler.records(super::queue::ANY_COMMAND) {
            return Self { state: TicketState::LeftOut, ..Self::default() };
        }
        let thread = profiler.0.lanes.with_outlet(1, |outlet| outlet.thread);
        // After the ring is made, which in a forked child begins the recording anew. The host is
        // the user's code, and so is not called while the outlet is borrowed.
        let host_ns = profiler.now_ns();
        profiler.push(|| Event::Ticket { host_ns });
        Self { host_ns, thread, state: TicketState::Recorded }
    }

    /// Whether its commands belong in the profile. If not, they need no timestamps.
    #[inline]
    pub fn is_recorded(&self) -> bool {
        self.state == TicketState::Recorded
    }
}
