//! An ordered stream of messages that never blocks its writer: a full ring is followed by a larger one.

use std::io::ErrorKind;
use std::sync::atomic::Ordering::Relaxed;

use crate::link::{Link, Mapping};
use crate::os;
use crate::process::Process;
use crate::shared::message::{Hello, Sendable};
use crate::shared::ring::{HEADER_WORDS, Writer};

const KIB: usize = 1024 / 8;
const FIRST_RING: usize = 128 * KIB;
/// A larger ring is given up once the burst that needed it is over.
const LARGEST_KEPT_RING: usize = 8192 * KIB;
const LARGEST_RING: usize = 65_536 * KIB;
/// Past this much unread data (2 GiB), dropping harms the program less than keeping.
const LARGEST_BACKLOG: usize = 2_097_152 * KIB;
const RETRY_NS: u64 = 10_000_000;

pub struct Stream {
    process: &'static Process,
    id: u64,
    ring: Option<Writer<Mapping>>,
    rings_made: u64,
    /// The words in earlier rings that the recorder may not have read.
    backlog: usize,
    retry_at_ns: u64,
}

impl Stream {
    /// It takes no memory until its first message.
    pub fn new(process: &'static Process) -> Self {
        Self {
            process,
            id: process.new_id(),
            ring: None,
            rings_made: 0,
            backlog: 0,
            retry_at_ns: 0,
        }
    }

    /// Returns whether the message was sent. If not, it is counted as dropped.
    #[inline(always)]
    pub fn send(&mut self, message: &impl Sendable) -> bool {
        let words = message.words();
        let has_room =
            self.ring.as_mut().is_some_and(|ring| ring.has_room(words)) || self.make_room(words);
        if let (true, Some(ring)) = (has_room, &mut self.ring) {
            ring.write(
                words,
                #[inline(always)]
                |cursor| message.put(cursor),
            );
        }
        has_room
    }

    /// Gives back the memory that a burst took.
    pub fn shrink(&mut self) {
        if self
            .ring
            .as_ref()
            .is_some_and(|ring| ring.capacity() > LARGEST_KEPT_RING && ring.is_empty())
        {
            self.follow_with(LARGEST_KEPT_RING, 0);
        }
    }

    #[cold]
    fn make_room(&mut self, words: usize) -> bool {
        let hello = (self.ring.is_none())
            .then(|| Hello { pid: std::process::id().into(), name: executable_name() });
        let needed = words + hello.as_ref().map_or(0, Sendable::words);
        let wanted =
            self.ring.as_ref().map_or(FIRST_RING, |ring| (2 * ring.capacity()).min(LARGEST_RING));
        if !self.follow_with(wanted, needed) {
            self.process.link.control.dropped.fetch_add(1, Relaxed);
            return false;
        }
        hello.is_none_or(|hello| self.send(&hello))
    }

    fn follow_with(&mut self, wanted: usize, needed: usize) -> bool {
        let allowed = 1 << Link::largest_ring().saturating_sub(HEADER_WORDS).max(1).ilog2();
        let capacity = wanted.max(needed.next_power_of_two()).min(allowed);
        let backlog = self
            .ring
            .as_ref()
            .map_or(0, |ring| ring.capacity() + if ring.was_reached() { 0 } else { self.backlog });
        if capacity < needed
            || backlog > LARGEST_BACKLOG
            || self.process.is_orphaned()
            || os::now_ns() < self.retry_at_ns
        {
            return false;
        }
        match self
            .process
            .link
            .share([self.process.key, self.id, self.rings_made], HEADER_WORDS + capacity)
        {
            Ok(memory) => {
                (self.ring, self.backlog) = (Writer::new(memory), backlog);
                self.rings_made += 1;
                return true;
            }
            Err(error)
                if matches!(error.kind(), ErrorKind::ConnectionRefused | ErrorKind::NotFound) =>
            {
                self.process.orphan()
            }
            Err(_) => self.retry_at_ns = os::now_ns() + RETRY_NS,
        }
        false
    }
}

fn executable_name() -> String {
    let path = std::env::current_exe().unwrap_or_default();
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
