//! Two ways to read the interpreter's memory.

use crate::os;

const PAGE_BYTES: usize = 4096;

pub trait Memory {
    fn word(&mut self, address: usize) -> Option<usize>;

    fn bytes(&mut self, address: usize, length: usize) -> Option<Vec<u8>>;
}

/// Plain loads.
pub struct Direct(());

impl Direct {
    /// # Safety
    /// It is used only on the calling thread's own frames, and on what they keep alive.
    pub unsafe fn new() -> Self {
        Self(())
    }
}

impl Memory for Direct {
    #[inline(always)]
    fn word(&mut self, address: usize) -> Option<usize> {
        // SAFETY: its maker vouches for the address.
        Some(unsafe { (address as *const usize).read_unaligned() })
    }

    fn bytes(&mut self, address: usize, length: usize) -> Option<Vec<u8>> {
        // SAFETY: as above.
        Some(unsafe { std::slice::from_raw_parts(address as *const u8, length) }.to_vec())
    }
}

/// Copies through the kernel, so any address will do. It reads each page of words once.
#[derive(Default)]
pub struct Checked {
    pages: Vec<(usize, Vec<u8>)>,
}

impl Memory for Checked {
    fn word(&mut self, address: usize) -> Option<usize> {
        let offset = address % PAGE_BYTES;
        let start = address - offset;
        let known = self.pages.iter().rposition(|page| page.0 == start);
        let place = known.unwrap_or_else(|| {
            self.pages.push((start, os::read_own_memory(start, PAGE_BYTES)));
            self.pages.len() - 1
        });
        Some(usize::from_ne_bytes(*self.pages[place].1.get(offset..)?.first_chunk()?))
    }

    fn bytes(&mut self, address: usize, length: usize) -> Option<Vec<u8>> {
        Some(os::read_own_memory(address, length)).filter(|bytes| bytes.len() == length)
    }
}
