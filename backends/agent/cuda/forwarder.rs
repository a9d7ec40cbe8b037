//! Sends CUPTI's records to the recorder, each after the name that it points to.

use std::ffi::{CStr, c_char};
use std::ptr;

use foldhash::HashMap;

use super::channel::Channel;
use super::cupti::{Cupti, DEVICE_RECORDS, STREAM_RECORDS};
use super::entry_points::{SUCCESS, Status};
use super::protocol::layout::{self, CONCURRENT_KERNEL, FUNCTION, KIND};
use super::protocol::messages::{CuRecord, CuText};
use crate::os;

pub const NO_MORE_RECORDS: Status = 12;
const LONGEST_NAME_BYTES: usize = 64 << 10;

pub struct Forwarder {
    channel: &'static Channel,
    /// What each name's address held when it was last sent.
    texts: HashMap<u64, Vec<u8>>,
    /// Kept for its allocation.
    record: CuRecord,
}

/// Where each record starts, up to the first that is incomplete, and the status that ended the walk.
pub fn records_in(cupti: &Cupti, bytes: &mut [u8]) -> (Vec<usize>, Status) {
    let mut starts = Vec::new();
    if bytes.is_empty() {
        return (starts, NO_MORE_RECORDS);
    }
    let mut record = ptr::null_mut();
    loop {
        // SAFETY: CUPTI stays within the length that it is given.
        let status = unsafe { (cupti.next_record)(bytes.as_mut_ptr(), bytes.len(), &mut record) };
        if status != SUCCESS {
            return (starts, status);
        }
        starts.push(record.addr() - bytes.as_ptr().addr());
    }
}

impl Forwarder {
    pub fn new(channel: &'static Channel) -> Self {
        Self { channel, texts: HashMap::default(), record: CuRecord::default() }
    }

    /// Sends the record at the start of `rest`.
    ///
    /// # Safety
    /// CUPTI has just handed the record over.
    pub unsafe fn send_delivered(&mut self, rest: &[u8]) {
        let address = name_in(rest);
        if address != 0 {
            // SAFETY: each name in a record is a C string that CUPTI keeps.
            self.send_text(address, unsafe { CStr::from_ptr(address as *const c_char) }.to_bytes());
        }
        self.send_fields(rest);
    }

    /// Sends the record at the start of `rest`, and does not trust the pointer in it.
    pub fn send_copied(&mut self, rest: &[u8]) {
        let address = name_in(rest);
        if address != 0 {
            let known_length = self.texts.get(&address).map_or(0, Vec::len);
            let mut bytes = os::read_own_memory(address as usize, known_length + 1);
            if !bytes.contains(&0) {
                bytes = os::read_own_memory(address as usize, LONGEST_NAME_BYTES);
            }
            if let Ok(name) = CStr::from_bytes_until_nul(&bytes) {
                self.send_text(address, name.to_bytes());
            }
        }
        self.send_fields(rest);
    }

    /// Of a record that cannot be read it sends the kind, for the recorder to count.
    fn send_fields(&mut self, rest: &[u8]) {
        let kind = KIND.of(rest);
        // The agent asks for these only to fill a buffer, or to see where they go.
        if kind == STREAM_RECORDS || kind == DEVICE_RECORDS {
            return;
        }
        let length = match layout::length_of(kind) {
            Some(length) if length <= rest.len() => length,
            _ => KIND.size,
        };
        rest.get(..length).unwrap_or_default().clone_into(&mut self.record.bytes.0);
        self.channel.send(&self.record);
    }

    /// Says what `address` holds, unless the recorder knows already.
    fn send_text(&mut self, address: u64, text: &[u8]) {
        if self.texts.get(&address).is_some_and(|known| known == text) {
            return;
        }
        self.channel.send(&CuText { address, text: os::escaped(text) });
        self.texts.insert(address, text.into());
    }

    /// CUPTI frees its names as it detaches.
    pub fn forget_texts(&mut self) {
        self.texts.clear();
    }
}

fn name_in(record: &[u8]) -> u64 {
    match KIND.of(record) {
        CONCURRENT_KERNEL => layout::kernel::NAME.of(record),
        FUNCTION => layout::function::NAME.of(record),
        _ => 0,
    }
}
