//! The options of `record`, and a program that is killed.

use gpuscope::profile::{CommandKind, Notice, Outcome};

use crate::common::{gpuscope, stdout};
use crate::rig::{RIG, built};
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
    assert!(run.stderr().contains(": stuck, with 2 queued behind it"), "{}", run.stderr());
}

#[test]
#[ignore = "needs the HIP runtimes"]
fn a_hang_has_its_name_and_range_while_it_lasts_and_afterwards() {
    for options in [&[][..], &["--last", "1s"]] {
        let running = RIG.hipload(options, &["hang"]).start();
        let age_ns = || running.status()["running"][0]["for_ns"].as_u64();
        eventually(|| age_ns() > Some(2_500_000_000));
        let live = running.status()["running"].clone();
        let run = running.finish();
        assert_eq!(run.kernels()["tiny"], (100, 100));
        for found in [live, serde_json::json!(run.report().running)] {
            let [stuck] = &found.as_array().unwrap()[..] else { panic!("{found}") };
            assert!(stuck["name"] == "stuck" && stuck["queued_behind"] == 2, "{stuck}");
            assert_eq!(stuck["range"], "job/launch");
            assert!(stuck["for_ns"].as_u64() > Some(2_500_000_000), "{stuck}");
        }
    }
}

#[test]
#[ignore = "needs the HIP runtimes"]
fn roctx_chooses_the_region_to_the_launch_only_under_paused() {
    let preloads = ["fakekfd.so", "librocprofiler-sdk-roctx.so"].map(built);
    let record = |options: &[&str], program: &str| {
        let run = RIG.run(options, &[built(program).to_str().unwrap(), "region"]);
        let run = run.env("LD_PRELOAD", std::env::join_paths(&preloads).unwrap()).succeed();
        assert_eq!(run.stdout(), "resumed\npaused\nresumed\npaused\ndone\n");
        run
    };
    for program in ["hipload-6.3.3", "hipload-hardened"] {
        let run = record(&["--paused"], program);
        run.assert_timed(&[("tiny", 11)]);
        let mut pauses = run.report().notices;
        pauses.retain(|notice| matches!(notice, Notice::Paused(_)));
        assert_eq!(pauses.len(), 3);
    }
    record(&[], "hipload-6.3.3").assert_timed(&[("producer", 201), ("tiny", 11)]);

    let early = RIG.hipload(&["--paused"], &["early"]);
    let early = early.env("LD_PRELOAD", std::env::join_paths(&preloads).unwrap()).succeed();
    assert!(early.stderr().contains("call hipInit first"), "{}", early.stderr());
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
    running.order("resume");
    running.launch(30);
    running.order("pause");
    running.launch(500);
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
