//! `--sample` for CUDA, on a stand-in for the driver and CUPTI.

use gpuscope::profile::{MemoryAction, Outcome};

use super::super::run::Finished;
use super::control::hooked;

const NEVER: [&str; 2] = ["--sample", "4000000000"];

fn printed(run: &Finished) -> Vec<u64> {
    run.stdout().lines().map(|line| line.parse().unwrap()).collect()
}

#[test]
#[ignore = "needs a C compiler"]
fn whole_stretches_are_timed_and_every_launch_of_every_thread_is_counted() {
    // All 37 stretches go the same way once in 70,000 million runs.
    let run = hooked(&["--sample", "2"], "threads:5000 print:odd_detaches").succeed();
    let [launches, detaches] = printed(&run)[..] else { panic!("{}", run.stdout()) };
    let report = run.report();
    let [row] = &report.commands[..] else { panic!("{report:?}") };
    assert_eq!((row.calls, row.timed + row.not_sampled), (launches, launches));
    assert!(row.timed > 0 && row.not_sampled > 0 && detaches > 0 && report.complete, "{report:?}");
    // Each kernel takes a microsecond.
    assert!(
        row.estimated && row.total_ns == launches * 1000 && row.total_low_ns < Some(row.total_ns)
    );

    let stretch_ns = run.profile().catalog.queues.values().next().unwrap().stretch_ns;
    let commands = run.records().commands;
    let stretches_with = |outcome| -> std::collections::BTreeSet<_> {
        let chosen = commands.iter().filter(|command| command.outcome == outcome);
        chosen.map(|command| command.host.enqueue_begin_ns / stretch_ns).collect()
    };
    let (timed, untimed) = (stretches_with(Outcome::Sampled), stretches_with(Outcome::NotSampled));
    assert!(timed.intersection(&untimed).count() <= timed.len() / 2, "{timed:?} {untimed:?}");
}

#[test]
#[ignore = "needs a C compiler"]
fn the_nodes_of_a_graph_are_counted_and_cupti_stays_attached() {
    let run = hooked(&NEVER, "graph:a,b steady:400 print:odd_detaches").succeed();
    let [launches, 0] = printed(&run)[..] else { panic!("{}", run.stdout()) };
    let rows = run.report().commands;
    let mut counts: Vec<_> = rows.iter().map(|row| (&*row.name, row.calls)).collect();
    counts.sort_unstable();
    assert_eq!(counts, [("a", launches), ("b", launches)]);
    assert!(rows.iter().all(|row| row.timed > 0 && row.not_sampled > 0), "{rows:?}");
}

#[test]
#[ignore = "needs a C compiler"]
fn a_new_kernel_and_all_memory_are_recorded_after_cupti_was_detached() {
    let steps =
        "alloc:64 steady:200 print:odd_is_attached free copy:8 alloc:32 name:new launch:1 free";
    let run = hooked(&NEVER, steps).succeed();
    assert_eq!((printed(&run)[1], run.kernels()["new"]), (0, (1, 1)));
    assert_eq!(run.sizes(MemoryAction::Allocate), [64, 32]);
    assert_eq!(run.sizes(MemoryAction::Free), [64, 32]);
    assert!(run.listing().contains(&"copy host to device 8".into()));
}

#[test]
#[ignore = "needs a C compiler"]
fn an_older_cupti_is_never_detached() {
    let run = hooked(&NEVER, "steady:200 print:odd_detaches").env("ODD_VERSION", "28").succeed();
    let [launches, 0] = printed(&run)[..] else { panic!("{}", run.stdout()) };
    let (calls, timed) = run.kernels()["tick"];
    assert!(calls == launches && timed < calls);
}

#[test]
#[ignore = "needs a C compiler"]
fn functions_of_one_name_keep_their_rows_when_cupti_comes_back() {
    // Each `name` is a function of its own.
    let steps = "call:cuProfilerStart name:tuned launch:1 name:tuned launch:2 call:cuProfilerStop \
                 launch:1 sleep:50 wait print:odd_detaches \
                 call:cuProfilerStart launch:40 name:tuned launch:5 wait";
    let run = hooked(&["--paused"], steps).succeed();
    assert_eq!(run.stdout(), "1\n");
    let rows = run.report().commands;
    let mut calls: Vec<_> = rows.iter().map(|row| (row.program.as_deref(), row.calls)).collect();
    calls.sort_unstable();
    assert_eq!(calls, [(None, 1), (Some("variant 2"), 42), (Some("variant 3"), 5)]);
}

#[test]
#[ignore = "needs a C compiler"]
fn a_launch_that_is_under_way_as_timing_begins_is_counted_once() {
    let steps = "steady:100 held stream:3 name:new launch:1 join wait";
    let run = hooked(&NEVER, steps).succeed();
    assert_eq!(run.kernels()["tick"].0, printed(&run)[0] + 1);
    assert!(run.records().commands.iter().all(|command| command.thread != 0));
}

#[test]
#[ignore = "needs a C compiler"]
fn an_older_cupti_stops_timing_only_on_an_idle_gpu() {
    let rest = "steady:100 print:odd_is_tracing release steady:100 print:odd_is_tracing";
    let run = hooked(&NEVER, &format!("stream:3 hang stream:0 {rest}"));
    let run = run.env("ODD_VERSION", "28").succeed();
    assert!(matches!(printed(&run)[..], [_, 1, _, 0]), "{}", run.stdout());

    let steps =
        "call:cuProfilerStart stream:3 hang stream:0 call:cuProfilerStop launch:9 wait release";
    hooked(&["--paused"], steps).env("ODD_VERSION", "28").succeed().assert_timed(&[("hangs", 1)]);
}

#[test]
#[ignore = "needs a C compiler"]
fn a_stream_that_no_one_waits_for_does_not_keep_cupti_attached() {
    let steps = "steady:100 stream:3 launch:2 stream:0 steady:300 print:odd_is_attached";
    assert_eq!(printed(&hooked(&NEVER, steps).succeed())[2], 0);
}
