//! The vector registers of a kernel. rocprofv3 decodes them by the GPU's name, and wrongly for some.

use crate::import::trace::Trace;
use crate::profile::{Notice, processor_of};

/// Vector and accumulation registers share one file on the GPUs that have both.
pub fn add_up(trace: &mut Trace, vector: Option<u64>, accumulation: Option<u64>) -> Option<u32> {
    let accumulation = accumulation.unwrap_or(0);
    trace.facts.counts_accumulation_registers |= accumulation > 0;
    vector?.checked_add(accumulation)?.try_into().ok()
}

/// Call it once the trace has its kernels and devices.
pub fn correct(trace: &mut Trace) {
    let facts = &trace.facts;
    let devices = facts.streams.keys.iter().filter_map(|key| facts.devices.get(&key.device));
    let processors =
        Vec::from_iter(devices.filter_map(|it| Some(processor_of(it.architecture.as_ref()?))));
    let counts = || facts.kernels.iter().filter_map(|kernel| kernel.vgprs);
    if counts().next().is_none() {
        return;
    }
    let Some(first) = processors.first() else {
        return note(trace, "there is no occupancy without the run's agent_info.csv".into());
    };
    let is_alone = processors.iter().all(|other| other == first);
    if first == "gfx908" && is_alone {
        // The two kinds of registers have a file each, and rocprofv3 gives one count for both.
        return change(trace, |count| Some(count / 2));
    }
    // Until May 2026 it took gfx950's blocks to be half their size, and gave no accumulation
    // registers. It does the same with any chip that it does not know.
    let block_of = |processor: &String| match processor.as_str() {
        "gfx950" => Some((processor.clone(), 8)),
        "gfx1250" | "gfx1251" => Some((processor.clone(), 16)),
        _ => None,
    };
    let Some((processor, block)) = processors.iter().find_map(block_of) else { return };
    if is_alone && facts.counts_accumulation_registers {
        return;
    }
    if is_alone && counts().any(|count| !count.is_multiple_of(block)) {
        change(trace, |count| count.checked_mul(2));
        return note(
            trace,
            format!(
                "this rocprofv3 gave half of {processor}'s vector registers, so they are doubled"
            ),
        );
    }
    change(trace, |_| None);
    note(
        trace,
        format!(
            "there is no occupancy: some releases of rocprofv3 give half of {processor}'s vector registers, and nothing shows whether this one did"
        ),
    );
}

fn change(trace: &mut Trace, corrected: fn(u32) -> Option<u32>) {
    for kernel in &mut trace.facts.kernels {
        kernel.vgprs = kernel.vgprs.and_then(corrected);
    }
}

fn note(trace: &mut Trace, text: String) {
    trace.notify(Notice::Note { text });
}
