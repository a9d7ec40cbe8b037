//! Acknowledges the recorder's orders to pause and resume, for an API that needs time to follow them.
//!
//! An API whose hooks ask `is_recording` at each launch needs none of this: an order holds there as
//! soon as it is given.

use std::io;

use crate::process::Process;
use crate::protocol::control::{Greeting, Switch};

/// While it lives, `gpuscope control` waits for this process.
pub struct Follower {
    process: &'static Process,
    /// Tells it from the process's other followers.
    id: u64,
    acknowledged: Switch,
    /// What was last applied. The program's own choice changes it with no order.
    was_recording: bool,
}

impl Follower {
    /// Make it before first asking `is_recording`, or an order could come between, unawaited.
    pub fn new(process: &'static Process) -> Self {
        let id = process.new_id();
        let follower = Self { process, id, acknowledged: Switch::NONE, was_recording: false };
        let _ = follower.acknowledge(Switch::NONE);
        follower
    }

    /// If there is a new order or choice, has `apply` make it hold, and then tells the recorder.
    /// `apply` is given whether to record, which may be as it was.
    pub fn follow(&mut self, apply: impl FnOnce(bool)) {
        let link = self.process.link;
        let switch = link.switch();
        let is_recording = link.is_recording();
        if switch == self.acknowledged && is_recording == self.was_recording {
            return;
        }
        apply(is_recording);
        self.was_recording = is_recording;
        // After a failure the next call tries again.
        if link.is_closed() || self.acknowledge(switch).is_ok() {
            self.acknowledged = switch;
        }
    }

    fn acknowledge(&self, switch: Switch) -> io::Result<()> {
        let process_key = self.process.key;
        self.process.link.greet(Greeting::Followed { process_key, id: self.id, switch })
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        let _ = self.acknowledge(Switch::ALL);
    }
}
