//! The vector registers of a kernel. rocprofv3 decodes them by the GPU's name, and wrongly for some.

use crate::import::trace::Trace;
use crate::profile::{Notice, processor_of};
use crate::vgprs::{self, Verdict};

/// Vector and accumulation registers share one file on the GPUs that have both.
pub fn add_up(trace: &mut Trace, vector: Option<u64>, accumulation: Option<u64>) -> Option<u32> {
    let accumulation = accumulation.unwrap_or(0);
    trace.facts.vgprs.add(vector.unwrap_or(0), accumulation);
    vector?.checked_add(accumulation)?.try_into().ok()
}

/// Call it once the trace has its kernels and devices.
pub fn correct(trace: &mut Trace) {
    let facts = &trace.facts;
    let devices = facts.streams.keys.iter().filter_map(|key| facts.devices.get(&key.device));
    let processors =
        Vec::from_iter(devices.filter_map(|it| Some(processor_of(it.architecture.as_ref()?))));
    if facts.kernels.iter().all(|kernel| kernel.vgprs.is_none()) {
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
    let Some(processor) = processors.iter().find(|it| vgprs::block_of(it).is_some()) else {
        return;
    };
    // The counts of unlike GPUs are mixed, and prove nothing about either.
    let verdict = if is_alone { facts.vgprs.verdict(processor) } else { Verdict::Unknown };
    match verdict {
        Verdict::Right => {}
        Verdict::Halved => {
            change(trace, |count| count.checked_mul(2));
            note(trace, vgprs::why_doubled(processor));
        }
        Verdict::Unknown => {
            change(trace, |_| None);
            note(trace, format!("there is no occupancy: {}", vgprs::why_unknown(processor)));
        }
    }
}

fn change(trace: &mut Trace, corrected: fn(u32) -> Option<u32>) {
    for kernel in &mut trace.facts.kernels {
        kernel.vgprs = kernel.vgprs.and_then(corrected);
    }
}

fn note(trace: &mut Trace, text: String) {
    trace.notify(Notice::Note { text });
}
