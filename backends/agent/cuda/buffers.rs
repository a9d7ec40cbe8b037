//! Lends CUPTI its buffers, and passes on the records that come back.

use std::ffi::{CStr, c_char, c_void};
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Mutex, OnceLock};

use foldhash::HashMap;

use super::cupti::Cupti;
use super::entry_points::Status;
use super::protocol::layout::{self, CONCURRENT_KERNEL, FUNCTION, KIND};
use super::protocol::messages::{CuBuffer, CuFlushed, CuRecord, CuText};
use crate::os::{self, lock};
use crate::per_process::{ApiState, PerProcess};
use crate::process::{Process, with_process};
use crate::protocol::wire::Sendable;
use crate::stream::Stream;

/// A buffer comes back only once all its commands have finished, so a slow program gets small
/// ones: a killed job then loses little. The largest stays below the size that `malloc` maps afresh.
const SMALLEST_BYTES: usize = 8 << 10;
const LARGEST_BYTES: usize = 120 << 10;
const REQUESTS_FOR_EACH_DOUBLING: usize = 4;
const MOST_DOUBLINGS: usize = 4;
const NO_MORE_RECORDS: Status = 12;

static BUFFERS: PerProcess<Buffers> = PerProcess::new();

pub struct Buffers {
    /// Set before CUPTI is given the callbacks.
    pub cupti: OnceLock<Cupti>,
    requested: AtomicU64,
    returned: AtomicU64,
    /// The requests since the last flush, and a part of those before it.
    recent_requests: AtomicUsize,
    forwarder: Mutex<Forwarder>,
}

/// Sends records, each after the name that it points to.
struct Forwarder {
    stream: Stream,
    /// What each name's address held when it was last sent.
    texts: HashMap<u64, Vec<u8>>,
    /// Kept for its allocation.
    record: CuRecord,
}

impl ApiState for Buffers {
    fn new(process: &'static Process, _: Option<&Self>) -> Self {
        let forwarder = Forwarder {
            stream: process.new_stream(),
            texts: HashMap::default(),
            record: CuRecord::default(),
        };
        Self {
            cupti: OnceLock::new(),
            requested: AtomicU64::new(0),
            returned: AtomicU64::new(0),
            recent_requests: AtomicUsize::new(0),
            forwarder: Mutex::new(forwarder),
        }
    }
}

