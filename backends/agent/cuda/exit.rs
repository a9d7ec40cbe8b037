//! The exit handler, which has the flusher's thread make the last flush.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use crate::os::{self, lock};
use crate::per_process::{ApiState, PerProcess};
use crate::process::Process;

/// The wait is bounded, since `exit` can be called with one of the driver's locks held.
const EXIT_PATIENCE: Duration = Duration::from_secs(10);

/// Asks for a last flush. The exit handler waits until the thread drops it.
pub struct ExitRequest {
    _is_waiting: Sender<()>,
}

/// The exit handler's way to the thread.
struct Exit {
    flusher: Mutex<Option<Sender<ExitRequest>>>,
    has_begun: AtomicBool,
}

static EXIT: PerProcess<Exit> = PerProcess::new();

impl ApiState for Exit {
    fn new(_: &'static Process, _: Option<&Self>) -> Self {
        Self { flusher: Mutex::new(None), has_begun: AtomicBool::new(false) }
    }
}

/// Installs the handler, and returns what it will ask.
pub fn requests(process: &'static Process) -> Receiver<ExitRequest> {
    let (sender, requests) = mpsc::channel();
    *lock(&EXIT.get(process).flusher) = Some(sender);
    os::at_exit(flush_at_exit);
    requests
}

/// An exit handler that runs after the agent's can still launch work, and wait for it.
pub fn flush_if_exiting() {
    if let Some(exit) = EXIT.existing().filter(|exit| exit.has_begun.load(Relaxed)) {
        flush(exit);
    }
}

/// It can be registered several times, and acts once.
pub extern "C" fn flush_at_exit() {
    if let Some(exit) = EXIT.existing().filter(|exit| !exit.has_begun.swap(true, Relaxed)) {
        flush(exit);
    }
}

fn flush(exit: &Exit) {
    // It is put back only if the thread answers.
    let Some(flusher) = lock(&exit.flusher).take() else { return };
    let (is_waiting, done) = mpsc::channel();
    if flusher.send(ExitRequest { _is_waiting: is_waiting }).is_ok()
        && done.recv_timeout(EXIT_PATIENCE) != Err(mpsc::RecvTimeoutError::Timeout)
    {
        *lock(&exit.flusher) = Some(flusher);
    }
}
