//! The rings of one stream, which are read one after the other.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Deref;
use std::sync::atomic::AtomicU64;

use memmap2::MmapRaw;

use super::delivery::Words;
use super::protocol::ring::{Reader, Unread};
use super::protocol::wire::Header;

/// The recorder's end of a ring.
pub(super) struct Ring(Reader<SharedWords>);

struct SharedWords(MmapRaw);

impl Deref for SharedWords {
    type Target = [AtomicU64];

    fn deref(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is aligned and this long, and is used only through atomics.
        unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast(), self.0.len() / 8) }
    }
}

impl Ring {
    /// `None` if the file cannot be mapped, or has not the size of a ring.
    pub fn map(file: &File) -> Option<Self> {
        Reader::new(SharedWords(MmapRaw::map_raw(file).ok()?)).map(Self)
    }
}

/// How reading a stream went.
#[derive(PartialEq, Eq)]
pub(super) enum Progress {
    CaughtUp,
    MoreLeft,
    /// The words are not messages, and have been thrown away.
    Garbled,
}

#[derive(Default)]
pub(super) struct Chain {
    /// By their place in the stream.
    rings: BTreeMap<u64, Ring>,
    /// How many of the words that were waiting at the last mark are still unread.
    before_mark: u64,
}

impl Chain {
    pub fn add(&mut self, place: u64, ring: Ring) {
        self.rings.insert(place, ring);
    }

    pub fn has_messages(&self) -> bool {
        self.rings.values().any(|ring| !ring.0.is_empty())
    }

    /// Notes how far the stream has been written.
    pub fn mark(&mut self) {
        self.before_mark = self.rings.values().map(|ring| ring.0.unread()).sum();
    }

    pub fn has_reached_mark(&self) -> bool {
        self.before_mark == 0 || !self.has_messages()
    }

    /// Moves whole messages, of about `budget` words in all, to `messages`.
    pub fn read(&mut self, budget: usize, messages: &mut Words) -> Progress {
        let rings = &mut self.rings;
        // Once a ring has a successor its writer is done with it, so finding it empty is final.
        while rings.len() > 1 && rings.values().next().is_some_and(|ring| ring.0.is_empty()) {
            rings.pop_first();
        }
        let has_successor = rings.len() > 1;
        let Some(ring) = rings.values_mut().next() else { return Progress::CaughtUp };
        let before = messages.len();
        let progress = ring.0.read(|unread| copy_messages(unread, budget, messages));
        self.before_mark = self.before_mark.saturating_sub((messages.len() - before) as u64);
        if progress == Progress::CaughtUp && has_successor {
            return Progress::MoreLeft;
        }
        progress
    }
}

fn copy_messages(unread: &mut Unread<'_>, budget: usize, messages: &mut Words) -> Progress {
    if unread.is_overwritten {
        return Progress::Garbled;
    }
    let limit = messages.len() + budget;
    while let Some(first_word) = unread.next() {
        let length = Header::from_word(first_word).words;
        if length == 0 || length - 1 > unread.len() {
            unread.for_each(drop);
            return Progress::Garbled;
        }
        messages.push(first_word);
        messages.extend(unread.take(length - 1));
        if messages.len() >= limit && unread.len() > 0 {
            return Progress::MoreLeft;
        }
    }
    Progress::CaughtUp
}