impl Buffers {
    pub fn of(process: &'static Process) -> &'static Self {
        BUFFERS.get(process)
    }

    /// Sends a message in order with the records.
    pub fn send(&self, message: &impl Sendable) {
        lock(&self.forwarder).stream.send(message);
    }

    /// How many buffers CUPTI has asked for.
    pub fn requested(&self) -> u64 {
        self.requested.load(Relaxed)
    }

    pub fn are_some_lent(&self) -> bool {
        self.returned.load(Relaxed) < self.requested()
    }

    /// Tells the recorder that CUPTI has been flushed.
    pub fn flushed(&self, message: CuFlushed) {
        // A program that is still busy keeps its large buffers, and an idle one soon gets small ones.
        let enough_for_largest = REQUESTS_FOR_EACH_DOUBLING * MOST_DOUBLINGS;
        let carried_over = (self.recent_requests.load(Relaxed) / 4).min(enough_for_largest);
        self.recent_requests.store(carried_over, Relaxed);
        let stream = &mut lock(&self.forwarder).stream;
        stream.send(&message);
        stream.flush();
    }

    /// Counts a request, and returns the size of its buffer.
    fn lend(&self) -> usize {
        self.requested.fetch_add(1, Relaxed);
        let recent = self.recent_requests.fetch_add(1, Relaxed);
        let doublings = (recent / REQUESTS_FOR_EACH_DOUBLING).min(MOST_DOUBLINGS);
        (SMALLEST_BYTES << doublings).min(LARGEST_BYTES)
    }
}

/// It uses `malloc`, as NVIDIA's samples do: a profiler that takes CUPTI over may free the buffer.
pub unsafe extern "C" fn request(buffer: *mut *mut u8, size: *mut usize, most_records: *mut usize) {
    let bytes = with_process(|process| Buffers::of(process).lend()).unwrap_or(SMALLEST_BYTES);
    // SAFETY: CUPTI passes valid pointers, and takes a null buffer as a refusal.
    unsafe {
        *buffer = libc::malloc(bytes).cast();
        *size = bytes;
        *most_records = 0;
    }
}

pub unsafe extern "C" fn complete(
    context: *mut c_void,
    stream: u32,
    buffer: *mut u8,
    _size: usize,
    used: usize,
) {
    with_process(|process| {
        let buffers = Buffers::of(process);
        // A forked child can be handed its parent's buffers.
        let Some(cupti) = buffers.cupti.get() else { return };
        buffers.returned.fetch_add(1, Relaxed);
        let mut dropped = 0;
        // SAFETY: the context and the stream are CUPTI's own.
        unsafe { (cupti.dropped_records)(context, stream, &mut dropped) };

        let mut forwarder = lock(&buffers.forwarder);
        forwarder.stream.send(&CuBuffer { host_ns: os::now_ns(), dropped: dropped as u64 });
        // SAFETY: CUPTI has filled that much of the buffer.
        let forwarded = unsafe { forwarder.forward_all(cupti, buffer, used) };
        drop(forwarder);
        if let Err(why) = forwarded {
            process.report_loss(format!("the rest of a buffer of CUDA records is missing: {why}"));
        }
    });
    // SAFETY: it came from `request`, and CUPTI is done with it.
    unsafe { libc::free(buffer.cast()) };
}

impl Forwarder {
    /// # Safety
    /// `buffer` holds `used` bytes of records.
    unsafe fn forward_all(
        &mut self,
        cupti: &Cupti,
        buffer: *mut u8,
        used: usize,
    ) -> Result<(), String> {
        if used == 0 {
            return Ok(());
        }
        let mut record = ptr::null_mut();
        loop {
            // SAFETY: CUPTI walks its own buffer.
            let status = unsafe { (cupti.next_record)(buffer, used, &mut record) };
            if status == NO_MORE_RECORDS {
                return Ok(());
            }
            cupti.check("cuptiActivityGetNextRecord", status)?;
            let rest = used.saturating_sub(record.addr() - buffer.addr());
            // SAFETY: the record lies in the buffer, which has this many bytes after its start.
            unsafe { self.forward(std::slice::from_raw_parts(record, rest)) };
        }
    }

    /// Sends the record at the start of `rest`. Of one that cannot be read it sends the kind, for
    /// the recorder to count.
    ///
    /// # Safety
    /// The record is CUPTI's own.
    unsafe fn forward(&mut self, rest: &[u8]) {
        let length = match layout::length_of(KIND.of(rest)) {
            Some(length) if length <= rest.len() => length,
            _ => KIND.size,
        };
        let fields = rest.get(..length).unwrap_or_default();
        let name = match KIND.of(fields) {
            CONCURRENT_KERNEL => layout::kernel::NAME.of(fields),
            FUNCTION => layout::function::NAME.of(fields),
            _ => 0,
        };
        if name != 0 {
            // SAFETY: each name in a record is a C string that CUPTI keeps.
            self.send_text(name, unsafe { CStr::from_ptr(name as *const c_char) }.to_bytes());
        }
        fields.clone_into(&mut self.record.bytes.0);
        self.stream.send(&self.record);
    }

    /// Says what `address` holds, unless the recorder knows already.
    fn send_text(&mut self, address: u64, text: &[u8]) {
        if self.texts.get(&address).is_some_and(|known| known == text) {
            return;
        }
        self.stream.send(&CuText { address, text: os::escaped(text) });
        self.texts.insert(address, text.into());
    }
}
