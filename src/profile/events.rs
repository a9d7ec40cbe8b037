//! What happened during a profile. Device times are raw ticks; host times are nanoseconds.

use serde::{Deserialize, Serialize};

use super::arguments::float_or_null;
use super::{
    Argument, ClockId, DeviceId, KernelId, LabelId, ProcessId, QueueId, SeriesId, StackId, ZoneId,
};
use crate::clock::{ClockSample, HostTimestamps, Ticks};

/// Declares an enum whose numbers are stored in files, with a name for each.
macro_rules! stored_enum {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $code:literal $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[repr(u8)]
        pub enum $name {
            $(#[doc = $text] #[serde(rename = $text)] $variant = $code,)*
        }

        impl $name {
            /// The value that is stored as `code`.
            pub fn from_code(code: u64) -> Option<Self> {
                match code {
                    $($code => Some(Self::$variant),)*
                    _ => None,
                }
            }

            /// The name that outputs show.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                }
            }
        }
    };
}

stored_enum! {
    /// What a command does.
    ///
    /// A `Zone` is one run of the command's [`zone`](Command::zone). A `Draw` is named by its
    /// pipeline, as a kernel is.
    CommandKind {
        Kernel = 0 "kernel",
        ReadBuffer = 1 "read buffer",
        WriteBuffer = 2 "write buffer",
        CopyBuffer = 3 "copy buffer",
        FillBuffer = 4 "fill buffer",
        ReadRect = 5 "read buffer rect",
        WriteRect = 6 "write buffer rect",
        CopyRect = 7 "copy buffer rect",
        ReadImage = 8 "read image",
        WriteImage = 9 "write image",
        CopyImage = 10 "copy image",
        FillImage = 11 "fill image",
        CopyImageToBuffer = 12 "copy image to buffer",
        CopyBufferToImage = 13 "copy buffer to image",
        MapBuffer = 14 "map buffer",
        MapImage = 15 "map image",
        Unmap = 16 "unmap",
        Migrate = 17 "migrate",
        SvmCopy = 18 "svm copy",
        SvmFill = 19 "svm fill",
        SvmMap = 20 "svm map",
        SvmUnmap = 21 "svm unmap",
        SvmMigrate = 22 "svm migrate",
        SvmFree = 23 "svm free",
        CopyHostToDevice = 24 "copy host to device",
        CopyDeviceToHost = 25 "copy device to host",
        CopyPeer = 26 "copy between devices",
        CopyHostToHost = 27 "copy host to host",
        HostFunction = 28 "host function",
        Barrier = 29 "barrier",
        CommandBuffer = 30 "command buffer",
        Other = 31 "other",
        Zone = 32 "zone",
        Draw = 33 "draw",
    }
}

impl CommandKind {
    /// Whether it runs code that its [`kernel`](Work::kernel) names: a kernel, or a draw.
    pub const fn has_kernel(self) -> bool {
        matches!(self, Self::Kernel | Self::Draw)
    }
}

stored_enum! {
    /// How a command ended, and whether it was timed.
    ///
    /// Under sampling, the `Sampled` launches of a kernel were chosen at random, and stand for
    /// its `NotSampled` ones too. Hardware counters were read over a `Counted` one, which has no times.
    Outcome {
        Finished = 0 "finished",
        Failed = 1 "failed",
        Unfinished = 2 "unfinished",
        NotSampled = 3 "not sampled",
        Sampled = 4 "sampled",
        Counted = 5 "counted",
    }
}

stored_enum! {
    /// What a host thread was doing during a [`Span`].
    ///
    /// An `Operator` is a framework's, such as `aten::addmm`, and a `Module` is a part of a model.
    /// During a `Function`, the thread was at the span's stack. A `Sample` is the time around a
    /// moment at which it was.
    SpanKind {
        Range = 0 "range",
        Wait = 1 "wait",
        Call = 2 "call",
        Operator = 3 "operator",
        Module = 4 "module",
        Function = 5 "function",
        Sample = 6 "sample",
    }
}

stored_enum! {
    /// What happened to an allocation.
    MemoryAction {
        Allocate = 0 "allocate",
        Free = 1 "free",
    }
}

/// What a command does, apart from when and where. Many commands share one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Work {
    /// A kernel, or which kind of transfer.
    pub kind: CommandKind,
    /// The kernel that it runs, if any.
    pub kernel: KernelId,
    /// The bytes that it moves.
    pub bytes: u64,
    /// Work-items in each dimension. Unused dimensions are zero.
    pub global: [u64; 3],
    /// The work-group size. All zero if the runtime chose it.
    pub local: [u32; 3],
}

impl Default for Work {
    fn default() -> Self {
        Self::kernel(KernelId(0), [0; 3], [0; 3])
    }
}

impl Work {
    /// A kernel launch.
    pub const fn kernel(kernel: KernelId, global: [u64; 3], local: [u32; 3]) -> Self {
        Self { kind: CommandKind::Kernel, kernel, bytes: 0, global, local }
    }

    /// A draw. Its `global` holds the vertices and the instances.
    pub const fn draw(pipeline: KernelId, vertices: u64, instances: u64) -> Self {
        Self { kind: CommandKind::Draw, ..Self::kernel(pipeline, [vertices, instances, 0], [0; 3]) }
    }

