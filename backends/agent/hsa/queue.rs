//! The write index of one queue, which the agent holds back until the doorbell.
//!
//! The program moves a shadow of the index. At the doorbell the agent traces the packets that are
//! ready, in order, and only then moves the real one. Threads can share a queue, and one rings for
//! another's packets, so the caller is noted when a slot is reserved.
//!
//! A program can also write the index or the doorbell directly, unseen. Holding back would then
//! stall it. So the watcher submits packets that no one rings for, and if that goes on, or if the
//! real index moves, the queue is released: the program gets its index back, and is not traced there.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64};
use std::sync::{Mutex, MutexGuard};

use super::abi::{INVALID_PACKET, Packet, RawQueue, STORE_SIGNAL};
use super::caller::Caller;
use super::packets::{Context, PacketTracer};
use crate::os::lock;
use crate::process::with_process;

/// Set in the shadow index while the real one is in the program's hands.
const RELEASED: u64 = 1 << 63;
/// A thread can lose its processor just before it rings, but hardly this many times in a row.
const MOST_RESCUES: u32 = 3;
/// A thread reserves its slot before it waits for room, so reservations run ahead of the ring.
const LAPS: usize = 2;
const WRITTEN_DIRECTLY: &str =
    "the program writes an HSA queue's index or doorbell directly, so that queue is not traced";

/// The [`Caller`] that reserved a slot. The release of the packet's header publishes it.
#[derive(Default)]
struct Reservation {
    thread: AtomicU32,
    function: AtomicU32,
    call: AtomicU64,
    host_ns: AtomicU64,
    stack: AtomicU64,
}

impl Reservation {
    #[inline(always)]
    fn set(&self, caller: Caller) {
        self.thread.store(caller.thread, Relaxed);
        self.function.store(caller.function, Relaxed);
        self.call.store(caller.call, Relaxed);
        self.host_ns.store(caller.host_ns, Relaxed);
        self.stack.store(caller.stack, Relaxed);
    }

    #[inline(always)]
    fn get(&self) -> Caller {
        Caller {
            thread: self.thread.load(Relaxed),
            function: self.function.load(Relaxed),
            call: self.call.load(Relaxed),
            host_ns: self.host_ns.load(Relaxed),
            stack: self.stack.load(Relaxed),
        }
    }
}

/// It is never freed. When its queue is destroyed, it waits for another of the same size.
pub struct Queue {
    /// Null while it waits. It changes only under the lock.
    raw: AtomicPtr<RawQueue>,
    shadow_index: AtomicU64,
    reservations: Box<[Reservation]>,
    pub state: Mutex<QueueState>,
}

pub struct QueueState {
    pub packets: PacketTracer,
    /// The runtime gives every request for a cooperative queue the same one.
    pub users: u32,
    /// The real write index, as the agent left it.
    published: u64,
    /// The packet that the watcher last found waiting for a doorbell.
    waiting: Option<u64>,
    rescues: u32,
}

impl Queue {
    /// `size` is a power of two.
    pub fn new(context: &Context, size: u32) -> Self {
        let packets = PacketTracer::new(context);
        Self {
            raw: AtomicPtr::default(),
            shadow_index: AtomicU64::new(RELEASED),
            reservations: (0..LAPS * size as usize).map(|_| Reservation::default()).collect(),
            state: Mutex::new(QueueState {
                packets,
                users: 0,
                published: 0,
                waiting: None,
                rescues: 0,
            }),
        }
    }

    #[inline(always)]
    pub fn is(&self, raw: *const RawQueue) -> bool {
        self.raw.load(Acquire).cast_const() == raw
    }

    pub fn is_free_for(&self, size: u32) -> bool {
        self.is(std::ptr::null()) && self.reservations.len() == LAPS * size as usize
    }

