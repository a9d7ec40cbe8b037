//! Lends the terminal to a program that has made a process group of its own.
//!
//! The shell gave the terminal to the recorder's group. A program that leaves that group would be
//! stopped as soon as it read from the terminal.

use std::fs::File;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, getpgrp, tcgetpgrp, tcsetpgrp};

use super::procfs;
use super::relay::has_taken_our_place;

pub(super) struct Terminal {
    /// `None` if the recorder has no terminal.
    device: Option<File>,
    program: Pid,
    /// Another command of the pipeline, such as a pager, has asked for the terminal.
    is_wanted_by_pipeline: bool,
}

impl Terminal {
    /// A recorder that is part of another program leaves that program's terminal alone.
    pub fn new(program: Pid, is_standalone: bool) -> Self {
        let device = if is_standalone { File::open("/dev/tty").ok() } else { None };
        Self { device, program, is_wanted_by_pipeline: false }
    }

    /// Gives the terminal to the program's group, if that needs it. Returns whether it did so now.
    pub fn lend(&self) -> bool {
        if self.device.is_none() || self.is_wanted_by_pipeline {
            return false;
        }
        if !has_taken_our_place(self.program) || !self.pass(getpgrp(), self.program) {
            return false;
        }
        // One of its processes may have reached for the terminal already.
        let is_stopped_member = |pid| {
            procfs::stat(pid).is_some_and(|stat| stat.group == self.program && stat.is_stopped)
        };
        if procfs::pids().into_iter().any(is_stopped_member) {
            let _ = killpg(self.program, Signal::SIGCONT);
        }
        true
    }

    /// Takes the terminal from a program that has stopped or ended. If a key did that, the rest of
    /// the pipeline, which is in our group, has not had the key's signal.
    pub fn take_back_after(&self, signal: Option<i32>) {
        let keys = [Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTSTP];
        let key = keys.into_iter().find(|&key| Some(key as i32) == signal);
        if self.take_back()
            && let Some(key) = key
        {
            let _ = killpg(getpgrp(), key);
        }
    }

    /// Returns whether the program's group had it.
    fn take_back(&self) -> bool {
        self.pass(self.program, getpgrp())
    }

    /// Answers the signal that stops our group when one of its members reaches for the terminal.
    /// Returns false if the terminal was not ours to give.
    pub fn return_to_pipeline(&mut self) -> bool {
        if !self.take_back() {
            return false;
        }
        self.is_wanted_by_pipeline = true;
        let _ = killpg(getpgrp(), Signal::SIGCONT);
        true
    }

    fn pass(&self, from: Pid, to: Pid) -> bool {
        let Some(device) = &self.device else { return false };
        tcgetpgrp(device) == Ok(from) && tcsetpgrp(device, to).is_ok()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.take_back();
    }
}
