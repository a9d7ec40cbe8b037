//! How an agent finds its recorder, and the page of settings and counts between them.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// The file, beside the agent's own, that holds a [`Control`].
pub const CONTROL_FILE: &str = "control";

/// The socket, beside the agent's own file. Each connection carries one [`Greeting`].
pub const SOCKET_FILE: &str = "socket";

/// What a process announces, in place of an API's name, once its own profiler reports GPU work.
pub const REPORTS_ITSELF: &str = "its own profiler";

/// One page that the recorder and all its agents map.
#[repr(C)]
pub struct Control {
    /// The recorder's latest [`Switch`].
    pub switch: AtomicU64,
    /// Not zero if each process may pause and resume its own recording.
    pub obeys_program: AtomicU64,
    /// The process to which the program can send `SIGUSR1` and `SIGUSR2`.
    pub recorder_pid: AtomicU64,
    /// Not zero once the recorder reads no more, so that agents stop for good.
    pub closed: AtomicU64,
    /// Time about one in this many launches of each kernel.
    pub sample: AtomicU64,
    /// Not zero if Python's stacks are not wanted.
    pub skips_stacks: AtomicU64,
    /// Not zero if PyTorch's operators and modules are wanted.
    pub ops: AtomicU64,
    /// How many processes have loaded the agent.
    pub loads: AtomicU64,
    /// How many messages found no room.
    pub dropped: AtomicU64,
    /// How many messages wait for room in their processes' own memory. Those still here at the end
    /// are lost, however their process ended.
    pub unsent: AtomicU64,
    /// The `errno` of the latest failure to make a ring or to hand it over.
    pub last_error: AtomicU64,
    /// A random number in the name of the second socket.
    pub socket_number: AtomicU64,
    /// A random number that each greeting repeats. Anyone can connect to the second socket, but
    /// only the recorder's user can have mapped this page.
    pub password: AtomicU64,
}

impl Control {
    /// The name of a socket in the abstract namespace. A process still reaches it after it has
    /// changed its user or its root, or when the agent's folder has been removed.
    pub fn second_socket(&self) -> String {
        format!("gpuscope-{:016x}", self.socket_number.load(Relaxed))
    }
}

/// An order to pause or to resume. Each has a higher number than the last, and a pause an odd one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Switch(pub u64);

impl Switch {
    /// Comes before every order.
    pub const NONE: Self = Self(0);
    /// Comes after every order.
    pub const ALL: Self = Self(u64::MAX);

    #[inline(always)]
    pub fn is_pause(self) -> bool {
        self.0 & 1 != 0
    }

    pub fn next(self, is_pause: bool) -> Self {
        Self((self.0 | 1) + 1 + u64::from(is_pause))
    }
}

/// A process has paused or resumed its own recording.
#[derive(Clone, Copy)]
pub struct Choice {
    /// The order that was in force. The next one ends the choice.
    pub switch: Switch,
    pub is_recording: bool,
    pub host_ns: u64,
}

/// What a connection is for.
#[derive(Clone, Copy)]
pub enum Greeting {
    /// A ring comes with it.
    Ring(RingPlace),
    /// An API's runtime has loaded the agent. The number is the `kind_of` the API's name.
    Attached(u32),
    /// A part of the process needs time to follow an order, and has followed those up to this one.
    Followed {
        process_key: u64,
        id: u64,
        switch: Switch,
    },
    Chose(Choice),
}

/// Says whose ring it is.
#[derive(Clone, Copy)]
pub struct RingPlace {
    /// A random number that tells the process from any other, even one with the same pid.
    pub process_key: u64,
    /// The stream's id in that process.
    pub stream: u64,
    /// How many rings of the stream came before this one.
    pub index: u64,
}

impl Greeting {
    pub const WORDS: usize = 5;
    const RING: u64 = 1;
    const ATTACHED: u64 = 2;
    const FOLLOWED: u64 = 3;
    const CHOSE: u64 = 4;

    pub fn to_words(self, password: u64) -> [u64; Self::WORDS] {
        match self {
            Self::Ring(ring) => [password, Self::RING, ring.process_key, ring.stream, ring.index],
            Self::Attached(api) => [password, Self::ATTACHED, api.into(), 0, 0],
            Self::Followed { process_key, id, switch } => {
                [password, Self::FOLLOWED, switch.0, id, process_key]
            }
            Self::Chose(Choice { switch, is_recording, host_ns }) => {
                [password, Self::CHOSE, switch.0, is_recording.into(), host_ns]
            }
        }
    }

    /// `None` if the words are not from an agent of this recording.
    pub fn from_words(words: [u64; Self::WORDS], password: u64) -> Option<Self> {
        match words {
            [given, ..] if given != password => None,
            [_, Self::RING, process_key, stream, index] => {
                Some(Self::Ring(RingPlace { process_key, stream, index }))
            }
            [_, Self::ATTACHED, api, ..] => Some(Self::Attached(api as u32)),
            [_, Self::FOLLOWED, switch, id, process_key] => {
                Some(Self::Followed { process_key, id, switch: Switch(switch) })
            }
            [_, Self::CHOSE, switch, is_recording, host_ns] => Some(Self::Chose(Choice {
                switch: Switch(switch),
                is_recording: is_recording != 0,
                host_ns,
            })),
            _ => None,
        }
    }
}
