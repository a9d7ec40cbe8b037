//! Names the files that we do not read, with the way to get one that we do.

use crate::Error;

const WHAT_IS_READ: &str = "gpuscope reads .gscope and .ireeprof files, torch.profiler's JSON, and rocprofv3's JSON and CSV";

pub(super) fn other_json(damage: Option<String>) -> Error {
    let mut message =
        String::from("this is not a gpuscope profile, or a trace that gpuscope reads");
    if let Some(damage) = damage {
        message = format!("{message}: {damage}");
    }
    Error::invalid_argument(message).with_remedy(WHAT_IS_READ)
}

pub(super) fn no_gpu_activity(tool: &str, damage: Option<String>) -> Error {
    if let Some(damage) = damage {
        return Error::data_loss(format!("this trace has no whole event: {damage}"));
    }
    if tool == "rocprofv3" {
        return Error::invalid_argument("this rocprofv3 trace has no kernels and no copies")
            .with_remedy("run rocprofv3 with --kernel-trace, and give all the files of the run");
    }
    Error::invalid_argument("this is a Chrome trace with no GPU activity of torch.profiler's")
        .with_remedy(
            "give torch.profiler.profile ProfilerActivity.CUDA, or run the program under `gpuscope record`",
        )
}
