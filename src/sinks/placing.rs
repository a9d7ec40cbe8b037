//! Holds the commands of a live stream until the clock samples that follow them have arrived.

use crate::analysis::{LiveTimeline, ProfileCatalog, Timeline};
use crate::profile::{Chunk, Command, SessionInfo};

/// More commands than this do not wait for a flush.
const MAX_WAITING: usize = 1 << 16;

#[derive(Default)]
pub(super) struct Placing {
    timeline: LiveTimeline,
    waiting: Vec<Command>,
    /// When the commands of the last round were seen to finish.
    last_round_ns: u64,
}

impl Placing {
    /// For the profile that `info` begins.
    pub fn new(info: &SessionInfo) -> Self {
        let mut placing = Self::default();
        placing.timeline.begin(info);
        placing
    }

    /// Takes in a chunk, and says whether [`release`](Self::release) is due.
    pub fn add(&mut self, chunk: Chunk<'_>) -> bool {
        self.timeline.add(chunk);
        if let Chunk::Commands(commands) = chunk {
            self.waiting.extend_from_slice(commands);
        }
        self.waiting.len() >= MAX_WAITING
    }

    /// Hands over the waiting commands. Until `is_last`, those whose clock's rate has not been
    /// measured yet stay.
    pub fn release(
        &mut self,
        is_last: bool,
        take: impl FnOnce(&[Command], &ProfileCatalog, &Timeline),
    ) {
        let earliest = |command: &Command| match command.host.enqueue_begin_ns {
            0 => self.last_round_ns,
            begin_ns => begin_ns,
        };
        let Some(since_ns) = self.waiting.iter().map(earliest).min() else { return };
        let timeline = self.timeline.timeline_since(since_ns);
        let mut later = Vec::new();
        let lacks_rate = timeline.maps().values().any(|map| map.timebase().is_none());
        if lacks_rate && !is_last && self.waiting.len() < MAX_WAITING {
            let has_no_rate = |it: &mut Command| timeline.map_of(it.queue).timebase().is_none();
            later.extend(self.waiting.extract_if(.., has_no_rate));
        }
        take(&self.waiting, self.timeline.catalog(), &timeline);
        if later.is_empty() {
            let seen = self.waiting.iter().map(|command| command.host.seen_done_ns);
            self.last_round_ns = seen.min().unwrap_or_default();
        }
        self.waiting.clear();
        self.waiting.append(&mut later);
    }
}