    /// One run of a zone. Its command says which.
    pub const fn zone() -> Self {
        Self::transfer(CommandKind::Zone, 0)
    }

    /// A transfer.
    pub const fn transfer(kind: CommandKind, bytes: u64) -> Self {
        Self { kind, kernel: KernelId(0), bytes, global: [0; 3], local: [0; 3] }
    }
}

/// One kernel launch, draw, transfer or run of a zone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Command {
    /// Its number on its queue, from 1. With `queue` it is unique in a profile.
    pub id: u64,
    /// The queue that ran it.
    pub queue: QueueId,
    /// The operating system's id of the thread that enqueued it.
    pub thread: u32,
    /// Commands of one process that came from one call, such as a graph launch, share this
    /// number. Zero if the command had a call of its own.
    pub launch: u64,
    /// What it does.
    pub work: Work,
    /// How it ended.
    pub outcome: Outcome,
    /// The device's times.
    pub ticks: Ticks,
    /// The host's times.
    pub host: HostTimestamps,
    /// The call stack that enqueued it.
    #[serde(skip_serializing_if = "is_default")]
    pub stack: StackId,
    /// The innermost zone that holds it. For a run of a zone, that zone itself.
    #[serde(skip_serializing_if = "is_default")]
    pub zone: ZoneId,
}

impl Default for Command {
    fn default() -> Self {
        Self {
            id: 0,
            queue: QueueId(0),
            thread: 0,
            launch: 0,
            work: Work::default(),
            outcome: Outcome::Finished,
            ticks: Ticks::default(),
            host: HostTimestamps::default(),
            stack: StackId(0),
            zone: ZoneId(0),
        }
    }
}

impl Command {
    /// With its kind, this tells its name: the id of its kernel, or for a run of a zone that zone's.
    #[inline]
    pub(crate) fn name_id(&self) -> u32 {
        if self.work.kind == CommandKind::Zone { self.zone.0 } else { self.work.kernel.0 }
    }
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Names a [`Span`] within its process. Zero means none.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[repr(transparent)]
pub struct SpanId(pub u64);

/// A stretch of time on a host thread.
///
/// A span is recorded when it ends, so it usually comes before its parent. It holds its own
/// arguments, so that whatever keeps or drops a span does the same to them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Span {
    /// A named range, a blocking wait, or another call.
    pub kind: SpanKind,
    /// Its name.
    pub label: LabelId,
    /// The process.
    pub process: ProcessId,
    /// The operating system's id of the thread.
    pub thread: u32,
    /// When it began.
    pub begin_ns: u64,
    /// When it ended.
    pub end_ns: u64,
    /// What the spans inside it call it. Only ranges have one.
    #[serde(skip_serializing_if = "is_default")]
    pub id: SpanId,
    /// The range of the same process in which it began. A profile that was cut can lack that one.
    #[serde(skip_serializing_if = "is_default")]
    pub parent: SpanId,
    /// The call stack from which it began.
    #[serde(skip_serializing_if = "is_default")]
    pub stack: StackId,
    /// What tells it from other spans of the same name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub arguments: Vec<Argument>,
}

impl Default for Span {
    fn default() -> Self {
        Self {
            kind: SpanKind::Range,
            label: LabelId(0),
            process: ProcessId(0),
            thread: 0,
            begin_ns: 0,
            end_ns: 0,
            id: SpanId(0),
            parent: SpanId(0),
            stack: StackId(0),
            arguments: Vec::new(),
        }
    }
}

#[cfg(any(feature = "record", feature = "interchange"))]
impl Span {
    /// A module's span that only places this operator, and is no call of the module. `inferred` is
    /// the label of that word.
    pub(crate) fn inferred_module(&self, label: LabelId, inferred: LabelId) -> Self {
        let arguments = vec![Argument::new(inferred, 1u64)];
        Self { kind: SpanKind::Module, label, arguments, ..*self }
    }
}

/// An allocation, or its release.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemoryEvent {
    /// What happened.
    pub action: MemoryAction,
    /// The process.
    pub process: ProcessId,
    /// The device that holds the memory, if there is just one.
    pub device: DeviceId,
    /// Pairs an allocation with its release, within the process.
    pub allocation: u64,
    /// The size of the allocation.
    pub bytes: u64,
    /// When it happened.
    pub host_ns: u64,
}

/// A sample of one [`Clock`](super::Clock).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClockReading {
    /// The clock.
    pub clock: ClockId,
    /// The sample.
    pub sample: ClockSample,
}

/// One value of a device metric.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct MetricSample {
    /// The metric.
    pub series: SeriesId,
    /// When it was read.
    pub host_ns: u64,
    /// Its value, in the unit of the series.
    #[serde(deserialize_with = "float_or_null")]
    pub value: f64,
}

/// One value of a hardware counter over one command, or of a [number](super::Series::number).
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CounterSample {
    /// The counter.
    pub series: SeriesId,
    /// The queue of the command.
    pub queue: QueueId,
    /// The [`Command::id`] of the command.
    pub command: u64,
    /// Which instance of the counter's block was read.
    pub instance: u32,
    /// The count.
    #[serde(deserialize_with = "float_or_null")]
    pub value: f64,
}
