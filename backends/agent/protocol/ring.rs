//! A ring of 64-bit words, with one writer and one reader in different processes.
//!
//! A message becomes visible whole or not at all, so the writer can be killed at any point.

use std::ops::Deref;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::Word;

/// The two positions sit on cache lines of their own, ahead of the data.
pub const HEADER_WORDS: usize = 32;
const WRITTEN: usize = 0;
const READ: usize = 16;

/// The mask for the data of a ring with this many words in all.
fn mask_for(words: usize) -> Option<usize> {
    let data = words.checked_sub(HEADER_WORDS)?;
    if !data.is_power_of_two() {
        return None;
    }
    Some(data - 1)
}

pub struct Writer<M> {
    memory: M,
    mask: usize,
    written: u64,
    /// How far there was room when the reader's position was last needed, which spares a shared
    /// cache line.
    limit: u64,
}

impl<M: Deref<Target = [Word]>> Writer<M> {
    /// `memory` is zeroed, and holds the header and a power of two of data.
    pub fn new(memory: M) -> Option<Self> {
        let mask = mask_for(memory.len())?;
        Some(Self { memory, mask, written: 0, limit: mask as u64 + 1 })
    }

    pub fn capacity(&self) -> usize {
        self.mask + 1
    }

    /// Whether the reader has taken anything, and so is done with every earlier ring.
    pub fn was_reached(&self) -> bool {
        self.memory[READ].load(Relaxed) > 0
    }

    pub fn is_empty(&self) -> bool {
        self.memory[READ].load(Relaxed) == self.written
    }

    #[inline(always)]
    pub fn has_room(&mut self, words: usize) -> bool {
        if self.fits(words) {
            return true;
        }
        // The program can scribble on the ring, and must not make room that way.
        let read = self.memory[READ].load(Acquire).min(self.written);
        self.limit = read + self.capacity() as u64;
        self.fits(words)
    }

    #[inline(always)]
    fn fits(&self, words: usize) -> bool {
        self.written + words as u64 <= self.limit
    }

    /// The word that is so far past those that have been written.
    #[inline(always)]
    pub fn ahead(&self, words: usize) -> &Word {
        &self.memory[HEADER_WORDS + ((self.written as usize + words) & self.mask)]
    }

    /// Publishes the `words` that `fill` puts. [`has_room`](Self::has_room) must have allowed them.
    #[inline(always)]
    pub fn write(&mut self, words: usize, fill: impl Fn(&mut Cursor<'_>)) {
        let memory = &*self.memory;
        // Every ring has under 2^32 words. Saying so spares the checks for overflow below.
        let start = (self.written as usize & self.mask) as u32 as usize;
        let written = self.written + words as u64;
        // Nearly every message lies in one piece, and then its stores need no arithmetic.
        match memory.get(HEADER_WORDS + start..HEADER_WORDS + start + words) {
            Some(piece) => fill(&mut Cursor { data: piece, index: 0, mask: usize::MAX }),
            None => {
                fill(&mut Cursor { data: &memory[HEADER_WORDS..], index: start, mask: self.mask })
            }
        }
        memory[WRITTEN].store(written, Release);
        self.written = written;
    }
}

/// The place in a ring where the next word of a message goes.
pub struct Cursor<'a> {
    data: &'a [Word],
    index: usize,
    mask: usize,
}

impl Cursor<'_> {
    #[inline(always)]
    pub fn push(&mut self, word: u64) {
        self.data[self.index & self.mask].store(word, Relaxed);
        self.index += 1;
    }
}

pub struct Reader<M> {
    memory: M,
    mask: usize,
    read: u64,
    /// The last position of the writer that could not be true.
    false_position: Option<u64>,
}

impl<M: Deref<Target = [Word]>> Reader<M> {
    pub fn new(memory: M) -> Option<Self> {
        Some(Self { mask: mask_for(memory.len())?, memory, read: 0, false_position: None })
    }

    pub fn is_empty(&self) -> bool {
        let written = self.memory[WRITTEN].load(Acquire);
        written == self.read || Some(written) == self.false_position
    }

    /// How many words wait to be read.
    pub fn unread(&self) -> u64 {
        self.memory[WRITTEN].load(Acquire).saturating_sub(self.read).min(self.mask as u64 + 1)
    }

    /// Lends the unread words to `take`. Those that it consumes go back to the writer.
    pub fn read<T>(&mut self, take: impl FnOnce(&mut Unread<'_>) -> T) -> T {
        let written = self.memory[WRITTEN].load(Acquire);
        let data = &self.memory[HEADER_WORDS..];
        let mut unread = Unread { data, position: self.read, left: 0, is_overwritten: false };
        // The program can scribble on its own memory. The writer's next message mends its position.
        match written.checked_sub(self.read) {
            Some(published) if published <= data.len() as u64 => unread.left = published as usize,
            _ => unread.is_overwritten = self.false_position.replace(written) != Some(written),
        }
        let taken = take(&mut unread);
        self.read = unread.position;
        self.memory[READ].store(self.read, Release);
        taken
    }
}

/// The words that have been published and not yet read.
pub struct Unread<'a> {
    data: &'a [Word],
    position: u64,
    left: usize,
    /// The writer's position has just been found false, so words may be lost.
    pub is_overwritten: bool,
}

impl Iterator for Unread<'_> {
    type Item = u64;

    #[inline]
    fn next(&mut self) -> Option<u64> {
        self.left = self.left.checked_sub(1)?;
        let word = self.data[self.position as usize & (self.data.len() - 1)].load(Relaxed);
        self.position += 1;
        Some(word)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for Unread<'_> {}
