//! The options of `record`, and a program that is killed.

use gpuscope::profile::{CommandKind, Outcome};
use nix::sys::signal::Signal;

use crate::common::{gpuscope, stdout};
use crate::rig::RIG;
use crate::run::eventually;

#[test]
#[ignore = "needs the HIP runtimes"]
fn a_killed_program_has_every_launch_counted_and_the_stuck_kernel_named() {
    let run = RIG.hipload(&[], &["killed"]).finish();
    assert_eq!(run.kernels()["tiny"].0, 1000);
    assert_eq!(run.kernels()["stuck"], (3, 0));
    let catalog = run.profile().catalog;
    for command in run.records().commands.iter().filter(|it| catalog.name_of(&it.work) == "stuck") {
        assert_eq!(command.outcome, Outcome::Unfinished);
    }
    assert!(run.stderr().contains("the oldest on queue 1 is stuck"), "{}", run.stderr());
}

#[test]
#[ignore = "needs the HIP runtimes"]
fn work_that_a_program_saw_finish_is_timed_though_it_ends_abruptly() {
    for runtime in crate::rig::RUNTIMES {
        for polls in ["0", "1"] {
            let run = crate::rig::Rig { runtime, ..RIG }.hipload(&[], &["abrupt", polls]);
            run.succeed().assert_timed(&[("tiny", 300)]);
        }
    }
}

#[test]
#[ignore = "needs the HIP runtimes"]
fn nothing_is_recorded_until_a_pause_ends() {
    let mut running = RIG.hipload(&["--paused"], &["batches"]).start();
    running.launch(700);
    running.signal(Signal::SIGUSR2);
    let entries = running.folder.path().read_dir().unwrap().flatten();
    let control = entries.map(|entry| entry.path().join("control")).find(|it| it.exists()).unwrap();
    // The control page begins with the word that pauses the agents.
    eventually(|| std::fs::read(&control).unwrap()[..8] == [0; 8]);
    running.launch(30);
    running.finish().assert_timed(&[("tiny", 30)]);
}

#[test]
#[ignore = "needs the HIP runtimes"]
fn sampling_counts_every_launch_and_times_every_transfer() {
    let run = RIG.hipload(&["--sample", "16"], &[]).succeed();
    let (calls, timed) = run.kernels()["in_graph"];
    assert!(calls == 18_000 && (900..1400).contains(&timed), "{timed} of {calls}");
    assert_eq!(run.kernels()["with_signal"], (1, 1));
    let report = run.report();
    let mut transfers = report.commands.iter().filter(|row| row.kind != CommandKind::Kernel);
    assert!(report.complete && transfers.all(|row| row.timed == row.calls));
}

#[test]
#[ignore = "needs the HIP runtimes"]
fn filters_choose_kernels_and_devices() {
    let by_name = RIG.hipload(&["--kernel", "*mangled*"], &["brief"]).succeed();
    by_name.assert_timed(&[("void mangled<3>(int*)", 1)]);
    RIG.hipload(&["--device", "2"], &["brief"]).succeed().assert_timed(&[("on_each_gpu", 3)]);
}

#[test]
#[ignore = "needs the HIP runtimes"]
fn a_capture_replays_to_the_same_report_and_holds_no_path() {
    let run = RIG.hipload(&["--capture", "run.jsonl"], &["brief"]).succeed();
    let table = |arguments: [&str; 2]| stdout(gpuscope().current_dir(&run.folder).args(arguments));
    assert_eq!(table(["replay", "run.jsonl"]), table(["report", "run.gscope"]));
    let fixture = std::fs::read_to_string(run.folder.path().join("run.jsonl")).unwrap();
    assert!(fixture.contains("hipload-6.3.3") && !fixture.contains("hip-suite"));
}
