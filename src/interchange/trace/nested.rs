//! Slices that lie inside each other: a thread's spans, and the ranges on a queue.
//!
//! A viewer nests slices that begin together in the order of the file, but an outer one is known
//! only after those inside it. So they wait in temporary files, and are drawn last and in order.

use std::io::{BufReader, BufWriter, Read, Seek, Write};

use tempfile::SpooledTempFile;

use super::canvas::{Category, TrackId};
use super::tracks::{Strip, Text};
use crate::analysis::join::NodeId;
use crate::profile::{LabelId, ProcessId, QueueId, Span, SpanKind, StackId};
use crate::store::scratch::{Scratch, Sorter};
use crate::{At, Result};

const NAME: &str = "a temporary file";
/// Perfetto drops slices that lie much deeper.
const MAX_DEPTH: usize = 250;
/// Marks the name of a range on a queue, which is a node and not a label.
const ON_QUEUE: u64 = 1 << 32;
/// Marks a span that is named after its line.
const BY_LINE: u64 = 1 << 33;
const SAMPLE: u64 = 1 << 34;

pub struct NestedSlice<'a> {
    pub strip: Strip,
    pub category: Category,
    pub name: Text,
    pub begin_ns: u64,
    pub end_ns: u64,
    pub stack: StackId,
    pub arguments: &'a [u8],
}

pub struct NestedSlices {
    scratch: Scratch,
    /// The beginning, the reversed length, the order among equals, the thread or queue, the name,
    /// the stack, and the offset and the length of the arguments.
    rows: Sorter<8>,
    arguments: BufWriter<SpooledTempFile>,
    argument_bytes: u64,
}

impl Default for NestedSlices {
    fn default() -> Self {
        Self {
            scratch: Scratch::default(),
            rows: Sorter::default(),
            arguments: BufWriter::new(tempfile::spooled_tempfile(1 << 22)),
            argument_bytes: 0,
        }
    }
}

impl NestedSlices {
    /// The span must not end before it begins.
    pub fn add_span(
        &mut self,
        span: &Span,
        is_named_by_line: bool,
        arguments: &[u8],
    ) -> Result<()> {
        let thread = u64::from(span.process.0) << 32 | u64::from(span.thread);
        let (offset, length) = (self.argument_bytes, arguments.len() as u64);
        self.arguments.write_all(arguments).at(NAME)?;
        self.argument_bytes += length;
        let mut name = if is_named_by_line { BY_LINE } else { span.label.0.into() };
        if span.kind == SpanKind::Sample {
            name |= SAMPLE;
        }
        let (begin_ns, stack) = (span.begin_ns, span.stack.0.into());
        let row =
            [begin_ns, !(span.end_ns - begin_ns), span.id.0, thread, name, stack, offset, length];
        self.rows.add(row, &self.scratch)
    }

    pub fn add_gpu_range(
        &mut self,
        queue: QueueId,
        node: NodeId,
        begin_ns: u64,
        end_ns: u64,
    ) -> Result<()> {
        // A parent's number is below its children's, so the node also gives the order.
        let (queue, node) = (queue.0.into(), u64::from(node));
        self.rows.add(
            [begin_ns, !(end_ns - begin_ns), node, queue, node | ON_QUEUE, 0, 0, 0],
            &self.scratch,
        )
    }

    /// Visits them by their beginnings, and then outermost first.
    pub fn for_each(mut self, mut visit: impl FnMut(NestedSlice<'_>) -> Result<()>) -> Result<()> {
        let mut file = self.arguments.into_inner().map_err(|error| error.into_error()).at(NAME)?;
        file.rewind().at(NAME)?;
        let mut file = BufReader::new(file);
        let mut position = 0;
        let mut arguments = Vec::new();
        self.rows.for_each(&self.scratch, |row| {
            let [begin_ns, reversed_length, _, owner, name, stack, offset, length] = row;
            let stack = StackId(stack as u32);
            arguments.resize(length as usize, 0);
            if length > 0 {
                file.seek_relative(offset as i64 - position as i64).at(NAME)?;
                file.read_exact(&mut arguments).at(NAME)?;
                position = offset + length;
            }
            let (strip, category, name) = if name & ON_QUEUE != 0 {
                let strip = Strip::QueueRanges(QueueId(owner as u32));
                (strip, Category::GpuRange, Text::Range(name as NodeId))
            } else {
                let strip_of = if name & SAMPLE != 0 { Strip::Samples } else { Strip::Ranges };
                let strip = strip_of(ProcessId((owner >> 32) as u32), owner as u32);
                let label = Text::Label(LabelId(name as u32));
                (strip, Category::Span, if name & BY_LINE != 0 { Text::Line(stack) } else { label })
            };
            let end_ns = begin_ns + !reversed_length;
            visit(NestedSlice {
                strip,
                category,
                name,
                begin_ns,
                end_ns,
                stack,
                arguments: &arguments,
            })
        })
    }
}

/// A lane whose slices lie inside each other.
pub struct NestingLane {
    track: TrackId,
    /// The ends of the open slices, outermost first.
    ends_ns: Vec<u64>,
}

impl NestingLane {
    pub fn new(track: TrackId) -> Self {
        Self { track, ends_ns: Vec::new() }
    }

    /// Slices come in order. `None` if this one would outlast the one around it.
    pub fn take(&mut self, begin_ns: u64, end_ns: u64) -> Option<TrackId> {
        while self.ends_ns.pop_if(|open_ns| *open_ns <= begin_ns).is_some() {}
        let outlasts = self.ends_ns.last().is_some_and(|&open_ns| open_ns < end_ns);
        if outlasts || self.ends_ns.len() == MAX_DEPTH {
            return None;
        }
        self.ends_ns.push(end_ns);
        Some(self.track)
    }
}
