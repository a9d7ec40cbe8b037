//! A block of commands: a table of the shapes that occur, then a table of times.

use std::ops::Range;

use foldhash::HashMap;

use super::columns::Table;
use super::rows::{self, Row, RowError, narrow};
use super::unknown::{Addition, Unknown};
use crate::Result;
use crate::profile::{
    Command, CommandKind, HostTimestamps, KernelId, Outcome, QueueId, StackId, Ticks, Work, ZoneId,
};

const SHAPE_COLUMNS: usize = 14;
const TIME_COLUMNS: usize = 10;

/// The part of a command that repeats.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Shape {
    queue: QueueId,
    thread: u32,
    outcome: Outcome,
    work: Work,
    stack: StackId,
    zone: ZoneId,
    /// What a later release has put in it, if anything.
    addition: Option<Addition>,
}

impl Row<SHAPE_COLUMNS> for Shape {
    fn to_row(&self) -> [u64; SHAPE_COLUMNS] {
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
            self.stack.0.into(),
            self.zone.0.into(),
        ]
    }

    fn from_row(row: [u64; SHAPE_COLUMNS]) -> Result<Self, RowError> {
        let [queue, thread, outcome, kind, kernel, bytes, x, y, z, local @ .., stack, zone] = row;
        let outcome = Outcome::from_code(outcome);
        let kind = CommandKind::from_code(kind);
        // Only the table of times tells how many commands this touches, so they are counted there.
        let addition = match (outcome, kind) {
            (None, _) => Some(Addition::Event),
            (_, None) => Some(Addition::CommandKind),
            _ => None,
        };
        let work = Work {
            kind: kind.unwrap_or(CommandKind::Other),
            kernel: KernelId(narrow(kernel)?),
            bytes,
            global: [x, y, z],
            local: [narrow(local[0])?, narrow(local[1])?, narrow(local[2])?],
        };
        Ok(Self {
            queue: QueueId(narrow(queue)?),
            thread: narrow(thread)?,
            outcome: outcome.unwrap_or(Outcome::Unfinished),
            work,
            stack: StackId(narrow(stack)?),
            zone: ZoneId(narrow(zone)?),
            addition,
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
            |&Command { id, queue, thread, launch, work, outcome, ticks, host, stack, zone }| {
                let shape = Shape { queue, thread, outcome, work, stack, zone, addition: None };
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
        self.encode_shapes(output);
        output.extend(time_bytes);
    }

    /// A reader takes a missing column as zeros, so only a block with zones has the last one.
    fn encode_shapes(&mut self, output: &mut Vec<u8>) {
        if self.shapes.iter().any(|shape| shape.zone != ZoneId(0)) {
            return rows::encode(&self.shapes, &mut self.shape_table, output);
        }
        let without_zone = |shape: &Shape| {
            let [row @ .., _zone] = shape.to_row();
            row
        };
        self.shape_table.encode(self.shapes.iter().map(without_zone), output);
    }

    /// Reads and checks a block, and returns how many rows it has.
    pub fn decode(&mut self, input: &mut &[u8], unknown: &mut Unknown) -> Result<usize> {
        self.shapes.clear();
        rows::decode(input, &mut self.shape_table, &mut self.shapes, unknown)?;
        let count = self.time_table.decode::<TIME_COLUMNS>(input, unknown)?;
        let shapes = self.shapes.len() as u64;
        if self.time_table.column(0).iter().any(|&number| number >= shapes) {
            return Err(rows::out_of_range());
        }
        if self.shapes.iter().any(|shape| shape.addition.is_some()) {
            self.count_additions(unknown);
        }
        Ok(count)
    }

    /// Also removes the commands whose outcome is unknown: their times could mean anything.
    fn count_additions(&mut self, unknown: &mut Unknown) {
        let mut is_kept = Vec::new();
        for &number in self.time_table.column(0) {
            let addition = self.shapes[number as usize].addition;
            if let Some(addition) = addition {
                unknown.count(addition, 1);
            }
            is_kept.push(addition != Some(Addition::Event));
        }
        self.time_table.retain(&is_kept);
    }

    /// How many commands were decoded.
    pub fn count(&self) -> usize {
        self.time_table.column(0).len()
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
            let Shape { queue, thread, outcome, work, stack, zone, .. } =
                self.shapes[number as usize];
            let host = HostTimestamps { enqueue_begin_ns, enqueue_end_ns, seen_done_ns };
            let ticks = Ticks { queued, submitted, started, ended };
            Command { id, queue, thread, launch, work, outcome, ticks, host, stack, zone }
        }));
    }
}
