//! Turns the command events of one drain into commands with ids, and their numbers.

use foldhash::HashMap;

use super::choice::Choice;
use super::event::Origin;
use super::unread::{TicketKey, Unread};
use crate::profile::{Batch, Command, CounterSample, Notice, Outcome, QueueId, SeriesId};

/// The commands of one profile.
#[derive(Default)]
pub(super) struct Commands {
    pub choice: Choice,
    pub unread: Unread,
    last_ids: HashMap<QueueId, u64>,
    /// One for each command of this drain.
    origins: Vec<Origin>,
    /// The numbers of this drain, each after the place of its command in `origins`.
    numbers: Vec<(usize, SeriesId, f64)>,
}

impl Commands {
    /// Adds a command to the batch, and takes its numbers.
    #[inline]
    pub fn add(
        &mut self,
        command: Command,
        origin: Origin,
        numbers: &mut Vec<(SeriesId, f64)>,
        batch: &mut Batch,
    ) {
        if origin == Origin::Ticket {
            self.unread.answer(TicketKey {
                host_ns: command.host.enqueue_begin_ns,
                thread: command.thread,
            });
        }
        if !numbers.is_empty() {
            let place = self.origins.len();
            self.numbers.extend(numbers.drain(..).map(|(series, value)| (place, series, value)));
        }
        self.origins.push(origin);
        batch.commands.push(command);
    }

    /// Takes out of the batch the commands of this drain that are not the profile's, and fills in
    /// what the runtime left out of the others.
    pub fn after_drain(&mut self, now_ns: u64, batch: &mut Batch) {
        self.unread.after_drain();
        let first = batch.commands.len() - self.origins.len();
        let mut numbers = self.numbers.drain(..).peekable();
        let mut foreign_numbers = 0;
        let mut last = LastId { all: &mut self.last_ids, queue: QueueId(0), id: 0 };
        let mut kept = first;
        for (place, origin) in self.origins.drain(..).enumerate() {
            let command = &mut batch.commands[first + place];
            let has_finished = matches!(command.outcome, Outcome::Finished | Outcome::Sampled);
            if has_finished && command.host.seen_done_ns == 0 {
                command.host.seen_done_ns = now_ns;
            }
            let is_kept = self.choice.keeps(command, origin, now_ns);
            if is_kept {
                last.number(command);
            }
            while let Some((_, series, value)) = numbers.next_if(|number| number.0 == place) {
                if series == SeriesId(0) {
                    foreign_numbers += 1;
                } else if is_kept {
                    let (queue, command) = (command.queue, command.id);
                    batch.counters.push(CounterSample {
                        series,
                        queue,
                        command,
                        instance: 0,
                        value,
                    });
                }
            }
            if is_kept {
                if kept != first + place {
                    batch.commands[kept] = batch.commands[first + place];
                }
                kept += 1;
            }
        }
        last.save();
        batch.commands.truncate(kept);
        if foreign_numbers > 0 {
            let cause = "they are numbers that another profiler registered".into();
            batch.notices.push(Notice::Dropped { count: foreign_numbers, cause });
        }
    }
}

/// The highest id of each queue. Commands come in runs of one queue, whose id is kept at hand.
struct LastId<'a> {
    all: &'a mut HashMap<QueueId, u64>,
    queue: QueueId,
    id: u64,
}

impl LastId<'_> {
    #[inline]
    fn number(&mut self, command: &mut Command) {
        if command.queue != self.queue {
            self.save();
            self.queue = command.queue;
            self.id = self.all.get(&command.queue).copied().unwrap_or(0);
        }
        if command.id == 0 {
            command.id = self.id.saturating_add(1);
        }
        self.id = self.id.max(command.id);
    }

    fn save(&mut self) {
        self.all.insert(self.queue, self.id);
    }
}
