//! Finds every process that descends from the program.
//!
//! Tracing the program's forks would change how it runs, so `/proc` is listed instead. A standalone
//! recorder adopts orphans, so that a daemon's line of parents still leads to it.

use foldhash::{HashMap, HashSet};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::Pid;

use super::procfs::{self, Stat};

/// How a process is known as the program's once its parent has ended.
pub(super) enum Orphans {
    /// It becomes the recorder's child.
    Adopted,
    /// The recorder has children of its own, so it looks for this text in the environment.
    KnownByVariable(String),
}

pub(super) struct Tree {
    program: Pid,
    orphans: Orphans,
    members: HashSet<Pid>,
    /// Each process of the machine, and whether it is one of the program's.
    listed: HashMap<Pid, bool>,
    /// While this stays the same, no process has started.
    last_pid: Option<u64>,
    /// A process gets its pid a moment before it is listed, so one more listing is needed.
    is_listing_settled: bool,
}

impl Tree {
    /// `witness` is a child of the recorder that is no part of the tree.
    pub fn new(program: Pid, witness: Option<Pid>, orphans: Orphans) -> Self {
        let mut listed = HashMap::default();
        listed.insert(program, true);
        if let Some(witness) = witness {
            listed.insert(witness, false);
        }
        let members = [program].into_iter().collect();
        Self { program, orphans, members, listed, last_pid: None, is_listing_settled: false }
    }

    /// The processes that are running now. Orphans that have ended are reaped.
    pub fn running(&mut self) -> Vec<(Pid, Stat)> {
        self.find_new();
        let mut running = Vec::new();
        self.members.retain(|&pid| {
            let Some(stat) = procfs::stat(pid) else { return false };
            if !stat.is_zombie {
                running.push((pid, stat));
            } else if stat.parent == Pid::this() && pid != self.program {
                let _ = waitpid(pid, Some(WaitPidFlag::WNOHANG | WaitPidFlag::__WALL));
            }
            true
        });
        running.sort_by_key(|&(pid, _)| pid);
        running
    }

    fn find_new(&mut self) {
        let last_pid = procfs::last_pid();
        let is_unchanged = last_pid.is_some() && last_pid == self.last_pid;
        if is_unchanged && self.is_listing_settled {
            return;
        }
        self.last_pid = last_pid;
        self.is_listing_settled = is_unchanged;
        let pids: HashSet<Pid> = procfs::pids().into_iter().collect();
        self.listed.retain(|pid, _| pids.contains(pid));
        for &pid in &pids {
            self.classify(pid);
        }
    }

    /// Whether the process is one of the program's. `None` if it, or its parent, has just ended.
    fn classify(&mut self, pid: Pid) -> Option<bool> {
        let mut unknown = Vec::new();
        let mut next = pid;
        let is_member = loop {
            if next == Pid::this() {
                break matches!(self.orphans, Orphans::Adopted) && !unknown.is_empty();
            }
            if let Some(&is_member) = self.listed.get(&next) {
                break is_member;
            }
            if next.as_raw() == 0 || unknown.contains(&next) {
                break false;
            }
            let Some(stat) = procfs::stat(next) else {
                self.is_listing_settled = false;
                return None;
            };
            unknown.push(next);
            if let Orphans::KnownByVariable(text) = &self.orphans
                && procfs::environment(next).is_ok_and(|all| all.iter().any(|it| it.contains(text)))
            {
                break true;
            }
            next = stat.parent;
        };
        for pid in unknown {
            self.listed.insert(pid, is_member);
            if is_member {
                self.members.insert(pid);
            }
        }
        Some(is_member)
    }
}
