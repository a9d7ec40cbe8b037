//! The thread that flushes CUPTI on a timer, follows pauses, and stops if the program takes CUPTI over.
//!
//! CUPTI does not say when another client has replaced our callbacks, and flushing after that would
//! disturb the program's own profiler. So before each flush the thread makes a harmless call that
//! leaves a record. The last flush took the thread's buffer back, so that record needs a new one,
//! and only if CUPTI is still ours does it ask us for it.

use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use super::buffers::Buffers;
use super::cupti::Cupti;
use super::driver::Driver;
use super::entry_points::SUCCESS;
use super::protocol::messages::CuFlushed;
use super::switches::Switches;
use crate::os::{self, lock};
use crate::per_process::{ApiState, PerProcess};
use crate::process::{Process, with_process};

const FLUSH_EVERY: Duration = Duration::from_millis(100);
/// Work is lost from the end of a pause until it is noticed.
const POLL_PAUSE_EVERY: Duration = Duration::from_millis(2);
/// The wait is bounded, since `exit` can be called with one of the driver's locks held.
const EXIT_PATIENCE: Duration = Duration::from_secs(10);
/// Gives back only the buffers whose commands have all finished, and so have their times.
const FLUSH_FINISHED: u32 = 0;
const FLUSH_FORCED: u32 = 1;

/// Asks for the last flush. The exit handler waits until the thread drops it.
struct ExitRequest {
    _is_waiting: Sender<()>,
}

/// The exit handler's way to the thread.
struct ExitChannel(Mutex<Option<Sender<ExitRequest>>>);

static EXIT_CHANNEL: PerProcess<ExitChannel> = PerProcess::new();

impl ApiState for ExitChannel {
    fn new(_: &'static Process, _: Option<&Self>) -> Self {
        Self(Mutex::new(None))
    }
}

pub struct Flusher {
    pub process: &'static Process,
    pub buffers: &'static Buffers,
    pub cupti: &'static Cupti,
    pub driver: Driver,
    pub switches: Switches,
    /// Whether the switches are on.
    pub is_on: bool,
    pub has_buffer_for_each_thread: bool,
}

impl Flusher {
    pub fn spawn(self) -> Result<(), String> {
        let (sender, exit_requests) = mpsc::channel();
        *lock(&EXIT_CHANNEL.get(self.process).0) = Some(sender);
        os::at_exit(flush_at_exit);
        let spawned = os::spawn(move || {
            with_process(|_| self.run(&exit_requests));
        });
        spawned.map_err(|error| format!("no thread could start to flush it: {error}"))
    }

    fn run(mut self, exit_requests: &Receiver<ExitRequest>) {
        let mut has_driver_started = false;
        loop {
            let exit_request = self.sleep(exit_requests);
            // Read first, because asking for the devices can take this thread's buffer too.
            let requested = self.buffers.requested();
            if !has_driver_started {
                has_driver_started = self.send_devices();
            }
            // Until the driver has started, no call leaves a record. And where threads share a
            // buffer, our record can go into one that is already lent.
            let may_share = !self.has_buffer_for_each_thread && self.buffers.are_some_lent();
            if has_driver_started && !may_share && !self.is_still_ours(requested) {
                return self.report_takeover();
            }
            if exit_request.is_some() {
                return self.flush_last(has_driver_started && may_share);
            }
            self.follow_pause();
            // SAFETY: the callbacks are registered.
            unsafe { (self.cupti.flush_all)(FLUSH_FINISHED) };
            self.buffers.flushed(CuFlushed { is_last: 0 });
            self.process.flush();
        }
    }

    /// Sleeps until the next flush is due, a pause ends, or the process exits.
    fn sleep(&self, exit_requests: &Receiver<ExitRequest>) -> Option<ExitRequest> {
        let can_resume = !self.is_on && !self.process.link.is_closed();
        let step = if can_resume { POLL_PAUSE_EVERY } else { FLUSH_EVERY };
        let began = Instant::now();
        loop {
            if let Ok(request) = exit_requests.recv_timeout(step) {
                return Some(request);
            }
            if self.process.is_recording() || began.elapsed() >= FLUSH_EVERY {
                return None;
            }
        }
    }

    /// Returns false until the driver has started.
    fn send_devices(&self) -> bool {
        let Some(devices) = self.driver.devices() else { return false };
        for device in &devices {
            self.buffers.send(device);
        }
        true
    }

    fn follow_pause(&mut self) {
        let is_wanted = self.process.is_recording();
        if self.is_on == is_wanted {
            return;
        }
        self.is_on = is_wanted;
        if let Err(why) = self.switches.set(self.cupti, is_wanted) {
            self.process.report_loss(format!("CUDA tracing did not pause or resume: {why}"));
        }
    }

    /// Whether a call of ours raises the count of requests above `requested`. See the module.
    fn is_still_ours(&self, requested: u64) -> bool {
        const SECOND_TRY_AFTER: Duration = Duration::from_millis(20);
        self.driver.version();
        if self.buffers.requested() > requested {
            return true;
        }
        std::thread::sleep(SECOND_TRY_AFTER);
        self.driver.version();
        self.buffers.requested() > requested
    }

    /// Threads that share a buffer can hide a takeover until all buffers have been forced back.
    fn flush_last(&self, may_hide_takeover: bool) {
        let requested = self.buffers.requested();
        // SAFETY: the callbacks are registered.
        let status = unsafe { (self.cupti.flush_all)(FLUSH_FORCED) };
        if may_hide_takeover && !self.is_still_ours(requested) {
            return self.report_takeover();
        }
        self.buffers.flushed(CuFlushed { is_last: (status == SUCCESS).into() });
    }

    fn report_takeover(&self) {
        self.process.report_loss(
            "the program took CUPTI over for a profiler of its own, so its later CUDA work is missing",
        );
        self.buffers.flushed(CuFlushed { is_last: 1 });
    }
}

extern "C" fn flush_at_exit() {
    let Some(channel) = EXIT_CHANNEL.existing() else { return };
    let Some(flusher) = lock(&channel.0).take() else { return };
    let (is_waiting, done) = mpsc::channel();
    if flusher.send(ExitRequest { _is_waiting: is_waiting }).is_ok() {
        let _ = done.recv_timeout(EXIT_PATIENCE);
    }
}