    /// Serves a new queue, whose index stays the program's until [`hold_back`](Self::hold_back).
    ///
    /// # Safety
    /// `raw` stays alive until [`close`](Self::close).
    pub unsafe fn open(&self, raw: *const RawQueue) -> MutexGuard<'_, QueueState> {
        let mut state = lock(&self.state);
        state.users = 1;
        self.raw.store(raw.cast_mut(), Release);
        state
    }

    pub fn hold_back(&self, state: &mut QueueState) {
        let Some(raw) = self.raw() else { return };
        state.published = raw.write_index.load(Acquire);
        state.waiting = None;
        state.rescues = 0;
        self.shadow_index.store(state.published, Release);
    }

    pub fn close(&self, state: &mut QueueState) {
        self.release(state);
        state.packets.end_queue();
        self.raw.store(std::ptr::null_mut(), Release);
    }

    /// `None` if the index is the program's, as in the two functions below. `raw` is this queue.
    #[inline(always)]
    pub fn write_index(&self, context: &Context, raw: &RawQueue) -> Option<u64> {
        // Read in this order, the real index is ahead only if the program has moved it.
        let real = raw.write_index.load(Acquire);
        let shadow = self.shadow_index.load(Acquire);
        if real > shadow {
            return self.release_if_moved(context);
        }
        self.unless_released(shadow)
    }

    #[cold]
    fn release_if_moved(&self, context: &Context) -> Option<u64> {
        self.held_back(context, &mut lock(&self.state))?;
        self.unless_released(self.shadow_index.load(Acquire))
    }

    /// Reserves `count` slots, and returns the first.
    #[inline(always)]
    pub fn add(&self, count: u64, caller: Caller) -> Option<u64> {
        let first = self.unless_released(self.shadow_index.fetch_add(count, AcqRel))?;
        self.note(first, count, caller);
        Some(first)
    }

    /// Sets the index if it is `expected`, or in any case with none. Returns what it was.
    pub fn exchange(&self, expected: Option<u64>, index: u64, caller: Caller) -> Option<u64> {
        let outcome = self.shadow_index.fetch_update(AcqRel, Acquire, |current| {
            if current & RELEASED != 0 || expected.is_some_and(|expected| expected != current) {
                return None;
            }
            Some(index)
        });
        match outcome {
            Ok(before) => {
                self.note(before, index.saturating_sub(before), caller);
                Some(before)
            }
            Err(current) => self.unless_released(current),
        }
    }

    /// Answers the program's doorbell. Returns false if that has to be rung as the program asked.
    #[inline(always)]
    pub fn ring(&self, context: &Context) -> bool {
        let answered = with_process(
            #[inline(always)]
            |_| self.answer(context),
        );
        answered.unwrap_or_else(|| self.release_after_panic())
    }

    #[cold]
    fn release_after_panic(&self) -> bool {
        self.release(&mut lock(&self.state));
        false
    }

    #[inline(always)]
    fn answer(&self, context: &Context) -> bool {
        let mut state = lock(&self.state);
        let Some(raw) = self.held_back(context, &mut state) else { return false };
        if self.submit(context, raw, &mut state) {
            state.rescues = 0;
        }
        true
    }

    /// Submits a packet that has waited for its doorbell since the last call.
    pub fn rescue(&self, context: &Context, state: &mut QueueState) {
        let Some(raw) = self.held_back(context, state) else { return };
        let before = state.waiting.take();
        if self.ready_packet(raw, state.published).is_none() {
            return;
        }
        if before != Some(state.published) {
            state.waiting = Some(state.published);
            return;
        }
        self.submit(context, raw, state);
        state.rescues += 1;
        if state.rescues >= MOST_RESCUES {
            self.release(state);
            context.report_loss(WRITTEN_DIRECTLY);
        }
    }

    /// Gives the program its index back.
    fn release(&self, _locked: &mut QueueState) {
        let index = self.shadow_index.fetch_or(RELEASED, AcqRel);
        let Some(raw) = self.raw() else { return };
        if index & RELEASED != 0 {
            return;
        }
        // The program may have rung for these packets already.
        if raw.write_index.fetch_max(index, AcqRel) < index {
            ring_for(raw, index);
        }
    }

    #[inline(always)]
    fn raw(&self) -> Option<&RawQueue> {
        // SAFETY: see `open`. Callers hold the lock, so `close` cannot come between.
        unsafe { self.raw.load(Relaxed).as_ref() }
    }

    /// The runtime's queue, if its index is still in the agent's hands.
    #[inline(always)]
    fn held_back(&self, context: &Context, state: &mut QueueState) -> Option<&RawQueue> {
        let raw = self.raw()?;
        if self.shadow_index.load(Acquire) & RELEASED != 0 {
            return None;
        }
        if raw.write_index.load(Relaxed) != state.published {
            self.release(state);
            context.report_loss(WRITTEN_DIRECTLY);
            return None;
        }
        Some(raw)
    }

    #[inline(always)]
    fn unless_released(&self, index: u64) -> Option<u64> {
        if index & RELEASED == 0 {
            return Some(index);
        }
        // The real index is up to date only once `release` has let go of the lock.
        drop(lock(&self.state));
        None
    }

    #[inline(always)]
    fn reservation(&self, index: u64) -> &Reservation {
        &self.reservations[index as usize & (self.reservations.len() - 1)]
    }

    #[inline(always)]
    fn note(&self, first: u64, count: u64, caller: Caller) {
        // Nearly every launch reserves one slot, which then costs no loop.
        if count == 1 {
            return self.reservation(first).set(caller);
        }
        for index in first..first + count.min(self.reservations.len() as u64) {
            self.reservation(index).set(caller);
        }
    }

    #[inline(always)]
    fn ready_packet<'a>(&self, raw: &'a RawQueue, index: u64) -> Option<&'a Packet> {
        let size = u64::from(raw.size);
        // In a full queue the slot still holds the packet of the lap before.
        if index >= self.shadow_index.load(Acquire) || index >= raw.read_index.load(Acquire) + size
        {
            return None;
        }
        // SAFETY: the ring has `size` packets.
        let packet = unsafe { raw.packets.add((index & (size - 1)) as usize) };
        // SAFETY: the rest is the program's to write until the header says otherwise.
        unsafe {
            if (*packet).header.load(Acquire) as u8 == INVALID_PACKET {
                return None;
            }
            Some(&*packet)
        }
    }

    /// Traces the packets that are ready, and hands them to the GPU. Returns whether there were any.
    #[inline(always)]
    fn submit(&self, context: &Context, raw: &RawQueue, state: &mut QueueState) -> bool {
        let first = state.published;
        while let Some(packet) = self.ready_packet(raw, state.published) {
            let caller = self.reservation(state.published).get();
            // SAFETY: the packet is ready, and lies beyond the real index.
            unsafe { state.packets.trace(context, packet, caller) };
            state.published += 1;
        }
        if state.published == first {
            return false;
        }
        raw.write_index.store(state.published, Release);
        ring_for(raw, state.published);
        true
    }
}

#[inline(always)]
fn ring_for(raw: &RawQueue, write_index: u64) {
    const WITH_RELEASE: usize = 1;
    // SAFETY: it is the doorbell of a live queue.
    unsafe { STORE_SIGNAL.variant(WITH_RELEASE).original()(raw.doorbell, write_index as i64 - 1) };
}
