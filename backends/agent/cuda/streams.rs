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
use crate::os::{self, lock};
use crate::process::Process;

/// A program can make streams without end. Forgetting the idle ones only describes some again.
const MOST_STREAMS: usize = 1 << 12;

#[derive(Default)]
struct Stream {
    context: u64,
    /// `None` once it may have been destroyed.
    handle: Option<u64>,
    /// The thread that has last turned to it. No other can name a thread's own default stream.
    thread: u64,
    /// The number of its latest mark, until a wait has seen that finished.
    unfinished: Option<u64>,
    /// How often CUPTI had been detached when it was last asked for its own id of the stream.
    named_after: Option<u64>,
}

impl Stream {
    /// Its handle, if this thread can use it.
    fn handle_here(&self) -> Option<u64> {
        self.handle.filter(|&handle| handle != STREAM_OF_THREAD || self.thread == os::thread_id())
    }
}

/// A stream, as a thread has last used it.
#[derive(Clone, Copy)]
struct Latest {
    /// Its handle, the thread's context, and [`Streams::generation`].
    key: [u64; 3],
    id: u64,
    named_after: Option<u64>,
    /// How many waits had begun when it was last marked as having work.
    marked_after: Option<u64>,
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
        // Lets a thread that is asking the driver finish.
        drop(lock(&self.table));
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
            LATEST.set(Some(Latest { key, id, named_after, marked_after: None }));
            Some(id)
        }
    }

    /// Returns the stream's `named_after`.
    ///
    /// # Safety
    /// `id` is that of `handle`.
    unsafe fn introduce(&self, id: u64, handle: u64) -> Option<u64> {
        let thread = os::thread_id();
        if let Some(stream) = lock(&self.table).streams.get_mut(&id) {
            (stream.handle, stream.thread) = (Some(handle), thread);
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
        table.streams.entry(id).or_insert(Stream {
            context,
            handle: Some(handle),
            thread,
            ..Stream::default()
        });
        None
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
        let mut table = lock(&self.table);
        match table.streams.get_mut(&id) {
            Some(stream) if stream.unfinished.is_some() => stream.handle = None,
            _ => drop(table.streams.remove(&id)),
        }
        drop(table);
        self.channel.send(&CuStreamGone { stream: id });
    }

    /// Call it before a context may go.
    pub fn distrust_handles(&self) {
        for stream in lock(&self.table).streams.values_mut() {
            stream.handle = None;
        }
        self.forget_handles();
    }

    /// A context has gone with its work. Which streams were its own is not known.
    pub fn forget_all(&self) {
        *lock(&self.table) = Table::default();
        self.forget_handles();
    }

    /// Asks the driver about the streams that no wait has covered. Returns whether all are idle.
    ///
    /// The table's lock keeps other threads from destroying one, or beginning a capture, meanwhile.
    pub fn ask_if_idle(&self, collector: &Collector) -> bool {
        let marks = self.begin_wait();
        let mut table = lock(&self.table);
        if collector.is_capturing() {
            return false;
        }
        for stream in table.streams.values_mut() {
            if let Some(handle) = stream.handle_here()
                && stream.unfinished.is_some_and(|mark| mark <= marks)
                // SAFETY: hooks clear the handle before the stream or its context goes.
                && unsafe { self.driver.has_finished(stream.context, handle) }
            {
                stream.unfinished = None;
            }
        }
        drop(table);
        self.are_all_idle()
    }

    /// Whether the driver can be asked about each stream that may have work.
    pub fn can_ask_all(&self) -> bool {
        let table = lock(&self.table);
        let mut busy = table.streams.values().filter(|stream| stream.unfinished.is_some());
        !table.has_lost_track && busy.all(|stream| stream.handle_here().is_some())
    }

    /// Marks the stream of this thread's launch as having work, unless no wait has begun since it did.
    #[inline]
    pub fn end_launch(&self) {
        let marked_after = Some(self.waits.load(Relaxed));
        let Some(latest) = LATEST.get().filter(|it| it.marked_after != marked_after) else {
            return;
        };
        LATEST.set(Some(Latest { marked_after, ..latest }));
        let mut table = lock(&self.table);
        let mark = self.marks.fetch_add(1, SeqCst) + 1;
        match table.streams.get_mut(&latest.id) {
            Some(stream) => stream.unfinished = Some(mark),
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
            stream.unfinished.take_if(|mark| *mark <= marks);
        }
    }

    pub fn saw_context_finish(&self, context: u64, marks: u64) {
        for stream in lock(&self.table).streams.values_mut() {
            if stream.context == context {
                stream.unfinished.take_if(|mark| *mark <= marks);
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
