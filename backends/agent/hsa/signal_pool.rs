//! The signals that the agent gives to the packets of one queue.
//!
//! They are bare `amd_signal_t`s in host memory that the GPU can write. The runtime's own would each
//! take one of the driver's 4,096 events, and raise an interrupt that no one waits for.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use super::abi::{ALLOCATE, Handle, SUCCESS, Signal, USER_SIGNAL};
use super::messages::HsaDone;
use crate::os;
use crate::stream::Stream;

const SIGNALS_IN_CHUNK: usize = 1024;
/// 256 MiB of signals. A launch that finds none is counted and not timed.
const MOST_IN_FLIGHT: usize = 1 << 22;
/// Kernels can overtake each other, but only a few run at once.
const MOST_OVERTAKEN: usize = 64;

/// Its memory is the runtime's, so it must be dropped before that shuts down.
#[derive(Default)]
pub struct SignalPool {
    free: Vec<&'static Signal>,
    /// With the ids of their commands, oldest first.
    in_flight: VecDeque<(u64, &'static Signal)>,
    /// Kept so that a harvest allocates nothing.
    finished: Vec<(u64, &'static Signal)>,
}

impl SignalPool {
    /// Sees to it that a signal is free. Returns false if `region` has no memory for one.
    #[inline(always)]
    pub fn reserve(&mut self, region: Option<Handle>) -> bool {
        if self.free.is_empty()
            && let Some(region) = region
        {
            self.grow(region);
        }
        !self.free.is_empty()
    }

    /// The reserved signal, for the command `id`.
    #[inline(always)]
    pub fn lend(&mut self, id: u64) -> Handle {
        let Some(signal) = self.free.pop() else { return 0 };
        signal.value.store(1, Relaxed);
        signal.end_ticks.store(0, Relaxed);
        self.in_flight.push_back((id, signal));
        std::ptr::from_ref(signal) as Handle
    }

    #[cold]
    fn grow(&mut self, region: Handle) {
        let has_room = self.in_flight.len() < MOST_IN_FLIGHT
            && self.in_flight.try_reserve(SIGNALS_IN_CHUNK).is_ok();
        let mut address = 0;
        let bytes = SIGNALS_IN_CHUNK * size_of::<Signal>();
        // SAFETY: the region is one of the running runtime's.
        if !has_room || unsafe { ALLOCATE.original()(region, bytes, &mut address) } != SUCCESS {
            return;
        }
        // SAFETY: the memory is new, aligned to a page and never freed, and zeros are a signal.
        let chunk = unsafe {
            let start = address as *mut Signal;
            start.write_bytes(0, SIGNALS_IN_CHUNK);
            std::slice::from_raw_parts_mut(start, SIGNALS_IN_CHUNK)
        };
        for signal in chunk {
            signal.kind = USER_SIGNAL;
            self.free.push(signal);
        }
    }

    /// Reports up to `most` finished commands. Returns whether there may be more.
    pub fn harvest(&mut self, queue: u64, most: usize, stream: &mut Stream) -> bool {
        let mut overtaken = 0;
        while self.finished.len() < most && overtaken < MOST_OVERTAKEN {
            let Some(&(id, signal)) = self.in_flight.get(overtaken) else { break };
            if signal.value.load(Acquire) > 0 {
                overtaken += 1;
                continue;
            }
            self.in_flight.swap(0, overtaken);
            self.in_flight.pop_front();
            self.finished.push((id, signal));
        }
        if self.finished.is_empty() {
            return false;
        }
        let may_be_more = self.finished.len() == most;
        let seen_ns = os::now_ns();
        for (id, signal) in self.finished.drain(..) {
            let start_ticks = signal.start_ticks.load(Relaxed);
            let end_ticks = signal.end_ticks.load(Relaxed);
            stream.send(&HsaDone { queue, id, start_ticks, end_ticks, seen_ns, failed: 0 });
            self.free.push(signal);
        }
        may_be_more
    }

    /// Gives up on the commands in flight. Their signals are not used again: a GPU may yet write them.
    pub fn abandon(&mut self) {
        self.in_flight.clear();
    }
}
