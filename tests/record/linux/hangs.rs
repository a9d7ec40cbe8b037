//! A hang has a name, in the report and in the status of a live job.

use gpuscope::analysis::{Running, RunningState};

use super::control::job;
use super::run::eventually;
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
