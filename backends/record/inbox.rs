//! Receives the agents' rings, and reads their messages.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::IoSliceMut;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use nix::errno::Errno;
use nix::sys::socket::{ControlMessageOwned, MsgFlags, getsockopt, recvmsg, sockopt};

use super::chain::{Chain, Progress, Ring};
use super::delivery::{Delivery, Transport, Words};
use super::protocol::control::Greeting;
use super::workspace::Workspace;

/// One delivery takes about this many words, which bounds the recorder's memory.
const WORDS_A_DELIVERY: usize = 1 << 17;
/// However many streams there are, each gets at least this part of a delivery.
const SMALLEST_SHARE: usize = WORDS_A_DELIVERY / 32;
const LOOK_FOR_EXITS_EVERY: Duration = Duration::from_secs(1);

/// A process that has sent a ring.
struct Sender {
    /// As this process sees it, which inside a container is not what the agent says.
    pid: i32,
    has_exited: bool,
    streams: BTreeMap<u64, Chain>,
}

pub(super) struct Inbox {
    workspace: Arc<Workspace>,
    /// Connections whose ring has not arrived yet.
    waiting: Vec<UnixStream>,
    /// By their numbers in deliveries.
    senders: BTreeMap<u64, Sender>,
    /// The number of each process's key.
    numbers: HashMap<u64, u64>,
    has_lost_ring: bool,
    has_backlog: bool,
    looked_for_exits: Instant,
}

impl Inbox {
    pub fn new(workspace: Arc<Workspace>) -> Self {
        Self {
            workspace,
            waiting: Vec::new(),
            senders: BTreeMap::new(),
            numbers: HashMap::default(),
            has_lost_ring: false,
            has_backlog: false,
            looked_for_exits: Instant::now(),
        }
    }

    /// Whether a delivery would hold a message.
    pub fn has_messages(&mut self) -> bool {
        self.accept();
        self.senders.values().any(|sender| sender.streams.values().any(Chain::has_messages))
    }

    /// Whether a process that loaded the agent is still running.
    pub fn has_live_sender(&mut self) -> bool {
        self.look_for_exits();
        self.senders.values().any(|sender| !sender.has_exited)
    }

    /// Whether the last delivery left much behind.
    pub fn has_backlog(&self) -> bool {
        self.has_backlog
    }

    fn accept(&mut self) {
        while let Ok((connection, _)) = self.workspace.listener.accept() {
            self.receive(connection);
        }
        // Last, so that no ring is known without the one before it.
        for connection in std::mem::take(&mut self.waiting) {
            self.receive(connection);
        }
    }

    fn receive(&mut self, connection: UnixStream) {
        let (greeting, ring) = match receive_ring(&connection) {
            Ok(Some(received)) => received,
            Ok(None) => return,
            Err(Errno::EAGAIN | Errno::EINTR) => return self.waiting.push(connection),
            Err(_) => {
                self.has_lost_ring = true;
                return;
            }
        };
        let next_number = self.numbers.len() as u64 + 1;
        let number = *self.numbers.entry(greeting.process_key).or_insert(next_number);
        let sender = self.senders.entry(number).or_insert_with(|| Sender {
            pid: getsockopt(&connection, sockopt::PeerCredentials).map_or(0, |peer| peer.pid()),
            has_exited: false,
            streams: BTreeMap::new(),
        });
        sender.streams.entry(greeting.stream).or_default().add(greeting.place, ring);
    }

    fn look_for_exits(&mut self) {
        self.looked_for_exits = Instant::now();
        for sender in self.senders.values_mut() {
            sender.has_exited = sender.has_exited || has_exited(sender.pid);
        }
    }

