//! Receives the agents' rings, and reads their messages.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use nix::errno::Errno;
use nix::unistd::Pid;

use super::census::Census;
use super::chain::{Chain, Progress, Ring};
use super::delivery::{Delivery, Transport, Words};
use super::fate::Fate;
use super::listener::{Arrival, Listener};
use super::procfs;
use super::protocol::control::{Choice, Greeting, Switch};
use super::translation::NO_SHARED_MEMORY;
use super::workspace::Workspace;
use crate::lock;
use crate::profile::Notice;

/// One delivery takes about this many words, which bounds the recorder's memory.
const WORDS_A_DELIVERY: usize = 1 << 17;
/// However many streams there are, each gets at least this part of a delivery.
const SMALLEST_SHARE: usize = WORDS_A_DELIVERY / 32;
const LOOK_FOR_EXITS_EVERY: Duration = Duration::from_secs(1);

/// A process that has sent a ring.
struct Sender {
    pid: Pid,
    has_exited: bool,
    /// `None` for the program itself, whose end the profile holds.
    fate: Option<Fate>,
    streams: BTreeMap<u64, Chain>,
}

pub(super) struct Inbox {
    pub workspace: Arc<Workspace>,
    program: Pid,
    listener: Listener,
    census: Arc<Mutex<Census>>,
    /// By their numbers in deliveries.
    senders: BTreeMap<u64, Sender>,
    /// The number of each process's key.
    numbers: HashMap<u64, u64>,
    /// The processes that need time to follow an order, each with the last that it has followed.
    followers: BTreeMap<Pid, Switch>,
    choices: Vec<(Pid, Choice)>,
    has_lost_ring: bool,
    has_backlog: bool,
    looked_for_exits: Instant,
}

impl Inbox {
    pub fn new(
        workspace: Arc<Workspace>,
        program: Pid,
        listener: Listener,
        census: Arc<Mutex<Census>>,
    ) -> Self {
        Self {
            workspace,
            program,
            listener,
            census,
            senders: BTreeMap::new(),
            numbers: HashMap::default(),
            followers: BTreeMap::new(),
            choices: Vec::new(),
            has_lost_ring: false,
            has_backlog: false,
            looked_for_exits: Instant::now(),
        }
    }

    /// Takes the rings that have arrived, and returns whether a delivery would hold a message.
    pub fn poll(&mut self) -> bool {
        self.accept();
        self.senders.values().any(|sender| sender.streams.values().any(Chain::has_messages))
    }

    /// Brings up to date what is known of the processes. Returns whether any of the program's, or any
    /// other that has loaded the agent, is running.
    pub fn look_at_processes(&mut self) -> bool {
        let is_any_in_tree = lock(&self.census).look_at_all();
        self.accept();
        self.look_for_exits();
        is_any_in_tree || self.senders.values().any(|sender| !sender.has_exited)
    }

    /// The pauses and resumptions that processes have chosen since the last call.
    pub fn take_choices(&mut self) -> Vec<(Pid, Choice)> {
        std::mem::take(&mut self.choices)
    }

    /// Whether the last delivery left much behind.
    pub fn has_backlog(&self) -> bool {
        self.has_backlog
    }

    /// Takes the greetings that have arrived.
    pub fn accept(&mut self) {
        let mut rings = Vec::new();
        let mut announcements = Vec::new();
        // Locked first: a process that it knows to have ended has then sent all that it ever will.
        let mut census = lock(&self.census);
        self.listener.accept(|Arrival { pid, greeting, file }| match greeting {
            Greeting::Attached(api) => announcements.push((pid, api)),
            Greeting::Followed(switch) => {
                self.followers.insert(pid, switch);
            }
            Greeting::Chose(choice) => self.choices.push((pid, choice)),
            Greeting::Ring(place) => rings.push((pid, place, file.as_ref().and_then(Ring::map))),
        });
        census.take_announcements(announcements);
        drop(census);
        for (pid, place, ring) in rings {
            let Some(ring) = ring else {
                self.has_lost_ring = true;
                continue;
            };
            let next_number = self.numbers.len() as u64 + 1;
            let number = *self.numbers.entry(place.process_key).or_insert(next_number);
            let fate = || if pid == self.program { None } else { Fate::watch(pid) };
            let new = || Sender { pid, has_exited: false, fate: fate(), streams: BTreeMap::new() };
            let sender = self.senders.entry(number).or_insert_with(new);
            sender.streams.entry(place.stream).or_default().add(place.index, ring);
        }
    }

    fn dropped(&self, count: u64) -> Delivery<Words> {
        match self.workspace.control().last_error.load(Relaxed) {
            0 => Delivery::Dropped(count),
            number => {
                let cause =
                    format!("{NO_SHARED_MEMORY}: {}", Errno::from_raw(number as i32).desc());
                Delivery::Notice(Notice::Dropped { count, cause })
            }
        }
    }

    fn look_for_exits(&mut self) {
        self.looked_for_exits = Instant::now();
        for sender in self.senders.values_mut() {
            sender.has_exited = sender.has_exited || procfs::has_exited(sender.pid);
        }
        self.followers.retain(|&pid, _| !procfs::has_exited(pid));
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
            sender.deliver_exit(process, deliveries);
            self.senders.remove(&process);
        }
        if !messages.is_empty() {
            deliveries.push(Delivery::Messages { process, messages });
        }
        if is_garbled {
            deliveries.push(Delivery::Garbled { process });
        }
    }
}

impl Sender {
    fn deliver_exit(&self, process: u64, deliveries: &mut Vec<Delivery<Words>>) {
        deliveries.push(Delivery::Exited { process });
        if let Some(notice) = self.fate.as_ref().and_then(Fate::notice) {
            deliveries.push(Delivery::Notice(notice));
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
            deliveries.push(self.dropped(dropped));
        }
        if std::mem::take(&mut self.has_lost_ring) {
            deliveries.push(Delivery::LostRing);
        }
        deliveries
    }

    fn close(&mut self) -> Vec<Delivery<Words>> {
        self.look_at_processes();
        let mut deliveries = self.deliver();
        let mut still_running = Vec::new();
        for (process, sender) in std::mem::take(&mut self.senders) {
            if sender.has_exited {
                sender.deliver_exit(process, &mut deliveries);
            } else {
                deliveries.push(Delivery::StillRunning { process });
                still_running.push(sender.pid);
            }
        }
        let gaps = lock(&self.census).finish(&still_running);
        deliveries.extend(gaps.into_iter().map(Delivery::Notice));
        let control = self.workspace.control();
        let unsent = control.unsent.load(Relaxed);
        if unsent > 0 {
            deliveries.push(self.dropped(unsent));
        }
        deliveries.push(Delivery::Closed { loads: control.loads.load(Relaxed) });
        deliveries
    }
}
