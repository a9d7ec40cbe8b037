//! `record --last`: exact totals, a file that stops growing, and what survives the recorder.

use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::Command;

use gpuscope::analysis::{Profile, Report, RunningState};
use gpuscope::profile::{Batch, MemoryAction};
use nix::sys::signal::Signal;

use super::control::job;
use super::run::{Finished, Run, eventually, program};
use crate::common::{failure, gpuscope, json, stdout};

const FOLDED: &str = "is folded into totals";

fn command(run: &Finished, line: &str) -> Command {
    let mut command = gpuscope();
    command.current_dir(&run.folder).args(line.split(' '));
    command
}

#[test]
#[ignore = "needs an OpenCL runtime"]
fn folding_changes_no_total_of_a_kernel_or_a_range() {
    let steps = "push:whole push:a ticks:300 push:b tocks:200 finish pop pop push:b tocks:9 finish pop listen";
    let mut running = job(&["--last", "1s"], steps).start();
    let before = running.snapshot();
    // Other work has to follow, since the last that was launched always stays.
    running.take("sleep_ms:1200 release push:later spin finish pop");
    running.await_fold();
    let after = running.snapshot();
    assert_eq!(after.records().commands.len(), 1);
    assert!(after.stderr().contains("wrote") && after.report().complete);

    for old in before.report().commands {
        let new = after.report().commands.into_iter().find(|row| row.name == old.name).unwrap();
        assert_eq!((new.folded, old.folded), (old.calls, 0));
        let exact = |row: &gpuscope::analysis::ReportRow| {
            (
                row.calls,
                row.timed,
                row.total_ns,
                row.min_ns,
                row.max_ns,
                row.queued_ns,
                row.submit_ns,
            )
        };
        assert_eq!(exact(&new), exact(&old));
        for (new, old) in
            [(new.p50_ns, old.p50_ns), (new.p90_ns, old.p90_ns), (new.p99_ns, old.p99_ns)]
        {
            assert!(new.unwrap().abs_diff(old.unwrap()) <= old.unwrap() / 100, "{new:?} {old:?}");
        }
    }
    let (old, new) = (before.ranges(), after.ranges());
    assert_eq!((new["a"], new["b"]), (old["a"], old["b"]));
    assert_eq!((&new["b"][..2], &new["whole"][..2]), (&[2, 209][..], &[1, 510][..]));
    running.finish().assert_timed(&[("spins", 1), ("tick", 300), ("tock", 209)]);
}

#[test]
#[ignore = "needs an OpenCL runtime"]
fn every_output_counts_folded_work_or_says_that_it_does_not() {
    let run =
        job(&["--last", "1s"], "push:early ticks:40 pop sleep_ms:1500 tocks:5 finish").succeed();
    assert!(run.stderr().contains(FOLDED));
    let device = &run.report().devices[0];
    assert!(device.to_ns - device.from_ns < 1_000_000_000, "folded time is not idle time");
    // Buffers that are still in use stay.
    assert_eq!(run.sizes(MemoryAction::Allocate).len(), 3);

    let calls = |line: &str| {
        let report = json(command(&run, line).args(["--format", "json"]));
        let rows = report["commands"].as_array().unwrap().iter();
        rows.map(|row| row["calls"].as_u64().unwrap()).sum::<u64>()
    };
    for options in ["", " --verbose", " --by queue", " --by device", " --by process"] {
        assert_eq!(calls(&format!("report run.gscope{options}")), 45);
    }
    assert_eq!(calls("report run.gscope --filter tick"), 40);
    assert_eq!(calls("report run.gscope --from @1"), 5);
    assert!(
        stdout(&mut command(&run, "report run.gscope --from @1"))
            .contains("40 commands were left out")
    );
    assert!(
        stdout(&mut command(&run, "report run.gscope --by line")).starts_with("! this covers only")
    );
    assert!(stdout(&mut command(&run, "diff run.gscope --against run.gscope")).contains("tick"));

    for (options, expected) in [("", 45), (" --filter tock", 5), (" --from @1", 5)] {
        stdout(&mut command(
            &run,
            &format!("export run.gscope --format gscope -o copy.gscope{options}"),
        ));
        assert_eq!(calls("report copy.gscope"), expected);
    }
    for format in ["perfetto", "chrome", "jsonl", "parquet", "html", "ireeprof"] {
        let line = format!("export run.gscope --format {format} -o out");
        let output = command(&run, &line).output().unwrap();
        assert!(String::from_utf8_lossy(&output.stderr).contains(FOLDED), "{format}");
    }
}

