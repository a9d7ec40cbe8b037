//! The program's streams: their ids, and which of them may still have work.

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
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
    /// The number of its latest launch, until a wait has seen that finished.
    unfinished: Option<u64>,
    /// How often CUPTI had been detached when it was last asked for its own id of the stream.
    named_after: Option<u64>,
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
    /// How many launch calls have returned.
    launches: AtomicU64,
    has_captured: AtomicBool,
}

impl Streams {
    pub fn new(process: &'static Process, driver: &'static Driver) -> Self {
        Self {
            driver,
            channel: Channel::of(process),
            table: Mutex::default(),
            launches: AtomicU64::new(0),
            has_captured: AtomicBool::new(false),
        }
    }

    /// From now on, a stream may be capturing.
    pub fn expect_captures(&self) {
        self.has_captured.store(true, Relaxed);
    }

    /// `None` if work on it does not run: it is capturing a graph, or is no stream.
    ///
    /// # Safety
    /// The program has passed `handle` to the driver as a stream.
    #[inline]
    pub unsafe fn id_of(&self, handle: u64) -> Option<u64> {
        const NOT_CAPTURING: u32 = 0;
        // SAFETY: the caller vouches for the handle.
        unsafe {
            // Asking a capturing stream for its id would spoil the capture.
            if self.has_captured.load(Relaxed)
                && ask(self.driver.is_capturing, handle) != Some(NOT_CAPTURING)
            {
                return None;
            }
            ask(self.driver.stream_id, handle)
        }
    }

    /// Describes the stream to the recorder if it is new. Call it before each launch. Returns when
    /// [`name_as_cupti_does`](Self::name_as_cupti_does) was last called, in detaches.
    ///
    /// # Safety
    /// `id` is that of `handle`.
    #[inline]
    pub unsafe fn introduce(&self, id: u64, handle: u64) -> Option<u64> {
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
        }
        table.streams.entry(id).or_insert(Stream { context, unfinished: None, named_after: None });
        None
    }

    /// Tells the recorder which id the stream has in CUPTI's records, which is not the driver's.
    ///
    /// # Safety
    /// `id` is that of `handle`.
    #[cold]
    pub unsafe fn name_as_cupti_does(&self, id: u64, handle: u64, collector: &Collector) {
        let mut table = lock(&self.table);
        let Some(stream) = table.streams.get_mut(&id) else { return };
        stream.named_after = Some(collector.detaches());
        let context = stream.context;
        drop(table);
        // SAFETY: the caller vouches for the handle, and the context is the stream's own.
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
        // Its work runs on, until a wait for its context.
        if self.is_idle(id) {
            lock(&self.table).streams.remove(&id);
        }
        self.channel.send(&CuStreamGone { stream: id });
    }

    /// Call it when a launch call has returned.
    #[inline]
    pub fn add_launch(&self, id: u64) {
        let mut table = lock(&self.table);
        let number = self.launches.load(Relaxed) + 1;
        self.launches.store(number, Relaxed);
        match table.streams.get_mut(&id) {
            Some(stream) => stream.unfinished = Some(number),
            None => table.has_lost_track = true,
        }
    }

    /// Read it before a wait, and pass it on afterwards.
    pub fn launches(&self) -> u64 {
        self.launches.load(Relaxed)
    }

    pub fn saw_stream_finish(&self, id: u64, launches: u64) {
        if let Some(stream) = lock(&self.table).streams.get_mut(&id) {
            stream.unfinished.take_if(|number| *number <= launches);
        }
    }

    pub fn saw_context_finish(&self, context: u64, launches: u64) {
        for stream in lock(&self.table).streams.values_mut() {
            if stream.context == context {
                stream.unfinished.take_if(|number| *number <= launches);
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
