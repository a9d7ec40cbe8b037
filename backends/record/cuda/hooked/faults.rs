//! The errors with which a kernel ends its context.

use crate::backends::record::output::Output;

/// From `CUresult`.
const FAULTS: [(u64, &str); 9] = [
    (700, "an illegal address"),
    (702, "a kernel that ran for too long"),
    (710, "a failed assertion"),
    (714, "a stack error"),
    (715, "an illegal instruction"),
    (716, "a misaligned address"),
    (717, "an invalid address space"),
    (718, "an invalid program counter"),
    (719, "an exception in a kernel"),
];

/// Returns whether a call's status is the first fault of its process. Every later call repeats it.
#[inline]
pub(super) fn note_first(status: u64, host_ns: u64, output: &mut Output<'_>) -> bool {
    if status == 0 || output.process.faulted_ns.is_some() {
        return false;
    }
    let Some((_, cause)) = FAULTS.iter().find(|(fault, _)| *fault == status) else { return false };
    output.process.faulted_ns = Some(host_ns);
    output.note(format!(
        "the GPU faulted with {cause} (CUDA error {status}). Under CUDA_LAUNCH_BLOCKING=1 only one kernel can be the cause"
    ));
    true
}
