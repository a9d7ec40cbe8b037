//! Receives the agents' rings, and reads their messages.

use std::collections::BTreeMap;
use std::path::Path;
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
use crate::backends::host;
use crate::lock;
use crate::profile::Notice;

/// One delivery takes about this many words, which bounds the recorder's memory.
const WORDS_A_DELIVERY: usize = 1 << 17;
/// However many streams there are, each gets at least this part of a delivery.
const SMALLEST_SHARE: usize = WORDS_A_DELIVERY / 32;
/// How soon the end of a process is seen, and so how well its time is known. With many processes
/// each look is dear, so there are fewer.
const LOOK_FOR_EXITS_EVERY: Duration = Duration::from_millis(50);
const LOOK_FOR_EXITS_AT_LEAST_EVERY: Duration = Duration::from_secs(1);
const TIME_FOR_EACH_PROCESS: Duration = Duration::from_millis(5);

/// A process that has sent a ring.
struct Sender {
    pid: Pid,
    key: u64,
    has_exited: bool,
    /// When it was last seen running. `None` once an `exec` has put another in its place.
    alive_ns: Option<u64>,
    /// `None` for the program itself, whose end the profile holds.
    fate: Option<Fate>,
    streams: BTreeMap<u64, Chain>,
}

/// What needs time to follow an order, by pid, process key and id, with the last that it followed.
type Followers = BTreeMap<(Pid, u64, u64), Switch>;

/// An `exec` gives a process a new key, and ends its followers without a word.
fn forget_before_exec(followers: &mut Followers, pid: Pid, key: u64) {
    followers.retain(|&(other_pid, other_key, _), _| other_pid != pid || other_key == key);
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
    last_number: u64,
    followers: Followers,
    choices: Vec<(Pid, Choice)>,
    has_lost_ring: bool,
    has_backlog: bool,
    /// All that was sent before this host time has been delivered.
    pub caught_up_ns: u64,
    /// Since when the streams have had their marks, while there is a backlog.
    marked_ns: Option<u64>,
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
            last_number: 0,
            followers: BTreeMap::new(),
            choices: Vec::new(),
            has_lost_ring: false,
            has_backlog: false,
            caught_up_ns: 0,
            marked_ns: None,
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

    /// The running processes in which `switch` does not hold yet. The agents can already see it.
    pub fn followers_behind(&mut self, switch: Switch) -> Vec<Pid> {
        self.accept();
        let agent = self.workspace.agent();
        // After an `exec` the process lives on, and its agent does not.
        let has_agent = |pid| match procfs::mapped_files(pid) {
            Ok(paths) => paths.iter().any(|path| agent == Path::new(path)),
            Err(_) => !procfs::has_exited(pid),
        };
        self.followers.retain(|&(pid, ..), followed| *followed >= switch || has_agent(pid));
        let behind = self.followers.iter().filter(|(_, followed)| **followed < switch);
        let mut pids: Vec<_> = behind.map(|(&(pid, ..), _)| pid).collect();
        pids.dedup();
        pids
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
            Greeting::Followed { process_key, id, switch } => {
                forget_before_exec(&mut self.followers, pid, process_key);
                self.followers.insert((pid, process_key, id), switch);
                self.followers.retain(|_, followed| *followed != Switch::ALL);
            }
            Greeting::Chose(choice) => self.choices.push((pid, choice)),
            Greeting::Ring(place) => {
                forget_before_exec(&mut self.followers, pid, place.process_key);
                rings.push((pid, place, file.as_ref().and_then(Ring::map)));
            }
        });
        census.take_announcements(announcements);
        drop(census);
        for (pid, place, ring) in rings {
            let Some(ring) = ring else {
                self.has_lost_ring = true;
                continue;
            };
            let sender = self.sender(pid, place.process_key);
            sender.streams.entry(place.stream).or_default().add(place.index, ring);
        }
    }

    fn sender(&mut self, pid: Pid, key: u64) -> &mut Sender {
        let number = *self.numbers.entry(key).or_insert_with(|| {
            for earlier in self.senders.values_mut().filter(|earlier| earlier.pid == pid) {
                earlier.alive_ns = None;
            }
            self.last_number += 1;
            self.last_number
        });
        self.senders.entry(number).or_insert_with(|| Sender {
            pid,
            key,
            has_exited: false,
            alive_ns: Some(0),
            fate: if pid == self.program { None } else { Fate::watch(pid) },
            streams: BTreeMap::new(),
        })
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
        let now_ns = host::now_ns();
        for sender in self.senders.values_mut() {
            sender.has_exited = sender.has_exited || procfs::has_exited(sender.pid);
            if !sender.has_exited && sender.alive_ns.is_some() {
                sender.alive_ns = Some(now_ns);
            }
        }
        self.followers.retain(|&(pid, ..), _| !procfs::has_exited(pid));
    }

    /// Call it after a delivery. Every ring that was made before `began_ns` has been taken.
    fn note_progress(&mut self, began_ns: u64) {
        if !self.has_backlog {
            self.caught_up_ns = began_ns;
            self.marked_ns = None;
            return;
        }
        // A backlog can last for ever. Nothing would be folded then, were it not for the marks.
        let mut streams = self.senders.values().flat_map(|sender| sender.streams.values());
        if let Some(marked_ns) = self.marked_ns {
            if !streams.all(Chain::has_reached_mark) {
                return;
            }
            self.caught_up_ns = marked_ns;
        }
        self.marked_ns = Some(began_ns);
        self.senders.values_mut().flat_map(|it| it.streams.values_mut()).for_each(Chain::mark);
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
            self.numbers.remove(&sender.key);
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
    fn deliver_last_sight(&self, process: u64, deliveries: &mut Vec<Delivery<Words>>) {
        if let Some(host_ns) = self.alive_ns {
            deliveries.push(Delivery::Alive { process, host_ns });
        }
    }

    fn deliver_exit(&self, process: u64, deliveries: &mut Vec<Delivery<Words>>) {
        self.deliver_last_sight(process, deliveries);
        deliveries.push(Delivery::Exited { process });
        if let Some(notice) = self.fate.as_ref().and_then(Fate::notice) {
            deliveries.push(Delivery::Notice(notice));
        }
    }
}

impl Transport for Inbox {
    fn deliver(&mut self) -> Vec<Delivery<Words>> {
        let began_ns = host::now_ns();
        // Exits first: all that an exited process sent is then certain to be found below.
        let period = TIME_FOR_EACH_PROCESS * self.senders.len() as u32;
        let period = period.clamp(LOOK_FOR_EXITS_EVERY, LOOK_FOR_EXITS_AT_LEAST_EVERY);
        if self.looked_for_exits.elapsed() > period {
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
        self.note_progress(began_ns);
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
                sender.deliver_last_sight(process, &mut deliveries);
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
