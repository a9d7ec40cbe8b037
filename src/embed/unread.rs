//! Counts the submissions that took a ticket and were never read back.

use foldhash::HashSet;

use crate::profile::Notice;
use crate::text;

/// A runtime that reads nothing back must not fill the memory.
const MAX_AWAITED: usize = 1 << 20;

/// A ticket's thread and time.
type TicketKey = (u32, u64);

#[derive(Default)]
pub(super) struct Unread {
    awaited: HashSet<TicketKey>,
    has_overflowed: bool,
    /// The tickets of this drain's commands.
    answered: Vec<TicketKey>,
    /// Those of the last drain. A ticket lies in another ring than its commands, and so can arrive
    /// one drain after them.
    answered_before: Vec<TicketKey>,
}

impl Unread {
    pub fn expect(&mut self, ticket: TicketKey) {
        if self.awaited.len() >= MAX_AWAITED {
            self.has_overflowed = true;
            return;
        }
        self.awaited.insert(ticket);
    }

    #[inline]
    pub fn answer(&mut self, ticket: TicketKey) {
        if self.answered.last() != Some(&ticket) {
            self.answered.push(ticket);
        }
    }

    pub fn after_drain(&mut self) {
        for ticket in self.answered_before.drain(..) {
            self.awaited.remove(&ticket);
        }
        self.answered.retain(|ticket| !self.awaited.remove(ticket));
        std::mem::swap(&mut self.answered, &mut self.answered_before);
    }

    /// What the profile lacks if it ends now.
    pub fn notice(&self) -> Option<Notice> {
        if self.awaited.is_empty() {
            return None;
        }
        let at_least = if self.has_overflowed { "at least " } else { "" };
        let count = text::count(self.awaited.len() as u64);
        let cause = format!(
            "the commands of {at_least}{count} of the runtime's submissions had not been read back when the profile ended"
        );
        Some(Notice::Incomplete { cause })
    }
}
