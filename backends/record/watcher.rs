//! The thread that takes the census, which must go on while the recorder opens its backends.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use nix::time::{ClockId, clock_gettime};

use super::census::Census;
use crate::{At, Result, lock};

/// A GPU driver takes longer than this to start, so a process that has one is seen with it.
const REST_WHILE_ACTIVE: Duration = Duration::from_millis(5);
const REST_WHILE_QUIET: Duration = Duration::from_millis(15);
/// Where looks are dear, the thread rests this many times as long as it works, up to a limit.
const REST_FACTOR: u32 = 10;
const LONGEST_REST: Duration = Duration::from_millis(30);

/// The thread ends when this is dropped.
pub(super) struct Watcher {
    stop: Option<Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

impl Watcher {
    pub fn start(census: Arc<Mutex<Census>>) -> Result<Self> {
        let (stop, stopped) = mpsc::channel();
        let watch = move || {
            // One slow look, as the first is, must not hide a short process.
            let mut usual_cost = Duration::ZERO;
            loop {
                let began = processor_time();
                let mut census = lock(&census);
                census.look();
                let shortest =
                    if census.has_active() { REST_WHILE_ACTIVE } else { REST_WHILE_QUIET };
                drop(census);
                usual_cost = (7 * usual_cost + processor_time().saturating_sub(began)) / 8;
                let rest = (usual_cost * REST_FACTOR).clamp(shortest, LONGEST_REST);
                if stopped.recv_timeout(rest) != Err(RecvTimeoutError::Timeout) {
                    return;
                }
            }
        };
        let thread = thread::Builder::new().spawn(watch).at("watching the program's processes")?;
        Ok(Self { stop: Some(stop), thread: Some(thread) })
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.stop = None;
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

fn processor_time() -> Duration {
    clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).map_or(Duration::ZERO, Duration::from)
}
