//! Lends CUPTI its buffers, and gets the records out of them.
//!
//! All threads share one buffer at a time, so records are in the order of their launches. A flush
//! fills in the times of each buffer's records up to the first command that has not finished, and
//! gives back only whole buffers, in order. A forced flush gives back all, but then the unfinished
//! commands never get their times. So that a stuck kernel holds up no other work:
//!
//! - The finished records are read from buffers that CUPTI still has.
//! - When the program turns to another stream, the current buffer is filled up with records of no
//!   use, so that the new work is in the next one. That is slow, and has a budget of time.
//! - Work that is behind another stream's all the same is forced out after a long standstill.

use std::ffi::c_void;
use std::sync::{Mutex, OnceLock};

use foldhash::HashMap;

use super::budget::Budget;
use super::channel::Channel;
use super::cupti::{Cupti, DEVICE_RECORDS, STREAM_RECORDS};
use super::forwarder::{Forwarder, NO_MORE_RECORDS, records_in};
use super::loans::{Loan, Loans};
use super::protocol::layout::{CONTEXT, KIND};
use super::protocol::messages::{CuBuffer, CuFlushed};
use crate::os::{self, lock};
use crate::per_process::{ApiState, PerProcess};
use crate::process::{Process, with_process};

const LONGEST_FILLING_NS: u64 = 20_000_000;
const LONGEST_STANDSTILL_NS: u64 = 30_000_000_000;

static BUFFERS: PerProcess<Buffers> = PerProcess::new();

pub struct Buffers {
    /// Set before CUPTI is given the callbacks.
    pub cupti: OnceLock<Cupti>,
    channel: &'static Channel,
    /// Whoever sends the records of a buffer holds this.
    forwarder: Mutex<Forwarder>,
    loans: Mutex<Loans>,
    /// Of each kind of record that has been seen in a lent buffer.
    lengths: Mutex<HashMap<u64, usize>>,
    filling: Budget,
    /// The loan that may hide finished work, as it has been since that time.
    standstill: Mutex<Option<(Loan, u64)>>,
}

impl ApiState for Buffers {
    fn new(process: &'static Process, _: Option<&Self>) -> Self {
        let channel = Channel::of(process);
        Self {
            cupti: OnceLock::new(),
            channel,
            forwarder: Mutex::new(Forwarder::new(channel)),
            loans: Mutex::default(),
            lengths: Mutex::default(),
            filling: Budget::new(500, LONGEST_FILLING_NS),
            standstill: Mutex::new(None),
        }
    }
}