#[test]
#[ignore = "needs an OpenCL runtime"]
fn ever_new_names_and_queues_are_counted_and_leave_no_definitions_behind() {
    let mut running = job(&["--last", "300ms"], "listen").start();
    let mut steps = 0;
    // Enough for more paths than are kept.
    while steps < 4500 {
        writeln!(running.child.stdin.as_ref().unwrap(), "train:500").unwrap();
        steps = running.line().parse::<u64>().unwrap();
        assert_eq!(running.line(), "done");
    }
    running.take("sleep_ms:500 ticks:1");
    running.await_fold();
    let run = running.finish();
    run.assert_timed(&[("tick", 3 * steps + 1), ("tock", steps)]);
    let ranges = run.ranges();
    assert_eq!(ranges["step #"][..2], [steps, 4 * steps]);
    assert_eq!(ranges["work"][..2], [steps, 3 * steps]);
    assert_eq!(ranges.values().map(|it| it[0]).sum::<u64>(), 3 * steps);
    let catalog = run.profile().catalog;
    assert!(catalog.range_totals.len() < 4200, "{}", catalog.range_totals.len());
    let counts = [catalog.queues.len(), catalog.labels.len()];
    assert!(counts[0] < 200 && counts[1] < 10, "{counts:?}");
    assert!(ranges["(other ranges)"][1] > 0);
}

#[test]
#[ignore = "needs an OpenCL runtime"]
fn ever_new_processes_come_to_share_their_totals() {
    let script =
        "for i in $(seq 80); do $0 make_queue launch:3; done; sleep 1; $0 make_queue launch:1";
    let steps = program("steps");
    let run = Run::of(&["--last", "300ms"], "sh", &["-c", script, steps.to_str().unwrap()]);
    let run = run.env("OCL_ICD_VENDORS", &*super::stand_in::VENDORS).succeed();
    run.assert_timed(&[("first", 241)]);
    let catalog = run.profile().catalog;
    let counts = [
        catalog.processes.len(),
        catalog.kernels.len(),
        catalog.clocks.len(),
        catalog.command_totals.len(),
    ];
    assert!(counts.iter().all(|&count| count < 40), "{counts:?}");
}

#[test]
#[ignore = "needs an OpenCL runtime"]
fn on_debian_pocl_a_hang_keeps_its_range_and_the_work_that_led_up_to_it() {
    let steps = "push:step ticks:20 sleep_ms:1200 push:forward tocks:7 spin pop listen die";
    let running = job(&["--last", "1s"], steps).start();
    running.await_fold();
    running.await_fold();
    let run = running.finish();
    let [head] = &run.report().running[..] else { panic!("{}", run.stderr()) };
    assert_eq!((&*head.name, head.state), ("spins", RunningState::Running));
    assert!(
        head.range.as_deref() == Some("step/forward") && head.for_ns > Some(2_000_000_000),
        "{head:?}"
    );
    assert_eq!((run.records().commands.len(), run.kernels()["tick"]), (8, (20, 20)));
}

#[test]
#[ignore = "needs an OpenCL runtime"]
fn on_debian_pocl_an_unsampled_hang_outlasts_the_work_of_other_queues() {
    let steps = "release spin finish hold push:forward spin spin pop listen die";
    let mut running = job(&["--last", "300ms", "--sample", "4000000000"], steps).start();
    running.take("in_order sleep_ms:600 ticks:5");
    running.await_fold();
    let run = running.finish();
    let [head] = &run.report().running[..] else { panic!("{}", run.stderr()) };
    assert_eq!((&*head.name, head.range.as_deref()), ("spins", Some("forward")));
    assert_eq!((run.kernels()["spins"], run.ranges()["forward"][1]), ((3, 1), 2));
}

#[test]
#[ignore = "needs an OpenCL runtime"]
fn ranges_that_never_end_do_not_pile_up() {
    let mut running = job(&["--last", "300ms"], "leak:3000 listen").start();
    running.take("sleep_ms:600 ticks:1");
    running.await_fold();
    let open = running.snapshot().records().spans.len();
    assert!(open < 1024, "{open}");
    let run = running.finish();
    let ranges = run.ranges();
    assert_eq!(ranges.values().map(|it| it[0]).sum::<u64>(), 6000);
    assert_eq!(ranges["work"][0], 3000);
    assert!(run.stderr().contains("the flight recorder ended them"), "{}", run.stderr());
}

