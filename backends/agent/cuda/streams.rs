//! The program's streams: their ids, and which of them may still have work.
//!
//! Each thread remembers the stream of its latest launch, so that most launches take no lock here.

use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};

use foldhash::HashMap;

use super::channel::Channel;
use super::collector::Collector;
use super::driver::{Driver, STREAM_OF_THREAD, ask};
use super::protocol::messages::{CuStream, CuStreamAlias, CuStreamGone};
use crate::os::lock;
use crate::process::Process;

/// A program can make streams without end. Forgetting the idle ones only describes some again.
const MOST_STREAMS: usize = 1 << 12;

struct Stream {
    context: u64,
    /// The number of its latest mark, until a wait has seen that finished.
    unfinished: Option<u64>,
    /// Some of its unfinished work is such that CUPTI's records cannot show its end.
    has_untimed_work: bool,
    /// How often CUPTI had been detached when it was last asked for its own id of the stream.
    named_after: Option<u64>,
}

impl Stream {
    fn saw_finish(&mut self, marks: u64) {
        if self.unfinished.take_if(|mark| *mark <= marks).is_some() {
            self.has_untimed_work = false;
        }
    }
}

/// A stream, as a thread has last used it.
#[derive(Clone, Copy)]
struct Latest {
    /// Its handle, the thread's context, and [`Streams::generation`].
    key: [u64; 3],
    id: u64,
    named_after: Option<u64>,
    /// How many waits had begun when it was last marked as having work, and whether that was timed.
    marked: Option<(u64, bool)>,
}

thread_local! {
    // It has no destructor, so it still works in exit handlers.
    static LATEST: Cell<Option<Latest>> = const { Cell::new(None) };
}

#[derive(Default)]
struct Table {
    streams: HashMap<u64, Stream>,
    /// A stream was forgotten while it may have had work.
    has_lost_track: bool,
}

pub struct Streams {
    driver: &'static Driver,
    channel: &'static Channel,
    table: Mutex<Table>,
    /// How often a stream has been marked as having work.
    marks: AtomicU64,
    waits: AtomicU64,
    /// It changes whenever a handle may come to mean another stream.
    generation: AtomicU64,
    has_captured: AtomicBool,
}

impl Streams {
    pub fn new(process: &'static Process, driver: &'static Driver) -> Self {
        Self {
            driver,
            channel: Channel::of(process),
            table: Mutex::default(),
            marks: AtomicU64::new(0),
            waits: AtomicU64::new(0),
            generation: AtomicU64::new(0),
            has_captured: AtomicBool::new(false),
        }
    }

    /// From now on, a stream may be capturing.
    pub fn expect_captures(&self) {
        self.has_captured.store(true, Relaxed);
    }

    pub fn forget_handles(&self) {
        self.generation.fetch_add(1, Relaxed);
    }

    /// `None` if work on it does not run: it is capturing a graph, or is no stream.
    ///
    /// # Safety
    /// The program has passed `handle` to the driver as a stream.
    pub unsafe fn id_of(&self, handle: u64) -> Option<u64> {
        // SAFETY: the caller vouches for the handle.
        unsafe {
            // Asking a capturing stream for its id would spoil the capture.
            if self.is_capturing(handle) {
                return None;
            }
            ask(self.driver.stream_id, handle)
        }
    }

    /// # Safety
    /// As for [`id_of`](Self::id_of).
    #[inline]
    unsafe fn is_capturing(&self, handle: u64) -> bool {
        const NOT_CAPTURING: u32 = 0;
        // SAFETY: the caller vouches for the handle.
        self.has_captured.load(Relaxed)
            && unsafe { ask(self.driver.is_capturing, handle) } != Some(NOT_CAPTURING)
    }

    /// The same, for a launch. The recorder is told of a new stream.
    ///
    /// # Safety
    /// As for [`id_of`](Self::id_of).
    #[inline]
    pub unsafe fn begin_launch(&self, handle: u64) -> Option<u64> {
        let context = if handle <= STREAM_OF_THREAD { self.driver.current_context() } else { 0 };
        let key = [handle, context, self.generation.load(Relaxed)];
        // SAFETY: the caller vouches for the handle.
        unsafe {
            if let Some(latest) = LATEST.get().filter(|latest| latest.key == key) {
                return if self.is_capturing(handle) { None } else { Some(latest.id) };
            }
            let id = self.id_of(handle)?;
            let named_after = self.introduce(id, handle);
            LATEST.set(Some(Latest { key, id, named_after, marked: None }));
            Some(id)
        }
    }

