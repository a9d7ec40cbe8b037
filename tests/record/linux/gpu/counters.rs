//! `--counters` on a real GPU. Its counters serve one process at a time, and see the work of all.

use std::process::Command;

use gpuscope::analysis::{Bound, Readings};

use super::super::run::{Finished, Run, program};
use super::launches;
use crate::common::{gpuscope, json, repository, stdout};

const HIT_RATE: &str = "lts__t_sector_hit_rate.pct";
const COPY_BYTES: f64 = (2u64 << 28) as f64;

fn counted(arguments: &[&str]) -> Run {
    Run::of(&["--counters"], program("cuda"), arguments)
}

#[track_caller]
fn readings(run: &Finished, kernel: &str) -> Readings {
    let row = run.report().commands.into_iter().find(|row| row.short_name == kernel);
    *row.and_then(|row| row.counters).unwrap_or_else(|| panic!("{}", run.stderr()))
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn each_kind_of_kernel_gets_its_verdict() {
    let run = counted(&["bounds"]).succeed();
    let bounds = ["stream_copy", "fma_chain", "chase", "tick"]
        .map(|kernel| readings(&run, kernel).verdict.map(|it| it.bound));
    let expected = [Bound::Memory, Bound::Compute, Bound::Latency, Bound::TooSmall];
    assert_eq!(bounds, expected.map(Some), "{}", run.stderr());
    // Some of what the copy writes is still in the cache when it ends.
    let bytes = readings(&run, "stream_copy").dram_bytes.unwrap();
    assert!((0.9..1.02).contains(&(bytes / COPY_BYTES)), "{bytes}");
    assert!(launches(&run) == 40 && run.report().complete, "{}", run.stderr());
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn named_metrics_are_read_in_the_passes_that_are_planned() {
    let listed = stdout(gpuscope().args(["counters", "list", "dram", "bytes"]));
    assert!(listed.contains("dram__bytes_read.sum"), "{listed}");
    let plan = json(gpuscope().args(["counters", "plan", "--format", "json", HIT_RATE]));
    let passes = plan["passes"].as_array().unwrap().len();

    let option = format!("--counters={HIT_RATE},smsp__inst_executed_op_global_ld.sum");
    let run = Run::of(&[&option], program("cuda"), &["bounds"]).succeed();
    let copy = readings(&run, "stream_copy");
    // Each of its warps has one load.
    assert_eq!(copy.value("smsp__inst_executed_op_global_ld.sum"), Some(65536.0 * 8.0));
    let rate = copy.metrics.iter().find(|metric| metric.name == HIT_RATE).unwrap();
    assert_eq!(rate.passes as usize, passes);
    assert!(rate.value.is_some_and(|it| (0.0..=100.0).contains(&it)), "{}", run.stderr());
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn no_kernel_runs_twice_and_none_that_waits_for_the_host_is_counted() {
    // These programs check their own results.
    for name in ["threads", "threads_and_graph"] {
        let run = counted(&[name, "2"]).succeed();
        assert_eq!(launches(&run).to_string(), run.stdout().trim());
    }
    let run = counted(&["gate"]).succeed();
    assert!(run.stderr().contains("gated has no hardware counters"), "{}", run.stderr());
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn values_and_launches_outlast_every_ending() {
    for (name, calls) in [("reset", 200), ("killed", 1500), ("exit_while_waiting", 10)] {
        let run = counted(&[name]).finish();
        assert_eq!(run.output.status.success(), name != "killed", "{}", run.stderr());
        assert_eq!(run.kernels()["tick(int*)"].0, calls, "{}", run.stderr());
        assert!(readings(&run, "tick").verdict.is_some(), "{}", run.stderr());
    }
    for arguments in [&["late"][..], &["fault"], &["own_profiler", "late"]] {
        let alone = stdout(Command::new(program("cuda")).args(arguments));
        assert_eq!(counted(arguments).succeed().stdout(), alone);
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_process_that_finds_the_counters_held_is_timed_whole_and_told_why() {
    let script = "\"$0\" steady 5 & sleep 2; \"$0\" region; wait";
    let cuda = program("cuda").display().to_string();
    let run = Run::of(&["--counters"], "sh", &["-c", script, &cuda]).succeed();
    assert_eq!(run.kernels()["inside(int*)"], (7, 7), "{}", run.stderr());
    assert!(run.stderr().contains("another profiler holds"), "{}", run.stderr());
    assert!(run.report().complete, "{}", run.stderr());
}

#[test]
#[ignore = "needs an NVIDIA GPU and PyTorch"]
fn pytorch_gives_the_same_result_and_most_kernels_a_verdict() {
    let script = repository("tests/programs/torch_load.py").display().to_string();
    let run = Run::of(&["--counters"], "python3", &[&script, "train"]).succeed();
    assert_eq!(run.stdout(), stdout(Command::new("python3").args([&script, "train"])));
    let counters = run.report().commands.into_iter().filter_map(|row| row.counters);
    let (judged, others): (Vec<_>, Vec<_>) = counters.partition(|it| it.verdict.is_some());
    assert!(judged.len() > others.len(), "{}", run.stderr());
}