impl Buffers {
    pub fn of(process: &'static Process) -> &'static Self {
        BUFFERS.get(process)
    }

    pub fn register(&self) -> Result<(), String> {
        let Some(cupti) = self.cupti.get() else { return Ok(()) };
        cupti.share_buffers_between_threads();
        // SAFETY: the callbacks have the types in CUPTI's header, and the agent is never unloaded.
        let status = unsafe { (cupti.register_buffers)(request, complete) };
        cupti.check("cuptiActivityRegisterCallbacks", status)
    }

    /// Returns false if another client has CUPTI.
    pub fn flush_if_ours(&self, is_last: bool) -> Result<bool, String> {
        let Some(cupti) = self.cupti.get() else { return Ok(true) };
        let began_ns = os::now_ns();
        let _ = cupti.flush_finished();
        let is_drained = lock(&self.loans).open.is_empty();
        if !self.takes_our_records(cupti) {
            return Ok(false);
        }
        let mut flushed = CuFlushed::default();
        if is_last {
            cupti.flush_forced()?;
            flushed = CuFlushed { is_last: 1, drained_ns: began_ns };
        } else if is_drained {
            flushed.drained_ns = began_ns;
            // An idle program leaves nothing lent.
            let _ = cupti.flush_finished();
        } else if self.read_lent(cupti).is_some_and(|loan| self.has_stood_still(&loan)) {
            let _ = cupti.flush_forced();
        }
        lock(&self.loans).end_round();
        self.channel.send(&flushed);
        Ok(true)
    }

    /// Ends a round in which CUPTI is not attached.
    pub fn end_round(&self) {
        self.channel.send(&CuFlushed::default());
    }

    pub fn flush_and_detach(&self) -> Result<(), String> {
        let Some(cupti) = self.cupti.get() else { return Ok(()) };
        cupti.flush_forced()?;
        cupti.detach()?;
        lock(&self.forwarder).forget_texts();
        lock(&self.loans).open.clear();
        Ok(())
    }

    pub fn is_still_ours(&self) -> bool {
        let Some(cupti) = self.cupti.get() else { return false };
        let _ = cupti.flush_finished();
        self.takes_our_records(cupti)
    }

    /// CUPTI does not say when another client has replaced our callbacks. So it is asked for a
    /// record, which has to show up in our buffer or make it ask for a new one.
    fn takes_our_records(&self, cupti: &Cupti) -> bool {
        let state = || {
            let loans = lock(&self.loans);
            let (count, last) = (loans.count, loans.open.last().copied());
            drop(loans);
            (count, last.map(|loan| loan.copy_rest()))
        };
        let before = state();
        // Where the process may not read itself, a buffer that is lent proves nothing either way.
        if before.1.as_ref().is_some_and(Vec::is_empty) && !os::can_read_own_memory() {
            return true;
        }
        cupti.dump(CONTEXT);
        if state() != before {
            return true;
        }
        // There may be no context. Devices are always there, but take a millisecond.
        cupti.dump(DEVICE_RECORDS);
        let _ = cupti.switch(DEVICE_RECORDS, false);
        state() != before
    }

    /// Sends the finished records of the buffers that CUPTI still has. Returns the loan, if any,
    /// in which an unfinished command may hide finished ones.
    ///
    /// The records of a stream must be sent in order, and a command can finish while CUPTI is
    /// between two buffers. So records are first counted, and only sent if a second flush shows
    /// that each earlier buffer is still where it was.
    fn read_lent(&self, cupti: &Cupti) -> Option<Loan> {
        let open = lock(&self.loans).open.clone();
        let counts: Vec<_> = open.iter().map(|loan| Unread::of(loan, cupti).end(loan)).collect();
        let _ = cupti.flush_finished();

        let mut forwarder = lock(&self.forwarder);
        for (number, counted_end) in open.iter().map(|loan| loan.number).zip(counts) {
            let Some(loan) = lock(&self.loans).numbered(number).copied() else { continue };
            let unread = Unread::of(&loan, cupti);
            let base = loan.last_sent.unwrap_or(0);
            let mut last_sent = loan.last_sent;
            for &start in &unread.starts {
                let place = Some(base + start);
                if place <= loan.last_sent || place > counted_end {
                    continue;
                }
                if last_sent == loan.last_sent {
                    self.channel.send(&CuBuffer { host_ns: os::now_ns(), ..CuBuffer::default() });
                }
                forwarder.send_copied(&unread.bytes[start..]);
                last_sent = place;
            }
            lock(&self.loans).numbered(number)?.last_sent = last_sent;
            if unread.end(&loan) != last_sent {
                return None;
            }
            if loan.mixes_streams && unread.has_unfinished(&mut lock(&self.lengths)) {
                return Some(Loan { last_sent, ..loan });
            }
        }
        None
    }

    fn has_stood_still(&self, loan: &Loan) -> bool {
        let now_ns = os::now_ns();
        let mut standstill = lock(&self.standstill);
        standstill.take_if(|(earlier, _)| earlier != loan);
        let (_, since_ns) = standstill.get_or_insert((*loan, now_ns));
        now_ns - *since_ns >= LONGEST_STANDSTILL_NS
    }

    /// Fills the current buffer up, if the budget allows. Returns whether that took any time.
    pub fn begin_new(&self) -> bool {
        let Some(cupti) = self.cupti.get() else { return false };
        if lock(&self.loans).open.is_empty() {
            return false;
        }
        let has_tried = self.filling.spend_on(|| self.fill_up(cupti));
        if !has_tried {
            self.mix_streams();
        }
        has_tried
    }

    fn fill_up(&self, cupti: &Cupti) {
        let began_ns = os::now_ns();
        let count = lock(&self.loans).count;
        lock(&self.loans).start_small();
        while lock(&self.loans).count == count {
            if os::now_ns() - began_ns >= LONGEST_FILLING_NS {
                self.mix_streams();
                break;
            }
            cupti.dump(STREAM_RECORDS);
        }
        let _ = cupti.switch(STREAM_RECORDS, false);
    }

    /// Notes that the current buffer gets the work of another stream.
    pub fn mix_streams(&self) {
        if let Some(loan) = lock(&self.loans).open.last_mut() {
            loan.mixes_streams = true;
        }
    }

    /// Sends what has not been sent of a buffer that has come back. Returns whether it is kept.
    ///
    /// # Safety
    /// CUPTI has just handed these records over.
    unsafe fn take_back(&self, records: &mut [u8], dropped: u64) -> Result<bool, String> {
        let Some(cupti) = self.cupti.get() else { return Ok(false) };
        let mut forwarder = lock(&self.forwarder);
        let loan =
            lock(&self.loans).take_back(records.as_ptr().addr(), records.len()).unwrap_or_default();
        let read_until_ns = lock(&self.loans).returned_until_ns();
        self.channel.send(&CuBuffer { host_ns: os::now_ns(), dropped, read_until_ns });
        let (starts, status) = records_in(cupti, records);
        for start in starts.into_iter().filter(|&start| Some(start) > loan.last_sent) {
            // SAFETY: the caller vouches for the records.
            unsafe { forwarder.send_delivered(&records[start..]) };
        }
        if status != NO_MORE_RECORDS {
            cupti.check("cuptiActivityGetNextRecord", status)?;
        }
        if loan.address == 0 {
            return Ok(false);
        }
        records.fill(0);
        lock(&self.loans).add_spare(loan);
        Ok(true)
    }
}

/// A copy of a lent buffer from the last record that has been sent, and its finished records.
struct Unread {
    bytes: Vec<u8>,
    starts: Vec<usize>,
}

impl Unread {
    fn of(loan: &Loan, cupti: &Cupti) -> Self {
        let mut bytes = loan.copy_rest();
        let (starts, _) = records_in(cupti, &mut bytes);
        Self { bytes, starts }
    }

