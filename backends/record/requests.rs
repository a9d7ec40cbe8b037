//! The requests of `gpuscope control`, from their arrival until they are answered.

use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use nix::unistd::Pid;

use super::checkpoint::PendingCheckpoint;
use super::control::{Caller, Request, Server, State};
use super::inbox::Inbox;
use super::live_file::LiveFile;
use super::procfs;
use super::protocol::control::Switch;
use super::schedule::Schedule;
use crate::{Error, Result, lock};

/// How long a process may take to pause or resume.
const PATIENCE: Duration = Duration::from_secs(5);
/// By then the agents have reported what had finished when the snapshot was asked for.
const SNAPSHOT_DELAY: Duration = Duration::from_millis(150);

pub(super) struct Requests {
    server: Server,
    /// Each waits until every process has followed its order.
    orders: Vec<(Switch, Caller)>,
    snapshots: Vec<Caller>,
}

impl Requests {
    pub fn new(server: Server) -> Self {
        Self { server, orders: Vec::new(), snapshots: Vec::new() }
    }

    /// Takes the new requests, and puts their orders into the schedule.
    pub fn receive(&mut self, schedule: &mut Schedule) {
        for (request, caller) in self.server.take_requests() {
            match request {
                Request::Pause => schedule.pause(),
                Request::Resume => schedule.resume(),
                Request::Snapshot => {
                    self.snapshots.push(caller);
                    continue;
                }
            }
            self.orders.push((schedule.switch(), caller));
        }
    }

    /// Answers the orders that now hold, or have taken too long. The agents can see them all.
    pub fn acknowledge(&mut self, inbox: &Mutex<Inbox>) {
        for (switch, caller) in std::mem::take(&mut self.orders) {
            let behind = lock(inbox).followers_behind(switch);
            if behind.is_empty() {
                caller.answer(State::default());
            } else if caller.called_at.elapsed() > PATIENCE {
                caller.refuse(not_followed(switch, &behind));
            } else {
                self.orders.push((switch, caller));
            }
        }
    }

    /// A caller for whom a snapshot is due.
    pub fn next_snapshot(&mut self) -> Option<Caller> {
        if self.snapshots.first()?.called_at.elapsed() < SNAPSHOT_DELAY {
            return None;
        }
        Some(self.snapshots.remove(0))
    }
}

fn not_followed(switch: Switch, behind: &[Pid]) -> Error {
    let what = if switch.is_pause() { "paused" } else { "resumed" };
    let pid = behind[0];
    let state = if procfs::is_stopped(pid) { ", which is stopped," } else { "" };
    let mut message = format!("process {pid}{state} has not {what} within {PATIENCE:?}");
    if behind.len() > 1 {
        message += &format!(", nor have {} more", behind.len() - 1);
    }
    Error::unavailable(message)
        .with_remedy("the order stands, and holds there once the process runs")
}

pub(super) fn state(schedule: &Schedule, file: Option<&LiveFile>) -> State {
    // JSON holds only text.
    let file = file.map(|file| file.path().to_string_lossy().into_owned().into());
    State { is_paused: schedule.is_paused(), file }
}

/// Answers from a thread of its own, since the disk and the caller can both be slow.
pub(super) fn send_snapshot(caller: Caller, state: State, pending: Result<PendingCheckpoint>) {
    let answer = move || match pending.and_then(PendingCheckpoint::wait) {
        Ok(checkpoint) => caller.answer_with(state, &checkpoint.snapshot),
        Err(error) => caller.refuse(error),
    };
    // Without a thread the connection closes, which the caller reports.
    let _ = thread::Builder::new().spawn(answer);
}
