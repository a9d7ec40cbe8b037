//! The memory that CUPTI has been lent for its records.
//!
//! It comes from `calloc`, because a profiler that takes CUPTI over may free it, as NVIDIA's samples
//! do. For the same reason it is only read through the kernel while it is lent.

use crate::os;

/// Each buffer costs the launching thread about 100 µs, so a busy program gets large ones.
const SMALLEST_BYTES: usize = 32 << 10;
const MOST_DOUBLINGS: usize = 4;
const LARGEST_BYTES: usize = SMALLEST_BYTES << MOST_DOUBLINGS;
/// So many of the largest are kept, since fresh pages would fault on the launching thread.
const MOST_SPARE: usize = 8;

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Loan {
    /// From 1. An address can be lent again.
    pub number: u64,
    pub address: usize,
    pub bytes: usize,
    /// Where the last record that has been sent starts.
    pub last_sent: Option<usize>,
    /// It holds work behind that of another stream, which was not known to have finished.
    pub mixes_streams: bool,
}

impl Loan {
    /// The bytes from the last record that has been sent, or as many as can be read.
    pub fn copy_rest(&self) -> Vec<u8> {
        let start = self.last_sent.unwrap_or(0);
        os::read_own_memory(self.address + start, self.bytes - start)
    }
}

#[derive(Default)]
pub struct Loans {
    /// The oldest first. CUPTI writes into the last.
    pub open: Vec<Loan>,
    pub count: u64,
    doublings: usize,
    count_at_last_round: u64,
    /// The addresses of zeroed buffers of the largest size.
    spare: Vec<usize>,
}

impl Loans {
    /// The address is null if there is no memory.
    pub fn lend(&mut self) -> Loan {
        let bytes = SMALLEST_BYTES << self.doublings;
        self.doublings = (self.doublings + 1).min(MOST_DOUBLINGS);
        let spare = if bytes == LARGEST_BYTES { self.spare.pop() } else { None };
        // SAFETY: the call takes two numbers.
        let address = spare.unwrap_or_else(|| unsafe { libc::calloc(bytes, 1) } as usize);
        self.count += 1;
        let loan = Loan { number: self.count, address, bytes, ..Loan::default() };
        if address != 0 {
            self.open.push(loan);
        }
        loan
    }

    pub fn take_back(&mut self, address: usize) -> Option<Loan> {
        let place = self.open.iter().position(|loan| loan.address == address)?;
        Some(self.open.remove(place))
    }

    pub fn wants_spare(&self, loan: &Loan) -> bool {
        loan.bytes == LARGEST_BYTES && self.spare.len() < MOST_SPARE
    }

    /// Takes a buffer of the largest size that has been zeroed.
    pub fn add_spare(&mut self, address: usize) {
        self.spare.push(address);
    }

    pub fn numbered(&mut self, number: u64) -> Option<&mut Loan> {
        self.open.iter_mut().find(|loan| loan.number == number)
    }

    /// A program that has not filled a buffer in a round gets smaller ones.
    pub fn end_round(&mut self) {
        if self.count <= self.count_at_last_round + 1 {
            self.doublings = self.doublings.saturating_sub(2);
        }
        self.count_at_last_round = self.count;
    }

    pub fn start_small(&mut self) {
        self.doublings = 0;
    }
}
