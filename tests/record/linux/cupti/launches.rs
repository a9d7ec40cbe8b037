//! Every launch is counted as it is made, on a stand-in for the driver and CUPTI.

use gpuscope::analysis::{Running, RunningState};
use gpuscope::profile::{MemoryAction, Outcome};

use super::super::run::{Finished, eventually};
use super::control::{assert_incomplete, hooked};

fn running(found: &[Running]) -> Vec<(&str, RunningState, u64)> {
    found.iter().map(|it| (&*it.name, it.state, it.queued_behind)).collect()
}

fn outcomes(run: &Finished, outcome: Outcome) -> usize {
    run.records().commands.iter().filter(|command| command.outcome == outcome).count()
}

#[test]
#[ignore = "needs a C compiler"]
fn a_process_that_skips_its_exit_handlers_loses_no_launch() {
    let run = hooked(&[], "launch:400 wait launch:3 _exit").succeed();
    let (calls, timed) = run.kernels()["tick"];
    assert!(calls == 403 && timed > 0);
    assert!(outcomes(&run, Outcome::Unfinished) <= 3);
    let commands = run.records().commands;
    assert!(commands.iter().all(|it| it.thread != 0 && it.host.enqueue_begin_ns != 0));
    assert!(run.report().complete, "{}", run.stderr());
}

#[test]
#[ignore = "needs a C compiler"]
fn allocations_that_cupti_took_with_it_are_told() {
    // The record is stuck behind the kernel.
    let run = hooked(&[], "hang alloc:64 _exit").succeed();
    assert_incomplete(&run, "its last allocations or releases may be missing");

    for steps in ["alloc:64 launch:1 wait _exit", "alloc:64 hang flushed _exit"] {
        let run = hooked(&[], steps).succeed();
        assert!(run.report().complete, "{steps}: {}", run.stderr());
        assert_eq!(run.sizes(MemoryAction::Allocate), [64]);
    }
}

#[test]
#[ignore = "needs a C compiler"]
fn a_hung_kernel_is_named_and_those_before_it_keep_their_times() {
    let run = hooked(&[], "launch:100 hang name:behind launch:3 flushed kill").finish();
    assert_eq!((run.kernels()["tick"], run.kernels()["behind"]), ((100, 100), (3, 0)));
    assert_eq!(running(&run.report().running), [("hangs", RunningState::Running, 3)]);
}

#[test]
#[ignore = "needs a C compiler"]
fn a_fault_names_every_launch_that_may_have_caused_it() {
    // The hang keeps a flush from timing the first suspect.
    let steps = "launch:9 flushed hang name:faults launch:1 name:after launch:2 release wait";
    let run = hooked(&[], steps).succeed();
    assert_eq!((run.kernels()["tick"], run.kernels()["after"]), ((9, 9), (2, 0)));
    let line = "unfinished when the GPU faulted: hangs, or faults, or after\n";
    assert!(run.stderr().contains(line) && run.stderr().contains("error 719"), "{}", run.stderr());
}

#[test]
#[ignore = "needs a C compiler"]
fn a_stuck_kernel_costs_another_stream_nothing_and_shows_in_the_status() {
    let steps = "launch:50 stream:3 hang stream:0 launch:872 wait flushed say:ready line kill";
    let mut job = hooked(&[], steps).start();
    eventually(|| job.snapshot().kernels().get("tick") == Some(&(922, 922)));
    let live: Vec<Running> = serde_json::from_value(job.status()["running"].clone()).unwrap();
    assert_eq!(running(&live), [("hangs", RunningState::Running, 0)]);
    std::io::Write::write_all(job.child.stdin.as_mut().unwrap(), b"\n").unwrap();
    let run = job.finish();
    assert_eq!((run.kernels()["tick"], run.kernels()["hangs"]), ((922, 922), (1, 0)));
}

#[test]
#[ignore = "needs a C compiler"]
fn a_long_kernel_keeps_its_duration_and_no_record_comes_twice() {
    let steps =
        "launch:5 stream:3 hang launch:2 destroy stream:0 launch:300 flushed sleep:400 release";
    let run = hooked(&[], &format!("{steps} flushed launch:1")).succeed();
    run.assert_timed(&[("tick", 308), ("hangs", 1)]);
    let report = run.report();
    let long = report.commands.iter().find(|row| row.name == "hangs").unwrap();
    assert!(long.total_ns > 400_000_000, "{long:?}");
}

#[test]
#[ignore = "needs a C compiler, and half a minute"]
fn work_that_shares_a_buffer_with_a_stuck_kernel_comes_out_after_a_standstill() {
    // So many changes of stream use up the time for keeping them apart.
    let changes = "stream:0 launch:1 stream:3 launch:1 ".repeat(10_000);
    let steps = format!("{changes} hang stream:0 name:hidden launch:9 wait sleep:32000 kill");
    let run = hooked(&[], &steps).finish();
    assert_eq!((run.kernels()["tick"], run.kernels()["hidden"]), ((20_000, 20_000), (9, 9)));
    assert_eq!(running(&run.report().running), [("hangs", RunningState::Running, 0)]);
}