    /// Where the last finished record starts in the buffer.
    fn end(&self, loan: &Loan) -> Option<usize> {
        Some(loan.last_sent.unwrap_or(0) + self.starts.last()?)
    }

    /// Whether anything may follow the finished records. CUPTI tells only where records start, so
    /// the length of each kind is learnt, in `lengths`.
    fn has_unfinished(&self, lengths: &mut HashMap<u64, usize>) -> bool {
        for pair in self.starts.windows(2) {
            lengths.insert(KIND.of(&self.bytes[pair[0]..]), pair[1] - pair[0]);
        }
        let end = match self.starts.last() {
            Some(&last) => last + lengths.get(&KIND.of(&self.bytes[last..])).unwrap_or(&0),
            None => 0,
        };
        self.bytes.iter().skip(end).any(|&byte| byte != 0)
    }
}

unsafe extern "C" fn request(buffer: *mut *mut u8, size: *mut usize, most_records: *mut usize) {
    let loan = with_process(|process| lock(&Buffers::of(process).loans).lend()).unwrap_or_default();
    // SAFETY: CUPTI passes valid pointers, and takes a null buffer as a refusal.
    unsafe {
        *buffer = loan.address as *mut u8;
        *size = loan.bytes;
        *most_records = 0;
    }
}

unsafe extern "C" fn complete(
    context: *mut c_void,
    stream: u32,
    buffer: *mut u8,
    _size: usize,
    used: usize,
) {
    if buffer.is_null() {
        return;
    }
    let is_kept = with_process(|process| {
        let buffers = Buffers::of(process);
        // A forked child can be handed its parent's buffers.
        let Some(cupti) = buffers.cupti.get() else { return false };
        let mut dropped = 0;
        // SAFETY: the context and the stream are CUPTI's own, and it has filled that much.
        let outcome = unsafe {
            (cupti.dropped_records)(context, stream, &mut dropped);
            buffers.take_back(std::slice::from_raw_parts_mut(buffer, used), dropped as u64)
        };
        outcome.unwrap_or_else(|why| {
            process.report_loss(format!("the rest of a buffer of CUDA records is missing: {why}"));
            false
        })
    });
    if is_kept != Some(true) {
        // SAFETY: it came from `request`, and CUPTI is done with it.
        unsafe { libc::free(buffer.cast()) };
    }
}