#[test]
#[ignore = "needs an OpenCL runtime"]
fn a_flood_of_names_is_counted_under_few() {
    let run = job(&["--last", "1h"], "numbered:80000 push:rare ticks:1 pop").succeed();
    let ranges = run.ranges();
    assert_eq!(ranges.values().map(|it| it[0]).sum::<u64>(), 160_001);
    assert_eq!((ranges["work"][0], ranges["rare"][1]), (80_000, 1));
    assert_eq!(ranges["step #"][0], 80_000 - 65_535);
    assert!(run.stderr().contains("lost their numbers"), "{}", run.stderr());
}

#[test]
#[ignore = "needs an OpenCL runtime"]
fn sampled_totals_keep_their_counts_and_intervals() {
    let run = job(
        &["--last", "300ms", "--sample", "8"],
        "push:a ticks:4000 pop sleep_ms:600 tocks:1 finish",
    );
    let run = run.succeed();
    let row = run.report().commands.into_iter().find(|row| row.name == "tick").unwrap();
    assert_eq!((row.calls, row.folded, row.timed + row.not_sampled), (4000, 4000, 4000));
    assert!(row.total_low_ns < Some(row.total_ns) && Some(row.total_ns) < row.total_high_ns);
    assert!(run.ranges()["a"][2].abs_diff(row.total_ns) <= 1);
}

#[test]
#[ignore = "needs an OpenCL runtime"]
fn a_killed_recorder_leaves_the_recent_past_and_the_totals_in_its_file() {
    let mut running =
        job(&["--last", "1s"], "ticks:500 sleep_ms:1200 tocks:3 finish listen").start();
    let path = running.folder.path().join("run.gscope");
    std::fs::set_permissions(&path, PermissionsExt::from_mode(0o600)).unwrap();
    running.await_fold();
    let second = failure(gpuscope().args(["record", "-o"]).arg(&path).arg("true"), 1);
    assert!(second.contains("another recorder is writing"), "{second}");
    running.take("tocks:4 finish");
    let on_disk = || {
        let mut records = Batch::default();
        let profile = Profile::open(&path).unwrap();
        let add = |chunk: gpuscope::profile::Chunk<'_>| {
            records.push(chunk);
            Ok(())
        };
        profile.for_each_chunk(add).unwrap();
        records.commands.iter().any(|command| command.id == 507)
    };
    eventually(on_disk);
    running.signal(Signal::SIGKILL);
    let run = running.finish();
    assert_eq!((run.kernels()["tick"], run.kernels()["tock"]), ((500, 500), (7, 7)));
    let losses: Vec<_> = run.report().notices.into_iter().filter(|it| it.is_loss()).collect();
    assert!(
        losses.len() == 1 && losses[0].to_string().contains("before its session does"),
        "{losses:?}"
    );
    assert_eq!(std::fs::metadata(&path).unwrap().mode() & 0o777, 0o600);
}

#[test]
#[ignore = "needs an OpenCL runtime"]
fn a_reader_of_the_live_file_keeps_to_it_through_a_fold() {
    let mut running = job(&["--last", "300ms"], "ticks:500 listen").start();
    running.await_fold();
    let profile = Profile::open(running.folder.path().join("run.gscope")).unwrap();
    let before = Report::of(&profile, &Default::default()).unwrap();
    running.take("sleep_ms:600 tocks:2 finish");
    running.await_fold();
    let after = Report::of(&profile, &Default::default()).unwrap();
    assert_eq!(serde_json::json!(after), serde_json::json!(before));
    assert_eq!(before.commands[0].calls, 500);
    running.finish();
}

#[test]
#[ignore = "needs an OpenCL runtime"]
fn a_file_that_took_the_profiles_name_is_not_replaced() {
    let mut running = job(&["--last", "300ms"], "ticks:5 listen").start();
    let path = running.folder.path().join("run.gscope");
    running.await_fold();
    std::fs::remove_file(&path).unwrap();
    std::fs::write(&path, "mine").unwrap();
    running.take("sleep_ms:1500 tocks:2 finish");
    let run = running.finish();
    assert_eq!(std::fs::read(&path).unwrap(), b"mine");
    std::fs::rename(run.folder.path().join("run.2.gscope"), &path).unwrap();
    run.assert_timed(&[("tick", 5), ("tock", 2)]);
}

#[test]
fn a_stream_a_fixture_and_no_time_are_refused() {
    let refusal = |line: &str, code| failure(gpuscope().args(line.split(' ')), code);
    assert!(refusal("record --last 1s -o /dev/null true", 1).contains("--last needs a file"));
    assert!(refusal("record --last 0s true", 2).contains("more than zero"));
    assert!(
        refusal("record --last 1s --capture run.jsonl true", 2).contains("cannot be used with")
    );
}
