//! What the recorder learns about the program's processes, in the form that fixtures store.

use serde::{Deserialize, Serialize};

use crate::profile::Notice;

/// One piece of news. Processes are numbered from 1, in order of arrival.
///
/// `M` holds messages: as words when they come from an agent, and as JSON in a fixture.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Delivery<M> {
    Messages {
        process: u64,
        messages: M,
    },
    /// What the process's rings hold is not messages.
    Garbled {
        process: u64,
    },
    /// When the process was last seen running. It comes just before its end.
    Alive {
        process: u64,
        host_ns: u64,
    },
    Exited {
        process: u64,
    },
    /// The recording ends before the process does.
    StillRunning {
        process: u64,
    },
    /// So many messages found no shared memory.
    Dropped(u64),
    /// The recorder could not take a ring that it was sent.
    LostRing,
    /// What the recorder has found out itself.
    Notice(Notice),
    /// The last delivery, with the number of processes that loaded the agent.
    Closed {
        loads: u64,
    },
}

impl<M> Delivery<M> {
    /// The same news, with its messages in another form.
    pub fn map<'a, N>(&'a self, convert: impl FnOnce(&'a M) -> N) -> Delivery<N> {
        match *self {
            Self::Messages { process, ref messages } => {
                Delivery::Messages { process, messages: convert(messages) }
            }
            Self::Garbled { process } => Delivery::Garbled { process },
            Self::Alive { process, host_ns } => Delivery::Alive { process, host_ns },
            Self::Exited { process } => Delivery::Exited { process },
            Self::StillRunning { process } => Delivery::StillRunning { process },
            Self::Dropped(count) => Delivery::Dropped(count),
            Self::Notice(ref notice) => Delivery::Notice(notice.clone()),
            Self::LostRing => Delivery::LostRing,
            Self::Closed { loads } => Delivery::Closed { loads },
        }
    }
}

/// Whole messages, one after the other.
pub(super) type Words = Vec<u64>;

/// Brings the news of a live recording.
pub(super) trait Transport: Send {
    /// Some of what is new, and all of it unless there is a great deal.
    fn deliver(&mut self) -> Vec<Delivery<Words>>;

    /// The last delivery, which ends every process.
    fn close(&mut self) -> Vec<Delivery<Words>>;
}
