//! Acknowledges the recorder's orders to pause and resume, for an API that needs time to follow them.
//!
//! An API whose hooks ask `is_recording` at each launch needs none of this: an order holds there as
//! soon as it is given.

use crate::link::Link;
use crate::protocol::control::{Greeting, Switch};

/// While it lives, `gpuscope control` waits for this process. A process has at most one.
pub struct Follower {
    link: &'static Link,
    acknowledged: Switch,
    /// What was last applied. The program's own choice changes it with no order.
    was_recording: bool,
}

impl Follower {
    /// Make it before first asking `is_recording`, or an order could come between, unawaited.
    pub fn new(link: &'static Link) -> Self {
        let _ = link.greet(Greeting::Followed(Switch::NONE));
        Self { link, acknowledged: Switch::NONE, was_recording: false }
    }

    /// Whether there is an order to follow.
    pub fn has_request(&self) -> bool {
        self.link.switch() != self.acknowledged
    }

    /// If there is a new order or choice, has `apply` make it hold, and then tells the recorder.
    /// `apply` is given whether to record, which may be as it was.
    pub fn follow(&mut self, apply: impl FnOnce(bool)) {
        let switch = self.link.switch();
        let is_recording = self.link.is_recording();
        if switch == self.acknowledged && is_recording == self.was_recording {
            return;
        }
        apply(is_recording);
        self.was_recording = is_recording;
        // After a failure the next call tries again.
        if self.link.is_closed() || self.link.greet(Greeting::Followed(switch)).is_ok() {
            self.acknowledged = switch;
        }
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        let _ = self.link.greet(Greeting::Followed(Switch::ALL));
    }
}