#[test]
#[ignore = "needs a C compiler"]
fn the_node_of_a_graph_that_hangs_is_named() {
    let run = hooked(&[], "graph:first,hangs,last replay:2 flushed kill").finish();
    let kernels = run.kernels();
    assert_eq!((kernels["first"], kernels["hangs"], kernels["last"]), ((2, 1), (2, 0), (2, 0)));
    assert_eq!(running(&run.report().running), [("hangs", RunningState::Running, 4)]);
}

#[test]
#[ignore = "needs a C compiler"]
fn launches_that_run_nothing_are_not_counted() {
    let steps = "launch:2 refused capture:30 copy:0 launch:1 copy:64 graph:a,b replay:3 wait";
    let run = hooked(&[], steps).succeed();
    run.assert_timed(&[("tick", 3), ("a", 3), ("b", 3)]);
    let launches: Vec<_> = run.records().commands.iter().map(|it| it.launch != 0).collect();
    assert_eq!(launches, [[false; 4].as_slice(), &[true; 6]].concat());
}

#[test]
#[ignore = "needs a C compiler"]
fn a_wait_is_evidence_about_its_own_stream_alone() {
    let run = hooked(&[], "stream:2 launch:4 stream:3 launch:3 stream:2 wait").succeed();
    run.assert_timed(&[("tick", 7)]);
    let records = run.records();
    let [wait] = &records.spans[..] else { panic!("{records:?}") };
    let first_queue = records.commands[0].queue;
    for command in &records.commands {
        let seen_ns = command.host.seen_done_ns;
        // A flush can come before the wait.
        assert!(if command.queue == first_queue {
            seen_ns <= wait.end_ns
        } else {
            seen_ns != wait.end_ns
        });
    }
    assert_eq!(run.profile().catalog.queues.len(), 2);
}

#[test]
#[ignore = "needs a C compiler"]
fn the_program_chooses_its_region_only_under_paused() {
    let steps = "launch:100 wait print:odd_is_attached call:cuProfilerStart name:inside launch:7 \
                 call:cuProfilerStop name:tick launch:100 sleep:50 wait print:odd_is_attached";
    let run = hooked(&["--paused"], steps).succeed();
    run.assert_timed(&[("inside", 7)]);
    assert_eq!(run.stdout(), "0\n0\n");
    hooked(&[], steps).succeed().assert_timed(&[("inside", 7), ("tick", 200)]);
}

#[test]
#[ignore = "needs a C compiler"]
fn a_pause_does_not_detach_cupti_from_a_busy_gpu_or_from_a_graph() {
    let pause = "launch:1 call:cuProfilerStop launch:1 sleep:50 wait";
    for before in ["stream:3 hang stream:0", "graph:a"] {
        let run = hooked(
            &["--paused"],
            &format!("call:cuProfilerStart launch:1 {before} {pause} print:odd_is_attached"),
        )
        .succeed();
        assert_eq!(run.stdout(), "1\n");
    }
}

#[test]
#[ignore = "needs a C compiler"]
fn a_resumption_beside_a_stuck_kernel_counts_launches_and_times_them_once_it_is_over() {
    let steps =
        "stream:3 hang stream:0 call:cuProfilerStart launch:4 alloc:8 release sleep:5 launch:6";
    let run = hooked(&["--paused"], steps).succeed();
    assert_eq!(run.kernels()["tick"], (10, 6));
    for note in ["not timed until the GPU fell idle", "allocations are missing"] {
        assert!(run.stderr().contains(note), "{}", run.stderr());
    }
}

#[test]
#[ignore = "needs a C compiler"]
fn finished_work_that_no_one_has_waited_for_delays_no_resumption() {
    let steps =
        "stream:3 launch:2 stream:4 launch:2 destroy stream:0 call:cuProfilerStart launch:4";
    hooked(&["--paused"], steps).succeed().assert_timed(&[("tick", 4)]);
}

#[test]
#[ignore = "needs a C compiler"]
fn a_pause_leaves_the_programs_own_profiler_on() {
    let steps =
        "call:cuProfilerStart launch:5 flushed take call:cuProfilerStop launch:9 sleep:50 wait";
    assert_eq!(hooked(&["--paused"], steps).succeed().stdout(), "own profiler: 9\n");
}

#[test]
#[ignore = "needs a C compiler"]
fn work_in_a_later_exit_handler_is_timed() {
    hooked(&[], "late:6 launch:2").succeed().assert_timed(&[("tick", 2), ("late", 6)]);
}

#[test]
#[ignore = "needs a C compiler"]
fn work_that_leaves_no_record_is_named_once() {
    let steps = "call:cuMemAllocManaged call:cuMemAllocManaged graph:a,host replay:1";
    let run = hooked(&[], steps).succeed();
    run.assert_timed(&[("a", 1)]);
    for note in ["page migration", "host nodes"] {
        assert_eq!(run.stderr().matches(note).count(), 1, "{}", run.stderr());
    }
}
