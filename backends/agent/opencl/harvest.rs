//! Reads the times of finished events, and releases the events.
//!
//! The program's threads harvest after each of their waits, because the program may exit or count
//! references next. They look only at the front of the queue that was waited on, so the cost does
//! not grow with the work that is blocked. The watcher harvests what they leave.
//!
//! Each command is sent with a host time by which it was done, and the clock's bounds rest on that.
//! So the time is given only on proof: a `clFinish` that began after the enqueue had returned, the
//! event's own status, or that of a later event on a queue whose order we know.

use std::sync::MutexGuard;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{hint, mem};

use opencl_sys::{CL_COMPLETE, cl_event, cl_int};

use super::dispatch::ReentryGuard;
use super::events::{EventReader, Proof};
use super::messages::{ClDone, ClStatus};
use super::queue::{HarvestState, Queue};
use crate::os;
use crate::retry;

/// How many events are read between two visits to the stream's lock.
const BATCH: usize = 64;
/// The lock's holder can be this thread, or be stuck behind the callback that this thread is in.
const PATIENCE: Duration = Duration::from_millis(100);

/// A `clFinish` has returned: every command of `queue` up to `last_command` was done at `seen_ns`.
#[derive(Clone, Copy)]
pub struct Finish {
    pub queue: u64,
    pub last_command: u64,
    pub seen_ns: u64,
}

/// Holds a queue's harvest lock, and with it the events that were pending when it was made.
pub struct Harvester {
    queue: &'static Queue,
    pending: MutexGuard<'static, HarvestState>,
    reader: EventReader,
    is_in_order: bool,
    had_overlapping_calls: bool,
    /// The watcher's stops as soon as one of the program's threads wants the lock.
    yields_to_program: bool,
    _reentry: Option<ReentryGuard>,
}

/// Harvests after a wait that does not say which commands are done.
pub fn after_wait(queue: &'static Queue) {
    if let Some(mut harvester) = Harvester::after_wait(queue) {
        harvester.harvest_front();
    }
}

pub fn after_finish(queue: &'static Queue, finish: Finish) {
    let Some(mut harvester) = Harvester::after_wait(queue) else { return };
    // Ids of queues grow too, so an address's earlier queue comes first.
    let last = (finish.queue, finish.last_command);
    let count = harvester.pending.events.partition_point(|next| (next.queue, next.command) <= last);
    harvester.harvest_first(count, Proof::DoneAt(finish.seen_ns));
}

/// Harvests for a thread that launches without a pause. The watcher cannot: NVIDIA's driver lets
/// such a thread keep its lock, and the watcher then reads a hundred events a second.
#[cold]
pub fn between_launches(queue: &'static Queue) {
    queue.is_harvested_by_program.store(true, Relaxed);
    let Some(mut harvester) = Harvester::try_new(queue) else { return };
    harvester.let_queue_drain();
    harvester.harvest_front();
}

impl Harvester {
    pub fn try_new(queue: &'static Queue) -> Option<Self> {
        Self::new(queue, retry::try_lock(&queue.harvest)?)
    }

    /// Waits a bounded time for the lock.
    pub fn wait_for(queue: &'static Queue) -> Option<Self> {
        Self::new(queue, retry::lock_within(&queue.harvest, PATIENCE)?)
    }

    /// `None` also if the program has been harvesting this queue itself.
    pub fn for_watcher(queue: &'static Queue) -> Option<Self> {
        // The program harvests only the front, which on an out-of-order queue can be blocked.
        if queue.is_harvested_by_program.swap(false, Relaxed) && queue.lock().is_in_order() {
            return None;
        }
        let mut harvester = Self::try_new(queue)?;
        harvester.yields_to_program = harvester.is_in_order;
        Some(harvester)
    }

    fn after_wait(queue: &'static Queue) -> Option<Self> {
        queue.is_harvested_by_program.store(true, Relaxed);
        Self::wait_for(queue)
    }

    fn new(queue: &'static Queue, mut pending: MutexGuard<'static, HarvestState>) -> Option<Self> {
        let mut state = queue.lock();
        let dispatch = state.dispatch?;
        let reader = EventReader::new(dispatch)?;
        // In a shortage of memory the events wait, where a failed allocation would end the program.
        let count = pending.events.len() + state.new_events.len();
        pending.results.try_reserve(count.min(BATCH)).ok()?;
        if pending.events.is_empty() {
            // The two lists trade their buffers, and nothing is copied.
            let empty = mem::take(&mut pending.events).into();
            pending.events = mem::replace(&mut state.new_events, empty).into();
        } else if pending.events.try_reserve(state.new_events.len()).is_ok() {
            pending.events.extend(state.new_events.drain(..));
        }
        Some(Self {
            queue,
            pending,
            reader,
            is_in_order: state.is_in_order(),
            had_overlapping_calls: state.had_overlapping_calls,
            yields_to_program: false,
            _reentry: dispatch.enter(),
        })
    }

    pub fn is_empty(&self) -> bool {
        self.pending.events.is_empty()
    }

