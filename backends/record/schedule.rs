//! When recording pauses and resumes. Times are on the host clock.
//!
//! The recorder's orders hold for every process. Under `--paused` a process can then choose the
//! opposite for itself, until the next order. The profile counts as recording while any process has
//! chosen to, and as paused while any has chosen that.

use std::collections::BTreeSet;
use std::time::Duration;

use nix::unistd::Pid;

use super::options::RecordOptions;
use super::procfs;
use super::protocol::control::{Choice, Switch};
use crate::backends::host::now_ns;
use crate::profile::Pause;

pub(super) struct Schedule {
    began_ns: u64,
    switch: Switch,
    /// The processes that have chosen the opposite of `switch`.
    overruling: BTreeSet<Pid>,
    paused_since: Option<u64>,
    resume_at: Option<u64>,
    pause_at: Option<u64>,
    /// How long to record for, until recording has been on for the first time.
    duration: Option<Duration>,
    finished_pauses: Vec<Pause>,
}

fn after(ns: u64, duration: Duration) -> u64 {
    ns.saturating_add(duration.as_nanos().try_into().unwrap_or(u64::MAX))
}

impl Schedule {
    pub fn new(options: &RecordOptions) -> Self {
        let began_ns = now_ns();
        let starts_paused = match options.delay {
            Some(delay) => !delay.is_zero(),
            None => options.start_paused,
        };
        let mut schedule = Self {
            began_ns,
            switch: Switch::NONE.next(starts_paused),
            overruling: BTreeSet::new(),
            paused_since: None,
            resume_at: None,
            pause_at: None,
            duration: options.duration,
            finished_pauses: Vec::new(),
        };
        if starts_paused {
            schedule.resume_at = options.delay.map(|delay| after(began_ns, delay));
        }
        schedule.note_state(began_ns);
        schedule
    }

    pub fn is_paused(&self) -> bool {
        self.paused_since.is_some()
    }

    /// The latest order.
    pub fn switch(&self) -> Switch {
        self.switch
    }

    /// Resumes or pauses if it is time to, and forgets the choices of processes that have ended.
    pub fn advance(&mut self) {
        let now = now_ns();
        if self.resume_at.take_if(|at| *at <= now).is_some() {
            self.resume();
        } else if self.pause_at.take_if(|at| *at <= now).is_some() {
            self.pause();
        } else if self.overruling.first().is_some_and(|&pid| procfs::has_exited(pid)) {
            // While one is left the state is the same, so only the first need be looked at.
            self.overruling.retain(|&pid| !procfs::has_exited(pid));
            self.note_state(now_ns());
        }
    }

    pub fn pause(&mut self) {
        self.order(true);
    }

    pub fn resume(&mut self) {
        self.order(false);
    }

    fn order(&mut self, is_pause: bool) {
        self.switch = self.switch.next(is_pause);
        self.overruling.clear();
        self.note_state(now_ns());
    }

    pub fn take_choice(&mut self, pid: Pid, choice: Choice) {
        if choice.switch != self.switch {
            return;
        }
        if choice.is_recording == self.switch.is_pause() {
            self.overruling.insert(pid);
        } else {
            self.overruling.remove(&pid);
        }
        self.note_state(choice.host_ns);
    }

    /// Begins or ends a pause at `host_ns`, if the state has changed.
    fn note_state(&mut self, host_ns: u64) {
        let is_overruled = !self.overruling.is_empty();
        if self.switch.is_pause() != is_overruled {
            self.paused_since.get_or_insert(host_ns);
            return;
        }
        if let Some(duration) = self.duration.take() {
            self.pause_at = Some(after(host_ns, duration));
        }
        if let Some(pause) = self.pause_until(host_ns) {
            self.finished_pauses.push(pause);
        }
        self.paused_since = None;
    }

    /// The present pause, as if it ended at `end_ns`.
    pub fn pause_until(&self, end_ns: u64) -> Option<Pause> {
        let begin_ns = self.paused_since?;
        Some(Pause {
            begin_ns,
            end_ns: end_ns.max(begin_ns),
            program_began_ns: Some(self.began_ns),
        })
    }

    /// The pauses that have ended since the last call.
    pub fn take_finished_pauses(&mut self) -> Vec<Pause> {
        std::mem::take(&mut self.finished_pauses)
    }
}
