//! Decides what CUPTI is to record of a call, and whether it can be attached for it.

use std::sync::atomic::Ordering::Relaxed;

use super::state::{Begun, Tracer};
use crate::cuda::collector::Level;
use crate::cuda::protocol::launches::flag;
use crate::os::{self, lock};

/// After a launch that had to be timed, others are too for this long, since more tend to follow.
const LINGER_NS: u64 = 10_000_000;

const UNTIMED_NOTE: &str = "CUDA launches were counted and not timed until the GPU fell idle, since CUPTI cannot start beside a long kernel or a capture";

const MISSED_ALLOCATIONS: &str =
    "some CUDA allocations are missing, since CUPTI cannot start beside a long kernel or a capture";

impl Tracer {
    /// Switches CUPTI as a recorded launch needs it. Returns whether that took any time.
    #[inline]
    pub(super) fn aim_for_launch(&self, now_ns: u64, must_be_timed: bool) -> bool {
        let is_wanted =
            || must_be_timed || self.stretches.as_ref().is_none_or(|it| it.is_drawn(now_ns));
        if self.collector.would_attach() && is_wanted() && !self.await_idle_gpu() {
            return true;
        }
        let Some(stretches) = &self.stretches else { return self.collector.require(Level::Work) };
        if stretches.is_drawn(now_ns) {
            return self.collector.aim_for(Level::Work);
        }
        if must_be_timed {
            let has_waited = self.collector.require(Level::Work);
            self.lingers_until_ns.store(os::now_ns() + LINGER_NS, Relaxed);
            return has_waited;
        }
        now_ns >= self.lingers_until_ns.load(Relaxed) && self.collector.stop_timing()
    }

    #[inline]
    pub(super) fn flags(
        &self,
        now_ns: u64,
        is_recording: bool,
        is_traced: bool,
        must_be_timed: bool,
    ) -> u64 {
        let mut flags = if is_traced { flag::TRACED } else { 0 };
        if !is_recording {
            flags |= flag::PAUSED;
        } else if let Some(stretches) = &self.stretches
            && !must_be_timed
            && (!is_traced || stretches.is_drawn(now_ns))
        {
            flags |= flag::BY_CHANCE;
        }
        flags
    }

    pub(super) fn before_capture(&self) {
        self.collector.never_detach();
        // Memory can be allocated during the capture, when CUPTI cannot be attached.
        if self.process.is_recording() && self.collector.would_attach() && self.await_idle_gpu() {
            self.collector.require(Level::Memory);
        }
        self.collector.begin_capture();
        self.streams.expect_captures();
    }

    /// Memory is never sampled, so an allocation needs CUPTI whenever recording is on.
    pub(super) fn before_memory(&'static self, is_allocation: bool) -> Begun {
        if !self.process.is_recording() {
            self.collector.aim_for(Level::Nothing);
        } else if is_allocation && self.collector.would_attach() && !self.await_idle_gpu() {
            if lock(&self.notes).insert(MISSED_ALLOCATIONS.into()) {
                self.process.report_loss(MISSED_ALLOCATIONS);
            }
        } else if is_allocation || self.collector.is_attached() {
            self.channel.send_devices(self.driver);
            self.collector.require(Level::Memory);
        }
        Begun::Memory { begin_ns: os::now_ns(), _gate: self.collector.hold_level().0 }
    }

    /// Returns whether CUPTI can be attached.
    #[cold]
    fn await_idle_gpu(&self) -> bool {
        // Another thread may attach it meanwhile, and launch again.
        let is_ready =
            || !self.collector.would_attach() || self.streams.ask_if_idle(self.collector);
        if !self.collector.is_capturing() && self.draining.wait(is_ready) {
            return true;
        }
        if self.stretches.is_none() {
            self.note_once(UNTIMED_NOTE.into());
        }
        false
    }

    /// Work on a stream whose handle is gone would seem to run on, and keep CUPTI from attaching.
    pub(super) fn ask_while_possible(&self) {
        if self.collector.would_attach() {
            self.streams.ask_if_idle(self.collector);
        }
    }
}