    /// Frees the room that past events took, if none is left.
    pub fn shrink(&mut self) {
        self.pending.events.shrink_to_fit();
        self.pending.results.shrink_to_fit();
    }

    /// Whether we still hold a reference to `event`.
    pub fn holds(&self, event: cl_event) -> bool {
        self.pending.events.iter().rev().any(|pending| pending.event == event.addr())
    }

    /// Harvests up to the first event that is not done.
    pub fn harvest_front(&mut self) {
        if !self.is_in_order {
            self.harvest_first(self.pending.events.len(), Proof::AskStatus);
            return;
        }
        let count = self.count_complete();
        if self.had_overlapping_calls {
            self.harvest_first(count, Proof::AskStatus);
        } else {
            self.harvest_first(count, Proof::DoneAt(os::now_ns()));
        }
        // A failed command is never complete, and must not hold up the rest.
        while self.status_at(0).is_some_and(|status| status < CL_COMPLETE) {
            if self.harvest_first(1, Proof::DoneAt(os::now_ns())) == 0 {
                break;
            }
        }
    }

    /// Harvests every event that is done, wherever it is in the queue.
    pub fn harvest_all(&mut self) {
        if self.is_in_order {
            return self.harvest_front();
        }
        let HarvestState { events, results, .. } = &mut *self.pending;
        events.retain(|pending| {
            if results.len() == BATCH {
                send(self.queue, results);
            }
            // SAFETY: an event that is taken leaves the list.
            !unsafe { self.reader.take(pending, Proof::AskStatus, results) }
        });
        send(self.queue, results);
    }

    /// Tells which commands are running and which only wait, if the oldest was also the oldest at
    /// the last call. That names a hang, and costs a queue that moves nothing.
    pub fn report_stall(&mut self) {
        let oldest = self.pending.events.front().map(|event| (event.queue, event.command));
        if mem::replace(&mut self.pending.oldest_at_last_look, oldest) != oldest {
            return;
        }
        let count = if self.is_in_order { 1 } else { BATCH };
        for event in self.pending.events.iter().take(count) {
            let status = self.reader.status(event);
            if status > CL_COMPLETE {
                self.queue.stream.lock().send(&ClStatus {
                    queue: event.queue,
                    id: event.command,
                    status: status as u64,
                    seen_ns: os::now_ns(),
                });
            }
        }
    }

    /// NVIDIA's driver asks the GPU anew for each answer, at six times the cost, until it has seen
    /// the queue empty. So a queue that is about to empty is given a moment to.
    fn let_queue_drain(&self) {
        const NEARLY_EMPTY: usize = 8;
        const MOMENT_NS: u64 = 40_000;

        let last = self.pending.events.len().saturating_sub(1);
        if self.status_at(last.saturating_sub(NEARLY_EMPTY)) != Some(CL_COMPLETE) {
            return;
        }
        let deadline_ns = os::now_ns() + MOMENT_NS;
        while self.status_at(last) > Some(CL_COMPLETE) && os::now_ns() < deadline_ns {
            hint::spin_loop();
        }
    }

    /// On an in-order queue one complete event proves all before it, so a bisection is enough. That
    /// matters where each question takes a lock that the launching thread needs.
    fn count_complete(&self) -> usize {
        let mut low = 0;
        let mut high = self.pending.events.len();
        // Most often all are complete, so the last is asked first.
        let mut probe = high;
        while low < high {
            if self.status_at(probe - 1) == Some(CL_COMPLETE) {
                low = probe;
            } else {
                high = probe - 1;
            }
            probe = (low + high).div_ceil(2);
        }
        low
    }

    /// Harvests the first `count` events, or up to one that is not done. Returns how many it did.
    fn harvest_first(&mut self, count: usize, proof: Proof) -> usize {
        let mut harvested = 0;
        while harvested < count && !self.must_yield() {
            // The watcher may have to yield at any moment, and one event can take it milliseconds.
            let most = if self.yields_to_program { 1 } else { BATCH };
            let wanted = most.min(count - harvested);
            let taken = self.harvest_batch(wanted, proof);
            harvested += taken;
            if taken < wanted {
                break;
            }
        }
        harvested
    }

    fn harvest_batch(&mut self, count: usize, proof: Proof) -> usize {
        let reader = self.reader;
        let HarvestState { events, results, .. } = &mut *self.pending;
        for pending in events.range(..count) {
            // SAFETY: the events that are taken leave the list below.
            if !unsafe { reader.take(pending, proof, results) } {
                break;
            }
        }
        let taken = results.len();
        events.drain(..taken);
        send(self.queue, results);
        taken
    }

    fn must_yield(&self) -> bool {
        self.yields_to_program && self.queue.is_harvested_by_program.load(Relaxed)
    }

    fn status_at(&self, index: usize) -> Option<cl_int> {
        Some(self.reader.status(self.pending.events.get(index)?))
    }
}

fn send(queue: &Queue, results: &mut Vec<ClDone>) {
    if results.is_empty() {
        return;
    }
    let mut stream = queue.stream.lock();
    for result in results.iter() {
        stream.send(result);
    }
    results.clear();
}
