//! A block of commands: a table of the shapes that occur, then a table of times.

use std::ops::Range;

use foldhash::HashMap;

use super::columns::Table;
use super::rows::{self, Row, narrow};
use crate::Result;
use crate::profile::{
    Command, CommandKind, HostTimestamps, KernelId, Outcome, QueueId, Ticks, Work,
};

const TIME_COLUMNS: usize = 10;

/// The part of a command that repeats.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Shape {
    queue: QueueId,
    thread: u32,
    outcome: Outcome,
    work: Work,
}

impl Row<12> for Shape {
    fn to_row(&self) -> [u64; 12] {
        let Work { kind, kernel, bytes, global: [x, y, z], local } = self.work;
        let [queue, thread, kernel] = [self.queue.0, self.thread, kernel.0].map(u64::from);
        let [local_x, local_y, local_z] = local.map(u64::from);
        [
            queue,
            thread,
            self.outcome as u64,
            kind as u64,
            kernel,
            bytes,
            x,
            y,
            z,
            local_x,
            local_y,
            local_z,
        ]
    }

    fn from_row(row: [u64; 12]) -> Option<Self> {
        let [queue, thread, outcome, kind, kernel, bytes, x, y, z, local_x, local_y, local_z] = row;
        let work = Work {
            kind: CommandKind::from_code(kind)?,
            kernel: KernelId(narrow(kernel)?),
            bytes,
            global: [x, y, z],
            local: [narrow(local_x)?, narrow(local_y)?, narrow(local_z)?],
        };
        Some(Self {
            queue: QueueId(narrow(queue)?),
            thread: narrow(thread)?,
            outcome: Outcome::from_code(outcome)?,
            work,
        })
    }
}

#[derive(Default)]
pub(super) struct CommandCodec {
    shapes: Vec<Shape>,
    numbers: HashMap<Shape, u64>,
    shape_table: Table,
    time_table: Table,
}

impl CommandCodec {
    pub fn encode(&mut self, commands: &[Command], output: &mut Vec<u8>) {
        // Like commands go together, so that each row predicts the next.
        let mut order: Vec<&Command> = commands.iter().collect();
        order.sort_by_key(|command| (command.queue, command.ticks.ended == 0));

        self.shapes.clear();
        self.numbers.clear();
        let times = order.into_iter().map(
            |&Command { id, queue, thread, launch, work, outcome, ticks, host, .. }| {
                let shape = Shape { queue, thread, outcome, work };
                let number = *self.numbers.entry(shape).or_insert_with(|| {
                    self.shapes.push(shape);
                    self.shapes.len() as u64 - 1
                });
                let HostTimestamps { enqueue_begin_ns, enqueue_end_ns, seen_done_ns } = host;
                let Ticks { queued, submitted, started, ended } = ticks;
                [
                    number,
                    id,
                    launch,
                    enqueue_begin_ns,
                    enqueue_end_ns,
                    seen_done_ns,
                    queued,
                    submitted,
                    started,
                    ended,
                ]
            },
        );
        let mut time_bytes = Vec::new();
        self.time_table.encode(times, &mut time_bytes);
        rows::encode(&self.shapes, &mut self.shape_table, output);
        output.extend(time_bytes);
    }

    /// Reads and checks a block, and returns how many commands it holds.
    pub fn decode(&mut self, input: &mut &[u8]) -> Result<usize> {
        rows::decode(input, &mut self.shape_table, &mut self.shapes)?;
        let count = self.time_table.decode::<TIME_COLUMNS>(input)?;
        let (numbers, shapes) = (self.time_table.column(0), self.shapes.len() as u64);
        numbers
            .iter()
            .all(|&number| number < shapes)
            .then_some(count)
            .ok_or_else(rows::out_of_range)
    }

    /// Replaces `commands` with some of those that were decoded.
    pub fn unpack(&self, range: Range<usize>, commands: &mut Vec<Command>) {
        commands.clear();
        commands.extend(self.time_table.rows::<TIME_COLUMNS>(range).map(|row| {
            let [
                number,
                id,
                launch,
                enqueue_begin_ns,
                enqueue_end_ns,
                seen_done_ns,
                queued,
                submitted,
                started,
                ended,
            ] = row;
            let Shape { queue, thread, outcome, work } = self.shapes[number as usize];
            let host = HostTimestamps { enqueue_begin_ns, enqueue_end_ns, seen_done_ns };
            let ticks = Ticks { queued, submitted, started, ended };
            Command {
                id,
                queue,
                thread,
                launch,
                work,
                outcome,
                ticks,
                host,
                stack: Default::default(),
            }
        }));
    }
}
