//! The events of any tool's trace. They are plain bytes, so that they can wait in a file.

use bytemuck::{Pod, Zeroable};

use super::texts::TextId;

/// What a [`HostEvent`] is. Of two with the same times, the earlier kind is the outer one.
pub mod host_kind {
    pub const RANGE: u64 = 0;
    pub const FUNCTION: u64 = 1;
    pub const MODULE: u64 = 2;
    pub const OPERATOR: u64 = 3;
    /// A call of CUDA, HIP or HSA.
    pub const CALL: u64 = 4;
}

/// A stretch of time on a host thread.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct HostEvent {
    pub begin_ns: u64,
    pub end_ns: u64,
    pub kind: u64,
    /// The tool's own number for it, which rises as events begin.
    pub order: u64,
    /// A call's correlation id, or one more than an operator's sequence number or than a range's
    /// step. Zero if it has none.
    pub number: u64,
    /// From [`Trace::thread`](super::Trace::thread).
    pub thread: u32,
    pub name: TextId,
    pub shapes: TextId,
    pub types: TextId,
    /// Older traces give an operator its frames and its modules as texts.
    pub frames: TextId,
    pub modules: TextId,
    /// For a backward operator, PyTorch's own number for the thread of the forward one.
    pub forward_thread: u32,
    /// The inputs that are no tensors, if they decide how much arithmetic the operator does.
    pub settings: TextId,
}

impl HostEvent {
    /// It is sorted in this form, so that of two that begin together the longer comes first.
    pub(super) fn with_end_inverted(self) -> Self {
        Self { end_ns: !self.end_ns, ..self }
    }
}

/// A kernel, a copy or a fill.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct DeviceEvent {
    /// Correlation ids hold within one run. A torch.profiler trace has only run 0.
    pub run: u64,
    /// That of the call that launched it, or zero.
    pub correlation: u64,
    /// Both are zero if it was not timed.
    pub start_ns: u64,
    pub end_ns: u64,
    pub bytes: u64,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// A [`CommandKind`](crate::profile::CommandKind).
    pub kind: u32,
    /// From [`Trace::add_kernel`](super::Trace::add_kernel), or zero.
    pub kernel: u32,
    /// From [`Trace::stream`](super::Trace::stream).
    pub stream: u32,
    pub padding: u32,
}

impl DeviceEvent {
    pub(super) fn key(&self) -> (u64, u64) {
        (self.run, self.correlation)
    }
}

/// An allocation on a device, or its release.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct MemoryChange {
    pub ns: u64,
    pub order: u64,
    pub address: u64,
    /// Negative for a release.
    pub bytes: i64,
    /// What the device has allocated after it, or zero if that is unknown.
    pub total_bytes: u64,
    pub device: u64,
    pub run: u64,
}
