//! How an agent finds its recorder, and the page of settings between them.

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
    /// Time about one in this many launches of each kernel.
    pub sample: AtomicU64,
    /// How many processes have loaded the agent.
    pub loads: AtomicU64,
    /// How many messages found no room.
    pub dropped: AtomicU64,
}

/// Says whose ring is attached: the process's random key, the stream, and the ring's place in it.
pub type Greeting = [u64; 3];
