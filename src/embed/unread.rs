//! The submissions that have taken a ticket, and have not been read back.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::profile::{Batch, Command, CommandKind, HostTimestamps, Notice, Outcome, QueueId, Work};
use crate::text;

/// A runtime that reads nothing back must not fill the memory.
const MAX_AWAITED: usize = 1 << 20;
/// The ids of submissions lie above those of a runtime's commands, since they came last.
const FIRST_ID: u64 = 1 << 62;

/// What tells one ticket from another. The oldest sorts first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct TicketKey {
    pub host_ns: u64,
    pub thread: u32,
}

#[derive(Default)]
pub(super) struct Unread {
    awaited: BTreeMap<TicketKey, QueueId>,
    has_overflowed: bool,
    /// For each queue, the time of its latest ticket that has had a command.
    read_until: HashMap<QueueId, u64>,
    /// The tickets that this drain has settled, and whether they had commands.
    settled: Vec<(TicketKey, bool)>,
    /// Those of the last drain. A ticket lies in another ring than its commands, and so can arrive
    /// one drain after them.
    settled_before: Vec<(TicketKey, bool)>,
}

impl Unread {
    pub fn expect(&mut self, ticket: TicketKey, queue: QueueId) {
        if self.awaited.len() >= MAX_AWAITED {
            self.has_overflowed = true;
            return;
        }
        self.awaited.insert(ticket, queue);
    }

    /// A command has come with this ticket.
    #[inline]
    pub fn answer(&mut self, ticket: TicketKey) {
        if self.settled.last() != Some(&(ticket, true)) {
            self.settled.push((ticket, true));
        }
    }

    /// No command will come with this ticket.
    pub fn discard(&mut self, ticket: TicketKey) {
        self.settled.push((ticket, false));
    }

    pub fn after_drain(&mut self) {
        let mut settle = |&(ticket, has_run): &(TicketKey, bool)| {
            let Some(queue) = self.awaited.remove(&ticket) else { return false };
            if has_run {
                let until_ns = self.read_until.entry(queue).or_default();
                *until_ns = ticket.host_ns.max(*until_ns);
            }
            true
        };
        for ticket in self.settled_before.drain(..) {
            settle(&ticket);
        }
        self.settled.retain(|ticket| !settle(ticket));
        std::mem::swap(&mut self.settled, &mut self.settled_before);
    }

    /// A command buffer with no times for each, oldest first. One that a later submission of its
    /// queue has overtaken is taken to be over.
    pub fn commands(&self) -> impl Iterator<Item = Command> {
        self.awaited.iter().zip(FIRST_ID..).map(|((ticket, &queue), id)| {
            let is_over = self.read_until.get(&queue).is_some_and(|&ns| ns > ticket.host_ns);
            Command {
                id,
                queue,
                thread: ticket.thread,
                work: Work::transfer(CommandKind::CommandBuffer, 0),
                outcome: if is_over { Outcome::Finished } else { Outcome::Unfinished },
                host: HostTimestamps { enqueue_begin_ns: ticket.host_ns, ..Default::default() },
                ..Command::default()
            }
        })
    }

    /// Tells what the profile lacks, at its end.
    pub fn finish(&self, batch: &mut Batch) {
        if self.awaited.is_empty() {
            return;
        }
        batch.commands.extend(self.commands());
        let count = text::count(self.awaited.len() as u64);
        let text = format!(
            "the runtime had not read back {count} of its submissions. Each is a command buffer with no time"
        );
        batch.notices.push(Notice::Note { text });
        if self.has_overflowed {
            let cause = "too many submissions were not read back to count them all".into();
            batch.notices.push(Notice::Incomplete { cause });
        }
    }
}
