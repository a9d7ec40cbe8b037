//! Finds every process that descends from the program.
//!
//! Tracing the program's forks would change how it runs, so `/proc` is listed instead. A standalone
//! recorder adopts orphans, so that a daemon's line of parents still leads to it.

use foldhash::{HashMap, HashSet};
use nix::unistd::Pid;

use super::procfs;

/// How a process is known as the program's once its parent has ended.
pub(super) enum Orphans {
    /// It becomes the recorder's child.
    Adopted,
    /// The recorder has children of its own, so it looks for this text in the environment.
    KnownByVariable(String),
}

pub(super) struct Tree {
    orphans: Orphans,
    /// Each process of the machine, and whether it is one of the program's.
    listed: HashMap<Pid, bool>,
    /// Those of the program's that have not been handed out yet.
    found: Vec<Pid>,
    /// While this stays the same, no process has started.
    last_pid: Option<u64>,
    /// A process gets its pid a moment before it is listed, so one more listing is needed.
    is_listing_settled: bool,
}

impl Tree {
    /// Call it before the program starts. The recorder can have children already, such as the
    /// `tee` of a shell's `2> >(tee log)`, and they are not the program's.
    pub fn before_program(orphans: Orphans) -> Self {
        let listed = procfs::pids().into_iter().map(|pid| (pid, false)).collect();
        Self { orphans, listed, found: Vec::new(), last_pid: None, is_listing_settled: false }
    }

    /// `witness` is a child of the recorder that is no part of the tree.
    pub fn plant(&mut self, program: Pid, witness: Option<Pid>) {
        self.listed.insert(program, true);
        self.found.push(program);
        if let Some(witness) = witness {
            self.listed.insert(witness, false);
        }
    }

    /// The processes of the program that have started since the last call.
    pub fn take_new(&mut self) -> Vec<Pid> {
        let last_pid = procfs::last_pid();
        let is_unchanged = last_pid.is_some() && last_pid == self.last_pid;
        if !is_unchanged || !self.is_listing_settled {
            self.last_pid = last_pid;
            self.is_listing_settled = is_unchanged;
            let pids: HashSet<Pid> = procfs::pids().into_iter().collect();
            self.listed.retain(|pid, _| pids.contains(pid));
            for pid in pids {
                self.classify(pid);
            }
        }
        std::mem::take(&mut self.found)
    }

    /// Follows a process's parents up to one that is known.
    fn classify(&mut self, pid: Pid) {
        let mut unknown = Vec::new();
        let mut next = pid;
        let is_member = loop {
            if next == Pid::this() {
                break matches!(self.orphans, Orphans::Adopted);
            }
            if let Some(&is_member) = self.listed.get(&next) {
                break is_member || self.is_orphan(&unknown);
            }
            if next.as_raw() == 0 || unknown.contains(&next) {
                break self.is_orphan(&unknown);
            }
            let Some(stat) = procfs::stat(next) else {
                // It has just ended, and its children are about to have another parent.
                self.is_listing_settled = false;
                return;
            };
            unknown.push(next);
            next = stat.parent;
        };
        for pid in unknown {
            self.listed.insert(pid, is_member);
            if is_member {
                self.found.push(pid);
            }
        }
    }

    /// Whether the eldest of a line of new processes is an orphan of the program's.
    fn is_orphan(&self, line: &[Pid]) -> bool {
        let Orphans::KnownByVariable(text) = &self.orphans else { return false };
        let Some(&eldest) = line.last() else { return false };
        procfs::environment(eldest).is_ok_and(|all| all.iter().any(|it| it.contains(text)))
    }
}
