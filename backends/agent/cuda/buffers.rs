//! Lends CUPTI its buffers, and passes on the records that come back.

use std::ffi::{CStr, c_char, c_void};
use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use foldhash::HashMap;

use super::api::Cupti;
use crate::os::{self, lock};
use crate::process::{Process, shielded};
use crate::shared::cupti::{self, CONCURRENT_KERNEL, FUNCTION, KIND};
use crate::shared::message::{Bytes, CuBuffer, CuRecord, CuText};
use crate::stream::Stream;

/// A buffer comes back only once all its commands have finished, so a slow program gets small
/// ones: a killed job then loses little. The largest stays below the size that `malloc` maps afresh.
const SMALLEST: usize = 8 << 10;
const LARGEST: usize = 120 << 10;

#[derive(Default)]
pub struct Buffers {
    pub requested: AtomicU64,
    pub returned: AtomicU64,
    /// How many of the requests are from this round.
    demand: AtomicUsize,
    output: Mutex<Option<Output>>,
}

struct Output {
    stream: Stream,
    /// What each name's address held when it was last sent.
    texts: HashMap<u64, Vec<u8>>,
    /// Kept for its allocation.
    record: CuRecord,
}

impl Buffers {
    pub fn with_stream(&self, process: &'static Process, write: impl FnOnce(&mut Stream)) {
        self.with_output(process, |output| write(&mut output.stream));
    }

    pub fn end_round(&self) {
        self.demand.store(self.demand.load(Relaxed).min(64) / 4, Relaxed);
    }

    fn with_output(&self, process: &'static Process, write: impl FnOnce(&mut Output)) {
        let new = || Output {
            stream: Stream::new(process),
            texts: HashMap::default(),
            record: CuRecord::default(),
        };
        write(lock(&self.output).get_or_insert_with(new));
    }
}

/// It uses `malloc`, as NVIDIA's samples do: a profiler that takes CUPTI over may free the buffer.
pub unsafe extern "C" fn request(buffer: *mut *mut u8, size: *mut usize, most_records: *mut usize) {
    let bytes = shielded(|process| {
        let buffers = &process.cuda.buffers;
        buffers.requested.fetch_add(1, Relaxed);
        Some((SMALLEST << (buffers.demand.fetch_add(1, Relaxed) / 4).min(4)).min(LARGEST))
    });
    let bytes = bytes.unwrap_or(SMALLEST);
    // SAFETY: CUPTI passes valid pointers, and takes a null buffer as a refusal.
    unsafe { (*buffer, *size, *most_records) = (libc::malloc(bytes).cast(), bytes, 0) };
}

pub unsafe extern "C" fn complete(
    context: *mut c_void,
    stream: u32,
    buffer: *mut u8,
    _: usize,
    used: usize,
) {
    shielded(|process| {
        let (cupti, buffers, mut dropped) =
            (&process.cuda.collector.get()?.cupti, &process.cuda.buffers, 0);
        buffers.returned.fetch_add(1, Relaxed);
        // SAFETY: the arguments are CUPTI's own.
        unsafe {
            (cupti.dropped_records)(context, stream, &mut dropped);
            buffers.with_output(process, |output| {
                output.stream.send(&CuBuffer { host_ns: os::now_ns(), dropped: dropped as u64 });
                output.forward(cupti, buffer, used);
            });
        }
        Some(())
    });
    // SAFETY: it came from `request`, and CUPTI is done with it.
    unsafe { libc::free(buffer.cast()) };
}

impl Output {
    /// # Safety
    /// `buffer` holds `used` bytes of records.
    unsafe fn forward(&mut self, cupti: &Cupti, buffer: *mut u8, used: usize) {
        let mut record = ptr::null_mut();
        // SAFETY: CUPTI walks its own buffer, and each name in a record is a C string that it keeps.
        unsafe {
            while used > 0 && (cupti.next_record)(buffer, used, &mut record) == 0 {
                let rest = std::slice::from_raw_parts(
                    record,
                    used.saturating_sub(record.addr() - buffer.addr()),
                );
                let Some(fields) =
                    cupti::length_of(KIND.of(rest)).and_then(|length| rest.get(..length))
                else {
                    continue;
                };
                let name = match KIND.of(fields) {
                    CONCURRENT_KERNEL => cupti::kernel::NAME.of(fields),
                    FUNCTION => cupti::function::NAME.of(fields),
                    _ => 0,
                };
                if name != 0 {
                    self.explain(name, CStr::from_ptr(name as *const c_char).to_bytes());
                }
                let Bytes(bytes) = &mut self.record.bytes;
                fields.clone_into(bytes);
                self.stream.send(&self.record);
            }
        }
    }

    fn explain(&mut self, address: u64, text: &[u8]) {
        if self.texts.get(&address).is_none_or(|known| known != text)
            && self.stream.send(&CuText { address, text: os::escaped(text) })
        {
            self.texts.insert(address, text.into());
        }
    }
}
