//! The driver's functions that are hooked, and what their arguments mean. Arguments count from 0.
//!
//! A test checks each name and each place against the driver's header.

/// The endings of a function's name. The last two make a null stream the thread's own default one.
pub const VARIANTS: [&str; 3] = ["", "_ptsz", "_ptds"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    ToDevice,
    ToHost,
    OnDevice,
}

#[derive(Clone, Copy)]
pub enum Work {
    /// The function, the grid, the block, the dynamic shared memory and the stream, in that order.
    Kernel,
    /// A `CUlaunchConfig`, and the function.
    ConfiguredKernel,
    /// The graph is the first argument.
    Graph,
    /// The bytes are the third argument.
    Copy(Direction),
    /// The third argument counts elements of this many bytes.
    Fill(u64),
    /// A copy that only its record describes.
    OtherCopy,
    /// A fill that only its record describes.
    OtherFill,
    /// Several copies. The third argument lists their bytes, and the fourth counts them.
    Batch,
    /// Several copies that only their records describe.
    OtherBatch,
}

#[derive(Clone, Copy)]
pub enum Call {
    /// Without a stream, it uses the default one, and can block.
    Launch {
        work: Work,
        stream: Option<usize>,
    },
    /// The stream is the first argument.
    WaitForStream,
    /// The event is the first argument.
    WaitForEvent,
    WaitForContext {
        context: Option<usize>,
    },
    /// The stream is the first argument.
    DestroyStream,
    /// The event, and the stream.
    RecordEvent,
    Allocate,
    AllocateManaged,
    /// The address or the handle is the first argument.
    Free,
    BeginCapture,
    EndCapture,
    /// A place for the executable graph, and the graph.
    Instantiate(Flags),
    /// The executable graph is the first argument.
    ChangeGraph,
    /// The executable graph is the first argument.
    DestroyGraph,
    /// After it, a function's handle can mean another function.
    Unload,
    /// It ends a context and its streams, or else may do so.
    DropContext {
        is_sure: bool,
    },
    /// It makes a stream wait for the host, or for another program.
    Dependency,
    /// CUPTI gives no record of its work, so the profile names it.
    Unseen,
    ChooseRecording(bool),
}

/// Where the third argument has the flags of a graph.
#[derive(Clone, Copy)]
pub enum Flags {
    Absent,
    Value,
    FirstField,
}

impl Call {
    /// Whether the profile shows it as a wait.
    pub fn can_block(self) -> bool {
        match self {
            Self::Launch { work: Work::Copy(_) | Work::OtherCopy, stream } => stream.is_none(),
            Self::WaitForStream | Self::WaitForEvent | Self::WaitForContext { .. } => true,
            _ => false,
        }
    }
}

const fn blocking(work: Work) -> Call {
    Call::Launch { work, stream: None }
}

const fn on_stream(place: usize, work: Work) -> Call {
    Call::Launch { work, stream: Some(place) }
}

