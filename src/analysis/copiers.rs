//! Finds the threads that only copy for another, as one that prefetches batches does.
//!
//! Such a thread's copy can end a gap, but the device was waiting for a kernel. So the gap is
//! explained by what the thread that launches the kernels was doing.

use foldhash::HashMap;

use super::interval::{Activity, Interval, Launch};
use super::join::{ROOT, Thread};

enum Role {
    /// It has only copied, from when the device had run this many kernels.
    Copies(u64),
    LaunchesKernels,
}

/// The threads of one device.
#[derive(Default)]
pub(super) struct Copiers {
    roles: HashMap<Thread, Role>,
    kernels: u64,
    /// The thread of the latest kernel.
    launcher: Thread,
}

impl Copiers {
    #[inline]
    pub fn add(&mut self, command: &Interval) {
        let thread = command.launch.thread;
        if matches!(command.activity, Activity::Compute | Activity::Communication) {
            self.kernels += 1;
            if thread != self.launcher {
                self.launcher = thread;
                self.roles.insert(thread, Role::LaunchesKernels);
            }
        } else if thread != self.launcher {
            self.roles.entry(thread).or_insert(Role::Copies(self.kernels));
        }
    }

    /// If such a thread has launched `command`: the same, as if the thread of the kernels had.
    #[inline]
    pub fn hand_over(&self, command: &Interval) -> Option<Interval> {
        let thread = command.launch.thread;
        if thread == self.launcher
            || thread.process != self.launcher.process
            || !matches!(command.activity, Activity::Upload | Activity::Download)
        {
            return None;
        }
        // A new thread may be about to launch kernels of its own.
        if !matches!(self.roles.get(&thread), Some(&Role::Copies(from)) if from < self.kernels) {
            return None;
        }
        let launch = Launch { thread: self.launcher, line: ROOT, ..command.launch };
        // As a download, it would count as a wait of that thread.
        Some(Interval { launch, activity: Activity::Other, ..*command })
    }
}
