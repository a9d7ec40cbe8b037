//! Faults, ranks, snapshots and the flight recorder.

use std::time::Duration;

use gpuscope::analysis::{Running, RunningState};

use crate::rig::RIG;
use crate::run::{Finished, eventually};

fn only_running(run: &Finished) -> Running {
    let [running] = &run.report().running[..] else { panic!("{}", run.stderr()) };
    running.clone()
}

#[test]
#[ignore = "needs the HIP runtimes"]
fn a_fault_right_after_a_launch_names_its_rank_and_its_range() {
    let run = RIG.hipload(&[], &["fault"]).env("RANK", "3").env("WORLD_SIZE", "4").finish();
    std::fs::rename(run.folder.path().join("run.rank3.gscope"), run.path()).unwrap();
    let stuck = only_running(&run);
    assert_eq!(
        (&*stuck.name, stuck.rank, stuck.range.as_deref()),
        ("stuck", Some(3), Some("last"))
    );
    assert!(run.stderr().trim().starts_with("! the program was killed by SIGSEGV"));
}

#[test]
#[ignore = "needs the HIP runtimes"]
fn a_hang_is_on_disk_when_its_recorder_is_killed() {
    for options in [&[][..], &["--last", "1s"]] {
        let running = RIG.hipload(options, &["hang"]).start();
        if !options.is_empty() {
            running.await_fold();
        }
        let run = running.kill_once_hang_is_on_disk();
        let stuck = only_running(&run);
        assert_eq!((stuck.queued_behind, stuck.range.as_deref()), (2, Some("job/launch")));
        assert_eq!((run.kernels()["tiny"], run.kernels()["stuck"]), ((100, 100), (3, 0)));
    }
}

#[test]
#[ignore = "needs the HIP runtimes"]
fn under_sampling_a_watched_hang_is_named() {
    let running = RIG.hipload(&["--last", "1s", "--sample", "16"], &["hang"]).start();
    eventually(|| running.status()["running"][0]["name"] == "stuck");
    let first = running.finish().report().running.remove(0);
    assert_eq!(
        (&*first.name, first.state, first.queued_behind),
        ("stuck", RunningState::Running, 2)
    );
}

#[test]
#[ignore = "needs the HIP runtimes"]
fn folded_totals_are_those_of_a_plain_recording() {
    let record = |options: &[&str]| {
        let mut running = RIG.hipload(options, &["steps"]).start();
        running.launch(300);
        assert_eq!(running.snapshot().kernels()["tiny"].0, 900);
        // Other work has to follow, since the last that was launched always stays.
        std::thread::sleep(Duration::from_millis(600));
        running.launch(1);
        running.finish()
    };
    let (plain, folded) = (record(&[]), record(&["--last", "300ms"]));
    folded.assert_timed(&[("producer", 301), ("tiny", 903)]);
    assert_eq!(folded.records().commands.len(), 4);
    for (old, new) in plain.report().commands.iter().zip(folded.report().commands) {
        assert_eq!((&old.name, old.calls), (&new.name, new.calls));
        // Each launch is read to a tick of 10 ns, in each run.
        assert!(old.total_ns.abs_diff(new.total_ns) <= 20 * old.calls, "{old:?} {new:?}");
    }
    let ranges = folded.ranges();
    let tiny = folded.report().commands.into_iter().find(|row| row.name == "tiny").unwrap();
    assert_eq!(ranges["work"], [301, 903, tiny.total_ns]);
    assert_eq!(ranges["step #"][..2], [300, 1200]);

    let sampled = record(&["--last", "300ms", "--sample", "8"]);
    let row = sampled.report().commands.into_iter().find(|row| row.name == "tiny").unwrap();
    assert_eq!((row.calls, sampled.ranges()["work"][1]), (903, 903));
    assert!(row.folded > 890 && row.timed < 300, "{row:?}");
    assert!(row.total_low_ns < Some(tiny.total_ns) && Some(tiny.total_ns) < row.total_high_ns);
}