pub const FUNCTIONS: &[(&str, Call)] = &[
    ("cuLaunchKernel", on_stream(8, Work::Kernel)),
    ("cuLaunchCooperativeKernel", on_stream(8, Work::Kernel)),
    ("cuLaunchKernelEx", Call::Launch { work: Work::ConfiguredKernel, stream: None }),
    ("cuGraphLaunch", on_stream(1, Work::Graph)),
    ("cuMemcpyHtoD_v2", blocking(Work::Copy(Direction::ToDevice))),
    ("cuMemcpyDtoH_v2", blocking(Work::Copy(Direction::ToHost))),
    ("cuMemcpyDtoD_v2", blocking(Work::Copy(Direction::OnDevice))),
    ("cuMemcpyHtoDAsync_v2", on_stream(3, Work::Copy(Direction::ToDevice))),
    ("cuMemcpyDtoHAsync_v2", on_stream(3, Work::Copy(Direction::ToHost))),
    ("cuMemcpyDtoDAsync_v2", on_stream(3, Work::Copy(Direction::OnDevice))),
    ("cuMemcpy", blocking(Work::OtherCopy)),
    ("cuMemcpyPeer", blocking(Work::OtherCopy)),
    ("cuMemcpy2D_v2", blocking(Work::OtherCopy)),
    ("cuMemcpy2DUnaligned_v2", blocking(Work::OtherCopy)),
    ("cuMemcpy3D_v2", blocking(Work::OtherCopy)),
    ("cuMemcpy3DPeer", blocking(Work::OtherCopy)),
    ("cuMemcpyHtoA_v2", blocking(Work::OtherCopy)),
    ("cuMemcpyAtoH_v2", blocking(Work::OtherCopy)),
    ("cuMemcpyDtoA_v2", blocking(Work::OtherCopy)),
    ("cuMemcpyAtoD_v2", blocking(Work::OtherCopy)),
    ("cuMemcpyAtoA_v2", blocking(Work::OtherCopy)),
    ("cuMemcpyAsync", on_stream(3, Work::OtherCopy)),
    ("cuMemcpyPeerAsync", on_stream(5, Work::OtherCopy)),
    ("cuMemcpy2DAsync_v2", on_stream(1, Work::OtherCopy)),
    ("cuMemcpy3DAsync_v2", on_stream(1, Work::OtherCopy)),
    ("cuMemcpy3DPeerAsync", on_stream(1, Work::OtherCopy)),
    ("cuMemcpyHtoAAsync_v2", on_stream(4, Work::OtherCopy)),
    ("cuMemcpyAtoHAsync_v2", on_stream(4, Work::OtherCopy)),
    ("cuMemcpyBatchAsync", on_stream(8, Work::Batch)),
    ("cuMemcpyBatchAsync_v2", on_stream(7, Work::Batch)),
    ("cuMemcpy3DBatchAsync", on_stream(4, Work::OtherBatch)),
    ("cuMemcpy3DBatchAsync_v2", on_stream(3, Work::OtherBatch)),
    ("cuMemcpyWithAttributesAsync", on_stream(4, Work::OtherCopy)),
    ("cuMemcpy3DWithAttributesAsync", on_stream(2, Work::OtherCopy)),
    ("cuMemsetD8_v2", blocking(Work::Fill(1))),
    ("cuMemsetD16_v2", blocking(Work::Fill(2))),
    ("cuMemsetD32_v2", blocking(Work::Fill(4))),
    ("cuMemsetD8Async", on_stream(3, Work::Fill(1))),
    ("cuMemsetD16Async", on_stream(3, Work::Fill(2))),
    ("cuMemsetD32Async", on_stream(3, Work::Fill(4))),
    ("cuMemsetD2D8_v2", blocking(Work::OtherFill)),
    ("cuMemsetD2D16_v2", blocking(Work::OtherFill)),
    ("cuMemsetD2D32_v2", blocking(Work::OtherFill)),
    ("cuMemsetD2D8Async", on_stream(5, Work::OtherFill)),
    ("cuMemsetD2D16Async", on_stream(5, Work::OtherFill)),
    ("cuMemsetD2D32Async", on_stream(5, Work::OtherFill)),
    ("cuStreamSynchronize", Call::WaitForStream),
    ("cuEventSynchronize", Call::WaitForEvent),
    ("cuCtxSynchronize", Call::WaitForContext { context: None }),
    ("cuCtxSynchronize_v2", Call::WaitForContext { context: Some(0) }),
    ("cuStreamDestroy", Call::DestroyStream),
    ("cuStreamDestroy_v2", Call::DestroyStream),
    ("cuEventRecord", Call::RecordEvent),
    ("cuEventRecordWithFlags", Call::RecordEvent),
    ("cuMemAlloc_v2", Call::Allocate),
    ("cuMemAllocPitch_v2", Call::Allocate),
    ("cuMemAllocAsync", Call::Allocate),
    ("cuMemAllocFromPoolAsync", Call::Allocate),
    ("cuMemAllocHost_v2", Call::Allocate),
    ("cuMemHostAlloc", Call::Allocate),
    ("cuMemHostRegister_v2", Call::Allocate),
    ("cuMemCreate", Call::Allocate),
    ("cuMemMap", Call::Allocate),
    ("cuArrayCreate_v2", Call::Allocate),
    ("cuArray3DCreate_v2", Call::Allocate),
    ("cuMemAllocManaged", Call::AllocateManaged),
    ("cuMemFree_v2", Call::Free),
    ("cuMemFreeAsync", Call::Free),
    ("cuMemFreeHost", Call::Free),
    ("cuMemHostUnregister", Call::Free),
    ("cuMemRelease", Call::Free),
    ("cuMemUnmap", Call::Free),
    ("cuArrayDestroy", Call::Free),
    ("cuStreamBeginCapture", Call::BeginCapture),
    ("cuStreamBeginCapture_v2", Call::BeginCapture),
    ("cuStreamBeginCaptureToGraph", Call::BeginCapture),
    ("cuStreamEndCapture", Call::EndCapture),
    ("cuGraphInstantiate", Call::Instantiate(Flags::Absent)),
    ("cuGraphInstantiate_v2", Call::Instantiate(Flags::Absent)),
    ("cuGraphInstantiateWithFlags", Call::Instantiate(Flags::Value)),
    ("cuGraphInstantiateWithParams", Call::Instantiate(Flags::FirstField)),
    ("cuGraphExecUpdate", Call::ChangeGraph),
    ("cuGraphExecUpdate_v2", Call::ChangeGraph),
    ("cuGraphExecNodeSetParams", Call::ChangeGraph),
    ("cuGraphExecKernelNodeSetParams", Call::ChangeGraph),
    ("cuGraphExecKernelNodeSetParams_v2", Call::ChangeGraph),
    ("cuGraphExecMemcpyNodeSetParams", Call::ChangeGraph),
    ("cuGraphExecMemsetNodeSetParams", Call::ChangeGraph),
    ("cuGraphExecChildGraphNodeSetParams", Call::ChangeGraph),
    ("cuGraphNodeSetEnabled", Call::ChangeGraph),
    ("cuGraphExecDestroy", Call::DestroyGraph),
    ("cuModuleUnload", Call::Unload),
    ("cuLibraryUnload", Call::Unload),
    ("cuCtxDestroy", Call::DropContext { is_sure: true }),
    ("cuCtxDestroy_v2", Call::DropContext { is_sure: true }),
    ("cuDevicePrimaryCtxReset", Call::DropContext { is_sure: true }),
    ("cuDevicePrimaryCtxReset_v2", Call::DropContext { is_sure: true }),
    ("cuDevicePrimaryCtxRelease", Call::DropContext { is_sure: false }),
    ("cuDevicePrimaryCtxRelease_v2", Call::DropContext { is_sure: false }),
    ("cuCtxDetach", Call::DropContext { is_sure: false }),
    ("cuGreenCtxDestroy", Call::DropContext { is_sure: false }),
    ("cuStreamAddCallback", Call::Dependency),
    ("cuStreamWaitValue32", Call::Dependency),
    ("cuStreamWaitValue32_v2", Call::Dependency),
    ("cuStreamWaitValue64", Call::Dependency),
    ("cuStreamWaitValue64_v2", Call::Dependency),
    ("cuStreamBatchMemOp", Call::Dependency),
    ("cuStreamBatchMemOp_v2", Call::Dependency),
    ("cuWaitExternalSemaphoresAsync", Call::Dependency),
    ("cuLaunchHostFunc", Call::Unseen),
    ("cuLaunchHostFunc_v2", Call::Unseen),
    ("cuMemPrefetchAsync", Call::Unseen),
    ("cuMemPrefetchAsync_v2", Call::Unseen),
    ("cuMemPrefetchBatchAsync", Call::Unseen),
    ("cuMemDiscardAndPrefetchBatchAsync", Call::Unseen),
    ("cuMemBatchDecompressAsync", Call::Unseen),
    ("cuProfilerStart", Call::ChooseRecording(true)),
    ("cuProfilerStop", Call::ChooseRecording(false)),
];
