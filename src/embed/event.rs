//! What a thread writes to its ring.

use super::argument::Piece;
use crate::profile::{
    ClockReading, CommandKind, HostTimestamps, KernelId, LabelId, MemoryEvent, Outcome, QueueId,
    SpanKind, Ticks,
};

/// One record, in two cache lines. What is the same for a whole thread is added on draining.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub(super) struct Slot(pub Event);

#[derive(Clone, Copy)]
#[repr(u8)]
pub(super) enum Event {
    Command {
        kind: CommandKind,
        outcome: Outcome,
        queue: QueueId,
        kernel: KernelId,
        local: [u32; 3],
        bytes: u64,
        ticks: Ticks,
        global: [u64; 3],
        host: HostTimestamps,
        id: u64,
        launch: u64,
    },
    /// A range has begun. Its end is a `Span` with the same label and beginning.
    Entered {
        label: LabelId,
        begin_ns: u64,
    },
    /// An argument of the range that has this label and beginning, or a piece of one.
    Argument {
        label: LabelId,
        name: LabelId,
        begin_ns: u64,
        piece: Piece,
    },
    Span {
        kind: SpanKind,
        label: LabelId,
        begin_ns: u64,
        end_ns: u64,
    },
    Memory(MemoryEvent),
    Clock(ClockReading),
}

const _: () = assert!(size_of::<Slot>() == 128);