    /// Reads one process's streams, and forgets the process once it has exited and they are empty.
    fn read_sender(&mut self, process: u64, budget: usize, deliveries: &mut Vec<Delivery<Words>>) {
        let Some(sender) = self.senders.get_mut(&process) else { return };
        let mut messages = Words::new();
        let mut is_garbled = false;
        for chain in sender.streams.values_mut() {
            match chain.read(budget, &mut messages) {
                Progress::CaughtUp => {}
                Progress::MoreLeft => self.has_backlog = true,
                Progress::Garbled => is_garbled = true,
            }
        }
        if sender.has_exited && messages.is_empty() && !is_garbled {
            self.senders.remove(&process);
            deliveries.push(Delivery::Exited { process });
        }
        if !messages.is_empty() {
            deliveries.push(Delivery::Messages { process, messages });
        }
        if is_garbled {
            deliveries.push(Delivery::Garbled { process });
        }
    }
}

impl Transport for Inbox {
    fn deliver(&mut self) -> Vec<Delivery<Words>> {
        // Exits first: all that an exited process sent is then certain to be found below.
        if self.looked_for_exits.elapsed() > LOOK_FOR_EXITS_EVERY {
            self.look_for_exits();
        }
        self.accept();
        let streams: usize = self.senders.values().map(|sender| sender.streams.len()).sum();
        let budget = (WORDS_A_DELIVERY / streams.max(1)).max(SMALLEST_SHARE);
        self.has_backlog = false;

        let mut deliveries = Vec::new();
        let processes: Vec<u64> = self.senders.keys().copied().collect();
        for process in processes {
            self.read_sender(process, budget, &mut deliveries);
        }
        let dropped = self.workspace.control().dropped.swap(0, Relaxed);
        if dropped > 0 {
            deliveries.push(Delivery::Dropped(dropped));
        }
        if std::mem::take(&mut self.has_lost_ring) {
            deliveries.push(Delivery::LostRing);
        }
        deliveries
    }

    fn close(&mut self) -> Vec<Delivery<Words>> {
        self.look_for_exits();
        let mut deliveries = self.deliver();
        for (process, sender) in std::mem::take(&mut self.senders) {
            if sender.has_exited {
                deliveries.push(Delivery::Exited { process });
            } else {
                deliveries.push(Delivery::StillRunning { process });
            }
        }
        let control = self.workspace.control();
        let unsent = control.unsent.load(Relaxed);
        if unsent > 0 {
            deliveries.push(Delivery::Dropped(unsent));
        }
        deliveries.push(Delivery::Closed { loads: control.loads.load(Relaxed) });
        deliveries
    }
}

/// `None` if the sender closed the connection with nothing sent.
fn receive_ring(connection: &UnixStream) -> nix::Result<Option<(Greeting, Ring)>> {
    let mut greeting = [[0; 8]; Greeting::WORDS];
    let mut ancillary = nix::cmsg_space!(RawFd);
    let mut buffers = [IoSliceMut::new(greeting.as_flattened_mut())];
    let flags = MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_CMSG_CLOEXEC;
    let message = recvmsg::<()>(connection.as_raw_fd(), &mut buffers, Some(&mut ancillary), flags)?;
    if message.bytes == 0 {
        return Ok(None);
    }
    let Some(ControlMessageOwned::ScmRights(descriptors)) = message.cmsgs()?.next() else {
        return Err(Errno::EBADMSG);
    };
    // SAFETY: the kernel has just made these descriptors for us.
    let own = |descriptor| unsafe { File::from_raw_fd(descriptor) };
    let files: Vec<File> = descriptors.into_iter().map(own).collect();
    let ring = files.first().and_then(Ring::map).ok_or(Errno::EBADMSG)?;
    Ok(Some((Greeting::from_words(greeting.map(u64::from_ne_bytes)), ring)))
}

fn has_exited(pid: i32) -> bool {
    // A process that cannot be seen from here has a pid of zero, and is taken to be alive.
    if pid <= 0 {
        return false;
    }
    if nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid), None) == Err(Errno::ESRCH) {
        return true;
    }
    let status = std::fs::read(format!("/proc/{pid}/status")).unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    // A leader that has left its other threads running looks like a zombie too.
    status.contains("\nState:\tZ") && status.contains("\nThreads:\t1\n")
}
