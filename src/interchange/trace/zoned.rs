//! Holds back runs of zones, and the commands inside them, until they can be drawn in order.
//!
//! They are stored inside out and in any order, and a viewer needs the outer one of two slices that
//! begin together first.

use crate::Result;
use crate::analysis::join::NodeId;
use crate::profile::{
    Command, CommandKind, CounterSample, KernelId, QueueId, SeriesId, StackId, Work, ZoneId,
};
use crate::store::scratch::{Scratch, Sorter};

/// What the slice of a command shows.
pub struct CommandSlice<'a> {
    /// Once it has been held back, it has no times and no thread.
    pub command: &'a Command,
    pub begin_ns: u64,
    pub end_ns: u64,
    pub error_ns: Option<u64>,
    pub arrow: Option<u64>,
    /// Its operator, module and shapes.
    pub callers: [NodeId; 3],
}

#[derive(Default)]
pub struct ZonedSlices {
    scratch: Scratch,
    /// Each begins with the slice's order: its beginning, its reversed length, its depth and its place.
    slices: Sorter<23>,
    /// The order of a slice, then a series and the bits of its value.
    numbers: Sorter<6>,
    count: u64,
}

impl ZonedSlices {
    /// `depth` is how many zones lie around it.
    pub fn add(
        &mut self,
        slice: &CommandSlice,
        depth: usize,
        numbers: impl Iterator<Item = (SeriesId, f64)>,
    ) -> Result<()> {
        let &CommandSlice { command, begin_ns, end_ns, error_ns, arrow, callers } = slice;
        let Command { id, queue, launch, work, stack, zone, .. } = *command;
        self.count += 1;
        let order = [begin_ns, !(end_ns - begin_ns), depth as u64, self.count];
        let wide = [id, launch, work.bytes, error_ns.unwrap_or(u64::MAX), arrow.unwrap_or(0)];
        let ids = [queue.0, zone.0, stack.0, work.kernel.0, work.kind as u32];
        let narrow = ids.into_iter().chain(work.local).chain(callers).map(u64::from);
        let mut fields = order.into_iter().chain(wide).chain(work.global).chain(narrow);
        self.slices.add(std::array::from_fn(|_| fields.next().unwrap_or(0)), &self.scratch)?;
        for (series, value) in numbers {
            let [begin, length, depth, place] = order;
            self.numbers.add(
                [begin, length, depth, place, series.0.into(), value.to_bits()],
                &self.scratch,
            )?;
        }
        Ok(())
    }

    /// Visits them with their numbers: by their beginnings, and then outermost first.
    pub fn for_each(
        mut self,
        mut visit: impl FnMut(&CommandSlice, &[CounterSample]) -> Result<()>,
    ) -> Result<()> {
        let mut numbers = self.numbers.merge(&self.scratch)?;
        let mut next = numbers.next(&self.scratch)?;
        let mut own = Vec::new();
        self.slices.for_each(&self.scratch, |row| {
            let mut record = Command::default();
            let slice = slice_of(row, &mut record);
            let Command { queue, id: command, .. } = *slice.command;
            own.clear();
            while let Some([.., series, value]) = next.filter(|number| number[..4] == row[..4]) {
                let (series, value) = (SeriesId(series as u32), f64::from_bits(value));
                own.push(CounterSample { series, queue, command, instance: 0, value });
                next = numbers.next(&self.scratch)?;
            }
            visit(&slice, &own)
        })
    }
}

/// Fills in `command`, to which the slice refers.
fn slice_of(row: [u64; 23], command: &mut Command) -> CommandSlice<'_> {
    let [begin_ns, reversed_length, _, _, id, launch, bytes, error_ns, arrow, x, y, z, narrow @ ..] =
        row;
    let [queue, zone, stack, kernel, kind, local @ .., op, module, shapes] =
        narrow.map(|it| it as u32);
    let kind = CommandKind::from_code(kind.into()).unwrap_or(CommandKind::Other);
    let work = Work { kind, kernel: KernelId(kernel), bytes, global: [x, y, z], local };
    let (queue, zone, stack) = (QueueId(queue), ZoneId(zone), StackId(stack));
    *command = Command { id, queue, launch, work, stack, zone, ..*command };
    CommandSlice {
        command,
        begin_ns,
        end_ns: begin_ns + !reversed_length,
        error_ns: (error_ns != u64::MAX).then_some(error_ns),
        arrow: (arrow != 0).then_some(arrow),
        callers: [op, module, shapes],
    }
}
