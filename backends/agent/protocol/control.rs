//! How an agent finds its recorder, and the page of settings and counts between them.

use std::sync::atomic::AtomicU64;

/// The file, beside the agent's own, that holds a [`Control`].
pub const CONTROL_FILE: &str = "control";

/// The socket, beside the agent's own file. Each connection carries one [`Greeting`] and one ring.
pub const SOCKET_FILE: &str = "socket";

/// One page that the recorder and all its agents map.
#[repr(C)]
pub struct Control {
    /// Not zero while nothing is to be recorded.
    pub paused: AtomicU64,
    /// Not zero once the recorder reads no more, so that agents stop for good.
    pub closed: AtomicU64,
    /// Time about one in this many launches of each kernel.
    pub sample: AtomicU64,
    /// How many processes have loaded the agent.
    pub loads: AtomicU64,
    /// How many messages found no room.
    pub dropped: AtomicU64,
    /// How many messages wait for room in their processes' own memory. Those still here at the end
    /// are lost, however their process ended.
    pub unsent: AtomicU64,
}

/// Says whose ring is attached.
#[derive(Clone, Copy)]
pub struct Greeting {
    /// A random number that tells the process from any other, even one with the same pid.
    pub process_key: u64,
    /// The stream's id in that process.
    pub stream: u64,
    /// How many rings of the stream came before this one.
    pub place: u64,
}

impl Greeting {
    pub const WORDS: usize = 3;

    pub fn to_words(self) -> [u64; Self::WORDS] {
        [self.process_key, self.stream, self.place]
    }

    pub fn from_words([process_key, stream, place]: [u64; Self::WORDS]) -> Self {
        Self { process_key, stream, place }
    }
}
