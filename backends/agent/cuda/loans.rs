//! The memory that CUPTI has been lent for its records.
//!
//! It comes from `calloc`, because a profiler that takes CUPTI over may free it, as NVIDIA's samples
//! do. For the same reason it is only read through the kernel while it is lent.

use crate::os;

/// Each buffer costs the launching thread about 100 µs, so a busy program gets large ones.
const SMALLEST_BYTES: usize = 32 << 10;
const LARGEST_BYTES: usize = 2 << 20;
/// So many are kept for another loan, since fresh pages would fault on the launching thread.
const MOST_SPARE: usize = 8;
/// Flushes take this many buffers in a round, however little is in them.
const USUAL_LOANS_IN_ROUND: u64 = 2;

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Loan {
    /// From 1. An address can be lent again.
    pub number: u64,
    pub address: usize,
    pub bytes: usize,
    pub lent_ns: u64,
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
    /// Of the next buffer.
    bytes: usize,
    count_at_last_round: u64,
    used_in_round: usize,
    /// They are zeroed. The oldest first.
    spare: Vec<Loan>,
}

impl Loans {
    /// The address is null if there is no memory.
    pub fn lend(&mut self) -> Loan {
        if self.count > self.count_at_last_round + USUAL_LOANS_IN_ROUND {
            self.bytes *= 2;
        }
        self.bytes = self.bytes.clamp(SMALLEST_BYTES, LARGEST_BYTES);
        let bytes = self.bytes;
        let address = match self.spare.iter().position(|spare| spare.bytes == bytes) {
            Some(place) => self.spare.remove(place).address,
            // SAFETY: the call takes two numbers.
            None => unsafe { libc::calloc(bytes, 1) }.addr(),
        };
        self.count += 1;
        let lent_ns = os::now_ns();
        let loan = Loan { number: self.count, address, bytes, lent_ns, ..Loan::default() };
        if address != 0 {
            self.open.push(loan);
        }
        loan
    }

    pub fn take_back(&mut self, address: usize, used: usize) -> Option<Loan> {
        self.used_in_round += used;
        let place = self.open.iter().position(|loan| loan.address == address)?;
        Some(self.open.remove(place))
    }

    /// The time before which every record went into a buffer that has come back.
    pub fn returned_until_ns(&self) -> u64 {
        self.open.first().map_or_else(os::now_ns, |loan| loan.lent_ns)
    }

    /// Takes a buffer that has come back and been zeroed.
    pub fn add_spare(&mut self, loan: Loan) {
        self.spare.push(loan);
        if self.spare.len() > MOST_SPARE {
            // SAFETY: it came from `calloc`, and no one else has it.
            unsafe { libc::free(self.spare.remove(0).address as *mut _) };
        }
    }

    pub fn numbered(&mut self, number: u64) -> Option<&mut Loan> {
        self.open.iter_mut().find(|loan| loan.number == number)
    }

    /// The next buffer holds about what a round has used.
    pub fn end_round(&mut self) {
        self.bytes = std::mem::take(&mut self.used_in_round).next_power_of_two().min(LARGEST_BYTES);
        self.count_at_last_round = self.count;
    }

    pub fn start_small(&mut self) {
        self.bytes = 0;
    }
}