    /// Returns the stream's `named_after`.
    ///
    /// # Safety
    /// `id` is that of `handle`.
    unsafe fn introduce(&self, id: u64, handle: u64) -> Option<u64> {
        if let Some(stream) = lock(&self.table).streams.get(&id) {
            return stream.named_after;
        }
        // SAFETY: the caller vouches for the handle.
        let (context, device) = unsafe { self.driver.place_of(handle) };
        self.channel.send_devices(self.driver);
        self.channel.send(&CuStream { stream: id, context, device });
        let mut table = lock(&self.table);
        if table.streams.len() >= MOST_STREAMS {
            table.has_lost_track |= table.streams.values().any(|it| it.unfinished.is_some());
            table.streams.clear();
            self.forget_handles();
        }
        let stream =
            Stream { context, unfinished: None, has_untimed_work: false, named_after: None };
        table.streams.entry(id).or_insert(stream);
        None
    }

    /// Whether the stream of this thread's launch has never had one that was timed.
    #[inline]
    pub fn is_new_to_cupti(&self) -> bool {
        LATEST.get().is_some_and(|latest| latest.named_after.is_none())
    }

    /// Tells the recorder which id the stream of this thread's launch has in CUPTI's records, unless
    /// it knows. That is not the driver's id.
    #[inline]
    pub fn name_as_cupti_does(&self, collector: &Collector) {
        let named_after = Some(collector.detaches());
        let Some(latest) = LATEST.get().filter(|it| it.named_after != named_after) else { return };
        LATEST.set(Some(Latest { named_after, ..latest }));
        let (id, handle) = (latest.id, latest.key[0]);
        let mut table = lock(&self.table);
        let Some(stream) = table.streams.get_mut(&id) else { return };
        stream.named_after = named_after;
        let context = stream.context;
        drop(table);
        // SAFETY: the program is launching on the stream, and the context is the stream's own.
        if let Some(in_records) = unsafe { collector.id_of_stream(context, handle) } {
            self.channel.send(&CuStreamAlias { stream: id, in_records });
        }
    }

    /// # Safety
    /// The program has passed `handle` to the driver as a stream.
    pub unsafe fn destroy(&self, handle: u64) {
        if handle <= STREAM_OF_THREAD {
            return;
        }
        // SAFETY: the caller vouches for the handle.
        let Some(id) = (unsafe { self.id_of(handle) }) else { return };
        self.forget_handles();
        // Its work runs on, until a wait for its context.
        if self.is_idle(id) {
            lock(&self.table).streams.remove(&id);
        }
        self.channel.send(&CuStreamGone { stream: id });
    }

    /// Marks the stream of this thread's launch as having work, unless no wait has begun since it did.
    #[inline]
    pub fn end_launch(&self, is_timed: bool) {
        let marked = Some((self.waits.load(Relaxed), is_timed));
        let Some(latest) = LATEST.get().filter(|it| it.marked != marked) else { return };
        LATEST.set(Some(Latest { marked, ..latest }));
        let mut table = lock(&self.table);
        let mark = self.marks.fetch_add(1, SeqCst) + 1;
        match table.streams.get_mut(&latest.id) {
            Some(stream) => {
                stream.unfinished = Some(mark);
                stream.has_untimed_work |= !is_timed;
            }
            None => table.has_lost_track = true,
        }
    }

    /// Returns the marks so far, which are those that the wait can clear.
    pub fn begin_wait(&self) -> u64 {
        let marks = self.marks.load(SeqCst);
        self.waits.fetch_add(1, SeqCst);
        marks
    }

    pub fn saw_stream_finish(&self, id: u64, marks: u64) {
        if let Some(stream) = lock(&self.table).streams.get_mut(&id) {
            stream.saw_finish(marks);
        }
    }

    pub fn saw_context_finish(&self, context: u64, marks: u64) {
        for stream in lock(&self.table).streams.values_mut() {
            if stream.context == context {
                stream.saw_finish(marks);
            }
        }
    }

    /// Libraries leave work on streams that no one waits for. If it is all that is left, and was
    /// timed, CUPTI can tell whether it is over.
    pub fn settle_timed_work(&self, marks: u64, has_timed_all: impl FnOnce() -> bool) {
        let has_untimed_work = lock(&self.table).streams.values().any(|it| it.has_untimed_work);
        if has_untimed_work || self.are_all_idle() || !has_timed_all() {
            return;
        }
        for stream in lock(&self.table).streams.values_mut() {
            if !stream.has_untimed_work {
                stream.saw_finish(marks);
            }
        }
    }

    pub fn is_idle(&self, id: u64) -> bool {
        lock(&self.table).streams.get(&id).is_some_and(|stream| stream.unfinished.is_none())
    }

    pub fn are_all_idle(&self) -> bool {
        let table = lock(&self.table);
        !table.has_lost_track && table.streams.values().all(|stream| stream.unfinished.is_none())
    }
}
