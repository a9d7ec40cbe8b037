//! CUDA, PyTorch and JAX programs. CI has no GPU: run these with
//! `cargo test --test record -- --ignored --test-threads 1 gpu::`.

mod counters;

use std::process::Command;

use gpuscope::profile::{CommandKind, MemoryAction};

use super::run::{Finished, Run, program};
use crate::common::{repository, stdout};

fn cuda(arguments: &[&str]) -> Run {
    Run::of(&[], program("cuda"), arguments)
}

/// Runs a program of `torch_load.py`, and asserts that its result is what it is with `alone`'s options.
fn python(name: &str, alone: &[&str]) -> (Finished, String) {
    let script = repository("tests/programs/torch_load.py").display().to_string();
    let expected = stdout(Command::new("python3").args([&script, name]).args(alone));
    let run = Run::of(&[], "python3", &[&script, name]).succeed();
    assert_eq!(run.stdout().lines().next(), expected.lines().next());
    assert!(run.report().complete && run.report().untimed.is_empty(), "{}", run.stderr());
    assert!(run.records().commands.iter().all(|command| command.host.enqueue_begin_ns != 0));
    (run, expected)
}

fn launches(run: &Finished) -> u64 {
    run.kernels().values().map(|(calls, _)| calls).sum()
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn every_launch_is_timed_and_tied_to_its_call_in_at_most_24_bytes() {
    let run = cuda(&["launches", "200000"]).succeed();
    run.assert_timed(&[("tick(int*)", 200_100)]);
    assert!(
        run.records()
            .commands
            .iter()
            .all(|command| command.thread != 0 && command.host.enqueue_begin_ns != 0)
    );
    assert!(run.path().metadata().unwrap().len() <= 24 * 200_100);
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_graph_gives_31_commands_of_one_launch() {
    let commands = cuda(&["graph"]).succeed().records().commands;
    assert_eq!(commands.len(), 31);
    assert!(commands.iter().all(|command| command.launch != 0
        && (command.launch, command.host.enqueue_begin_ns)
            == (commands[0].launch, commands[0].host.enqueue_begin_ns)));
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn copies_fills_and_allocations_carry_their_bytes() {
    use CommandKind::*;
    let records = cuda(&["transfers"]).succeed().records();
    let moved: Vec<_> =
        records.commands.iter().map(|command| (command.work.kind, command.work.bytes)).collect();
    assert_eq!(
        moved,
        [(CopyHostToDevice, 4096), (CopyBuffer, 2048), (FillBuffer, 400), (CopyDeviceToHost, 1000)]
    );
    assert!(records.commands.iter().all(|command| command.host.enqueue_begin_ns != 0));
    let memory: Vec<_> = records.memory.iter().map(|event| (event.action, event.bytes)).collect();
    assert_eq!(
        memory[..3],
        [
            (MemoryAction::Allocate, 4096),
            (MemoryAction::Allocate, 2048),
            (MemoryAction::Free, 2048)
        ]
    );
}

#[test]
#[ignore = "needs an NVIDIA GPU and CUDA 13"]
fn cuda_13_gives_the_copies_of_a_batch_one_launch() {
    let commands = cuda(&["batch"]).succeed().records().commands;
    assert_eq!(commands.iter().map(|command| command.work.bytes).sum::<u64>(), 3006);
    assert!(
        commands.iter().all(|command| command.launch != 0 && command.launch == commands[0].launch)
    );
}

#[test]
#[ignore = "needs an NVIDIA GPU and CUDA 13"]
fn cuda_13_graph_loops_cost_later_launches_nothing() {
    let run = cuda(&["graph_loop", "400000"]).succeed();
    run.assert_timed(&[("again(int*, unsigned long long)", 5), ("tick(int*)", 400_000)]);
    // Some releases of CUPTI tie the turns of the loop to the launch of their graph.
    assert!(run.records().commands.iter().filter(|command| command.thread == 0).count() <= 5);
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn kernels_of_two_streams_still_overlap() {
    let run = cuda(&["overlap"]).succeed();
    let [first, second] = run.records().commands[..] else { panic!("{}", run.stderr()) };
    assert!(first.ticks.started < second.ticks.ended && second.ticks.started < first.ticks.ended);
    assert_eq!(run.records().spans.len(), 1);
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_stack_frame_is_never_called_empty() {
    let kernels = cuda(&["framed"]).succeed().profile().catalog.kernels;
    assert!(kernels.values().next().unwrap().scratch_bytes.is_none_or(|bytes| bytes >= 1024));
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn work_that_leaves_no_record_is_named() {
    assert!(cuda(&["host_function"]).succeed().stderr().contains("LaunchHostFunc, whose work"));
    let stderr = cuda(&["untraced"]).succeed().stderr();
    for note in ["page migration", "host nodes", "launched by a kernel"] {
        assert!(stderr.contains(note), "{stderr}");
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_stuck_kernel_is_named_costs_no_other_its_times_and_keeps_its_own() {
    let killed = cuda(&["stuck", "killed"]).finish();
    assert_eq!(killed.kernels()["tick(int*)"], (300, 300));
    assert_eq!(killed.report().running[0].name, "hangs(unsigned long long)");

    let run = cuda(&["stuck"]).succeed();
    run.assert_timed(&[("tick(int*)", 300), ("hangs(unsigned long long)", 1)]);
    assert!((1_499_000_000..1_600_000_000).contains(&run.report().commands[0].total_ns));
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_fault_a_quick_exit_and_a_late_exit_handler_lose_no_launch() {
    let faulted = &cuda(&["fault"]).succeed().report().running[0];
    assert!(faulted.alternatives.iter().chain([&faulted.name]).any(|name| name == "inside(int*)"));
    let blocking = cuda(&["fault"]).env("CUDA_LAUNCH_BLOCKING", "1").succeed().report().running;
    assert_eq!((&*blocking[0].name, blocking[0].alternatives.len()), ("inside(int*)", 0));
    assert_eq!(cuda(&["quick_exit"]).succeed().kernels()["tick(int*)"], (400, 400));

    let run = cuda(&["late"]).succeed();
    assert_eq!(run.stdout(), stdout(Command::new(program("cuda")).arg("late")));
    assert_eq!(launches(&run), 3 + run.stdout().trim().parse::<u64>().unwrap());
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn the_program_chooses_its_region_to_the_launch() {
    let run = Run::of(&["--paused"], program("cuda"), &["region"]).succeed();
    run.assert_timed(&[("inside(int*)", 7)]);
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn neither_a_pause_nor_a_resumption_waits_for_a_kernel_that_waits_for_the_host() {
    let run = Run::of(&["--paused"], program("cuda"), &["gate"]).succeed();
    assert_eq!(run.kernels()["tick(int*)"].0, 20);
    let run = Run::of(&["--paused", "--delay", "0s"], program("cuda"), &["gate"]).succeed();
    assert_eq!(run.kernels()["tick(int*)"].0, 21);
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn sampling_counts_every_launch_and_harms_neither_threads_nor_graphs() {
    for name in ["threads", "threads_and_graph"] {
        let run = Run::of(&["--sample", "2"], program("cuda"), &[name, "5"]).succeed();
        let report = run.report();
        assert_eq!(launches(&run).to_string(), run.stdout().trim());
        for row in report.commands.iter().filter(|row| row.calls > 1000) {
            assert!(row.timed > 0 && row.not_sampled > 0, "{row:?}");
            assert_eq!(row.timed + row.not_sampled, row.calls, "{row:?}");
        }
        assert!(report.complete, "{}", run.stderr());
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_reset_or_an_exit_during_a_wait_loses_nothing() {
    cuda(&["reset"]).succeed().assert_timed(&[("tick(int*)", 200)]);
    let run = cuda(&["exit_while_waiting"]).succeed();
    assert!(launches(&run) == 11 && run.report().complete, "{}", run.stderr());
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_program_that_never_waits_or_is_killed_keeps_its_work() {
    cuda(&["never_wait"]).succeed().assert_timed(&[("tick(int*)", 1000)]);
    let killed = cuda(&["killed"]).finish();
    assert_eq!((killed.kernels()["tick(int*)"], killed.report().complete), ((1500, 1500), true));
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_program_that_profiles_itself_is_unharmed_and_the_conflict_is_named() {
    for (when, counts, conflict) in [
        ("early", (20, 0), "already holds the CUPTI subscription"),
        ("unsubscribed", (20, 0), "already collects"),
        ("late", (30, 10), "took CUPTI over"),
    ] {
        let run = cuda(&["own_profiler", when]).succeed();
        assert_eq!(
            run.stdout(),
            stdout(Command::new(program("cuda")).args(["own_profiler", when]))
        );
        assert_eq!(run.kernels()["tick(int*)"], counts);
        assert!(!run.report().complete && run.stderr().contains(conflict), "{}", run.stderr());
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn delay_and_duration_choose_a_window() {
    let run = Run::of(&["--delay", "2s", "--duration", "1s"], program("cuda"), &["steady", "4"])
        .succeed();
    assert!(run.report().untimed.is_empty(), "{}", run.stderr());
    let finished = run.records().commands;
    let span_ns = finished[finished.len() - 1].host.seen_done_ns - finished[0].host.seen_done_ns;
    assert!(
        (700_000_000..1_400_000_000).contains(&span_ns) && run.report().complete,
        "{span_ns} {}",
        run.stderr()
    );
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn cancelled_opencl_commands_fail_and_have_no_time() {
    let run = Run::scenario(&["gated", "fail"]).env("PLATFORM", "nvidia").succeed();
    assert_eq!((run.kernels()["tick"], run.kernels()["tock"]), ((5, 0), (3, 3)));
    assert_eq!(run.report().remarks(), ["5 commands failed"]);
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn cuda_and_opencl_give_one_profile_with_metrics_and_topology() {
    let [cuda, scenario] = ["cuda", "scenario"].map(|name| program(name).display().to_string());
    let run =
        Run::of(&[], "sh", &["-c", "\"$0\" launches 100 && \"$1\" launches 10", &cuda, &scenario])
            .env("PLATFORM", "nvidia")
            .succeed();
    run.assert_timed(&[("tick", 10), ("tick(int*)", 200)]);
    let catalog = run.profile().catalog;
    assert!(
        catalog.attachments.contains_key("topology")
            && catalog.series.len() >= 8
            && !run.records().metrics.is_empty()
    );
}

#[test]
#[ignore = "needs an NVIDIA GPU and PyTorch"]
fn pytorch_gives_the_same_result_and_the_kernel_count_of_its_own_profiler() {
    // Compiling launches kernels of its own the first time, so the caches are filled before anything is counted.
    stdout(Command::new("python3").arg(repository("tests/programs/torch_load.py")).arg("compile"));
    for name in ["train", "compile"] {
        let (run, with_profiler) = python(name, &["--profiler"]);
        assert_eq!(with_profiler.lines().last().unwrap(), format!("kernels {}", launches(&run)));
        assert!(run.profile().catalog.labels.values().any(|label| label.text == "step"));
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU and PyTorch"]
fn data_loader_workers_that_fork_add_nothing() {
    let (run, _) = python("loader", &[]);
    assert_eq!((launches(&run), run.profile().catalog.processes.len()), (65, 1));
}

#[test]
#[ignore = "needs an NVIDIA GPU and JAX"]
fn jax_gives_the_same_result() {
    assert!(launches(&python("jax", &[]).0) >= 2);
}
