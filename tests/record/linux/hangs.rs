//! A hang has a name, in the report and in the status of a live job.

use gpuscope::analysis::{Profile, Running, RunningState};

use super::control::job;
use super::run::{Run, eventually, program};
use crate::common::stdout;

fn summary(running: &[Running]) -> Vec<(&str, RunningState, Option<&str>, u64)> {
    running.iter().map(|it| (&*it.name, it.state, it.range.as_deref(), it.queued_behind)).collect()
}

#[test]
#[ignore = "needs an OpenCL runtime"]
fn on_debian_pocl_the_running_kernel_is_told_from_those_that_wait_for_it() {
    let steps = "push:step ticks:20 push:forward spin pop tocks:3 \
                 in_order push:reduce tock_after_spin pop in_order ticks:100 listen die";
    let running = job(&[], steps).env("RANK", "3").env("WORLD_SIZE", "4").start();
    eventually(|| running.status()["running"][0]["for_ns"].as_u64() > Some(500_000_000));
    let live: Vec<Running> = serde_json::from_value(running.status()["running"].clone()).unwrap();
    let text = stdout(&mut running.control(&["status"]));
    let line = ": spins, in step/forward, with 3 queued behind it";
    assert!(text.contains("rank 3, queue 1: still running for") && text.contains(line), "{text}");

    let run = running.finish();
    std::fs::rename(run.folder.path().join("run.rank3.gscope"), run.path()).unwrap();
    let dead = run.report().running;
    for found in [&live, &dead] {
        let expected = [
            ("spins", RunningState::Running, Some("step/forward"), 3),
            ("tock", RunningState::Waiting, Some("step/reduce"), 0),
        ];
        assert_eq!(summary(found), expected);
    }
    assert!(dead[0].for_ns > live[0].for_ns && dead[0].rank == Some(3));
    assert_eq!(run.kernels()["tick"], (120, 120));
    let stderr = run.stderr();
    let opening: Vec<_> = stderr.trim().lines().take(2).collect();
    assert!(opening[0].contains("SIGKILL") && opening[1].ends_with(line), "{stderr}");
}

#[test]
#[ignore = "needs an OpenCL runtime"]
fn on_debian_pocl_a_stuck_kernel_costs_those_that_overtake_it_nothing() {
    let running = job(&[], "out_of_order spin tock_after_spin tocks:500 listen die").start();
    eventually(|| running.snapshot().kernels()["tock"] == (501, 500));
    let run = running.finish();
    assert_eq!(run.kernels()["tock"], (501, 500));
    assert_eq!(summary(&run.report().running), [("spins", RunningState::Running, None, 1)]);
}

#[test]
#[ignore = "needs an OpenCL runtime"]
fn on_debian_pocl_a_long_kernel_keeps_its_duration_through_snapshots() {
    let mut running = job(&[], "spin listen").start();
    eventually(|| running.status()["running"][0]["for_ns"].as_u64() > Some(700_000_000));
    running.take("release finish");
    assert_eq!(running.status()["running"], serde_json::json!([]));
    let run = running.finish();
    run.assert_timed(&[("spins", 1)]);
    assert!(run.report().commands[0].total_ns > 300_000_000 && run.report().running.is_empty());
}

#[test]
#[ignore = "needs an OpenCL runtime"]
fn under_sampling_an_unwatched_hang_is_not_blamed_on_another_kernel() {
    let steps = "release spin finish ticks:1 hold spin tocks:1 sleep_ms:300 die";
    let run = job(&["--sample", "4000000000"], steps).finish();
    let [head] = &run.report().running[..] else { panic!("{}", run.stderr()) };
    assert_eq!(
        (head.state, &head.alternatives[..]),
        (RunningState::Unknown, &["spins".into()][..])
    );
}

#[test]
#[ignore = "needs an OpenCL runtime"]
fn under_sampling_a_queue_that_was_finished_is_not_suspected() {
    let steps = "ticks:50 in_order tocks:50 die";
    let run = job(&["--sample", "4000000000"], steps).finish();
    let queues: Vec<_> = run.report().running.into_iter().map(|it| it.queue).collect();
    assert_eq!(queues, ["queue 2"]);
    assert_eq!((run.kernels()["tick"], run.kernels()["tock"].0), ((50, 1), 50));
}

#[test]
#[ignore = "needs an OpenCL runtime"]
fn on_debian_pocl_a_fault_right_after_a_launch_names_its_range() {
    let run = job(&[], "push:step ticks:5 push:forward spin fault").finish();
    let expected = [("spins", RunningState::Running, Some("step/forward"), 0)];
    assert_eq!(summary(&run.report().running), expected);
    assert!(run.stderr().trim().starts_with("! the program was killed by SIGSEGV"));
}

#[test]
#[ignore = "needs an OpenCL runtime"]
fn on_debian_pocl_a_hang_is_on_disk_when_its_recorder_is_killed() {
    for options in [&[][..], &["--last", "1s"]] {
        let steps = "push:step ticks:20 push:forward spin pop tocks:3 listen die";
        let mut running = job(options, steps).start();
        if !options.is_empty() {
            running.await_fold();
        }
        // What follows a copy of the hang must neither hide it nor count twice.
        running.take("sleep_ms:2500 in_order push:other ticks:7 pop");
        running.snapshot();
        let run = running.kill_once_hang_is_on_disk();
        let expected = [("spins", RunningState::Running, Some("step/forward"), 3)];
        assert_eq!(summary(&run.report().running), expected);
        assert_eq!((run.kernels()["tick"], run.kernels()["tock"]), ((27, 27), (3, 0)));
        assert_eq!(run.ranges()["step"][..2], [1, 31]);
        assert!(!run.report().complete);
    }
}

#[test]
#[ignore = "needs an OpenCL runtime"]
fn on_debian_pocl_the_copy_of_a_stall_that_is_over_counts_for_nothing() {
    let mut running = job(&[], "push:step spin tocks:3 listen").start();
    let path = running.folder.path().join("run.gscope");
    let on_disk = || Profile::open(&path).unwrap().running().unwrap().len();
    eventually(|| on_disk() == 1);
    running.take("release finish pop");
    eventually(|| on_disk() == 0);
    let run = running.finish();
    run.assert_timed(&[("spins", 1), ("tock", 3)]);
    assert_eq!(run.ranges()["step"][..2], [1, 4]);
}

#[test]
#[ignore = "needs an OpenCL runtime"]
fn on_debian_pocl_the_status_tells_ended_processes_from_live_ones() {
    let script = "$0 tocks:50 sleep_ms:500; $0 spin die; exec $0 ticks:1 listen";
    let job = program("job");
    let arguments = ["-c", script, job.to_str().unwrap()];
    let running = Run::of(&["--sample", "4000000000"], "sh", &arguments).start();
    let status = stdout(&mut running.control(&["status"]));
    running.finish();
    let spins = status.lines().filter(|line| line.ends_with("spins. Its process has ended"));
    assert!(spins.count() == 1 && !status.contains("perhaps running"), "{status}");
}
