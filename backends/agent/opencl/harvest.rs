//! Reads the times of finished events, and gives the events back.
//!
//! It looks only at the queue that was waited on, and only at the front of it, so its cost does not
//! grow with the work that is blocked.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{MutexGuard, TryLockError};
use std::time::{Duration, Instant};

use opencl_sys::*;

use super::queue::{Pending, Slot};
use super::route::{Entered, Handle, Route, info};
use crate::opencl::messages::ClDone;
use crate::os::{self, lock};

/// How many events are read between two visits to the queue's lock.
const BATCH: usize = 64;

/// A thread that launches this many commands with no wait harvests them itself.
pub const PILE: u64 = 512;

/// A wait that has returned: every command of `queue` up to `last_command` was done at `seen_ns`.
#[derive(Clone, Copy)]
pub struct Finished {
    pub queue: u64,
    pub last_command: u64,
    pub seen_ns: u64,
}

/// The right to remove a queue's pending events.
pub struct Harvester {
    slot: &'static Slot,
    route: &'static Route,
    is_in_order: bool,
    /// It stops as soon as the launching thread wants the turn.
    gives_way: bool,
    _entered: Entered,
    _turn: MutexGuard<'static, ()>,
}

/// Harvests what is done before the program goes on, since it may exit or count references next.
pub fn after_wait(slot: &'static Slot, finished: Option<Finished>) {
    if let Some(harvester) = Harvester::wait_for(slot) {
        harvester.harvest_front(finished);
    }
}

/// Harvests for a thread that launches without a pause. The watcher cannot: NVIDIA's driver lets
/// such a thread keep its lock, and the watcher then reads a hundred events a second.
#[cold]
pub fn between_launches(slot: &'static Slot) {
    /// That driver also asks the GPU anew for each answer, at six times the cost, until it has seen
    /// the queue empty. So a queue that is about to empty is given a moment to.
    const NEARLY_EMPTY: usize = 8;
    const MOMENT_NS: u64 = 40_000;

    slot.is_hot.store(true, Relaxed);
    let Some(harvester) = Harvester::try_for(slot) else { return };
    let last = lock(&slot.queue).pending.len().saturating_sub(1);
    if harvester.status_at(last.saturating_sub(NEARLY_EMPTY)) == Some(CL_COMPLETE) {
        let deadline_ns = os::now_ns() + MOMENT_NS;
        while harvester.status_at(last) > Some(CL_COMPLETE) && os::now_ns() < deadline_ns {}
    }
    harvester.harvest_front(None);
}

impl Harvester {
    /// The watcher's turn, unless the launching thread is doing the work.
    pub fn if_idle(slot: &'static Slot) -> Option<Self> {
        let harvester = (!slot.is_hot.swap(false, Relaxed)).then(|| Self::try_for(slot))??;
        Some(Self { gives_way: true, ..harvester })
    }

    pub fn try_for(slot: &'static Slot) -> Option<Self> {
        let turn = match slot.harvester.try_lock() {
            Ok(turn) => turn,
            Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
            Err(TryLockError::WouldBlock) => return None,
        };
        let queue = lock(&slot.queue);
        Some(Self {
            slot,
            route: queue.route?,
            _entered: queue.route?.enter(),
            is_in_order: queue.is_in_order(),
            gives_way: false,
            _turn: turn,
        })
    }

    /// The wait is bounded: the holder can be this thread, or be stuck behind the callback that we are in.
    pub fn wait_for(slot: &'static Slot) -> Option<Self> {
        Self::try_for(slot).or_else(|| {
            lock(&slot.queue).route?;
            let began = Instant::now();
            std::iter::repeat_with(|| std::thread::sleep(Duration::from_micros(20)))
                .take_while(|()| began.elapsed() < Duration::from_millis(100))
                .find_map(|()| Self::try_for(slot))
        })
    }

    /// Harvests up to the first event that is not done.
    pub fn harvest_front(&self, finished: Option<Finished>) {
        if let Some(Finished { queue, last_command, seen_ns }) = finished {
            // Ids of queues grow too, so an address's earlier queue comes first.
            let count = lock(&self.slot.queue)
                .pending
                .partition_point(|next| (next.queue, next.id) <= (queue, last_command));
            self.harvest(count, Some(seen_ns), true);
            return;
        }
        if self.is_in_order {
            let count = self.count_complete();
            let is_proven = !lock(&self.slot.queue).had_overlapping_calls;
            self.harvest(count, is_proven.then(os::now_ns), true);
        }
        // What is left has failed, or is on a queue that keeps no order.
        let is_done = |status| status < CL_COMPLETE || status == CL_COMPLETE && !self.is_in_order;
        while self.status_at(0).is_some_and(is_done)
            && self.harvest(1, Some(os::now_ns()), true) > 0
        {}
    }

    /// Harvests every event that is done, wherever it is in the queue.
    pub fn harvest_all(&self) {
        self.harvest_front(None);
        if !self.is_in_order {
            let count = lock(&self.slot.queue).pending.len();
            self.harvest(count, None, false);
            lock(&self.slot.queue).pending.retain(|pending| pending.event != 0);
        }
    }

