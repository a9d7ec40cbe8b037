//! One ring for each thread and profiler, and the way from a thread to its own.

use std::cell::{Cell, RefCell};
use std::ptr;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use super::Host;
use super::event::{Event, Slot};
use super::ring::{Reader, Writer, ring};
use crate::lock;
use crate::profile::LabelId;

/// The reading end of one thread's ring.
pub(super) struct Lane {
    pub reader: Reader<Slot>,
    pub thread: u32,
    /// The ranges that the thread is inside, each with its beginning.
    pub open_ranges: Vec<(LabelId, u64)>,
}

/// The rings of one profiler.
pub(super) struct Lanes {
    /// Tells this profiler from every other that the process has had. Never zero.
    pub key: u64,
    capacity: usize,
    host: Arc<dyn Host>,
    /// New lanes wait here, so that a thread's first record never waits for a drain.
    arrivals: Mutex<Vec<Lane>>,
    known: Mutex<Vec<Lane>>,
}

/// The writers that a thread owns, each with the key of its profiler.
struct Attached(RefCell<Vec<(u64, Rc<Writer<Slot>>)>>);

const NO_WRITER: (u64, *const Writer<Slot>) = (0, ptr::null());

thread_local! {
    static ATTACHED: Attached = const { Attached(RefCell::new(Vec::new())) };
    /// The entry of `ATTACHED` that was used last. With no destructor, it is the quickest to read.
    static LAST_USED: Cell<(u64, *const Writer<Slot>)> = const { Cell::new(NO_WRITER) };
}

impl Drop for Attached {
    fn drop(&mut self) {
        LAST_USED.set(NO_WRITER);
    }
}

impl Lanes {
    pub fn new(capacity: usize, host: Arc<dyn Host>) -> Self {
        static NEXT_KEY: AtomicU64 = AtomicU64::new(1);
        let key = NEXT_KEY.fetch_add(1, Ordering::Relaxed);
        Self { key, capacity, host, arrivals: Mutex::default(), known: Mutex::default() }
    }

    /// Writes to the calling thread's ring. `make` must not record.
    #[inline(always)]
    pub fn push(&self, make: impl FnOnce() -> Event) {
        let (key, writer) = LAST_USED.get();
        match key == self.key {
            // SAFETY: this thread's `ATTACHED` owns the writer, and changes `LAST_USED` whenever
            // it drops one.
            true => unsafe { &*writer }.push(|| Slot(make())),
            false => self.push_after_lookup(make()),
        }
    }

    #[cold]
    fn push_after_lookup(&self, event: Event) {
        // A thread that is exiting may have lost its writers: it gets a ring for this one record.
        self.own_writer().unwrap_or_else(|| self.new_lane(1)).push(|| Slot(event));
    }

    /// Gives the calling thread its ring now, with all its memory in place.
    pub fn attach(&self) {
        if let Some(writer) = self.own_writer() {
            writer.touch(Slot(Event::Entered { label: LabelId(0), begin_ns: 0 }));
        }
    }

    fn own_writer(&self) -> Option<Rc<Writer<Slot>>> {
        let find = |Attached(writers): &Attached| {
            let known = writers.borrow().iter().find(|(key, _)| *key == self.key).cloned();
            let (_, writer) = known.unwrap_or_else(|| {
                let entry = (self.key, self.new_lane(self.capacity));
                let mut writers = writers.borrow_mut();
                writers.retain(|(_, writer)| !writer.is_abandoned());
                writers.push(entry.clone());
                entry
            });
            LAST_USED.set((self.key, Rc::as_ptr(&writer)));
            writer
        };
        ATTACHED.try_with(find).ok()
    }

    fn new_lane(&self, capacity: usize) -> Rc<Writer<Slot>> {
        let (writer, reader) = ring(capacity);
        let lane = Lane { reader, thread: self.host.thread_id(), open_ranges: Vec::new() };
        lock(&self.arrivals).push(lane);
        Rc::new(writer)
    }

    /// Visits each lane, and frees those for which `keep` is false.
    pub fn retain(&self, keep: impl FnMut(&mut Lane) -> bool) {
        let mut known = lock(&self.known);
        known.append(&mut lock(&self.arrivals));
        known.retain_mut(keep);
    }
}
