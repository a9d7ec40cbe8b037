//! The signals that the agent gives to the packets of one queue.
//!
//! They are bare `amd_signal_t`s in host memory that the GPU can write. The runtime's own would each
//! take one of the driver's 4,096 events, and raise an interrupt that no one waits for.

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
    /// Where it gets more memory.
    pub region: Option<Handle>,
    free: Vec<&'static Signal>,
    /// With the ids of their commands, oldest first.
    lent: Vec<(u64, &'static Signal)>,
    /// How many at the front of `lent` have come back. Removing them each time would move the rest.
    returned: usize,
}

impl SignalPool {
    /// A signal for the command `id`. `None` if there is no memory for one.
    #[inline(always)]
    pub fn lend(&mut self, id: u64) -> Option<Handle> {
        let signal = match self.free.pop() {
            Some(signal) => signal,
            None => self.grow()?,
        };
        signal.value.store(1, Relaxed);
        signal.end_ticks.store(0, Relaxed);
        self.lent.push((id, signal));
        Some(std::ptr::from_ref(signal) as Handle)
    }

    /// Makes more signals, and takes one of them.
    #[cold]
    fn grow(&mut self) -> Option<&'static Signal> {
        let region = self.region?;
        let has_room = self.lent.len() - self.returned < MOST_IN_FLIGHT
            && self.lent.try_reserve(SIGNALS_IN_CHUNK).is_ok();
        let mut address = 0;
        let bytes = SIGNALS_IN_CHUNK * size_of::<Signal>();
        // SAFETY: the region is one of the running runtime's.
        if !has_room || unsafe { ALLOCATE.original()(region, bytes, &mut address) } != SUCCESS {
            return None;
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
        self.free.pop()
    }

    /// Reports up to `most` finished commands. Returns whether there may be more.
    pub fn harvest(&mut self, queue: u64, most: usize, stream: &mut Stream) -> bool {
        let first = self.returned;
        for index in first..self.lent.len() {
            if self.returned - first == most || index - self.returned == MOST_OVERTAKEN {
                break;
            }
            if self.lent[index].1.value.load(Acquire) <= 0 {
                self.lent.swap(self.returned, index);
                self.returned += 1;
            }
        }
        let count = self.returned - first;
        if count == 0 {
            return false;
        }
        let seen_ns = os::now_ns();
        for &(id, signal) in &self.lent[first..self.returned] {
            let start_ticks = signal.start_ticks.load(Relaxed);
            let end_ticks = signal.end_ticks.load(Relaxed);
            stream.send(&HsaDone { queue, id, start_ticks, end_ticks, seen_ns, failed: 0 });
            self.free.push(signal);
        }
        if self.returned >= self.lent.len() / 2 {
            self.lent.drain(..self.returned);
            self.returned = 0;
        }
        count == most
    }

    /// Gives up on the commands in flight. Their signals are not used again: a GPU may yet write them.
    pub fn abandon(&mut self) {
        self.lent.clear();
        self.returned = 0;
    }
}