    /// Whether we still hold a reference to `event`.
    pub fn holds(&self, event: cl_event) -> bool {
        lock(&self.slot.queue).pending.iter().rev().any(|pending| pending.event == event.addr())
    }

    fn status(&self, event: Handle) -> cl_int {
        // SAFETY: we hold a reference to the event. One that no longer answers counts as failed.
        unsafe {
            info(
                self.route.next.clGetEventInfo,
                event as cl_event,
                CL_EVENT_COMMAND_EXECUTION_STATUS,
            )
        }
        .unwrap_or(CL_INVALID_EVENT)
    }

    fn status_at(&self, index: usize) -> Option<cl_int> {
        let event = lock(&self.slot.queue).pending.get(index)?.event;
        Some(if event == 0 { CL_INVALID_EVENT } else { self.status(event) })
    }

    /// On an in-order queue one complete event proves all before it, so a few questions are enough.
    /// That matters where each one takes a lock that the launching thread needs.
    fn count_complete(&self) -> usize {
        let (mut low, mut high) = (0, lock(&self.slot.queue).pending.len());
        let mut probe = high;
        while low < high {
            match self.status_at(probe - 1) == Some(CL_COMPLETE) {
                true => low = probe,
                false => high = probe - 1,
            }
            probe = (low + high).div_ceil(2);
        }
        low
    }

    /// Harvests among the first `count` events, and returns how many it removed. With `seen_ns`
    /// they are known to be done. With `from_front` it stops at one that is not.
    fn harvest(&self, count: usize, seen_ns: Option<u64>, from_front: bool) -> usize {
        let (mut batch, mut results) = ([Pending::default(); BATCH], [const { None }; BATCH]);
        let mut visited = 0;
        while visited < count {
            let start = if from_front { 0 } else { visited };
            let mut length = (count - visited).min(BATCH);
            batch
                .iter_mut()
                .zip(lock(&self.slot.queue).pending.range(start..start + length))
                .for_each(|(to, from)| *to = *from);
            let blocked_at = (0..length).find(|&index| {
                results[index] = self.read(&batch[index], seen_ns);
                from_front && results[index].is_none() && batch[index].event != 0
            });
            length = blocked_at.unwrap_or(length);
            self.publish(&results[..length], start, from_front);
            for (pending, _) in
                batch.iter().zip(&results[..length]).filter(|(_, result)| result.is_some())
            {
                // SAFETY: this is our reference, and it has left the queue.
                self.route
                    .next
                    .clReleaseEvent
                    .map(|release| unsafe { release(pending.event as cl_event) });
            }
            visited += length;
            if blocked_at.is_some() {
                break;
            }
        }
        visited
    }

    fn publish(&self, results: &[Option<ClDone>], start: usize, from_front: bool) {
        let queue = &mut *lock(&self.slot.queue);
        if let Some(stream) = &mut queue.stream {
            for done in results.iter().flatten() {
                stream.send(done);
            }
        }
        if from_front {
            queue.pending.drain(..results.len());
        } else {
            let harvested = queue
                .pending
                .range_mut(start..)
                .zip(results)
                .filter(|(_, result)| result.is_some());
            harvested.for_each(|(pending, _)| pending.event = 0);
        }
    }

    /// `None` while the command is not done.
    #[inline(always)]
    fn read(&self, pending: &Pending, seen_ns: Option<u64>) -> Option<ClDone> {
        let seen_ns = match seen_ns {
            _ if pending.event == 0 || self.gives_way && self.slot.is_hot.load(Relaxed) => {
                return None;
            }
            Some(seen_ns) => seen_ns,
            None => (self.status(pending.event) <= CL_COMPLETE).then(os::now_ns)?,
        };
        // SAFETY: we hold a reference to the event, and each of these is a `cl_ulong`.
        let tick = |name| unsafe {
            info::<cl_ulong>(
                self.route.next.clGetEventProfilingInfo,
                pending.event as cl_event,
                name,
            )
        };
        let done =
            ClDone { queue: pending.queue, id: pending.id, failed: 0, ticks: [0; 4], seen_ns };
        let or_zero = |name| tick(name).unwrap_or(0);
        let ticks = match or_zero(CL_PROFILING_COMMAND_END) {
            0 => [0; 4],
            ended => [
                or_zero(CL_PROFILING_COMMAND_QUEUED),
                or_zero(CL_PROFILING_COMMAND_SUBMIT),
                or_zero(CL_PROFILING_COMMAND_START),
                ended,
            ],
        };
        // An end alone proves nothing: NVIDIA's driver leaves an earlier event's in one that never ran.
        if ticks[0] == 0 {
            let status = self.status(pending.event);
            let failed = (status < CL_COMPLETE).into();
            return (status <= CL_COMPLETE).then(|| ClDone {
                failed,
                ticks,
                seen_ns: os::now_ns(),
                ..done
            });
        }
        Some(ClDone { ticks, ..done })
    }
}
